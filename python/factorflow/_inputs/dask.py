"""Dask arrays in row chunks. Each pass is one task a chunk, run by the core where the chunk is.

Only vectors travel. A pass is an ordinary Dask computation, so its scheduler retries the work of a
lost worker.
"""

import sys
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import dask
import numpy as np

from .. import _core
from .._base import checks
from .._base.checks import Array, Floats
from .._base.controls import Settings
from .dense import dense
from .operand import Operand

# A pass carries its vectors in its graph. Dask's advice on a large one, to load the data on the
# workers, is for the matrix alone.
_ANY_GRAPH_SIZE = {"distributed.admin.large-graph-warning-threshold": 2**62}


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
        blocks = self._array.to_delayed().ravel()
        spans = pairwise(np.cumsum((0, *array.chunks[0])).tolist())
        self._name = name
        self._chunks = [
            (block, slice(start, stop))
            for block, (start, stop) in zip(blocks, spans, strict=True)
            if stop > start
        ]

    def map(
        self, function: Callable[..., Any], arguments: Callable[[slice], tuple[Any, ...]]
    ) -> Iterator[tuple[slice, Any]]:
        """Runs `function(chunk, *arguments(its rows))` on every chunk that has rows."""
        run = dask.delayed(_on_chunk, pure=False)
        tasks = []
        for block, rows in self._chunks:
            shape = (rows.stop - rows.start, *self._array.shape[1:])
            declared = _Declared(self._name, shape, self._array.dtype)
            tasks.append(run(function, declared, block, *arguments(rows)))
        # This may import distributed, whose defaults would be lost on leaving the block below.
        dask.base.get_scheduler()
        with dask.config.set(_ANY_GRAPH_SIZE):
            results = dask.compute(*tasks, optimize_graph=False)
        return zip((rows for _, rows in self._chunks), results, strict=True)


class _Declared(NamedTuple):
    """What a Dask array says of a chunk. Dask itself never checks that."""

    name: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    def check(self, chunk: Any) -> Any:
        """The chunk, in the declared field and with at least the declared precision."""
        if not hasattr(chunk, "dtype"):
            raise TypeError(
                f"a chunk of {self.name} is a {type(chunk).__name__}; expected an array"
            )
        if chunk.shape != tuple(self.shape):
            raise ValueError(
                f"a chunk of {self.name} has shape {chunk.shape}, but the Dask array declares "
                f"{tuple(self.shape)}; correct its chunks="
            )
        if chunk.dtype.kind not in ("biufc" if self.dtype.kind == "c" else "biuf"):
            raise TypeError(
                f"a chunk of {self.name} has dtype {chunk.dtype}, but the Dask array declares "
                f"{self.dtype}; correct its dtype="
            )
        if chunk.dtype == self.dtype:
            return chunk
        return chunk.astype(np.result_type(chunk.dtype, self.dtype))


def _on_chunk(
    function: Callable[..., Any], declared: _Declared, chunk: Any, *arguments: Any
) -> Any:
    return function(declared.check(chunk), *arguments)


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

    def heights(self) -> list[int]:
        return [rows.stop - rows.start for _, rows in self._chunks]

    def row_norms(self) -> Floats:
        return np.concatenate([norms for _, norms in self.map(_row_norms, lambda rows: ())])

    def sweep(
        self, loss: _core.Loss, x: Floats | None, rank: int, gain: float, adjoint: bool
    ) -> list[_core.SweepResult]:
        def arguments(rows: slice) -> tuple[Any, ...]:
            return loss.for_rows(rows.start, rows.stop), x, rank, gain, adjoint

        return [result for _, result in self.map(_sweep, arguments)]


def _row_norms(chunk: Array) -> Floats:
    try:
        return _core.row_norms(dense("A", checks.numbers("A", chunk)).core, one_thread())
    except _core.NotFinite:
        raise ValueError("A holds NaN or infinity; all its entries must be finite") from None


def _sweep(
    chunk: Array, loss: _core.Loss, x: Floats | None, rank: int, gain: float, adjoint: bool
) -> _core.SweepResult:
    operand = dense("A", checks.numbers("A", chunk))
    x = None if x is None else checks.doubles(x)  # The network does not keep it aligned.
    return _core.sweep(operand.core, loss, one_thread(), x=x, rank=rank, gain=gain, adjoint=adjoint)


def sharded_operand(name: str, array: Any) -> Operand:
    checks.dimensions(name, array.shape, 2)
    shards = _Rows(name, array)
    dtype = checks.computed_dtype(array.dtype)
    rows, cols = array.shape
    core = _core.remote(
        heights=shards.heights(),
        cols=cols,
        complex=dtype.kind == "c",
        single=checks.is_single(dtype),
        sweep_chunks=shards.sweep,
        find_row_norms=shards.row_norms,
    )
    return Operand(core, (rows,), (cols,), dtype)
