"""Blind deconvolution and single-index models."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from . import _checks, _core, _fourier, methods
from ._checks import Floats
from ._controls import Callback, Seed, Settings
from ._matrices import as_operand
from ._operand import Operand
from ._results import SignalFit, announced
from ._unknown import Unknown
from .methods import MethodLike

Link: TypeAlias = str | tuple[Callable[[Floats], ArrayLike], Callable[[Floats], ArrayLike]]

_DESCENT: methods.Offered = {methods.GD: {"step": 0.5}}


def blind_deconvolution(
    A: Any,
    B: Any,
    y: ArrayLike,
    *,
    observed: ArrayLike | None = None,
    method: MethodLike = "auto",
    init: Any = "auto",
    tol: float | None = None,
    max_iter: int | None = None,
    callback: Callback | None = None,
    progress: bool | None = None,
    rng: Seed = None,
    threads: int | None = None,
) -> SignalFit:
    """Recovers `x` and `h` from the circular convolution `y` of `A @ x` with `B @ h`.

    The data determine only their outer product, so `fit.h` has norm 1 and a canonical phase. They
    are complex if any input is.

    Args:
        A: An array, a sparse array or a `LinearOperator`, with as many rows as `y` has entries.
        B: The same, or an integer for a filter of that many leading taps.
        method: "auto", or "gd" (step 0.5), which expects orthonormal columns in `B`.
        init: "auto", "spectral", "random", a pair `(x, h)`, or an earlier fit.

    The other arguments are those of `phase_retrieval`.
    """
    a = _matrix("A", A)
    b = _short_filter(B, a) if np.isscalar(B) else _matrix("B", B)
    if b.rows != a.rows:
        raise ValueError(f"B has {b.rows} rows; expected {a.rows}, as A has")
    data = _checks.without_infinity(
        "y", _checks.measurements("y", y, a.data_shape, observed, real=False)
    )
    is_complex = a.is_complex or b.is_complex or data.dtype.kind == "c"
    if is_complex is False and isinstance(init, tuple | list) and any(map(np.iscomplexobj, init)):
        raise TypeError("init is complex; expected real vectors for real data")
    constants = methods._resolve(method, _DESCENT)[1]
    pair = _Pair(a, b, is_complex)
    with Settings(threads, tol, max_iter, callback, progress, rng, pair) as settings:
        report, x, h, error = _core.deconvolve(
            a.core,
            b.core,
            is_complex,
            _checks.flat(data, is_complex),
            _fourier.plans(a.data_shape, False),
            constants,
            *pair.start(init),
            settings,
        )
    return announced(
        SignalFit(
            **report, **pair.named([x, h]), error_estimate=error, rejected=np.zeros(a.rows, bool)
        )
    )


def _matrix(name: str, matrix: Any) -> Operand:
    operand = as_operand(name, matrix)
    if len(operand.data_shape) > 1:
        raise TypeError(f"{name} is a CodedDiffraction; expected a matrix")
    return operand


def _short_filter(length: Any, like: Operand) -> Operand:
    taps = _checks.integer("B", length, 1, like.rows)
    starts = np.minimum(np.arange(like.rows + 1), taps)
    return Operand(
        _core.sparse(starts, np.arange(taps, dtype=np.int32), np.ones(taps), taps),
        like.data_shape,
        (taps,),
        np.dtype(float),
    )


class _Pair:
    """The two unknowns of a deconvolution."""

    default_max_iter = Unknown.default_max_iter

    def __init__(self, a: Operand, b: Operand, is_complex: bool) -> None:
        self.x, self.h = (Unknown(op, "complex" if is_complex else None) for op in (a, b))
        self.is_single = self.x.is_single or self.h.is_single

    def start(self, init: Any) -> tuple[str, Floats | None, Floats | None]:
        if isinstance(init, str):
            return self.x.start(init)[0], None, None
        pair = (init.x, init.h) if isinstance(init, SignalFit) else init
        if not isinstance(pair, tuple | list) or len(pair) != 2 or pair[1] is None:
            raise TypeError(
                f"init is of type {type(init).__name__}; "
                "expected a pair (x, h) or an earlier deconvolution"
            )
        return "given", self.x.start(pair[0])[1], self.h.start(pair[1])[1]

    def named(self, parts: list[Floats]) -> dict[str, Any]:
        x, h = (_checks.unflat(part, self.x.dtype) for part in parts)
        return {"x": x, "h": h}


def single_index(
    A: Any,
    y: ArrayLike,
    link: Link = "logistic",
    *,
    observed: ArrayLike | None = None,
    noise: str = "gaussian",
    method: MethodLike = "auto",
    init: Any = "auto",
    tol: float | None = None,
    max_iter: int | None = None,
    callback: Callback | None = None,
    progress: bool | None = None,
    rng: Seed = None,
    threads: int | None = None,
) -> SignalFit:
    """Finds the real `x` for which the mean of `y` is `link(A @ x)`.

    Args:
        A: A real matrix, in any form that `phase_retrieval` takes. For an intercept, add a
            column of ones.
        link: "logistic", "identity", "exp", or a pair `(function, derivative)` that work on arrays.
        noise: "gaussian" (the squared loss), "bernoulli" or "poisson".
        method: "auto", or "gd", whose step of 0.5 is in units of the inverse curvature at the
            start.

    The other arguments are those of `phase_retrieval`.
    """
    operand = _matrix("A", A)
    if operand.is_complex:
        raise TypeError(
            f"A has dtype {operand.dtype}; a link takes real numbers. For magnitudes, "
            "use phase_retrieval"
        )
    data = _checks.without_infinity("y", _checks.measurements("y", y, operand.data_shape, observed))
    _checks.choice("noise", noise, ("gaussian", "bernoulli", "poisson"))
    if (
        noise != "gaussian"
        and (outside := data[(data < 0) | (data > (1 if noise == "bernoulli" else np.inf))]).size
    ):
        expected = "values from 0 to 1" if noise == "bernoulli" else "counts of 0 or more"
        raise ValueError(f"y holds {outside[0]:g}; noise={noise!r} expects {expected}")
    unknown = Unknown(operand)
    options = _core_link(link), noise, methods._resolve(method, _DESCENT)[1], *unknown.start(init)
    with Settings(threads, tol, max_iter, callback, progress, rng, unknown) as settings:
        report, x, error = _core.single_index(operand.core, data, *options, settings)
    return announced(
        SignalFit(
            **report,
            x=unknown.unpack(x),
            error_estimate=error,
            rejected=np.zeros(operand.rows, bool),
        )
    )


def _core_link(link: Link) -> Any:
    if isinstance(link, str):
        return _checks.choice("link", link, ("logistic", "identity", "exp"))
    if not (isinstance(link, tuple | list) and len(link) == 2 and all(map(callable, link))):
        raise TypeError(f"link is {link!r}; expected a name, or a pair (function, derivative)")

    def evaluate(u: Floats) -> tuple[Floats, ...]:
        with np.errstate(all="ignore"):  # A line search may well try a step that overflows.
            results = (
                _checks.numbers("the link's result", function(u.copy()), real=True)
                for function in link
            )
            return tuple(_checks.doubles(np.broadcast_to(result, u.shape)) for result in results)

    # A kink or two among the points does not move the median.
    u, step = np.linspace(-2.9, 3.1, 24), 1e-5
    with np.errstate(all="ignore"):
        slope, difference = (
            evaluate(u)[1],
            (evaluate(u + step)[0] - evaluate(u - step)[0]) / (2 * step),
        )
        gaps = abs(slope - difference) / (
            abs(slope) + abs(difference) + 1e-6 * np.nanmax(abs(difference))
        )
    if (wrong := np.flatnonzero(gaps > 1e-2)).size > 3:
        k = wrong[0]
        raise ValueError(
            f"the link's derivative at {u[k]:.3g} is given as {slope[k]:.6g}, "
            f"but its differences give {difference[k]:.6g}"
        )
    return evaluate
