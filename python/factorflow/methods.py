"""The named algorithms, with their constants.

Pass one as `method=`, or just its name for the published constants. A constant left at None takes
the published value for the problem at hand, which may differ between real and complex data.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import ClassVar, TypeAlias

from . import _core
from ._base import checks
from ._inputs import preprocessing
from ._inputs.preprocessing import Preprocess

__all__ = [
    "ALS",
    "GD",
    "GS",
    "RAF",
    "RWF",
    "SPARTA",
    "TAF",
    "TWF",
    "WF",
    "Kaczmarz",
    "MedianRWF",
    "MedianTWF",
    "Method",
    "PerturbedGD",
    "ProjectedGD",
    "RegularizedGD",
    "ScaledGD",
    "TrustRegion",
    "VarPro",
]


@dataclass(frozen=True)
class Method:
    """The base of all methods."""

    name: ClassVar[str]

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if field.name == "preprocess":
                preprocessing.check(value)
            elif value is not None:
                checks.scalar(
                    field.name, value, 0, 0.9999 if field.name == "momentum" else float("inf")
                )
                if value == 0 and field.name in ("step", "radius"):
                    raise ValueError(f"{field.name} is 0; expected a positive number")


@dataclass(frozen=True)
class WF(Method):
    """Wirtinger flow: gradient descent on intensities.

    Parameters
    ----------
    step : float, optional
        By default 0.1 for real data and 0.2 for complex, shortened while it would raise the
        loss. A given step is taken as it is.
    preprocess : str or callable
        The weights of the spectral start, as for `spectral_estimate`.

    References
    ----------
    Candes, Li and Soltanolkotabi, "Phase retrieval via Wirtinger flow: theory and algorithms",
    2015.

    Examples
    --------
    >>> A, x, y = ff.synthetic.phase_retrieval(20, 400)
    >>> ff.phase_retrieval(A, intensity=y, method=ff.methods.WF(step=0.05)).status
    'converged'
    """

    name = "wf"
    step: float | None = None
    preprocess: Preprocess = "identity"


@dataclass(frozen=True)
class TWF(Method):
    """Truncated Wirtinger flow, on the Poisson likelihood.

    With `s = abs(A @ x) / norm(x)`, a row counts if `lower <= s <= upper` and its intensity misfit
    is at most `threshold * s` times the mean one.

    Parameters
    ----------
    step : float
        The step size.
    lower, upper : float
        The bounds on `s`.
    threshold : float
        The bound on the misfit.
    preprocess : str or callable
        The weights of the spectral start, as for `spectral_estimate`.

    References
    ----------
    Chen and Candes, "Solving random quadratic systems of equations is nearly as easy as solving
    linear systems", 2017.

    Examples
    --------
    >>> A, x, y = ff.synthetic.phase_retrieval(20, 400)
    >>> ff.phase_retrieval(A, intensity=y, method=ff.methods.TWF(upper=6)).status
    'converged'
    """

    name = "twf"
    step: float = 0.2
    lower: float = 0.3
    upper: float = 5.0
    threshold: float = 5.0
    preprocess: Preprocess = "trim"


@dataclass(frozen=True)
class MedianTWF(TWF):
    """TWF with the median misfit in place of the mean, which resists outliers.

    Parameters
    ----------
    step : float
        The step size.
    lower, upper : float
        The bounds on `s`.
    threshold : float
        The bound on the misfit.
    preprocess : str or callable
        The weights of the spectral start, as for `spectral_estimate`.

    References
    ----------
    Zhang, Chi and Liang, "Median-truncated nonconvex approach for phase retrieval with
    outliers", 2018.

    Examples
    --------
    >>> A, x, y = ff.synthetic.phase_retrieval(20, 400)
    >>> ff.phase_retrieval(A, intensity=y, method=ff.methods.MedianTWF()).status
    'converged'
    """

    name = "median-twf"
    threshold: float = 12.5
    preprocess: Preprocess = "median"


@dataclass(frozen=True)
class RWF(Method):
    """Reshaped Wirtinger flow: gradient descent on amplitudes.

    Parameters
    ----------
    step : float, optional
        By default 0.8 for real data and 1.2 for complex.
    preprocess : str or callable
        The weights of the spectral start, as for `spectral_estimate`.

    References
    ----------
    Zhang, Zhou, Liang and Chi, "A nonconvex approach for phase retrieval: reshaped Wirtinger
    flow and incremental algorithms", 2017.

    Examples
    --------
    >>> A, x, y = ff.synthetic.phase_retrieval(20, 400)
    >>> ff.phase_retrieval(A, intensity=y, method=ff.methods.RWF(step=0.6)).status
    'converged'
    """

    name = "rwf"
    step: float | None = None
    preprocess: Preprocess = "trim"


@dataclass(frozen=True)
class MedianRWF(Method):
    """RWF on the rows whose amplitude misfit is at most `threshold` times the median one.

    Parameters
    ----------
    step : float
        The step size.
    threshold : float
        The bound on the misfit.
    preprocess : str or callable
        The weights of the spectral start, as for `spectral_estimate`.

    References
    ----------
    Zhang, Chi and Liang, "Median-truncated nonconvex approach for phase retrieval with
    outliers", 2018.

    Examples
    --------
    >>> A, x, y = ff.synthetic.phase_retrieval(20, 400)
    >>> ff.phase_retrieval(A, intensity=y, method=ff.methods.MedianRWF()).status
    'converged'
    """

    name = "median-rwf"
    step: float = 0.8
    threshold: float = 5.0
    preprocess: Preprocess = "median"


@dataclass(frozen=True)
class TAF(Method):
    """Truncated amplitude flow, on rows with `abs(A @ x) >= b / (1 + gamma)` for amplitudes b.

    Parameters
    ----------
    step : float, optional
        By default 0.6 for real data and 1 for complex.
    gamma : float
        A larger one keeps more rows.
    preprocess : str or callable
        The weights of the spectral start, as for `spectral_estimate`.

    References
    ----------
    Wang, Giannakis and Eldar, "Solving systems of random quadratic equations via truncated
    amplitude flow", 2018.

    Examples
    --------
    >>> A, x, y = ff.synthetic.phase_retrieval(20, 400)
    >>> ff.phase_retrieval(A, intensity=y, method=ff.methods.TAF(gamma=1)).status
    'converged'
    """

    name = "taf"
    step: float | None = None
    gamma: float = 0.7
    preprocess: Preprocess = "subset"


@dataclass(frozen=True)
class RAF(Method):
    """Reweighted amplitude flow, by `a / (a + beta * b)` for fitted and measured amplitudes a, b.

    Parameters
    ----------
    step : float, optional
        By default 2 for real data and 6 for complex.
    beta : float, optional
        By default 10 for real data and 5 for complex.
    preprocess : str or callable
        The weights of the spectral start, as for `spectral_estimate`.

    References
    ----------
    Wang, Giannakis, Saad and Chen, "Phase retrieval via reweighted amplitude flow", 2018.

    Examples
    --------
    >>> A, x, y = ff.synthetic.phase_retrieval(20, 400)
    >>> ff.phase_retrieval(A, intensity=y, method=ff.methods.RAF()).status
    'converged'
    """

    name = "raf"
    step: float | None = None
    beta: float | None = None
    preprocess: Preprocess = "subset"


@dataclass(frozen=True)
class SPARTA(TAF):
    """Sparse TAF: each step is followed by keeping the largest entries. Needs `sparsity=`.

    Parameters
    ----------
    step : float
        The step size.
    gamma : float
        A larger one keeps more rows.
    preprocess : str or callable
        The weights of the spectral start, as for `spectral_estimate`.

    References
    ----------
    Wang, Zhang, Giannakis, Akcakaya and Chen, "Sparse phase retrieval via truncated amplitude
    flow", 2018.

    Examples
    --------
    >>> A = ff.synthetic.normal((400, 50))
    >>> y = (A[:, 3] - A[:, 7]) ** 2
    >>> fit = ff.phase_retrieval(A, intensity=y, sparsity=2, method=ff.methods.SPARTA())
    >>> np.flatnonzero(fit.x)
    array([3, 7])
    """

    name = "sparta"
    step: float | None = 1.0
    gamma: float = 1.0


@dataclass(frozen=True)
class Kaczmarz(Method):
    """Projects on one measurement at a time. An iteration is a pass in a new random order.

    Parameters
    ----------
    preprocess : str or callable
        The weights of the spectral start, as for `spectral_estimate`.

    References
    ----------
    Wei, "Solving systems of phaseless equations via Kaczmarz methods: a proof of concept
    study", 2015.

    Examples
    --------
    >>> A, x, y = ff.synthetic.phase_retrieval(20, 400)
    >>> ff.phase_retrieval(A, intensity=y, method=ff.methods.Kaczmarz()).status
    'converged'
    """

    name = "kaczmarz"
    preprocess: Preprocess = "trim"


@dataclass(frozen=True)
class GS(Method):
    """Gerchberg-Saxton: alternates between taking the phases of `A @ x` and least squares.

    Parameters
    ----------
    preprocess : str or callable
        The weights of the spectral start, as for `spectral_estimate`.

    References
    ----------
    Gerchberg and Saxton, "A practical algorithm for the determination of phase from image and
    diffraction plane pictures", 1972.

    Examples
    --------
    >>> A, x, y = ff.synthetic.phase_retrieval(20, 400)
    >>> ff.phase_retrieval(A, intensity=y, method=ff.methods.GS()).status
    'converged'
    """

    name = "gs"
    preprocess: Preprocess = "trim"


@dataclass(frozen=True)
class GD(Method):
    """Gradient descent from the spectral start.

    Parameters
    ----------
    step : float, optional
        The step size. Each solver's docstring gives its default.

    References
    ----------
    Ma, Wang, Chi and Chen, "Implicit regularization in nonconvex statistical estimation", 2020.

    Examples
    --------
    >>> U, V = ff.synthetic.low_rank(60, 50, 2)
    >>> M = ff.synthetic.hide_entries(U @ V.T, 0.5)
    >>> ff.matrix_completion(M, 2, method=ff.methods.GD(step=0.1)).status
    'converged'
    """

    name = "gd"
    step: float | None = None


@dataclass(frozen=True)
class PerturbedGD(Method):
    """Gradient descent with a random kick when the gradient is small, to leave saddle points.

    Parameters
    ----------
    step : float, optional
        The step size. Each solver's docstring gives its default.
    radius : float
        The size of the kick, relative to the iterate.
    momentum : float
        A value such as 0.7 gives the accelerated version.

    References
    ----------
    Jin, Ge, Netrapalli, Kakade and Jordan, "How to escape saddle points efficiently", 2017.

    Examples
    --------
    >>> U, V = ff.synthetic.low_rank(60, 50, 2)
    >>> M = ff.synthetic.hide_entries(U @ V.T, 0.5)
    >>> ff.matrix_completion(M, 2, method=ff.methods.PerturbedGD(momentum=0.7)).status
    'converged'
    """

    name = "perturbed-gd"
    step: float | None = None
    radius: float = 0.01
    momentum: float = 0.0


@dataclass(frozen=True)
class TrustRegion(Method):
    """A trust-region method, by truncated conjugate gradients on Hessian products.

    Parameters
    ----------
    radius : float
        The first radius, relative to the iterate.

    References
    ----------
    Steihaug, "The conjugate gradient method and trust regions in large scale optimization",
    1983.

    Examples
    --------
    >>> A, x, y = ff.synthetic.phase_retrieval(20, 400)
    >>> ff.phase_retrieval(A, intensity=y, method=ff.methods.TrustRegion()).status
    'converged'
    """

    name = "trust-region"
    radius: float = 0.25


@dataclass(frozen=True)
class RegularizedGD(Method):
    """Completion by descent with a penalty `weight * max(row norm - limit, 0)**4` on each row.

    Parameters
    ----------
    step : float, optional
        By default 0.2.
    incoherence : float
        The limit on row norms, over their root mean square at the start.
    weight : float
        Of the penalty.

    References
    ----------
    Ge, Lee and Ma, "Matrix completion has no spurious local minimum", 2016.

    Examples
    --------
    >>> U, V = ff.synthetic.low_rank(60, 50, 2)
    >>> M = ff.synthetic.hide_entries(U @ V.T, 0.5)
    >>> ff.matrix_completion(M, 2, method=ff.methods.RegularizedGD()).status
    'converged'
    """

    name = "regularized-gd"
    step: float | None = None
    incoherence: float = 3.0
    weight: float = 1.0


@dataclass(frozen=True)
class ProjectedGD(Method):
    """Completion by descent that clips the row norms of the factors to a limit.

    Parameters
    ----------
    step : float, optional
        By default 0.2.
    incoherence : float
        The limit on row norms, over their root mean square at the start.

    References
    ----------
    Chen and Wainwright, "Fast low-rank estimation by projected gradient descent", 2015.

    Examples
    --------
    >>> U, V = ff.synthetic.low_rank(60, 50, 2)
    >>> M = ff.synthetic.hide_entries(U @ V.T, 0.5)
    >>> ff.matrix_completion(M, 2, method=ff.methods.ProjectedGD()).status
    'converged'
    """

    name = "projected-gd"
    step: float | None = None
    incoherence: float = 3.0


@dataclass(frozen=True)
class ScaledGD(Method):
    """Completion or sensing by descent scaled by the inverse Gram matrix of the other factor.

    Parameters
    ----------
    step : float
        The step size.

    References
    ----------
    Tong, Ma and Chi, "Accelerating ill-conditioned low-rank matrix estimation via scaled
    gradient descent", 2021.

    Examples
    --------
    >>> U, V = ff.synthetic.low_rank(60, 50, 2)
    >>> M = ff.synthetic.hide_entries(U @ V.T, 0.5)
    >>> ff.matrix_completion(M, 2, method=ff.methods.ScaledGD()).status
    'converged'
    """

    name = "scaled-gd"
    step: float = 0.5


@dataclass(frozen=True)
class ALS(Method):
    """Completion by alternating least squares.

    References
    ----------
    Jain, Netrapalli and Sanghavi, "Low-rank matrix completion using alternating minimization",
    2013.

    Examples
    --------
    >>> U, V = ff.synthetic.low_rank(60, 50, 2)
    >>> M = ff.synthetic.hide_entries(U @ V.T, 0.5)
    >>> ff.matrix_completion(M, 2, method=ff.methods.ALS()).status
    'converged'
    """

    name = "als"


@dataclass(frozen=True)
class VarPro(Method):
    """Completion by damped variable projection, a second-order method for gaps in a band.

    It takes Levenberg-Marquardt steps on the shorter side, with the longer one solved for.
    """

    name = "varpro"


MethodLike: TypeAlias = str | Method
Offered: TypeAlias = Mapping[type[Method], Mapping[str, float]]

_AUTOMATIC = _core.Method(_core.Algorithm.AUTO, {})


def _resolve(method: MethodLike, offered: Offered) -> tuple[Method | None, _core.Method]:
    """The method, or None for "auto", and the same for the core, with its blanks filled in."""
    if isinstance(method, str) and method == "auto":
        return None, _AUTOMATIC
    by_name = {kind.name: kind for kind in offered}
    name = checks.choice(
        "method", method.name if isinstance(method, Method) else method, ["auto", *by_name]
    )
    chosen = method if isinstance(method, Method) else by_name[name]()
    given = {
        key: value
        for key, value in vars(chosen).items()
        if key != "preprocess" and value is not None
    }
    algorithm = _core.Algorithm[name.upper().replace("-", "_")]
    return chosen, _core.Method(algorithm, {**offered[by_name[name]], **given}, "step" not in given)
