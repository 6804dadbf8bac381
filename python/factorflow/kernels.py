"""The hot loops, one call each. These run the code that the solvers run.

`A` may be anything that `phase_retrieval` takes. Results have the precision of the large operand.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from . import _checks, _core, methods
from ._checks import Array, Floats
from ._controls import Settings
from ._matrices import as_operand
from ._operand import Operand

__all__ = ["matvec", "power_iteration", "truncated_gradient", "weighted_gram"]

_TWF = methods._resolve("twf", {methods.TWF: {}})[1]


def matvec(A: Any, x: ArrayLike, *, threads: int | None = None) -> Array:
    """`A @ x`."""
    operand = as_operand("A", A)
    return _checked(operand.forward(_vector(operand, x), Settings(threads)))


def weighted_gram(A: Any, w: ArrayLike, x: ArrayLike, *, threads: int | None = None) -> Array:
    """`A^H (w * (A x))` for real weights `w`, in one pass over `A`."""
    operand = as_operand("A", A)
    arrays = {"weight": _by_row(operand, "w", w)}
    result = _core.sweep(
        operand.core, *operand.pack(_vector(operand, x)), 1.0, True, None, arrays, Settings(threads)
    )[0]
    return _checked(operand.unpack(result))


def truncated_gradient(A: Any, y: ArrayLike, x: ArrayLike, *, threads: int | None = None) -> Array:
    """The gradient of truncated Wirtinger flow at its default thresholds, for intensities `y`."""
    operand = as_operand("A", A)
    point = operand.pack(_vector(operand, x))[0]
    return _checked(
        operand.unpack(
            _core.truncated_gradient(
                operand.core, _by_row(operand, "y", y), point, _TWF, Settings(threads)
            )
        )
    )


def power_iteration(
    A: Any, w: ArrayLike, x: ArrayLike, n_iter: int, *, threads: int | None = None
) -> Array:
    """The unit vector after `n_iter` steps of `weighted_gram` from `x`; zero if a step gives zero."""
    operand = as_operand("A", A)
    settings = Settings(threads, max_iter=_checks.integer("n_iter", n_iter, 0))
    start = operand.pack(_vector(operand, x))[0]
    return _checked(
        operand.unpack(_core.power_steps(operand.core, _by_row(operand, "w", w), start, settings))
    )


def _vector(operand: Operand, x: ArrayLike) -> Array:
    return _checks.finite("x", _checks.shaped("x", _checks.numbers("x", x), operand.signal_shape))


def _by_row(operand: Operand, name: str, values: ArrayLike) -> Floats:
    return _checks.finite(name, _checks.measurements(name, values, operand.data_shape, None))


def _checked(result: Array) -> Array:
    """Looking at the result costs less than a pass over the matrix would."""
    if not np.isfinite(result).all():
        raise ValueError(
            "the result is not finite: the matrix holds NaN or infinity, or the product overflows"
        )
    return result
