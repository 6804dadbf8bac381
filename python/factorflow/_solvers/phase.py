"""Recovering signals from magnitudes."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .. import _core, methods
from .._base import checks
from .._base.checks import Floats
from .._base.controls import Callback, Seed, Settings
from .._fits.fit import BatchFit, SignalFit, announced, is_doubtful, signal_fit, warn
from .._inputs import preprocessing
from .._inputs.operators import as_operand
from .._inputs.preprocessing import Preprocess
from ..methods import MethodLike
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

    Args:
        A: An array, a `CodedDiffraction`, a SciPy sparse array, a SciPy or PyLops
            `LinearOperator`, or a Dask array in row chunks.
        intensity: The squared magnitudes, in the shape of `A @ x`. NaN marks a gap.
        amplitude: The magnitudes. Give exactly one of the two.
        observed: True where a measurement was made.
        signal: "real", "complex" or "nonnegative". By default the signal is complex if `A` is.
        support: True where the signal may be non-zero.
        sparsity: The most entries that may be non-zero.
        noise: "auto" is least squares on amplitudes that sets outliers aside. "amplitude",
            "gaussian" (on intensities) and "poisson" are plain likelihoods.
        method: "auto", or a name or an object from `factorflow.methods`.
        init: "auto", "spectral", "random", an array, or an earlier fit.
        tol: About the relative error left on exact data: 1e-10, or 1e-6 in single precision.
        max_iter: A limit on the iterations.
        callback: Called with an `Iterate` after each iteration; returns True to stop.
        progress: Whether to show a bar. By default, only for a long solve in a terminal or
            notebook.
        rng: A seed or a Generator. The default is fixed, so that a call repeats.
        threads: At most this many. By default, the cores that the process may use.
    """
    unknown = Unknown(as_operand("A", A), signal, support, sparsity)
    data, intensities = _magnitudes(intensity, amplitude, observed, unknown.operand.data_shape)
    settings = Settings(threads, tol, max_iter, callback, progress, rng, unknown)
    return announced(
        _solve(
            unknown, data, intensities, background, noise, method, unknown.start(init), settings
        )[0]
    )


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

    The data, and `init` if it is an array, have one signal a row. Each signal gets its own status.
    `callback` is called for each iteration of each signal, and stops that signal alone.
    """
    unknown = Unknown(as_operand("A", A), signal, support, sparsity)
    batch = np.shape(amplitude if intensity is None else intensity)[:1]  # type: ignore[arg-type]
    data, intensities = _magnitudes(
        intensity, amplitude, observed, batch + unknown.operand.data_shape
    )
    settings = Settings(threads, tol, max_iter, callback, progress, rng, unknown)
    fits = _solve(
        unknown, data, intensities, background, noise, method, unknown.start(init, batch), settings
    )
    if doubtful := [k for k, fit in enumerate(fits) if is_doubtful(fit)]:
        first = fits[doubtful[0]]
        warn(
            f"{len(doubtful)} of {len(fits)} signals did not converge. "
            f"Signal {doubtful[0]} is {first.status}: {first.message}"
        )
    return BatchFit(np.stack([fit.x for fit in fits]), tuple(fits))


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

    The data determine only `X @ X.conj().T`, so `fit.x` has orthogonal columns of decreasing norm.
    The methods are "auto", "gd" (step 0.03 for columns of norm 1), "perturbed-gd" and
    "trust-region". The other arguments are those of `phase_retrieval`.
    """
    operand = as_operand("A", A)
    unknown = Unknown(operand, columns=checks.integer("rank", rank, 1, operand.cols))
    data = checks.measurements("y", y, operand.data_shape, observed)
    settings = Settings(threads, tol, max_iter, callback, progress, rng, unknown)
    return announced(
        _solve(unknown, data, True, 0.0, noise, method, unknown.start(init), settings)[0]
    )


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

    This is a first estimate, not a solution: "converged" says that the eigenvector was found, and
    `residual` and `history` are those of the eigenvalue equation. `error_estimate` is rough.

    Args:
        preprocess: T. One of "identity", "trim", "median", "subset", "mondelli-montanari",
            "optimal" and "poisson", or a function of the intensities scaled to mean 1.
        eigensolver: "lanczos", or the far slower "power".

    The other arguments are those of `phase_retrieval`.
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
