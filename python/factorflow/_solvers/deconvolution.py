"""Blind deconvolution: two signals from their convolution."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .. import _core, methods
from .._base import checks
from .._base.checks import Floats
from .._base.controls import Callback, Seed, Settings
from .._base.docstrings import solver_docstring
from .._fits.fit import SignalFit, announced, signal_fit
from .._inputs import fourier
from .._inputs.operand import Operand
from .._inputs.operators import as_matrix
from ..methods import MethodLike
from .unknown import Unknown

_DESCENT: methods.Offered = {methods.GD: {"step": 0.5}}


@solver_docstring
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

    Parameters
    ----------
    A : array_like, sparse array or LinearOperator
        With as many rows as `y` has entries.
    B : array_like, sparse array, LinearOperator or int
        The same, or an integer for a filter of that many leading taps.
    y : array_like
        The convolution. The answer is complex if any input is.
    observed : array_like of bool, optional
        True where a measurement was made. NaN in the data marks a gap too.
    method : str or Method
        "auto", or "gd" (step 0.5), which expects orthonormal columns in `B`.
    init : {"auto", "spectral", "random"}, a pair `(x, h)` or SignalFit
        Where to start.
    {controls}

    Returns
    -------
    SignalFit
        The data determine only `outer(x, h)`, so `h` has norm 1 and a canonical phase.

    {warns}

    References
    ----------
    Li, Ling, Strohmer and Wei, "Rapid, robust, and reliable blind deconvolution via nonconvex
    optimization", Applied and Computational Harmonic Analysis 47 (2019).

    Examples
    --------
    >>> A, x = ff.synthetic.normal((200, 10)), ff.synthetic.normal(10, rng=1)
    >>> y = 0.8 * (A @ x) + 0.6 * np.roll(A @ x, 1)
    >>> ff.blind_deconvolution(A, 2, y).h.round(6)
    array([0.8, 0.6])
    """
    a = as_matrix("A", A)
    b = _short_filter(B, a) if np.isscalar(B) else as_matrix("B", B)
    if b.rows != a.rows:
        raise ValueError(f"B has {b.rows} rows; expected {a.rows}, as A has")
    data = checks.without_infinity(
        "y", checks.measurements("y", y, a.data_shape, observed, real=False)
    )
    is_complex = a.is_complex or b.is_complex or data.dtype.kind == "c"
    if is_complex is False and isinstance(init, tuple | list) and any(map(np.iscomplexobj, init)):
        raise TypeError("init is complex; expected real vectors for real data")
    constants = methods._resolve(method, _DESCENT)[1]
    pair = _Pair(a, b, is_complex)
    with Settings(threads, tol, max_iter, callback, progress, rng, pair) as settings:
        result = _core.deconvolve(
            a.core,
            b.core,
            is_complex,
            checks.flat(data, is_complex),
            fourier.plans(a.data_shape, False),
            constants,
            *pair.start(init),
            settings,
        )
    return announced(signal_fit(result, a.data_shape, **pair.named([result.x, result.h])))


def _short_filter(length: Any, like: Operand) -> Operand:
    taps = checks.integer("B", length, 1, like.rows)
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

    def start(self, init: Any) -> tuple[_core.Start, Floats | None, Floats | None]:
        if isinstance(init, str):
            return self.x.start(init)[0], None, None
        pair = (init.x, init.h) if isinstance(init, SignalFit) else init
        if not isinstance(pair, tuple | list) or len(pair) != 2 or pair[1] is None:
            raise TypeError(
                f"init is of type {type(init).__name__}; "
                "expected a pair (x, h) or an earlier deconvolution"
            )
        return _core.Start.GIVEN, self.x.start(pair[0])[1], self.h.start(pair[1])[1]

    def named(self, parts: list[Floats]) -> dict[str, Any]:
        x, h = (checks.unflat(part, self.x.dtype) for part in parts)
        return {"x": x, "h": h}
