"""What robust PCA returns."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self, TypeAlias

import numpy as np

from .. import _core
from .._base import checks
from .._base.checks import Array, Floats
from .._base.controls import Settings, default_tol
from .._inputs.real_form import as_real, in_rows, oriented, to_real
from .._inputs.table import Table, read_new_rows
from .matrix import MatrixFit
from .posterior import Beliefs, Pattern

Gains: TypeAlias = tuple[Floats, Floats] | None


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class RobustFit(MatrixFit):
    """The low-rank part of a matrix, and its outliers.

    The fit refers to the input until `outliers` has been read, so leave that unchanged until then.
    """

    _limits: tuple[Floats, Floats]  # by row and by real column
    _data: Any  # a Table, or the Frames of a Dask array
    _gains: Gains = None  # likewise; the limits apply to the entries times these

    @cached_property
    def outliers(self) -> Any:
        """Data minus estimate where that is an outlier: a SciPy CSR array, samples by features."""
        left, right = to_real(self.left, self.right)
        found = (
            self._data.outliers(left, right, *self._limits)
            if not isinstance(self._data, Table)
            else list_outliers(self._data, left, right, *self._limits, self._gains)
        )
        if np.iscomplexobj(self.left):
            found = found[:, 0::2] + 1j * found[:, 1::2]
        return found.astype(self.left.dtype, copy=False)

    def fold_in(self, new_rows: Any, *, observed: Any = None) -> Self:
        """Separates further samples, robustly, against this fit's `right`."""
        table = in_rows(
            read_new_rows(new_rows, observed, self._axes, self.left.dtype, samples=True)
        )
        left, right = _with_gains(*to_real(self.left, self.right), self._gains)
        gains = self._gains and (np.ones(table.axes.shape[0]), self._gains[1])
        rows_differ = self._gains is not None and bool(np.mean(self._gains[0] != 1) > 0.2)
        size = math.hypot(*(_rms(u) * _rms(v) for u, v in zip(left.T, right.T, strict=True)))
        size += self.noise_std / self._noise_unit()
        right = checks.doubles(right.T)
        settings = Settings(tol=default_tol(checks.is_single(self.left.dtype)))
        answer = _core.separate_new_rows(
            as_real(table).for_core(),
            gains,
            right,
            self._limits[1],
            size or 1.0,
            rows_differ,
            settings,
        )
        left = answer["result"].factors.left.reshape(len(right), table.axes.shape[0]).T
        if np.iscomplexobj(self.left):
            left = left[:, : self.rank] + 1j * left[:, self.rank :]
        limits = np.minimum(answer["limits"][0], 4 * self._limits[0].max()), self._limits[1]
        return self._for_rows(
            table.axes,
            left,
            np.zeros(len(left)),
            answer["result"].report.residual,
            n_passes=round(answer["result"].report.passes),
            _limits=limits,
            _data=table,
            _gains=answer["gains"],
            _share=answer["kept_share"],
            _seen=None,
        )

    def _noise_unit(self) -> float:
        return 1.0 if self._gains is None else _rms(1 / self._gains[0]) * _rms(1 / self._gains[1])

    @cached_property
    def _beliefs(self) -> Beliefs:
        parts = 1 + np.iscomplexobj(self.left)
        gain = np.ones(len(self.right)) if self._gains is None else self._gains[1][::parts]
        even = Beliefs.around(
            self.left, self.right * gain[:, None], self.noise_std / _rms(1 / gain), self._share
        )
        return even.with_columns_times(1 / gain)

    def _pattern(self) -> Pattern | None:
        if not isinstance(self._data, Table):
            return self._seen
        table = self._data
        if (
            table.matrix is not None
            and table.observed is None
            and not (table.matrix.dtype.kind in "fc" and np.isnan(table.matrix).any())
        ):
            return None
        seen = table.as_triplets()
        starts = np.r_[0, np.cumsum(np.bincount(seen.rows, minlength=len(self.left)))]
        return starts, seen.cols[np.argsort(seen.rows, kind="stable")].astype(np.int32)

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds the outliers rather than the whole input."""
        return {**vars(self), "outliers": self.outliers, "_seen": self._pattern(), "_data": None}


def _rms(vector: Array) -> float:
    peak = float(abs(vector).max())
    return peak and peak * float(np.sqrt(np.mean(abs(vector / peak) ** 2)))


def _with_gains(left: Array, right: Array, gains: Gains) -> tuple[Array, Array]:
    return (left, right) if gains is None else (left * gains[0][:, None], right * gains[1][:, None])


def list_outliers(
    table: Table,
    left: Array,
    right: Array,
    row_limits: Floats,
    col_limits: Floats,
    gains: Gains = None,
) -> Any:
    """Of the real form of the table, for real factors."""
    from scipy.sparse import csr_array

    real, transposed = oriented(as_real(table))
    if transposed:
        left, right, row_limits, col_limits = right, left, col_limits, row_limits
        gains = gains and gains[::-1]
    left, right = _with_gains(left, right, gains)
    size = float(abs(left).max(initial=0)) * float(abs(right).max(initial=0)) or 1.0
    values, columns, starts = _core.outliers(
        real.for_core(),
        gains,
        1 / size,
        checks.doubles(left.T),
        checks.doubles(right.T),
        row_limits,
        col_limits,
        Settings(),
    )
    if gains is not None:
        values /= gains[0].repeat(np.diff(starts)) * gains[1][columns]
    found = csr_array(
        (values, columns, starts.astype(np.int32) if len(values) < 2**31 else starts),
        real.axes.matrix_shape,
    )
    if real.triplets is not None:
        found.sum_duplicates()
    return found.T.tocsr() if transposed else found
