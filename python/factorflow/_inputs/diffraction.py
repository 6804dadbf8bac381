"""The coded diffraction operator."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .. import _core
from .._base import checks
from .._base.checks import Array
from .._base.controls import Settings
from . import fourier
from .operand import Operand


class CodedDiffraction:
    """The map from `x` to `fftn(masks[l] * x)` for every mask.

    The transform is NumPy's: unnormalised, with zero frequency at index 0.

    Args:
        masks: Of shape `(count, *signal_shape)`, with 1 to 3 signal dimensions. Single-precision
            masks are computed in single precision. A complex contiguous array is not copied.
        detector_shape: At least the signal's shape. Each masked signal is padded with zeros to it.
    """

    __array_ufunc__ = None

    def __init__(
        self, masks: ArrayLike, detector_shape: int | tuple[int, ...] | None = None
    ) -> None:
        array = checks.numbers("masks", masks)
        if not 2 <= array.ndim <= 4:
            raise ValueError(
                f"masks has shape {array.shape}; expected (count, "
                "*signal_shape) with 1 to 3 signal dimensions"
            )
        self.dtype = checks.in_field(checks.computed_dtype(array.dtype), True)
        checks.room_for("masks", array.size * self.dtype.itemsize)
        self.masks: Array = np.require(array, self.dtype, ["C", "A"])
        self.signal_shape: tuple[int, ...] = array.shape[1:]
        sides: Any = self.signal_shape if detector_shape is None else detector_shape
        if not np.iterable(sides):
            sides = (sides,)
        if len(sides) != len(self.signal_shape):
            raise ValueError(
                f"detector_shape is {detector_shape}; expected as many sides as {self.signal_shape}"
            )
        self.detector_shape = tuple(
            checks.integer(f"detector_shape[{axis}]", side, least)
            for axis, (side, least) in enumerate(zip(sides, self.signal_shape, strict=True))
        )
        self.data_shape = (len(array), *self.detector_shape)
        checks.room_for("this detector_shape", 32 * math.prod(self.data_shape))

    @property
    def shape(self) -> tuple[int, int]:
        """Of the matrix that this stands for."""
        return math.prod(self.data_shape), math.prod(self.signal_shape)

    @property
    def H(self) -> "_Adjoint":
        """The adjoint: `op.H @ u` has the signal's shape."""
        return _Adjoint(self)

    def __matmul__(self, x: ArrayLike) -> Array:
        signal = checks.shaped("x", checks.numbers("x", x), self.signal_shape)
        return self._operand().forward(signal, Settings())

    def __repr__(self) -> str:
        return (
            f"CodedDiffraction({len(self.masks)} masks, "
            f"{self.signal_shape} -> {self.detector_shape}, {self.dtype})"
        )

    def _operand(self) -> Operand:
        ones = (1,) * (3 - len(self.signal_shape))
        core = _core.diffraction(
            self.masks.reshape(-1, *ones, *self.signal_shape),
            ones + self.detector_shape,
            fourier.plans(self.detector_shape, True),
            None if checks.is_single(self.dtype) else fourier.plans(self.detector_shape, False),
        )
        return Operand(core, self.data_shape, self.signal_shape, self.dtype)


class _Adjoint:
    def __init__(self, operator: CodedDiffraction) -> None:
        self.H = operator

    def __matmul__(self, u: ArrayLike) -> Array:
        fields = checks.shaped("u", checks.numbers("u", u), self.H.data_shape)
        return self.H._operand().adjoint(fields, Settings())
