"""Dask arrays in row chunks. Each pass is one task a chunk, run by the core where the chunk is.

Only vectors travel. A pass is an ordinary Dask computation, so its scheduler retries the work of a
lost worker.
"""

import sys
from collections.abc import Callable, Iterator
from typing import Any

import dask
import numpy as np

from .. import _core
from .._base import checks
from .._base.checks import Array, Floats
from .._base.controls import Settings
from .operand import Operand
from .operators import dense

_OUTPUTS = ("record", "modulus")


class Chunks:
    def __init__(self, name: str, array: Any) -> None:
        if array.dtype.kind not in "biufc":
            raise TypeError(f"{name} has dtype {array.dtype}; expected numbers")
        if array.ndim < 2 or not all(size > 0 for size in array.shape):
            raise ValueError(
                f"{name} has shape {array.shape}; expected known, non-empty rows and columns"
            )
        array = array.rechunk(dict.fromkeys(range(1, array.ndim), -1))
        # On a cluster the chunks would otherwise be built, or sent, again for every pass.
        self._array = array.persist() if _has_client() else array
        self._blocks = self._array.to_delayed().ravel()
        self._bounds = np.cumsum((0, *array.chunks[0]))

    def map(
        self, function: Callable[..., Any], arguments: Callable[[slice], tuple[Any, ...]]
    ) -> Iterator[tuple[slice, Any]]:
        """Runs `function(chunk, *arguments(its rows))` on every chunk that has rows."""
        spans = [slice(*pair) for pair in zip(self._bounds[:-1], self._bounds[1:], strict=True)]
        filled = [
            (block, rows)
            for block, rows in zip(self._blocks, spans, strict=True)
            if rows.stop > rows.start
        ]
        task = dask.delayed(function, pure=False)
        results = dask.compute(
            *(task(block, *arguments(rows)) for block, rows in filled), optimize_graph=False
        )
        return zip((rows for _, rows in filled), results, strict=True)


def _has_client() -> bool:
    try:
        return "distributed" in sys.modules and bool(sys.modules["distributed"].default_client())
    except ValueError:
        return False


def one_thread() -> Settings:
    """Dask already runs a task on each core."""
    return Settings(1)


class _Rows(Chunks):
    """A measurement matrix, for the core's remote operator."""

    def row_norms(self) -> Floats:
        return np.concatenate([norms for _, norms in self.map(_row_norms, lambda rows: ())])

    def sweep(
        self,
        x: Floats | None,
        rank: int,
        gain: float,
        adjoint: bool,
        rule: tuple[Any, ...],
        arrays: dict[str, Floats],
    ) -> tuple[Floats, float, float]:
        heights = {name: len(arrays[name]) for name in _OUTPUTS if name in arrays}

        def arguments(rows: slice) -> tuple[Any, ...]:
            inputs = {
                name: array[:, rows].copy() for name, array in arrays.items() if name not in heights
            }
            return x, rank, gain, adjoint, rule, inputs, heights

        totals: Any = (0, 0, 0)
        for rows, (sums, outputs) in self.map(_sweep, arguments):
            totals = tuple(total + part for total, part in zip(totals, sums, strict=True))
            for name, values in outputs.items():
                arrays[name][:, rows] = values
        return totals  # type: ignore[no-any-return]


def _row_norms(chunk: Array) -> Floats:
    try:
        return _core.row_norms(dense("A", checks.numbers("A", chunk)).core, one_thread())
    except _core.NotFinite:
        raise ValueError("A holds NaN or infinity; all its entries must be finite") from None


def _sweep(
    chunk: Array,
    x: Floats | None,
    rank: int,
    gain: float,
    adjoint: bool,
    rule: Any,
    inputs: dict[str, Floats],
    heights: dict[str, int],
) -> tuple[Any, dict[str, Floats]]:
    outputs = {name: np.empty((height, len(chunk))) for name, height in heights.items()}
    arrays = {name: checks.doubles(array) for name, array in inputs.items()} | outputs
    operand = dense("A", checks.numbers("A", chunk))
    return _core.sweep(
        operand.core,
        None if x is None else checks.doubles(x),
        rank,
        gain,
        adjoint,
        tuple(rule),
        arrays,
        one_thread(),
    ), outputs


def sharded_operand(name: str, array: Any) -> Operand:
    checks.dimensions(name, array.shape, 2)
    shards, dtype = _Rows(name, array), checks.computed_dtype(array.dtype)
    rows, cols = array.shape
    return Operand(
        _core.remote(rows, cols, dtype.kind == "c", checks.is_single(dtype), shards),
        (rows,),
        (cols,),
        dtype,
    )
