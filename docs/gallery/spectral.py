"""The spectral start."""

import factorflow as ff
import numpy as np
from experiment import Outcome, experiment, listed
from matplotlib.axes import Axes
from skimage.data import camera


def cosine2(estimate: np.ndarray, truth: np.ndarray) -> float:
    return (
        abs(np.vdot(estimate, truth)) ** 2 / (np.linalg.norm(estimate) * np.linalg.norm(truth)) ** 2
    )


def estimate(problem: ff.synthetic.Magnitudes, preprocess: str) -> np.ndarray:
    A, light = problem.A, 1
    if isinstance(A, ff.CodedDiffraction):
        # Dividing out the light that each pixel gets in all makes the columns orthonormal.
        light = np.sqrt((abs(A.masks) ** 2).mean(0))
        A = ff.CodedDiffraction(A.masks / light)
    return (
        ff.spectral_estimate(A, intensity=problem.intensity, preprocess=preprocess, tol=1e-4).x
        / light
    )


@experiment(
    "The phase transition of the spectral start",
    "The squared cosine to the truth follows Lu and Li's prediction for each pre-processing.",
)
def spectral_cosine(ax: Axes, full: bool) -> Outcome:
    n, trials, ratios = (1000, 3, [1, 2, 3, 4, 6, 8, 12]) if full else (300, 2, [6, 12])
    problems = [
        [ff.synthetic.phase_retrieval(n, ratio * n, rng=[ratio, k]) for k in range(trials)]
        for ratio in ratios
    ]
    fine, gaps = np.linspace(0.6, 12, 80 if full else 5), []
    for name in ("trim", "subset", "mondelli-montanari", "optimal"):
        found = [np.mean([cosine2(estimate(p, name), p.x) for p in group]) for group in problems]
        gaps += [
            abs(value - ff.theory.spectral_cosine2(name, ratio))
            for value, ratio in zip(found, ratios, strict=True)
        ]
        (line,) = ax.plot(
            fine, [ff.theory.spectral_cosine2(name, ratio) for ratio in fine], label=name
        )
        ax.plot(ratios, found, "o", color=line.get_color())
    ax.set(xlabel="measurements / unknowns", ylabel="squared cosine (lines: theory)")
    ax.legend()
    return Outcome(
        f"Real, n = {n}: simulation and theory differ by {np.mean(gaps):.3f} on average, "
        f"and {max(gaps):.3f} at most.",
        np.mean(gaps) < 0.04,
    )


@experiment(
    "The eigengap opens at the transition",
    "Below the phase transition the top eigenvalue sits at the edge of the bulk; above it, "
    "a gap opens.",
)
def eigengap(ax: Axes, full: bool) -> Outcome:
    n, ratios, gaps = 600 if full else 400, np.array([1, 2, 3, 4, 5, 6, 8, 12, 16]), []
    transition = ff.theory.phase_transition("trim", complex=True)
    for ratio in ratios:
        found = []
        for seed in range(6 if full else 2):
            A, _, y = ff.synthetic.phase_retrieval(n, ratio * n, complex=True, rng=[ratio, seed])
            # The squared norms of a factor's columns are the singular values, here of sqrt(T) A.
            weighted = np.sqrt(np.where(y <= 9 * y.mean(), y, 0))[:, None] * A
            first, second = (
                np.linalg.norm(ff.low_rank_approximation(weighted, 2, tol=1e-3).right, axis=0) ** 4
            )
            found.append(1 - second / first)
        gaps.append(np.mean(found))
    ax.plot(ratios, gaps, "o-")
    ax.axvline(transition, color="k", linestyle=":", label="predicted transition")
    ax.set(xlabel="measurements / unknowns", ylabel="relative eigengap")
    ax.legend()
    below = np.mean(np.compress(ratios < transition, gaps))
    return Outcome(
        f"Complex, trimmed, n = {n}: the gap averages {below:.3f} below the predicted ratio of "
        f"{transition:.2f}, and is {gaps[-1]:.3f} at 16.",
        gaps[-1] > 2 * below,
    )


@experiment(
    "Trimming keeps the start good",
    "As n grows the plain start gets worse and the trimmed one does not, "
    "for real m = 6n and for 12 masks.",
)
def trimming(ax: Axes, full: bool) -> Outcome:
    sizes, sides, trials = ((100, 400, 1600), (8, 32, 256), 8) if full else ((40, 600), (4, 128), 6)

    def gaussian(n: int, seed: int) -> ff.synthetic.Magnitudes:
        return ff.synthetic.phase_retrieval(n, 6 * n, rng=seed)

    def masked(n: int, seed: int) -> ff.synthetic.Magnitudes:
        return ff.synthetic.coded_diffraction(
            ff.synthetic.normal(n, complex=True, rng=seed), 12, rng=seed + 99
        )

    def cosines(problem: ff.synthetic.Magnitudes) -> list[float]:
        return [cosine2(estimate(problem, name), problem.x) for name in ("identity", "trim")]

    notes, holds = [], True
    for label, draw, problems, marker in (
        ("m = 6n", gaussian, sizes, "o"),
        ("12 masks", masked, np.square(sides), "s"),
    ):
        found = [np.mean([cosines(draw(n, seed)) for seed in range(trials)], 0) for n in problems]
        plain, trimmed = np.transpose(found)
        ax.semilogx(problems, plain, f"C0{marker}-", label=f"plain, {label}")
        ax.semilogx(problems, trimmed, f"C1{marker}-", label=f"trimmed, {label}")
        notes.append(f"{label}: plain {listed(plain)}, trimmed {listed(trimmed)}")
        holds &= plain[0] - plain[-1] > 1.5 * (trimmed[0] - trimmed[-1]) and trimmed[-1] > plain[-1]
    ax.set(xlabel="unknowns", ylabel="squared cosine")
    ax.legend()
    return Outcome("Squared cosines as n grows. " + ". ".join(notes) + ".", holds)


@experiment(
    "The optimal pre-processing",
    "From 6 masks, the start alone is visibly better with the optimal pre-processing than with "
    "trimming.",
)
def optimal_start(ax: Axes, full: bool) -> Outcome:
    step = 2 if full else 8
    problem = ff.synthetic.coded_diffraction(camera()[::step, ::step] / 255, 6)
    starts = [estimate(problem, name) for name in ("trim", "optimal")]
    ax.imshow(
        np.hstack([ff.diagnostics.align(start, problem.x).real for start in starts]),
        cmap="gray",
        vmin=0,
        vmax=1,
    )
    ax.set_title("trimmed (left) and optimal (right)")
    ax.set_axis_off()
    trimmed, optimal = (cosine2(start, problem.x) for start in starts)
    return Outcome(
        f"Squared cosine {trimmed:.2f} trimmed and {optimal:.2f} optimal.", optimal > trimmed + 0.2
    )
