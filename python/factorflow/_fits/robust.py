"""What robust PCA returns."""

from __future__ import annotations

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from .. import _core
from .._base import checks
from .._base.checks import Array, Floats
from .._base.controls import Settings, default_tol
from .._inputs.samples import Samples, read_new_samples
from .matrix import MatrixFit
from .posterior import Pattern, check_pattern
from .storage import require, storable

_BLOCK = 2**18  # numbers in a temporary array


class Deviations(NamedTuple):
    estimate: Floats
    measurement: Floats  # of a new one


@storable("split_bars")
@dataclass(frozen=True)
class SplitBars:
    """Standard deviations, as terms `rows[k, i] * cols[k, j]` whose squares add up.

    The last term is the noise. The last line of each array, at index -1, is for an unknown label.
    """

    rows: Floats
    cols: Floats

    def error_bars(self, rows: Array, cols: Array) -> Deviations:
        estimate = np.zeros(len(rows))
        for by_row, by_column in zip(self.rows[:-1], self.cols[:-1], strict=True):
            np.hypot(estimate, by_row[rows] * by_column[cols], out=estimate)
        return Deviations(estimate, np.hypot(estimate, self.rows[-1, rows] * self.cols[-1, cols]))


@storable("low_rank_model")
@dataclass(frozen=True)
class LowRankModel:
    """The core's `LowRankModel`, against which new rows are split."""

    col_gain: Floats
    col_limits: Floats
    widest_row_limit: float
    size: float
    rows_differ_in_units: bool
    left_metric: Floats

    def for_core(self) -> _core.LowRankModel:
        return _core.LowRankModel(**vars(self))

    def check_against(self, right: Array) -> None:
        cols, rank = (size * (1 + np.iscomplexobj(right)) for size in right.shape)
        require(self.col_gain.shape == self.col_limits.shape == (cols,), "limits by column")
        require(self.left_metric.shape == (rank, rank), "a metric of the fit's rank")
        require(self.size > 0 and (self.col_gain > 0).all(), "positive units")


@storable("table_model")
@dataclass(frozen=True)
class TableModel:
    """The core's `TableModel`, against which new rows are split."""

    centre: Floats
    scale: Floats
    covariance: Floats

    def for_core(self) -> _core.TableModel:
        return _core.TableModel(**vars(self))

    def check_against(self, right: Array) -> None:
        cols = len(right)
        require(not np.iscomplexobj(right), "a real table")
        require(self.centre.shape == self.scale.shape == (cols,), "a centre and scale by column")
        require(self.covariance.shape == (cols, cols), "a covariance of the columns")
        require((self.scale > 0).all(), "positive units")


@storable("robust_fit")
@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class RobustFit(MatrixFit):
    """The low-rank part of a matrix, and its outliers.

    It is a `MatrixFit` with no offsets. For a table of no low rank the estimate is the table
    itself, with its outliers and gaps replaced by predictions.

    Examples
    --------
    >>> import factorflow as ff
    >>> U, V = ff.synthetic.low_rank(60, 50, 2)
    >>> M = U @ V.T
    >>> M[55, 7] += 100
    >>> new = ff.robust_pca(M[:50]).fold_in(M[50:])
    >>> [places.tolist() for places in new.outliers.nonzero()]
    [[5], [7]]
    """

    _outlier_places: Pattern
    _outlier_values: Array
    _bars: SplitBars
    _col_noise: Floats
    _model: LowRankModel | TableModel
    _seen_bits: Array | None = None  # of dense data with gaps; listed entries are in `_seen`

    @cached_property
    def outliers(self) -> Any:
        """Data minus estimate where that is an outlier: a SciPy CSR array, samples by features."""
        from scipy.sparse import csr_array

        starts, columns = self._outlier_places
        if starts[-1] < 2**31:  # SciPy would otherwise widen the columns.
            starts = starts.astype(np.int32)
        parts = self._outlier_values, columns, starts
        found = csr_array(parts, self._axes.matrix_shape, copy=True)
        found.sum_duplicates()  # Entries may repeat.
        return found

    @property
    def col_noise_std(self) -> Floats:
        """The noise in each column, which is what matters if they are in different units."""
        return self._col_noise.copy()

    def fold_in(self, new_rows: Any, *, observed: Any = None, row_features: None = None) -> Self:
        """Separates further samples, robustly, against this fit's `right`.

        Parameters
        ----------
        new_rows : array_like
            One sample or several, in any form that `robust_pca` takes but a Dask array.
        observed : array_like of bool, optional
            False where an entry is a gap.

        Returns
        -------
        RobustFit
            The fit of those samples. Each gets the same estimate in any batch.
        """
        self._check_takes(row_features)
        dtype = self.left.dtype
        is_complex = dtype.kind == "c"
        samples = read_new_samples(new_rows, observed, self._axes, dtype)
        right = checks.flat(self.right.T, is_complex)
        result = _core.separate_new_rows(
            samples.source,
            _core.Factors(0, len(self.right), self.rank, is_complex, np.zeros(0), right),
            self._model.for_core(),
            Settings(tol=default_tol(checks.is_single(dtype))),
        )
        rows = samples.axes.shape[0]
        return self._for_rows(
            samples.axes,
            checks.unflat(result.factors.left, dtype).reshape(self.rank, rows).T,
            np.zeros(rows),
            result.report.residual,
            n_passes=round(result.report.passes),
            _bars=replace(self._bars, rows=result.bars.rows),
            **_row_fields(result, samples, dtype),
        )

    @property
    def _beliefs(self) -> Any:
        return self._bars

    def _pattern(self) -> Pattern | None:
        if self._seen_bits is None:
            return self._seen
        seen = np.unpackbits(self._seen_bits, axis=1, count=len(self.right))
        rows, cols = np.nonzero(seen)
        return _pattern_of(rows, cols, len(self.left))

    def _check(self) -> None:
        super()._check()
        rows, cols = self._axes.matrix_shape
        check_pattern(self._outlier_places, rows, cols)
        checks.shaped("the outliers", self._outlier_values, self._outlier_places[1].shape)
        checks.shaped("the noise", self._col_noise, (cols,))
        terms = max(1, len(self._bars.rows))
        checks.shaped("the error bars", self._bars.rows, (terms, rows + 1))
        checks.shaped("the error bars", self._bars.cols, (terms, cols + 1))
        self._model.check_against(self.right)
        if self._seen_bits is not None:
            checks.shaped("the gaps", self._seen_bits, (rows, -(-cols // 8)))
            require(self._seen_bits.dtype == np.uint8, "gaps in bytes")


def split_fields(result: _core.RobustResult, samples: Samples) -> dict[str, Any]:
    """Those that a `RobustFit` has beyond a `MatrixFit`."""
    model = result.model
    kind = TableModel if isinstance(model, _core.TableModel) else LowRankModel
    return {
        "_bars": SplitBars(result.bars.rows, result.bars.cols),
        "_col_noise": result.col_noise,
        "_model": kind(**{field.name: getattr(model, field.name) for field in fields(kind)}),
        **_row_fields(result, samples, samples.dtype),
    }


def _row_fields(
    result: _core.RobustResult, samples: Samples, dtype: np.dtype[Any]
) -> dict[str, Any]:
    outliers, table = result.outliers, samples.table
    values, largest = outliers.take_values(), np.finfo(dtype).max
    values.clip(-largest, largest, out=values)
    found: dict[str, Any] = {
        "_outlier_places": (outliers.take_starts(), outliers.take_columns()),
        "_outlier_values": values.view(complex if dtype.kind == "c" else float).astype(
            dtype, copy=False
        ),
        "_seen": None,
        "_seen_bits": None,
    }
    if table is not None and table.matrix is None:
        seen = table.as_triplets()
        found["_seen"] = _pattern_of(seen.rows, seen.cols, samples.axes.shape[0])
    elif table is not None and table.matrix is not None and result.has_gaps:
        found["_seen_bits"] = _seen_bits(table.matrix, table.observed)
    return found


def _pattern_of(rows: Array, cols: Array, height: int) -> Pattern:
    starts = np.r_[0, np.cumsum(np.bincount(rows, minlength=height))].astype(np.int64)
    return starts, cols[np.argsort(rows, kind="stable")].astype(np.int32)


def _seen_bits(matrix: Array, observed: Array | None) -> Array:
    """A bit for each entry. Some rows at a time, since the matrix may be a mapped file."""
    step = max(1, _BLOCK // matrix.shape[1])
    parts = []
    for start in range(0, len(matrix), step):
        seen = ~np.isnan(matrix[start : start + step])
        if observed is not None:
            seen &= observed[start : start + step]
        parts.append(np.packbits(seen, axis=1))
    return np.concatenate(parts)
