"""What is known of a signal beforehand, and how the core lays it out."""

from typing import Any

import numpy as np

from .. import _core
from .._base import checks
from .._base.checks import Array, Floats
from .._base.controls import named_start
from .._fits.fit import BatchFit, SignalFit
from .._inputs.operand import Operand


class Unknown:
    """`columns` is None for one vector, or the number of vectors whose intensities add."""

    default_max_iter = 50_000

    def __init__(
        self,
        operand: Operand,
        signal: str | None = None,
        support: Any = None,
        sparsity: int | None = None,
        columns: int | None = None,
    ) -> None:
        if signal is not None:
            checks.choice("signal", signal, ("real", "complex", "nonnegative"))
        self.operand = operand
        self.is_complex = operand.is_complex if signal is None else signal == "complex"
        self.nonnegative = signal == "nonnegative"
        self.sparsity = (
            0 if sparsity is None else checks.integer("sparsity", sparsity, 1, operand.cols)
        )
        self.support = (
            None
            if support is None
            else checks.boolean_mask("support", support, operand.signal_shape)
        )
        if self.support is not None and not self.support.any():
            raise ValueError("support is False everywhere; expected at least one True entry")
        self.columns = columns
        self.shape = operand.signal_shape if columns is None else (*operand.signal_shape, columns)
        self.dtype = checks.in_field(operand.dtype, self.is_complex)
        self.is_single = checks.is_single(self.dtype)

        # Under a real matrix a complex vector is two real ones, whose intensities add.
        self.rank = columns or (2 if self.is_complex and not operand.is_complex else 1)
        if operand.is_complex:
            self.symmetries = self.rank**2 if self.is_complex else 0
        else:
            self.symmetries = self.rank * (self.rank - 1) // 2
        self.free: Floats | None = None
        if self.support is not None or (operand.is_complex and not self.is_complex):
            free = np.ones(operand.signal_shape) if self.support is None else self.support
            self.free = checks.flat(
                free * (1 + 1j) if operand.is_complex and self.is_complex else free,
                operand.is_complex,
            )

    @property
    def prior(self) -> _core.Prior:
        return _core.Prior(
            self.rank,
            self.free,
            self.symmetries,
            self.nonnegative,
            self.sparsity,
            self.columns is not None,
        )

    def start(self, init: Any, batch: tuple[int, ...] = ()) -> tuple[_core.Start, Floats | None]:
        """The kind of start, and the vectors if it is given."""
        if isinstance(init, str):
            return named_start(init), None
        x = checks.numbers("init", init.x if isinstance(init, SignalFit | BatchFit) else init)
        x = checks.finite("init", checks.shaped("init", x, batch + self.shape))
        if x.dtype.kind == "c" and not self.is_complex:
            if x.imag.any():
                raise TypeError(
                    f"init has dtype {x.dtype} but the signal is real; "
                    'pass signal="complex" or a real init'
                )
            x = x.real
        if self.columns is not None:
            x = np.moveaxis(x, -1, len(batch))
        elif self.rank == 2:
            x = np.stack([x.real, x.imag], len(batch))
        return _core.Start.GIVEN, checks.flat(x, self.operand.is_complex)

    def named(self, parts: list[Floats]) -> dict[str, Array]:
        return {"x": self.unpack(parts[0])}

    def unpack(self, values: Floats) -> Array:
        if self.columns is not None:
            vectors = checks.unflat(values, self.dtype).reshape(
                self.columns, *self.operand.signal_shape
            )
            return np.ascontiguousarray(np.moveaxis(vectors, 0, -1))
        x = self.operand.unpack(values)
        return x if self.is_complex or not self.operand.is_complex else x.real.copy()
