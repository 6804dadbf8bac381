"""What theory predicts for Gaussian measurements, in the limit of many unknowns.

`ratio` is measurements over unknowns. A pre-processing is a name that `spectral_estimate` takes, or
a function of the intensity scaled to mean 1.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from ._base import checks
from ._base.checks import Floats
from ._inputs import preprocessing
from ._inputs.preprocessing import Preprocess

__all__ = ["optimal_preprocess", "phase_transition", "spectral_cosine2", "state_evolution"]


@functools.cache
def _intensities(is_complex: bool) -> tuple[Floats, Floats]:
    """Values of `|s|^2` for standard normal s, with probabilities: a midpoint rule in `|s|`."""
    a = (np.arange(16_000) + 0.5) / 2000
    mass = a * np.exp(-(a**2)) if is_complex else np.exp(-(a**2) / 2)
    return a**2, mass / mass.sum()


def spectral_cosine2(
    preprocess: Preprocess, ratio: float, complex: bool = False, *, mean_count: float | None = None
) -> float:
    """Lu and Li's squared cosine between the spectral estimate and the truth.

    Parameters
    ----------
    preprocess : str or callable
        A name that `spectral_estimate` takes, or a function of the intensity scaled to mean 1.
    ratio : float
        Measurements over unknowns.
    complex : bool
        Whether the signal and the measurement vectors are complex.
    mean_count : float, optional
        The data are Poisson counts of this mean. By default they are exact.

    Returns
    -------
    float
        From 0 to 1. It is 0 below the phase transition, and for a pre-processing that is
        unbounded above, such as "identity".

    References
    ----------
    Lu and Li, "Phase transitions of spectral initialization for high-dimensional non-convex
    estimation", 2020.

    Examples
    --------
    >>> ff.theory.spectral_cosine2("optimal", 8) > ff.theory.spectral_cosine2("subset", 8) > 0
    True
    >>> ff.theory.spectral_cosine2("identity", 8)
    0.0
    """
    preprocessing.check(preprocess)
    ratio = checks.scalar("ratio", ratio, 1e-6)
    y, mass, weighted = _outcomes(checks.flag("complex", complex), mean_count)
    if preprocess == "mondelli-montanari" and ratio * (1 if complex else 2) <= 1:
        return 0.0
    cut = float(y[np.searchsorted(np.cumsum(mass), 1 - preprocessing.SUBSET_SHARE)])
    transform = functools.partial(
        preprocessing.transform,
        preprocess,
        ratio=ratio,
        is_complex=complex,
        mean_count=mean_count or 1e6,
        subset_cut=cut,
    )
    z = transform(y)
    if not z.any() or _is_unbounded(transform, float(z.max())):
        return 0.0
    z = z / abs(z).max()

    def phi(L: float) -> float:
        return float(L * (weighted * z / (L - z)).sum())

    def psi(L: float) -> float:
        return float(L * (1 / ratio + (mass * z / (L - z)).sum()))

    def psi_slope(L: float) -> float:
        return float(1 / ratio - (mass * (z / (L - z)) ** 2).sum())

    bulk_edge = _root_above(psi_slope, max(float(z.max()), 0.0))
    if phi(bulk_edge) <= psi(bulk_edge):
        return 0.0
    L = _root_above(lambda L: psi(L) - phi(L), bulk_edge)
    return psi_slope(L) / (psi_slope(L) + float((weighted * (z / (L - z)) ** 2).sum()))


def _outcomes(is_complex: bool, mean_count: float | None) -> tuple[Floats, Floats, Floats]:
    """Each value of the scaled data, its probability, and the same weighted by `|s|^2`."""
    power, mass = _intensities(is_complex)
    if mean_count is None:
        return power, mass, mass * power
    from scipy.stats import nbinom

    # |s|^2 is gamma-distributed, so the counts are negative binomial.
    mean, shape = checks.scalar("mean_count", mean_count, 1e-6, 1e4), 1.0 if is_complex else 0.5
    counts = np.arange(60 * mean + 30)
    return (
        counts / mean,
        nbinom.pmf(counts, shape, shape / (shape + mean)),
        nbinom.pmf(counts, shape + 1, shape / (shape + mean)),
    )


def _is_unbounded(transform: Callable[[Floats], Floats], seen: float) -> bool:
    with np.errstate(all="ignore"):
        near, far = transform(np.array([1e9, 1e18]))
    return bool(far > seen and far - near > 0.2 * abs(near))


def _root_above(function: Callable[[float], float], low: float) -> float:
    """Of an increasing function; `low` itself if that is positive from there on."""
    from scipy.optimize import brentq

    low += 1e-12 * max(low, 1e-3)
    high = low + 1
    if function(low) >= 0:
        return low
    while function(high) < 0:
        high *= 2
    return float(brentq(function, low, high, xtol=1e-14))


def phase_transition(
    preprocess: Preprocess, complex: bool = False, *, mean_count: float | None = None
) -> float:
    """The ratio below which the spectral estimate is uncorrelated with the truth.

    Parameters
    ----------
    preprocess : str or callable
        A name that `spectral_estimate` takes, or a function of the intensity scaled to mean 1.
    complex : bool
        Whether the signal and the measurement vectors are complex.
    mean_count : float, optional
        The data are Poisson counts of this mean. By default they are exact.

    Returns
    -------
    float
        Measurements over unknowns. It may be infinite.

    References
    ----------
    Lu and Li, "Phase transitions of spectral initialization for high-dimensional non-convex
    estimation", 2020.

    Examples
    --------
    >>> ff.theory.phase_transition("optimal") < 1 < ff.theory.phase_transition("trim")
    True
    """
    low, high = 0.25, 4096.0
    if spectral_cosine2(preprocess, high, complex, mean_count=mean_count) == 0:
        return math.inf
    while high > low * (1 + 1e-5):
        middle = math.sqrt(low * high)
        if spectral_cosine2(preprocess, middle, complex, mean_count=mean_count) > 0:
            high = middle
        else:
            low = middle
    return high


def optimal_preprocess(
    likelihood: Callable[[Floats, Floats], ArrayLike] | None = None,
    complex: bool = False,
    *,
    floor: float = -1e3,
) -> Callable[[Floats], Floats]:
    """The pre-processing that is best at every ratio: `1 - E[p(y | s)] / E[abs(s)**2 p(y | s)]`.

    Parameters
    ----------
    likelihood : callable, optional
        `p(y, power)`, in proportion to the density of the scaled intensity `y` when its exact
        value is `power`; both are arrays that broadcast. By default the data are exact.
    complex : bool
        Whether the signal and the measurement vectors are complex.
    floor : float
        The least value returned. A very negative one slows the eigensolver down.

    Returns
    -------
    callable
        A function of the scaled intensities, to pass as `preprocess`.

    References
    ----------
    Luo, Alghamdi and Lu, "Optimal spectral initialization for signal recovery with applications
    to phase retrieval", 2019.

    Examples
    --------
    >>> ff.theory.optimal_preprocess()(np.array([0.5, 1, 2]))
    array([-1. ,  0. ,  0.5])
    """
    power, mass = (values[4::8] for values in _intensities(checks.flag("complex", complex)))
    least_power = 1 / (1 - checks.scalar("floor", floor, -1e12, 0))

    def preprocess(y: Floats) -> Floats:
        y = np.asarray(y, float)
        if likelihood is None:
            return 1 - 1 / np.maximum(y, least_power)
        distinct, places = np.unique(y, return_inverse=True)
        expected = np.empty(len(distinct))  # the posterior mean of the power
        for start in range(0, len(distinct), 512):
            part = distinct[start : start + 512]
            posterior = np.asarray(likelihood(part[:, None], power)) * mass
            total = posterior.sum(1)
            known = np.isfinite(total) & (total > 0)
            expected[start : start + 512] = np.where(
                known, (posterior * power).sum(1) / np.where(known, total, 1), part
            )
        return np.asarray(1 - 1 / np.maximum(expected, least_power)[places].reshape(y.shape))

    return preprocess


def state_evolution(
    signal: float, residual: float, n_iter: int, step: float = 0.1
) -> tuple[Floats, Floats]:
    """Real Wirtinger flow with infinitely many measurements, for a truth of norm 1.

    Parameters
    ----------
    signal, residual : float
        The start's part along the truth, and the norm of the rest.
    n_iter : int
        The number of steps.
    step : float
        The step size.

    Returns
    -------
    signal : ndarray
        The part along the truth, at the start and after each step.
    residual : ndarray
        The norm of the rest, likewise.

    References
    ----------
    Chen, Chi, Fan and Ma, "Gradient descent with random initialization: fast global convergence
    for nonconvex phase retrieval", 2019.

    Examples
    --------
    >>> signal, residual = ff.theory.state_evolution(0.01, 1, 200)
    >>> np.round([signal[-1], residual[-1]], 6)
    array([1., 0.])
    """
    a, c = checks.scalar("signal", signal, -1e6, 1e6), checks.scalar("residual", residual, 0, 1e6)
    step, path = (
        checks.scalar("step", step),
        np.empty((2, checks.integer("n_iter", n_iter, 0, 10**8) + 1)),
    )
    for t in range(n_iter + 1):
        if not abs(a) + abs(c) < 1e100:
            raise ValueError(
                f"step is {step}, at which the recursion diverges from this start; "
                "expected a smaller one"
            )
        path[:, t] = a, abs(c)
        q = a * a + c * c
        a, c = a * (1 + 3 * step * (1 - q)), c * (1 + step * (1 - 3 * q))
    return path[0], path[1]
