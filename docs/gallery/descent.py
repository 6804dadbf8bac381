"""Gradient descent for phase retrieval: its rate, its path and its landscape."""

import factorflow as ff
import numpy as np
from experiment import Outcome, decibels, experiment, failures_expected, listed, slope
from factorflow import plot
from factorflow.diagnostics import relative_error, trajectory
from matplotlib.axes import Axes
from skimage.data import camera


@experiment(
    "Wirtinger flow needs no small step",
    "With step 0.1 and m = 10n the error falls linearly, at a rate nearly free of n, "
    "and far faster than with a step of 1/n.",
)
def linear_rate(ax: Axes, full: bool) -> Outcome:
    sizes, digits = (20, 100, 200, 1000) if full else (20, 200), []
    for n, step in [*((n, 0.1) for n in sizes), (sizes[-1], 1 / sizes[-1])]:
        A, x, y = ff.synthetic.phase_retrieval(n, 10 * n, rng=n)
        path = trajectory(
            ff.phase_retrieval,
            A,
            intensity=y,
            method=ff.methods.WF(step, "trim"),
            max_iter=200,
            tol=0,
        )
        errors = np.array([relative_error(z, x) for z in path])
        digits.append(-100 * slope(np.arange(50, len(errors)), np.log10(errors[50:])))
        ax.semilogy(errors, "-" if step == 0.1 else "k--", label=f"n = {n}, step {step:g}")
    ax.set(xlabel="iteration", ylabel="relative error")
    ax.legend()
    *fixed, small = digits
    return Outcome(
        f"Digits gained in 100 steps: {listed(fixed, '.1f')} for n = {listed(sizes, 'd')}; "
        f"{small:.2f} with step 1/n.",
        max(fixed) < 2 * min(fixed) and small < min(fixed) / 5,
    )


@experiment(
    "A random start is enough",
    "The part along the signal grows exponentially for O(log n) steps, "
    "following the state evolution.",
)
def random_start(ax: Axes, full: bool) -> Outcome:
    sizes, steps, predicted = (100, 400, 1600) if full else (100, 400), [], []
    for n in sizes:
        A, x, _ = ff.synthetic.phase_retrieval(n, 40 * n, rng=n)
        x /= np.linalg.norm(x)
        start = ff.synthetic.normal(n, rng=1) / np.sqrt(n)
        start += (n**-0.5 - start @ x) * x  # the typical overlap of a random start
        path = trajectory(
            ff.phase_retrieval,
            A,
            intensity=(A @ x) ** 2,
            method="wf",
            init=start,
            max_iter=60,
            tol=0,
        )
        signal = abs(np.r_[start @ x, path @ x])
        theory = ff.theory.state_evolution(signal[0], np.sqrt(start @ start - signal[0] ** 2), 60)[
            0
        ]
        steps.append(int(np.argmax(signal > 0.5)))
        predicted.append(int(np.argmax(theory > 0.5)))
        (line,) = ax.semilogy(signal, label=f"n = {n}")
        ax.semilogy(theory, ":", color=line.get_color())
    ax.set(xlabel="iteration", ylabel="part along the signal (dotted: theory)")
    ax.legend()
    return Outcome(
        "Steps to reach half the signal, m = 40n: "
        f"{listed(steps, 'd')} for n = {listed(sizes, 'd')}; "
        f"the state evolution gives {listed(predicted, 'd')}.",
        np.allclose(steps, predicted, rtol=0.4),
    )


@experiment(
    "A photograph from a random start",
    "Wirtinger flow recovers a 256 x 256 photograph from 12 masks.",
)
def random_photograph(ax: Axes, full: bool) -> Outcome:
    step = 2 if full else 16
    operator, x, y = ff.synthetic.coded_diffraction(camera()[::step, ::step] / 255, 12)
    fit = ff.phase_retrieval(
        operator, intensity=y, method=ff.methods.WF(step=0.1), init="random", tol=1e-7
    )
    plot.complex_image(fit, ax)
    error = relative_error(fit.x, x)
    return Outcome(f"Relative error {error:.0e} after {fit.n_iter} steps of 0.1.", error < 1e-5)


@experiment(
    "Truncation saves measurements", "TWF succeeds with fewer measurements than Wirtinger flow."
)
def success_rates(ax: Axes, full: bool) -> Outcome:
    n, trials = (200, 30) if full else (60, 8)
    ratios, rates = [2, 2.5, 3, 3.5, 4, 5, 6, 8], {"wf": [], "twf": [], "auto": []}
    for ratio in ratios:
        problems = [
            ff.synthetic.phase_retrieval(n, int(ratio * n), rng=seed) for seed in range(trials)
        ]
        for method, found in rates.items():
            with failures_expected():
                fits = [
                    ff.phase_retrieval(A, intensity=y, method=method, tol=1e-6, max_iter=3000)
                    for A, _, y in problems
                ]
            found.append(
                np.mean(
                    [
                        relative_error(fit.x, p.x) < 1e-4
                        for fit, p in zip(fits, problems, strict=True)
                    ]
                )
            )
    plot.success_rate(ratios, rates, ax)
    needed = {
        method: next((r for r, rate in zip(ratios, found, strict=True) if rate >= 0.8), np.inf)
        for method, found in rates.items()
    }
    return Outcome(
        f"The first m/n with 80% success, real, n = {n}: "
        + ", ".join(f"`{m}` {r:g}" for m, r in needed.items())
        + ".",
        sum(rates["twf"]) > sum(rates["wf"]),
    )


@experiment(
    "Photon noise",
    "TWF's relative squared error falls as 1/SNR, "
    "near that of an estimator that is told the signs.",
)
def photon_noise(ax: Axes, full: bool) -> Outcome:
    n, trials = (300, 10) if full else (60, 4)
    rng, levels, errors = np.random.default_rng(0), np.arange(15, 56, 10), []
    for level in levels:
        pairs = []
        for _ in range(trials):
            A, x, _ = ff.synthetic.phase_retrieval(n, 8 * n, rng=rng)
            x *= np.sqrt(10 ** (level / 10) / 3) / np.linalg.norm(x)  # the SNR is 3 |x|^2
            counts = rng.poisson((A @ x) ** 2)
            told = np.linalg.lstsq(A, np.sign(A @ x) * np.sqrt(counts), rcond=None)[0]
            with failures_expected():
                fit = ff.phase_retrieval(A, intensity=counts, method="twf")
            pairs.append([relative_error(z, x) ** 2 for z in (fit.x, told)])
        errors.append(decibels(np.mean(pairs, 0)))
    ours, oracle = np.transpose(errors)
    ax.plot(levels, ours, "o-", label="TWF")
    ax.plot(levels, oracle, "k--", label="least squares with the true signs")
    ax.set(xlabel="SNR (dB)", ylabel="relative squared error (dB)")
    ax.legend()
    rate, gap = slope(levels, ours), np.mean(ours - oracle)
    return Outcome(
        f"Slope {rate:.2f}, and {gap:.1f} dB above the informed estimator.",
        abs(rate + 1) < 0.15 and gap < 3,
    )


@experiment(
    "Medians resist outliers",
    "With outliers and noise, median-TWF is as accurate as TWF is without the outliers.",
)
def median_truncation(ax: Axes, full: bool) -> Outcome:
    n, rng, final = 512 if full else 100, np.random.default_rng(0), {}
    A, x, y = ff.synthetic.phase_retrieval(n, 8 * n, rng=rng)
    noisy = y + 0.01 * y.mean() * rng.random(len(y))
    spoiled = noisy + (rng.random(len(y)) < 0.05) * rng.uniform(0, 20, len(y)) * y.mean()
    for label, method, data in (
        ("TWF, outliers", "twf", spoiled),
        ("median-TWF, outliers", "median-twf", spoiled),
        ("TWF, no outliers", "twf", noisy),
    ):
        with failures_expected():
            errors = [
                relative_error(z, x)
                for z in trajectory(
                    ff.phase_retrieval, A, intensity=data, method=method, max_iter=150
                )
            ]
        ax.semilogy(errors, label=label)
        final[label] = errors[-1]
    ax.set(xlabel="iteration", ylabel="relative error")
    ax.legend()
    plain, median, clean = final.values()
    return Outcome(
        "Errors with 5% outliers: "
        + "; ".join(f"{label} {error:.1e}" for label, error in final.items())
        + ".",
        median < 2 * clean and plain > 10 * median,
    )


@experiment(
    "Implicit regularisation",
    "With no regulariser, the iterates stay incoherent with every row, "
    "and close to the iterates that leave one row out.",
)
def leave_one_out(ax: Axes, full: bool) -> Outcome:
    n = 1000 if full else 100
    A, x, y = ff.synthetic.phase_retrieval(n, 10 * n)
    pairs = [
        ff.diagnostics.leave_one_out(A, y, row, method=ff.methods.WF(preprocess="trim"))
        for row in range(5)
    ]
    gaps = np.max(
        [np.linalg.norm(path - other, axis=1) for path, other in pairs], 0
    ) / np.linalg.norm(x)
    errors = np.array([relative_error(z, x) for z in pairs[0][0]])
    alignment = (
        np.array([ff.diagnostics.iterate_incoherence(A, z, x) for z in pairs[0][0]])
        / errors
        / np.sqrt(np.log(n))
    )
    ax.semilogy(alignment, label="max |a (x - truth)| / (error sqrt(log n))")
    ax.semilogy(errors, label="relative error")
    ax.semilogy(gaps, label="distance to a leave-one-out run")
    ax.set(xlabel="iteration")
    ax.legend()
    share = np.max(gaps / errors)
    return Outcome(
        f"n = {n}: the largest product with a row is at most {alignment.max():.1f} sqrt(log n) "
        f"times the error, and five leave-one-out runs stay within {share:.2f} of the error.",
        alignment.max() < 3 and share < 0.6,
    )
