"""Gradient descent on the factors of a matrix."""

import factorflow as ff
import numpy as np
from experiment import Outcome, decibels, experiment, listed, slope
from factorflow.diagnostics import relative_error, trajectory
from matplotlib.axes import Axes

NORMS = ("frobenius", "spectral", "entry")


def planted(n: int, rank: int) -> np.ndarray:
    U = ff.synthetic.low_rank(n, n, rank)[0]
    return U @ U.T


def errors_of(X: np.ndarray, M: np.ndarray) -> list[float]:
    return [relative_error(X @ X.T, M, "none", norm) for norm in NORMS]


@experiment(
    "Completion converges in every norm",
    "With n = 1000, rank 10, 10% seen and step 0.2, the Frobenius, "
    "spectral and entrywise errors all fall linearly.",
)
def completion_rate(ax: Axes, full: bool) -> Outcome:
    M = planted(1000, 10) if full else planted(300, 3)
    path = trajectory(
        ff.matrix_completion,
        ff.synthetic.hide_entries(M, 0.9 if full else 0.8, symmetric=True),
        10 if full else 3,
        psd=True,
        method="gd",
        max_iter=200,
        tol=0,
    )
    steps = np.arange(0, len(path), 33)
    errors = np.array([errors_of(path[step], M) for step in steps])
    ax.semilogy(steps + 1, errors, "o-", label=NORMS)
    ax.set(xlabel="iteration", ylabel="relative error")
    ax.legend()
    digits = [-100 * slope(steps[2:], np.log10(column[2:])) for column in errors.T]
    return Outcome(
        f"Digits gained in 100 steps: {listed(digits, '.1f')}. "
        f"The factor's incoherence stays below {max(map(ff.diagnostics.incoherence, path)):.1f}.",
        min(digits) > 1 and max(digits) < 1.5 * min(digits),
    )


@experiment("Noisy completion", "With n = 500, the squared errors fall as 1/SNR.")
def noisy_completion(ax: Axes, full: bool) -> Outcome:
    n, rank = (500, 10) if full else (150, 2)
    M, levels, errors = planted(n, rank), np.arange(20, 81, 15), []
    noise = np.triu(ff.synthetic.normal((n, n), rng=1))
    for level in levels:
        noisy = M + (noise + np.triu(noise, 1).T) * np.sqrt(np.mean(M**2) / 10 ** (level / 10))
        fit = ff.matrix_completion(
            ff.synthetic.hide_entries(noisy, 0.8, symmetric=True), rank, psd=True, method="gd"
        )
        errors.append(decibels(np.square(errors_of(fit.left, M))))
    ax.plot(levels, errors, "o-", label=NORMS)
    ax.set(xlabel="SNR (dB)", ylabel="relative squared error (dB)")
    ax.legend()
    rates = [slope(levels, column) for column in np.transpose(errors)]
    return Outcome(f"Slopes {listed(rates)} with 20% seen.", np.allclose(rates, -1, atol=0.05))


@experiment(
    "A landscape with no bad minima",
    "`norm(x x^T - ones(2, 2))**2` has minima at (1, 1) and (-1, -1), and a strict saddle at 0. "
    "The points (1, -1) and (-1, 1) are not critical.",
)
def landscape(ax: Axes, full: bool) -> Outcome:
    M, grid = np.ones((2, 2)), np.linspace(-1.7, 1.7, 200 if full else 20)
    a, b = np.meshgrid(grid, grid)
    ax.contourf(
        a, b, np.log1p((a * a - 1) ** 2 + 2 * (a * b - 1) ** 2 + (b * b - 1) ** 2), 20, cmap="Blues"
    )
    kinds = {
        point: ff.diagnostics.factor_curvature(M, np.array(point)).kind
        for point in ((1, 1), (-1, -1), (0, 0), (1, -1))
    }
    for point, kind in kinds.items():
        ax.plot(*point, "ko")
        ax.annotate(kind, point, (0, -14), textcoords="offset points", ha="center")
    path = trajectory(
        ff.low_rank_approximation,
        M,
        1,
        psd=True,
        method=ff.methods.PerturbedGD(step=0.1),
        init=np.array([[1.2], [-1.2]]),
    )[:, :, 0]
    ax.plot(*np.r_[[[1.2, -1.2]], path].T, "C1", label="perturbed descent")
    ax.set(aspect="equal")
    ax.legend(loc="upper left")
    return Outcome(
        "; ".join(f"{point}: {kind}" for point, kind in kinds.items())
        + f". Perturbed descent, aimed at the saddle, ends at ({listed(path[-1])}).",
        list(kinds.values()) == ["minimum", "minimum", "strict saddle", "not critical"]
        and np.allclose(abs(path[-1]), 1),
    )
