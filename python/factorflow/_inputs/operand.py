"""A linear map as the core holds it, and single products with it."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import _core
from .._base import checks
from .._base.checks import Array
from .._base.controls import Settings


@dataclass(slots=True)
class Operand:
    core: _core.Operand
    data_shape: tuple[int, ...]
    signal_shape: tuple[int, ...]
    dtype: np.dtype[Any]  # that it computes in
    optical: Any = None  # the CodedDiffraction, FarField or Fresnel, if it is one

    @property
    def rows(self) -> int:
        return math.prod(self.data_shape)

    @property
    def cols(self) -> int:
        return math.prod(self.signal_shape)

    @property
    def is_complex(self) -> bool:
        return self.dtype.kind == "c"

    def pack(self, x: Array) -> tuple[checks.Floats, int]:
        """A vector as the core takes it, and its rank: a real map takes a complex one as two."""
        if x.dtype.kind == "c" and not self.is_complex:
            return checks.flat(np.stack([x.real, x.imag])), 2
        return checks.flat(x, self.is_complex), 1

    def unpack(self, values: checks.Floats) -> Array:
        if not self.is_complex and values.size == 2 * self.cols:
            return self._from_planar(values.reshape(2, -1)).reshape(self.signal_shape)
        return checks.unflat(values, self.dtype).reshape(self.signal_shape)

    def forward(self, x: Array, settings: Settings) -> Array:
        packed, rank = self.pack(x)
        loss = _core.Loss(record=True)
        products = _core.sweep(self.core, loss, settings, x=packed, rank=rank, adjoint=False).record
        assert products is not None
        return self._from_planar(products).reshape(self.data_shape)

    def adjoint(self, u: Array, settings: Settings) -> Array:
        parts = [u.real, u.imag] if self.is_complex or u.dtype.kind == "c" else [u]
        rank = 1 if self.is_complex else len(parts)
        loss = _core.Loss(offset=np.array(parts, np.float64, order="C"))
        return self.unpack(_core.sweep(self.core, loss, settings, rank=rank).gradient)

    def _from_planar(self, parts: checks.Floats) -> Array:
        return checks.unflat(checks.flat(parts.T), checks.in_field(self.dtype, len(parts) == 2))
