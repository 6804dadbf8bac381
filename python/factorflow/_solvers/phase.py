"""Recovering signals from magnitudes."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .. import _core, methods
from .._base import checks
from .._base.checks import Floats
from .._base.controls import Callback, Seed, Settings
from .._base.docstrings import solver_docstring
from .._fits.fit import BatchFit, SignalFit, announced, is_doubtful, signal_fit, warn
from .._inputs import preprocessing
from .._inputs.diffraction import FarField
from .._inputs.operators import as_operand
from .._inputs.preprocessing import Preprocess
from ..methods import MethodLike
from .single_pattern import IsolatedObject
from .unknown import Unknown

_LIKELIHOODS = {
    "wf": "gaussian",
    "perturbed-gd": "gaussian",
    "trust-region": "gaussian",
    "twf": "poisson",
    "median-twf": "poisson",
}


def _offered(is_complex: bool) -> methods.Offered:
    flow = {"step": 0.2 if is_complex else 0.1}
    return {
        methods.WF: flow,
        methods.TWF: {},
        methods.MedianTWF: {},
        methods.RWF: {"step": 1.2 if is_complex else 0.8},
        methods.MedianRWF: {},
        methods.TAF: {"step": 1.0 if is_complex else 0.6},
        methods.RAF: {"step": 6.0, "beta": 5.0} if is_complex else {"step": 2.0, "beta": 10.0},
        methods.SPARTA: {"step": 1.0},
        methods.Kaczmarz: {},
        methods.GS: {},
        methods.PerturbedGD: flow,
        methods.TrustRegion: {},
    }


_PHASE_METHODS = {is_complex: _offered(is_complex) for is_complex in (False, True)}
_QUADRATIC_METHODS: methods.Offered = {
    methods.GD: {"step": 0.03},
    methods.PerturbedGD: {"step": 0.1},
    methods.TrustRegion: {},
}


@solver_docstring
def phase_retrieval(
    A: Any,
    *,
    intensity: ArrayLike | None = None,
    amplitude: ArrayLike | None = None,
    observed: ArrayLike | None = None,
    signal: str | None = None,
    support: ArrayLike | None = None,
    sparsity: int | None = None,
    background: float | None = None,
    noise: str = "auto",
    method: MethodLike = "auto",
    init: Any = "auto",
    tol: float | None = None,
    max_iter: int | None = None,
    callback: Callback | None = None,
    progress: bool | None = None,
    rng: Seed = None,
    threads: int | None = None,
) -> SignalFit:
    """Recovers `x` from `intensity = abs(A @ x)**2` or `amplitude = abs(A @ x)`.

    Parameters
    ----------
    A : array_like, sparse array, LinearOperator, Dask array or optical operator
        The measurement matrix. A Dask array is chunked by rows. The optical operators are
        `CodedDiffraction`, `Fresnel` and `FarField`.
    intensity, amplitude : array_like
        Exactly one of the two: the squared magnitudes or the magnitudes, in the shape of `A @ x`.
    observed : array_like of bool, optional
        True where a measurement was made. NaN in the data marks a gap too.
    signal : {"real", "complex", "nonnegative"}, optional
        By default the signal is complex if `A` is.
    support : array_like of bool or "auto", optional
        True where the signal may be non-zero. `FarField` needs one, which may be loose or "auto".
    sparsity : int, optional
        The most entries that may be non-zero.
    background : float, optional
        A constant offset of the intensities. By default one is fitted if the data call for it.
    noise : {"auto", "amplitude", "gaussian", "poisson"}
        "auto" is least squares on amplitudes that sets outliers aside. The others are plain
        likelihoods; "gaussian" is on intensities.
    method : str or Method
        "auto", or a name or an object from `factorflow.methods`.
    init : {"auto", "spectral", "random"}, array_like or SignalFit
        Where to start.
    {controls}

    Returns
    -------
    SignalFit
        With `x` in a canonical sign or global phase.

    {warns}

    References
    ----------
    Chi, Lu and Chen, "Nonconvex optimization meets low-rank matrix factorization: an overview",
    IEEE Transactions on Signal Processing 67 (2019).

    Examples
    --------
    >>> A, x, y = ff.synthetic.phase_retrieval(50, 400, complex=True)
    >>> fit = ff.phase_retrieval(A, intensity=y)
    >>> fit.converged and ff.diagnostics.relative_error(fit.x, x) < 1e-8
    True
    """
    if isinstance(A, FarField):
        sought = IsolatedObject(A, signal, support, sparsity, noise, method)
        data, intensities = _magnitudes(intensity, amplitude, observed, A.data_shape)
        settings = Settings(threads, tol, max_iter, callback, progress, rng, sought)
        return announced(sought.retrieve(data, intensities, background, init, settings)[0])
    unknown = Unknown(as_operand("A", A), signal, support, sparsity)
    data, intensities = _magnitudes(intensity, amplitude, observed, unknown.operand.data_shape)
    settings = Settings(threads, tol, max_iter, callback, progress, rng, unknown)
    return announced(
        _solve(
            unknown, data, intensities, background, noise, method, unknown.start(init), settings
        )[0]
    )


@solver_docstring
def phase_retrieval_batch(
    A: Any,
    *,
    intensity: ArrayLike | None = None,
    amplitude: ArrayLike | None = None,
    observed: ArrayLike | None = None,
    signal: str | None = None,
    support: ArrayLike | None = None,
    sparsity: int | None = None,
    background: float | None = None,
    noise: str = "auto",
    method: MethodLike = "auto",
    init: Any = "auto",
    tol: float | None = None,
    max_iter: int | None = None,
    callback: Callback | None = None,
    progress: bool | None = None,
    rng: Seed = None,
    threads: int | None = None,
) -> BatchFit:
    """`phase_retrieval` for many signals under one `A`, which share each pass over it.

    Each signal gets its own status. `callback` is called for each iteration of each signal, and
    stops that signal alone.

    Parameters
    ----------
    A, observed, signal, support, sparsity, background, noise, method
        As in `phase_retrieval`.
    intensity, amplitude : array_like
        Exactly one of the two, with a first axis that runs over the signals.
    init : {"auto", "spectral", "random"}, array_like or BatchFit
        Where to start. An array has one signal a row.
    {controls}

    Returns
    -------
    BatchFit
        A `SignalFit` for each signal, and their stacked fields.

    {warns}

    References
    ----------
    Wei, "Solving systems of phaseless equations via Kaczmarz methods", Inverse Problems 31 (2015).

    Examples
    --------
    >>> A, X = ff.synthetic.normal((240, 30)), ff.synthetic.normal((5, 30), rng=1)
    >>> fits = ff.phase_retrieval_batch(A, amplitude=abs(X @ A.T))
    >>> fits.x.shape, bool(fits.converged.all())
    ((5, 30), True)
    """
    batch = np.shape(amplitude if intensity is None else intensity)[:1]  # type: ignore[arg-type]
    if isinstance(A, FarField):
        sought = IsolatedObject(A, signal, support, sparsity, noise, method)
        data, intensities = _magnitudes(intensity, amplitude, observed, batch + A.data_shape)
        settings = Settings(threads, tol, max_iter, callback, progress, rng, sought)
        return _announced_batch(sought.retrieve(data, intensities, background, init, settings))
    unknown = Unknown(as_operand("A", A), signal, support, sparsity)
    data, intensities = _magnitudes(
        intensity, amplitude, observed, batch + unknown.operand.data_shape
    )
    settings = Settings(threads, tol, max_iter, callback, progress, rng, unknown)
    fits = _solve(
        unknown, data, intensities, background, noise, method, unknown.start(init, batch), settings
    )
    return _announced_batch(fits)


def _announced_batch(fits: list[SignalFit]) -> BatchFit:
    if doubtful := [k for k, fit in enumerate(fits) if is_doubtful(fit)]:
        first = fits[doubtful[0]]
        warn(
            f"{len(doubtful)} of {len(fits)} signals did not converge. "
            f"Signal {doubtful[0]} is {first.status}: {first.message}"
        )
    return BatchFit(np.stack([fit.x for fit in fits]), tuple(fits))


@solver_docstring
def quadratic_sampling(
    A: Any,
    y: ArrayLike,
    rank: int,
    *,
    observed: ArrayLike | None = None,
    noise: str = "auto",
    method: MethodLike = "auto",
    init: Any = "auto",
    tol: float | None = None,
    max_iter: int | None = None,
    callback: Callback | None = None,
    progress: bool | None = None,
    rng: Seed = None,
    threads: int | None = None,
) -> SignalFit:
    """Recovers `X`, of `rank` columns, from `y = (abs(A @ X)**2).sum(1)`.

    Parameters
    ----------
    A : array_like, sparse array, LinearOperator, Dask array or optical operator
        The measurement matrix. A Dask array is chunked by rows. The optical operators are
        `CodedDiffraction`, `Fresnel` and `FarField`.
    y : array_like
        The summed intensities.
    rank : int
        The number of columns, or incoherent modes.
    observed : array_like of bool, optional
        True where a measurement was made. NaN in the data marks a gap too.
    noise : {"auto", "amplitude", "gaussian", "poisson"}
        "auto" is least squares on amplitudes that sets outliers aside. The others are plain
        likelihoods; "gaussian" is on intensities.
    method : str or Method
        "auto", "gd" (step 0.03 for columns of norm 1), "perturbed-gd" or "trust-region".
    init : {"auto", "spectral", "random"}, array_like or SignalFit
        Where to start.
    {controls}

    Returns
    -------
    SignalFit
        The data determine only `X @ X.conj().T`, so `x` has orthogonal columns of falling norm.

    {warns}

    References
    ----------
    Li, Ma, Chen and Chi, "Nonconvex matrix factorization from rank-one measurements", IEEE
    Transactions on Information Theory 67 (2021).

    Examples
    --------
    >>> A, X = ff.synthetic.normal((400, 20)), ff.synthetic.normal((20, 2), rng=1)
    >>> fit = ff.quadratic_sampling(A, ((A @ X) ** 2).sum(1), 2)
    >>> np.allclose(fit.x @ fit.x.T, X @ X.T)
    True
    """
    operand = as_operand("A", A)
    unknown = Unknown(operand, columns=checks.integer("rank", rank, 1, operand.cols))
    data = checks.measurements("y", y, operand.data_shape, observed)
    settings = Settings(threads, tol, max_iter, callback, progress, rng, unknown)
    return announced(
        _solve(unknown, data, True, 0.0, noise, method, unknown.start(init), settings)[0]
    )


@solver_docstring
def spectral_estimate(
    A: Any,
    *,
    intensity: ArrayLike | None = None,
    amplitude: ArrayLike | None = None,
    observed: ArrayLike | None = None,
    preprocess: Preprocess = "optimal",
    eigensolver: str = "lanczos",
    tol: float | None = None,
    max_iter: int | None = None,
    callback: Callback | None = None,
    progress: bool | None = None,
    rng: Seed = None,
    threads: int | None = None,
) -> SignalFit:
    """The leading eigenvector of `A^H diag(T(y)) A`, scaled to the norm that the data suggest.

    This is a first estimate, not a solution: "converged" says that the eigenvector was found.

    Parameters
    ----------
    A : array_like, sparse array, LinearOperator, Dask array or optical operator
        The measurement matrix. A Dask array is chunked by rows. The optical operators are
        `CodedDiffraction`, `Fresnel` and `FarField`.
    intensity, amplitude : array_like
        Exactly one of the two: the squared magnitudes or the magnitudes, in the shape of `A @ x`.
    observed : array_like of bool, optional
        True where a measurement was made. NaN in the data marks a gap too.
    preprocess : str or callable
        T. One of "identity", "trim", "median", "subset", "mondelli-montanari", "optimal" and
        "poisson", or a function of the intensities scaled to mean 1.
    eigensolver : {"lanczos", "power"}
        The power method is far slower.
    {controls}

    Returns
    -------
    SignalFit
        `residual` and `history` are of the eigenvalue equation, and `error_estimate` is rough.

    {warns}

    References
    ----------
    Luo, Alghamdi and Lu, "Optimal spectral initialization for signal recovery with applications to
    phase retrieval", IEEE Transactions on Signal Processing 67 (2019).

    Examples
    --------
    >>> A, x, y = ff.synthetic.phase_retrieval(50, 1000)
    >>> ff.diagnostics.relative_error(ff.spectral_estimate(A, intensity=y).x, x) < 0.4
    True
    """
    unknown = Unknown(as_operand("A", A))
    operand = unknown.operand
    data, intensities = _magnitudes(intensity, amplitude, observed, operand.data_shape)
    preprocessing.check(preprocess)
    by_power = checks.choice("eigensolver", eigensolver, ("lanczos", "power")) == "power"
    weights = preprocessing.weights(preprocess, data, intensities, operand.cols, operand.is_complex)
    with Settings(threads, tol, max_iter, callback, progress, rng, unknown) as settings:
        result = _core.spectral_estimate(
            operand.core, data, intensities, weights, by_power, settings
        )
    return announced(signal_fit(result, operand.data_shape, x=unknown.unpack(result.x)))


def _magnitudes(
    intensity: Any, amplitude: Any, observed: Any, shape: tuple[int, ...]
) -> tuple[Floats, bool]:
    if (intensity is None) == (amplitude is None):
        found = "neither" if intensity is None else "both"
        raise ValueError(
            f"give exactly one of intensity=abs(A @ x)**2 and amplitude=abs(A @ x); found {found}"
        )
    name, value = ("intensity", intensity) if amplitude is None else ("amplitude", amplitude)
    return checks.measurements(name, value, shape, observed), amplitude is None


def _solve(
    unknown: Unknown,
    data: Floats,
    intensities: bool,
    background: float | None,
    noise: str,
    method: MethodLike,
    start: tuple[_core.Start, Floats | None],
    settings: Settings,
) -> list[SignalFit]:
    operand = unknown.operand
    data = data.reshape(-1, operand.rows)
    checks.room_for(
        "the solver's workspace", 8 * unknown.rank * (8 * operand.rows + 60 * operand.cols)
    )
    is_complex = operand.is_complex or unknown.is_complex
    chosen, constants = methods._resolve(
        method, _PHASE_METHODS[is_complex] if unknown.columns is None else _QUADRATIC_METHODS
    )
    checks.choice("noise", noise, ("auto", "amplitude", "gaussian", "poisson"))
    if background is not None:
        background = checks.scalar("background", background, -math.inf)
    weights = None
    if chosen is not None:
        _check_named(chosen.name, noise, unknown)
        background = background or 0.0  # A named method fits none.
        if start[0] in (_core.Start.AUTO, _core.Start.SPECTRAL):
            preprocess = getattr(chosen, "preprocess", "identity")
            weights = np.stack(
                [
                    preprocessing.weights(preprocess, row, intensities, operand.cols, is_complex)
                    for row in data
                ]
            )
    with settings:
        results = _core.retrieve_phase(
            operand.core,
            data,
            intensities,
            background,
            unknown.prior,
            _core.Noise[noise.upper()],
            constants,
            *start,
            weights,
            settings,
        )
    return [
        signal_fit(result, operand.data_shape, x=unknown.unpack(result.x)) for result in results
    ]


def _check_named(name: str, noise: str, unknown: Unknown) -> None:
    own = "gaussian" if name == "gd" else _LIKELIHOODS.get(name, "amplitude")
    if noise not in ("auto", own):
        raise ValueError(
            f"noise is {noise!r}, but method {name!r} has the {own!r} loss; "
            'use method="auto" for another'
        )
    if name == "sparta" and not unknown.sparsity:
        raise ValueError('method "sparta" needs sparsity=, the number of non-zero entries')
