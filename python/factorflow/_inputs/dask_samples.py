"""The samples of a Dask array, for robust PCA. The core puts each query to every chunk."""

from __future__ import annotations

from typing import Any

from .. import _core
from .._base import checks
from .._base.checks import Array
from .axes import Axes
from .dask import Chunks, one_thread
from .samples import Samples, in_rows
from .table import read_table


def read_dask_samples(array: Any, observed: Any) -> Samples:
    if observed is not None:
        raise ValueError(
            "observed= is for arrays in memory; mark the gaps of a Dask array with NaN or a mask"
        )
    chunks, axes, dtype = Chunks("M", array), Axes(array.shape), checks.computed_dtype(array.dtype)
    small_integers = array.dtype.kind in "biu" and array.dtype.itemsize <= 2

    def broadcast(query: _core.ResidualQuery) -> list[_core.ResidualReply]:
        replies = chunks.map(_answer, lambda rows: (query.for_rows(rows.start, rows.stop),))
        return [reply for _, reply in replies]

    source = _core.ResidualSource.remote(
        shape=axes.matrix_shape,
        is_complex=dtype.kind == "c",
        is_single=small_integers or checks.is_single(dtype),
        may_sharpen=small_integers,
        broadcast=broadcast,
    )
    return Samples(axes, dtype, source)


def _answer(chunk: Array, query: _core.ResidualQuery) -> _core.ResidualReply:
    samples = Samples.of(in_rows(read_table("M", chunk, samples=True)))
    return samples.source.answer(query, one_thread())
