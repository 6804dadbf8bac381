"""A matrix with gaps, in any of the forms that users hold one, as the core takes it."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .. import _core
from .._base import checks
from .._base.checks import Array
from .entries import Entries, Labels

_MAX_SIDE = 2**31 - 1


@dataclass(frozen=True)
class Axes:
    """What it takes to give an answer back in the form of the question."""

    shape: tuple[int, ...]  # the features may have several dimensions
    rows: Labels | None = None
    cols: Labels | None = None
    is_frame: bool = False

    @property
    def matrix_shape(self) -> tuple[int, int]:
        return self.shape[0], math.prod(self.shape[1:])

    def _check(self) -> None:
        if len(self.shape) < 2 or min(self.shape) < 1:
            raise ValueError(f"the shape is {self.shape}; expected two or more non-empty axes")
        for labels, size in zip((self.rows, self.cols), self.matrix_shape, strict=True):
            if labels is not None:
                checks.shaped("labels", labels.values, (size,))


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

    def with_triplets(self, triplets: Triplets, axes: Axes) -> "Table":
        return Table(axes, self.dtype, triplets=triplets)


def frame_axes(M: Any, shape: tuple[int, ...]) -> Axes:
    if checks.is_instance(M, "pandas", "DataFrame"):
        return Axes(shape, Labels(M.index), Labels(M.columns), True)
    return Axes(shape)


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
    masked = checks.is_instance(M, "numpy.ma", "MaskedArray")
    array = checks.numbers(name, M.data if masked else M)
    if array.ndim < 2 or not samples:
        checks.dimensions(name, array.shape, 2)
    axes = frame_axes(M, array.shape)
    if axes.is_frame and checks.is_instance(observed, "pandas", "DataFrame"):
        observed = _aligned(observed, M)
    seen = None if observed is None else checks.boolean_mask("observed", observed, array.shape)
    if masked and np.ma.getmask(M).any():
        seen = ~M.mask if seen is None else seen & ~M.mask
    checks.room_for(name, 0 if array.flags.forc else array.nbytes)
    matrix = checks.readable(name, array.reshape(axes.matrix_shape))
    if seen is not None:
        seen = np.asarray(seen.reshape(matrix.shape), order="C" if by_rows(matrix) else "F")
    return Table(axes, checks.computed_dtype(matrix.dtype), matrix, seen)


def _aligned(mask: Any, frame: Any) -> Any:
    """The mask, in the order of the frame's labels."""
    for axis in ("index", "columns"):
        own, wanted = getattr(mask, axis), getattr(frame, axis)
        if own.equals(wanted):
            continue
        if not (own.is_unique and wanted.isin(own).all()):
            raise ValueError(
                f"the {axis} of observed must hold each label of the data once; "
                "pass observed.to_numpy() to go by position"
            )
        mask = mask.reindex(wanted, axis=axis)
    return mask


def by_rows(matrix: Array) -> bool:
    """Whether the core sees the matrix as row-major."""
    return bool(matrix.shape[1] == 1 or matrix.strides[1] == matrix.itemsize)


def _from_sparse(name: str, M: Any) -> Table:
    checks.dimensions(name, M.shape, 2)
    if M.format == "dia":
        raise TypeError(
            f"{name} is in DIA format, which cannot tell a stored zero from a gap; use COO or CSR"
        )
    coo = M.tocoo(copy=False)
    return Table(
        Axes(M.shape),
        checks.computed_dtype(coo.dtype),
        triplets=Triplets(coo.row, coo.col, coo.data, False),
    )


def _from_entries(entries: Entries, symmetric: bool) -> Table:
    if symmetric:
        row_labels, places = Labels.of(
            "rows and cols", np.concatenate([entries.rows, entries.cols])
        )
        col_labels, rows, cols = row_labels, places[: len(entries)], places[len(entries) :]
    else:
        (row_labels, rows), (col_labels, cols) = (
            Labels.of("rows", entries.rows),
            Labels.of("cols", entries.cols),
        )
    axes = Axes((len(row_labels), len(col_labels)), row_labels, col_labels)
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
    if checks.is_instance(new_rows, "pandas", "Series"):
        new_rows = new_rows.to_frame().T
    elif not isinstance(new_rows, Entries) and np.ndim(new_rows) == len(known.shape) - 1:
        new_rows = (
            new_rows.reshape(1, -1) if checks.is_sparse(new_rows) else np.asanyarray(new_rows)[None]
        )
    table = read_table("new_rows", new_rows, observed, samples=samples)
    if table.dtype.kind == "c" and dtype.kind != "c":
        raise TypeError(f"new_rows has dtype {table.dtype}, but the fit is real")
    axes, width = (
        replace(table.axes, shape=(table.axes.shape[0], *known.shape[1:]), cols=known.cols),
        known.matrix_shape[1],
    )
    own = table.axes.cols
    if (
        own is None
        or (known.cols is None and table.axes.is_frame)
        or (known.is_frame and known.cols is not None and known.cols.values.equals(own.values))
    ):
        if table.axes.shape[1:] not in (known.shape[1:], (width,)):
            raise ValueError(
                f"new_rows has shape {table.axes.shape}; expected rows of shape {known.shape[1:]}"
            )
        table = replace(table, axes=replace(axes, cols=known.cols or own))
    else:
        places = (known.cols or Labels(np.arange(width))).find("new_rows", own.values)
        if (places < 0).all():
            raise ValueError(
                f"no column of new_rows, such as {own.values[0]!r}, is known to the fit"
            )
        t = table.as_triplets()
        keep = places[t.cols] >= 0
        table = table.with_triplets(
            Triplets(t.rows[keep], places[t.cols[keep]], t.values[keep], True), axes
        )
    if dtype.kind == "c" and table.dtype.kind != "c":
        table = replace(table, dtype=dtype).with_triplets(table.as_triplets(), table.axes)
    return table
