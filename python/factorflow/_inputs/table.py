"""A matrix with gaps, in any of the forms that users hold one, as the core takes it."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .. import _core
from .._base import checks, containers
from .._base.checks import Array
from .axes import Axes
from .entries import Entries
from .label_values import joined
from .labels import Labels

_MAX_SIDE = 2**31 - 1


@dataclass(frozen=True)
class Triplets:
    rows: Array
    cols: Array
    values: Array
    may_repeat: bool


@dataclass(frozen=True)
class Table:
    """Either `matrix`, with NaN or an `observed` mask of the same layout, or `triplets`."""

    axes: Axes
    dtype: np.dtype[Any]
    matrix: Array | None = None
    observed: Array | None = None
    triplets: Triplets | None = None

    def for_core(self) -> _core.Observations:
        if self.triplets is None:
            assert self.matrix is not None
            return _core.Observations.dense(self.matrix, self.observed)
        t = self.triplets
        index = np.int32 if t.rows.dtype == t.cols.dtype == np.int32 else np.int64
        rows, cols = (np.require(places, index, ["C", "A"]) for places in (t.rows, t.cols))
        return _core.Observations.listed(
            self.axes.matrix_shape,
            rows,
            cols,
            np.require(t.values, self.dtype, ["C", "A"]),
            t.may_repeat,
        )

    def as_triplets(self) -> Triplets:
        """The observed entries, without any NaN."""
        if self.triplets is not None:
            t, seen = self.triplets, ~np.isnan(self.triplets.values)
            return (
                t
                if seen.all()
                else Triplets(t.rows[seen], t.cols[seen], t.values[seen], t.may_repeat)
            )
        assert self.matrix is not None
        seen = (
            ~np.isnan(self.matrix)
            if self.observed is None
            else self.observed & ~np.isnan(self.matrix)
        )
        rows, cols = np.nonzero(seen)
        return Triplets(rows, cols, self.matrix[seen], False)

    def real_if_it_is(self) -> "Table":
        """Real numbers may be held in a complex type, but their noise is not complex."""
        if self.dtype.kind != "c":
            return self
        values = self.matrix if self.triplets is None else self.triplets.values
        assert values is not None
        if values.imag.any(where=~np.isnan(values) & (self.observed is None or self.observed)):
            return self
        real, dtype = np.where(np.isnan(values), np.nan, values.real), np.finfo(self.dtype).dtype
        if self.triplets is None:
            observed = None if self.observed is None else np.ascontiguousarray(self.observed)
            return Table(self.axes, dtype, np.ascontiguousarray(real), observed)
        return Table(self.axes, dtype, triplets=replace(self.triplets, values=real))

    def with_triplets(self, triplets: Triplets, axes: Axes) -> "Table":
        return Table(axes, self.dtype, triplets=triplets)


def read_table(
    name: str, M: Any, observed: Any = None, *, samples: bool = False, symmetric: bool = False
) -> Table:
    """With `samples`, axis 0 runs over samples of any shape, and a sparse array is whole."""
    if isinstance(M, Entries) or (checks.is_sparse(M) and not samples):
        if observed is not None:
            raise ValueError(
                f"observed= is for dense input; {name} already lists its observed entries"
            )
        table = _from_entries(M, symmetric) if isinstance(M, Entries) else _from_sparse(name, M)
    else:
        if checks.is_sparse(M):
            checks.room_for(
                f"{name}, whose unstored entries are zeros,", math.prod(M.shape) * M.dtype.itemsize
            )
            M = M.toarray()
        table = _from_dense(name, M, observed, samples)
    if max(table.axes.matrix_shape) > _MAX_SIDE // 2:
        raise ValueError(
            f"{name} has shape {table.axes.shape}; expected at most {_MAX_SIDE // 2} rows and "
            "columns"
        )
    return _mirrored(name, table) if symmetric else table


def _from_dense(name: str, M: Any, observed: Any, samples: bool) -> Table:
    array, gaps = checks.numbers_and_gaps(name, M)
    if array.ndim < 2 or not samples:
        checks.dimensions(name, array.shape, 2)
    axes = Axes.of(M, array.shape)
    seen = None if observed is None else axes.mask("observed", observed)
    if gaps is not None:
        seen = ~gaps if seen is None else seen & ~gaps
    checks.room_for(name, 0 if array.flags.forc else array.nbytes)
    matrix = checks.readable(name, array.reshape(axes.matrix_shape))
    if seen is not None:
        seen = np.asarray(seen.reshape(matrix.shape), order="C" if by_rows(matrix) else "F")
    return Table(axes, checks.computed_dtype(matrix.dtype), matrix, seen)


def by_rows(matrix: Array) -> bool:
    """Whether the core sees the matrix as row-major."""
    return bool(matrix.shape[1] == 1 or matrix.strides[1] == matrix.itemsize)


def _from_sparse(name: str, M: Any) -> Table:
    checks.dimensions(name, M.shape, 2)
    coo = checks.stored_entries(name, M).tocoo(copy=False)
    return Table(
        Axes(M.shape),
        checks.computed_dtype(coo.dtype),
        triplets=Triplets(coo.row, coo.col, coo.data, False),
    )


def _from_entries(entries: Entries, symmetric: bool) -> Table:
    if symmetric:
        row_labels, places = Labels.of("rows and cols", joined(entries.rows, entries.cols))
        col_labels, rows, cols = row_labels, places[: len(entries)], places[len(entries) :]
    else:
        row_labels, rows = Labels.of("rows", entries.rows)
        col_labels, cols = Labels.of("cols", entries.cols)
    axes = Axes((len(row_labels), len(col_labels)), (row_labels, col_labels))
    return Table(
        axes,
        checks.computed_dtype(entries.values.dtype),
        triplets=Triplets(rows, cols, entries.values, True),
    )


def _mirrored(name: str, table: Table) -> Table:
    """Adds the conjugate of each entry whose mirror image was not observed."""
    size, cols = table.axes.matrix_shape
    if size != cols:
        raise ValueError(f"{name} has shape {table.axes.shape}; psd=True expects a square matrix")
    row_labels, col_labels = table.axes.rows, table.axes.cols
    if row_labels and col_labels and row_labels.is_reordering_of(col_labels):
        raise ValueError(f"{name} has its rows and columns in different orders; sort them alike")
    t = table.as_triplets()
    keys, images = (
        np.sort(t.rows.astype(np.int64) * size + t.cols),
        t.cols.astype(np.int64) * size + t.rows,
    )
    if len(keys) == 0:
        return table
    lone = keys[np.minimum(np.searchsorted(keys, images), len(keys) - 1)] != images
    values = t.values.astype(table.dtype, copy=False)
    both = Triplets(
        np.r_[t.rows, t.cols[lone]],
        np.r_[t.cols, t.rows[lone]],
        np.r_[values, values[lone].conj()],
        t.may_repeat,
    )
    return table.with_triplets(both, table.axes)


def read_new_rows(
    new_rows: Any, observed: Any, known: Axes, dtype: np.dtype[Any], *, samples: bool = False
) -> Table:
    """Further rows, with their columns matched to `known`. Unknown columns are dropped."""
    new_rows = _as_rows(new_rows, known)
    table = read_table("new_rows", new_rows, observed, samples=samples)
    if dtype.kind != "c":
        table = table.real_if_it_is()
    if table.dtype.kind == "c" and dtype.kind != "c":
        raise TypeError(f"new_rows has dtype {table.dtype}, but the fit is real")
    axes = table.axes.with_columns_of(known)
    places = _matched_columns(table.axes, known, isinstance(new_rows, Entries))
    if places is not None:
        t = table.as_triplets()
        keep = places[t.cols] >= 0
        kept = Triplets(t.rows[keep], places[t.cols[keep]], t.values[keep], True)
        table = table.with_triplets(kept, axes)
    if dtype.kind == "c" and table.dtype.kind != "c":
        return Table(axes, dtype, triplets=table.as_triplets())
    return replace(table, axes=axes)


def _as_rows(new_rows: Any, known: Axes) -> Any:
    """With a first axis that runs over the rows, even if there is only one."""
    if isinstance(new_rows, Entries) or containers.frame_library(new_rows):
        return new_rows
    if checks.is_instance(new_rows, "pandas", "Series"):
        return new_rows.to_frame().T
    if checks.is_sparse(new_rows):
        return new_rows.reshape(1, -1) if new_rows.ndim == 1 else new_rows
    if containers.is_xarray(new_rows):
        if new_rows.ndim == len(known.shape) - 1:
            new_rows = new_rows.expand_dims(known.dims[0] if known.dims else "row")
        by_name = set(known.dims[1:]) <= set(new_rows.dims)
        return new_rows.transpose(..., *known.dims[1:]) if by_name else new_rows
    if containers.frame_library(frame := containers.resolved("new_rows", new_rows)):
        return frame
    array = containers.as_array("new_rows", new_rows)
    return array[None] if array.ndim == len(known.shape) - 1 else array


def _matched_columns(own: Axes, known: Axes, is_listed: bool) -> Array | None:
    """Where each column is among the known ones, or -1; None if they are the same columns."""
    width = known.matrix_shape[1]
    wanted = known.cols or (Labels(np.arange(width)) if is_listed else None)
    if own.cols and wanted and not own.cols.equals(wanted):
        places = wanted.match("new_rows", own.cols)
        if (places < 0).all():
            example = np.asarray(own.cols.values)[0]
            raise ValueError(f"no column of new_rows, such as {example!r}, is known to the fit")
        return places
    if own.shape[1:] not in (known.shape[1:], (width,)):
        raise ValueError(
            f"new_rows has shape {own.shape}; expected rows of shape {known.shape[1:]}"
        )
    if len(own.shape) == 2:
        return None
    # Features of several dimensions, each of which may be labelled.
    grid = Axes(own.shape[1:], own.labels[1:])
    places = np.arange(width).reshape(grid.shape)
    places = grid.aligned("the fit", places, Axes(known.shape[1:], known.labels[1:])).ravel()
    return None if (places == np.arange(width)).all() else places
