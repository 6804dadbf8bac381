"""Robust PCA.

The core works on a real, row-major matrix. A complex one goes in as twice as many real columns,
of twice the rank, and a column-major one as its transpose.
"""

import re
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from . import _checks, _core, methods
from ._beliefs import Beliefs
from ._checks import Array, Floats
from ._controls import Callback, Seed, Settings
from ._lowrank import matrix_settings
from ._matrix_fit import MatrixFit, Pattern
from ._question import MAX_RANK, Question
from ._results import announced
from ._table import Axes, Table, Triplets, by_rows, read_new_rows, read_table
from .methods import MethodLike

Gains: TypeAlias = tuple[Floats, Floats] | None

_METHODS: methods.Offered = {methods.GD: {"step": 0.5}}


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
        left, right = _to_real(self.left, self.right)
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
        table = _in_rows(
            read_new_rows(new_rows, observed, self._axes, self.left.dtype, samples=True)
        )
        left, right = _with_gains(*_to_real(self.left, self.right), self._gains)
        gains = self._gains and (np.ones(table.axes.shape[0]), self._gains[1])
        size = sum(_rms(u) * _rms(v) for u, v in zip(left.T, right.T, strict=True))
        size += self.noise_std / self._noise_unit()
        right = _checks.doubles(right.T)
        settings = Settings(single=_checks.is_single(self.left.dtype))
        answer = _core.separate_new_rows(
            _as_real(table).for_core(), gains, right, self._limits[1], size or 1.0, settings
        )
        left = answer["factors"][0].reshape(len(right), table.axes.shape[0]).T
        if np.iscomplexobj(self.left):
            left = left[:, : self.rank] + 1j * left[:, self.rank :]
        limits = np.minimum(answer["limits"][0], 4 * self._limits[0].max()), self._limits[1]
        return self._for_rows(
            table.axes,
            left,
            np.zeros(len(left)),
            answer["report"]["residual"],
            n_passes=answer["report"]["n_passes"],
            _limits=limits,
            _data=table,
            _gains=gains,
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
        return replace(even, scale=even.scale / gain)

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


def robust_pca(
    M: Any,
    rank: int | None = None,
    *,
    observed: ArrayLike | None = None,
    outlier_fraction: float | None = None,
    noise_std: float | None = None,
    method: MethodLike = "auto",
    init: Any = "auto",
    tol: float | None = None,
    max_iter: int | None = None,
    callback: Callback | None = None,
    progress: bool | None = None,
    rng: Seed = None,
    threads: int | None = None,
) -> RobustFit:
    """Splits a matrix into a low-rank part and sparse outliers, of any size.

    Args:
        M: Of shape `(samples, ...)`, such as a video: an array (memory-mapped too), a masked array,
            a DataFrame, `Entries`, or a Dask array in chunks of samples. NaN marks a gap. In a
            SciPy sparse array an unstored entry is a zero.
        rank: None finds it, up to 200.
        outlier_fraction: About the share of outliers, up to 0.5. "gd" needs it. "auto" finds the
            share itself, and calls the split ambiguous if that is over twice this.
        noise_std: The dense noise. None finds it; 0 declares that there is none.
        method: "auto", or "gd" (step 0.5), which needs `rank` and `outlier_fraction`.

    The other arguments are those of `matrix_completion`.
    """
    data: Any
    source: Any
    if _checks.is_instance(M, "dask.array", "Array"):
        from ._dask import Frames

        data = source = Frames(M, observed)
        transposed, feature_axis = False, None
    else:
        data = read_table("M", M, observed, samples=True)
        data = _in_rows(data) if data.dtype.kind == "c" else data
        real, transposed = _oriented(_as_real(data))
        source = real.for_core()
        # Pixels share one unit, where the columns of a table may not.
        is_video = len(data.axes.shape) > 2 or getattr(data.matrix, "dtype", None) == np.uint8
        feature_axis = None if is_video else int(not transposed)
    question = _RealQuestion(
        data.axes,
        data.dtype,
        rank,
        method,
        _METHODS,
        noise_std=noise_std,
        outlier_fraction=outlier_fraction,
        transposed=transposed,
    )
    if question.is_named and outlier_fraction is None:
        raise ValueError('method "gd" needs outlier_fraction; give one, or use method="auto"')
    _checks.room_for(
        f"a fit of shape {data.axes.shape}",
        64 * sum(data.axes.matrix_shape) * _checks.integer("rank", question.rank or 4, 1, MAX_RANK),
    )
    question.start_from(init)
    with matrix_settings(question, tol, max_iter, callback, progress, rng, threads) as settings:
        answer = _core.separate(source, feature_axis, question, settings)
    fields = question.user_fields(answer)
    row_limits, col_limits = answer["limits"][:: -1 if transposed else 1]
    if transposed:
        fields["message"] = re.sub(
            r"\b(row|column)\b",
            lambda word: "row" if word[0] == "column" else "column",
            fields["message"],
        )
    return announced(
        RobustFit(
            **fields,
            _limits=(_capped(row_limits), col_limits),
            _data=data,
            _gains=answer["gains"][:: -1 if transposed else 1] if len(answer["gains"][0]) else None,
            _share=answer["kept_share"],
        )
    )


def _rms(vector: Array) -> float:
    peak = float(abs(vector).max())
    return peak and peak * float(np.sqrt(np.mean(abs(vector / peak) ** 2)))


def _with_gains(left: Array, right: Array, gains: Gains) -> tuple[Array, Array]:
    return (left, right) if gains is None else (left * gains[0][:, None], right * gains[1][:, None])


def _capped(row_limits: Floats) -> Floats:
    """A sample that fits badly throughout is full of outliers, not merely noisy."""
    lit = row_limits[row_limits > 0]
    return np.minimum(row_limits, 4 * np.median(lit)) if lit.size else row_limits


class _RealQuestion(Question):
    """A question about the real form of the user's matrix."""

    def __init__(
        self, axes: Axes, dtype: np.dtype[Any], rank: int | None, *args: Any, **options: Any
    ) -> None:
        self.user = Question(axes, dtype, rank, *args, **options)
        self.parts = 1 + (dtype.kind == "c")
        vars(self).update(vars(self.user))
        self.axes = Axes((axes.matrix_shape[0], axes.matrix_shape[1] * self.parts))
        self.dtype = _checks.in_field(dtype, False)
        self.rank = self.user.rank and min(self.user.rank * self.parts, *self.axes.shape)

    def read_init(self, init: Any) -> tuple[Array, ...]:
        return _to_real(
            *(factor.astype(self.user.dtype) for factor in self.user.read_init(init)[:2])
        )

    def factors(self, parts: Any) -> dict[str, Array]:
        real = super().factors(parts)
        if self.parts == 1:
            return real
        left, right = real["left"], real["right"][0::2] - 1j * real["right"][1::2]
        rank = self.user.rank or -(-left.shape[1] // 2)
        (q_left, r_left), (q_right, r_right) = np.linalg.qr(left), np.linalg.qr(right)
        u, s, vh = np.linalg.svd(r_left @ r_right.conj().T, full_matrices=False)
        root = np.sqrt(s[:rank])
        return {"left": q_left @ u[:, :rank] * root, "right": q_right @ vh[:rank].conj().T * root}

    def user_fields(self, answer: dict[str, Any]) -> dict[str, Any]:
        rows, cols = self.user.axes.matrix_shape
        fields = self.fields(answer) | {
            "_axes": self.user.axes,
            "row_offset": np.zeros(rows, self.user.dtype),
            "col_offset": np.zeros(cols, self.user.dtype),
        }
        if self.noise_std is None:
            fields["noise_std"] *= self.parts**0.5
        return fields


def _to_real(left: Array, right: Array) -> tuple[Array, Array]:
    """Factors of the real and imaginary parts, in alternate columns."""
    if not np.iscomplexobj(left):
        return left, right
    rows = np.stack([np.c_[right.real, right.imag], np.c_[-right.imag, right.real]], 1)
    return np.c_[left.real, left.imag], rows.reshape(2 * len(right), 2 * left.shape[1])


def _in_rows(table: Table) -> Table:
    if table.matrix is None or by_rows(table.matrix):
        return table
    observed = None if table.observed is None else np.ascontiguousarray(table.observed)
    return replace(table, matrix=np.ascontiguousarray(table.matrix), observed=observed)


def _oriented(table: Table) -> tuple[Table, bool]:
    if table.matrix is None or by_rows(table.matrix):
        return table, False
    observed = None if table.observed is None else table.observed.T
    return Table(Axes(table.matrix.T.shape), table.dtype, table.matrix.T, observed), True


def _as_real(table: Table) -> Table:
    if table.dtype.kind != "c":
        return table
    rows, cols = table.axes.matrix_shape
    axes, dtype = Axes((rows, 2 * cols)), _checks.in_field(table.dtype, False)
    if table.matrix is not None:
        # NaN in either part makes the whole entry a gap.
        seen = (
            ~np.isnan(table.matrix)
            if table.observed is None
            else table.observed & ~np.isnan(table.matrix)
        )
        return Table(
            axes, dtype, table.matrix.view(dtype), None if seen.all() else seen.repeat(2, 1)
        )
    t = table.as_triplets()
    values = np.ascontiguousarray(t.values, table.dtype).view(dtype)
    return Table(
        axes,
        dtype,
        triplets=Triplets(
            t.rows.repeat(2), (2 * t.cols[:, None] + [0, 1]).ravel(), values, t.may_repeat
        ),
    )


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

    real, transposed = _oriented(_as_real(table))
    if transposed:
        left, right, row_limits, col_limits = right, left, col_limits, row_limits
        gains = gains and gains[::-1]
    left, right = _with_gains(left, right, gains)
    size = float(abs(left).max(initial=0)) * float(abs(right).max(initial=0)) or 1.0
    values, columns, starts = _core.outliers(
        real.for_core(),
        gains,
        1 / size,
        _checks.doubles(left.T),
        _checks.doubles(right.T),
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
