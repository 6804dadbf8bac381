"""The data of a robust PCA: samples along the first axis, in which an unstored entry is a zero."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .. import _core
from .._base import checks
from .axes import Axes
from .table import Table, by_rows, read_new_rows, read_table

# Every pass visits the zeros of a sparse array too: some seconds a pass at this many entries.
_MOST_SPARSE_ENTRIES = 2**34


@dataclass(frozen=True)
class Samples:
    axes: Axes
    dtype: np.dtype[Any]
    source: _core.ResidualSource
    table: Table | None = None  # if the data were read as one, which shows their gaps

    @classmethod
    def of(cls, table: Table) -> Samples:
        table = in_rows(table) if table.dtype.kind == "c" else table
        return cls(table.axes, table.dtype, _core.ResidualSource.observed(table.for_core()), table)


def read_samples(M: Any, observed: Any) -> Samples:
    if _is_zero_filled(M, observed):
        return _zero_filled("M", M, Axes(M.shape), checks.computed_dtype(M.dtype))
    return Samples.of(read_table("M", M, observed, samples=True))


def read_new_samples(new_rows: Any, observed: Any, known: Axes, dtype: np.dtype[Any]) -> Samples:
    """Row-major, with their columns matched to `known`."""
    if (
        _is_zero_filled(new_rows, observed)
        and new_rows.shape[1] == known.matrix_shape[1]
        and np.can_cast(new_rows.dtype, dtype, "same_kind")
    ):
        return _zero_filled(
            "new_rows", new_rows, Axes(new_rows.shape).with_columns_of(known), dtype
        )
    return Samples.of(in_rows(read_new_rows(new_rows, observed, known, dtype, samples=True)))


def in_rows(table: Table) -> Table:
    if table.matrix is None or by_rows(table.matrix):
        return table
    observed = None if table.observed is None else np.ascontiguousarray(table.observed)
    return replace(table, matrix=np.ascontiguousarray(table.matrix), observed=observed)


def _is_zero_filled(M: Any, observed: Any) -> bool:
    """Whether it is a sparse matrix without gaps."""
    if not checks.is_sparse(M) or M.ndim != 2 or observed is not None:
        return False
    return M.dtype.kind in "biufc" and not np.isnan(M.tocoo(copy=False).data).any()


def _zero_filled(name: str, M: Any, axes: Axes, dtype: np.dtype[Any]) -> Samples:
    checks.dimensions(name, M.shape, 2)
    if math.prod(M.shape) > _MOST_SPARSE_ENTRIES or max(M.shape) >= 2**30:
        raise ValueError(
            f"{name} has shape {M.shape}, and its unstored entries are zeros; expected at most "
            f"{_MOST_SPARSE_ENTRIES:.2g} entries. If they are gaps, pass ff.Entries"
        )
    rows = M.tocsr(copy=True)
    rows.check_format()
    rows.sum_duplicates()
    source = _core.ResidualSource.zero_filled(
        cols=M.shape[1],
        starts=np.require(rows.indptr, np.int64, ["C", "A"]),
        columns=np.require(rows.indices, np.int32, ["C", "A"]),
        values=np.require(rows.data, dtype, ["C", "A"]),
    )
    return Samples(axes, dtype, source)
