"""What the matrix solvers return."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, Self, overload

import numpy as np

from .. import _core, kernels
from .._base import checks
from .._base.checks import Array, Floats
from .._base.controls import Settings
from .._inputs.axes import Axes
from .._inputs.labels import Labels
from .._inputs.table import Table, read_new_rows
from .fit import Fit
from .posterior import Beliefs, Pattern, Side
from .storage import require, storable


@storable("matrix_fit")
@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class MatrixFit(Fit):
    """The estimate `left @ right.conj().T + row_offset[:, None] + col_offset`.

    Attributes:
        noise_std: The root mean square noise of an entry; 0 for exact data.
    """

    left: Array
    right: Array
    row_offset: Array
    col_offset: Array
    noise_std: float

    _axes: Axes
    _own_beliefs: Beliefs | None = None
    _seen: Pattern | None = None
    _share: float = 1.0  # of the entries that were fitted, if there are no beliefs of its own

    @property
    def rank(self) -> int:
        """Of the factor part."""
        return int(self.left.shape[1])

    @property
    def row_labels(self) -> Any:
        """The label of each row of `left`; None if the input had none."""
        return None if self._axes.rows is None else self._axes.rows.values

    @property
    def col_labels(self) -> Any:
        """The label of each row of `right`; None if the input had none."""
        return None if self._axes.cols is None else self._axes.cols.values

    @property
    def col_noise_std(self) -> Floats:
        """The noise in each column, which is what matters if they are in different units."""
        beliefs = self._beliefs
        levels = beliefs.scale / beliefs.scale.max() / np.sqrt(beliefs.cols.weights)
        return levels * (self.noise_std / np.sqrt(np.mean(levels**2)))  # type: ignore[no-any-return]

    def to_dense(self) -> Any:
        """The whole estimate, in the input's shape; a DataFrame for a DataFrame."""
        checks.room_for("to_dense()", len(self.left) * len(self.right) * self.left.itemsize)
        dense = self.left @ self.right.conj().T
        if self.row_offset.any():
            dense += self.row_offset[:, None]
        if self.col_offset.any():
            dense += self.col_offset
        return self._axes.restore(dense)

    @overload
    def predict(self, rows: Any, cols: Any, return_std: Literal[False] = False) -> Array: ...
    @overload
    def predict(self, rows: Any, cols: Any, return_std: Literal[True]) -> tuple[Array, Array]: ...
    def predict(
        self, rows: Any, cols: Any, return_std: bool = False
    ) -> Array | tuple[Array, Array]:
        """Entries, by label if the input had labels and else by position.

        `rows` and `cols` broadcast. An unknown label is predicted as an average row or column. The
        standard deviation is that of the estimate; for a new measurement, add the noise to it:
        `np.hypot(std, fit.noise_std)`.
        """
        i, j = (
            self._places("rows", rows, self._axes.rows, 0),
            self._places("cols", cols, self._axes.cols, 1),
        )
        try:
            shape = np.broadcast_shapes(i.shape, j.shape)
        except ValueError:
            raise ValueError(
                f"rows has shape {i.shape} and cols {j.shape}; expected shapes that broadcast"
            ) from None
        i, j = (np.broadcast_to(places, shape).ravel() for places in (i, j))
        (left, row_offset, own_i), (right, col_offset, own_j) = self._lines(0, i), self._lines(1, j)
        values = (
            kernels._sampled_product(left, right, own_i, own_j, Settings())
            + row_offset[own_i]
            + col_offset[own_j]
        )
        if not return_std:
            return values.reshape(shape)[()]  # type: ignore[no-any-return]
        std = self._beliefs.std(i, j, self._seen).astype(values.real.dtype)
        return values.reshape(shape)[()], std.reshape(shape)[()]

    def top(self, rows: Any, k: int) -> tuple[Array, Array]:
        """The `k` highest unseen columns of each of these rows, and their values, best first.

        Columns come as labels if the input had labels. If it had no gaps, all columns compete.
        """
        if np.iscomplexobj(self.left):
            raise TypeError(
                "the fit is complex, so its entries have no order; top() expects real data"
            )
        places = self._places("rows", rows, self._axes.rows, 0)
        k, i = checks.integer("k", k, 1, len(self.right)), places.ravel()
        checks.room_for("top()", 16 * k * len(i))
        left, row_offset, own = self._lines(0, i)
        seen = self._pattern()
        starts, columns = seen or (np.zeros(1, np.int64), np.zeros(0, np.int32))
        queries = checks.doubles(np.c_[left[own], np.ones(len(i))])
        found, values = _core.top(
            checks.doubles(np.c_[self.right, self.col_offset].T),
            queries,
            i if seen else np.full(len(i), -1),
            starts,
            columns,
            k,
            Settings(),
        )
        if (short := np.flatnonzero(found[:, -1] < 0)).size:
            row = i[short[0]] if self.row_labels is None else self.row_labels[i[short[0]]]
            raise ValueError(
                f"k is {k}, but row {row} has only {(found[short[0]] >= 0).sum()} unseen columns"
            )
        values = (values + row_offset[own, None]).astype(self.left.dtype)
        labels = found if self.col_labels is None else np.asarray(self.col_labels)[found]
        return labels.reshape(*places.shape, k), values.reshape(*places.shape, k)

    def fold_in(self, new_rows: Any, *, observed: Any = None) -> Self:
        """A fit for further rows, with `right` and `col_offset` held fixed.

        `new_rows` takes the forms that the solver takes. If both have column labels they are
        matched, and unknown columns are ignored.
        """
        return self._regress(
            read_new_rows(new_rows, observed, self._axes, self.left.dtype), self._beliefs
        )

    def _regress(self, table: Table, beliefs: Beliefs) -> Self:
        found, seen, residual = _core.fold_in(table.for_core(), beliefs, False, Settings())
        rows = Side(**found)
        left, row_offset = beliefs.coordinates(rows, self.right, self.col_offset)
        return self._for_rows(
            table.axes,
            left,
            row_offset,
            residual,
            _own_beliefs=self._beliefs.for_new(rows),
            _seen=seen,
        )

    def _for_rows(
        self, axes: Axes, left: Array, row_offset: Array, residual: float, **more: Any
    ) -> Self:
        """New rows are as trustworthy as the fit that they rest on."""
        report: dict[str, Any] = {
            "n_iter": 1,
            "n_passes": 1,
            "residual": residual,
            "history": np.array([residual]),
        }
        if self.converged:
            report["message"] = f"fitted {len(left)} new rows to a misfit of {residual:.3g}"
        dtype = self.left.dtype
        return replace(
            self,
            **report | more,
            left=left.astype(dtype),
            row_offset=row_offset.astype(dtype),
            _axes=axes,
        )

    @cached_property
    def _beliefs(self) -> Beliefs:
        return self._own_beliefs or Beliefs.around(
            self.left, self.right, self.noise_std, self._share
        )

    def _pattern(self) -> Pattern | None:
        return self._seen

    def _places(self, name: str, wanted: Any, labels: Labels | None, axis: int) -> Array:
        return (
            checks.indices(name, wanted, self._axes.matrix_shape[axis])
            if labels is None
            else labels.find(name, wanted)
        )

    def _lines(self, axis: int, places: Array) -> tuple[Array, Array, Array]:
        """A factor, its offsets and the places in them, with an average line added if needed."""
        factor, offset = (self.right, self.col_offset) if axis else (self.left, self.row_offset)
        if places.size == 0 or places.min() >= 0:
            return factor, offset, places
        return (
            np.r_[factor, factor.mean(0)[None]],
            np.r_[offset, offset.mean()[None]],
            np.where(places < 0, len(factor), places),
        )

    def _check(self) -> None:
        super()._check()
        rows, cols = self._axes.matrix_shape
        dtype = checks.computed_dtype(self.left.dtype)
        shapes = {
            "left": (rows, self.rank),
            "right": (cols, self.rank),
            "row_offset": (rows,),
            "col_offset": (cols,),
        }
        for name, shape in shapes.items():
            array = checks.shaped(name, getattr(self, name), shape)
            require(array.dtype == dtype, f"{name} of dtype {dtype}")
        require(self.noise_std >= 0 and self._share >= 0, "no negative noise or share of entries")
        if self._seen is not None:
            check_pattern(self._seen, rows, cols)
        if self._own_beliefs is not None:
            self._own_beliefs.check_against(self.left, self.right, self._seen)

    def _summary(self) -> str:
        return (
            f"{len(self.left)} x {len(self.right)}, rank={self.rank}, "
            f"noise_std={self.noise_std:.3g}"
        )


@storable("approximation_fit")
@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class ApproximationFit(MatrixFit):
    """The fit of a whole matrix, for which a new row is simply projected."""

    def fold_in(self, new_rows: Any, *, observed: Any = None) -> Self:
        if (
            checks.is_sparse(new_rows)
            and observed is None
            and new_rows.shape[1:] == self._axes.shape[1:]
        ):
            checks.finite("new_rows", new_rows.tocoo().data)
            left = new_rows @ np.linalg.pinv(self.right.conj().T)
            energy = float(abs(new_rows.astype(left.dtype)).power(2).sum())
            explained = float(
                ((left.conj().T @ left) * (self.right.T @ self.right.conj())).sum().real
            )
            residual = max(0.0, 1 - explained / energy) ** 0.5 if energy else 0.0
            return self._for_rows(
                Axes(new_rows.shape),
                left,
                np.zeros(len(left)),
                residual,
                _own_beliefs=None,
                _seen=None,
            )
        table = read_new_rows(new_rows, observed, self._axes, self.left.dtype, samples=True)
        exact = Beliefs.around(self.left, self.right, 0.0, 1.0)
        return replace(self._regress(table, exact), _own_beliefs=None, _seen=None)


def check_pattern(pattern: Pattern, rows: int, cols: int) -> None:
    """That it lists entries of a matrix of that size, as the core reads them."""
    starts, columns = pattern
    require(starts.dtype == np.int64 and columns.dtype == np.int32, "a pattern of integers")
    checks.indices("the pattern", checks.shaped("the pattern", starts, (rows + 1,)), 2**62)
    checks.indices("the pattern", checks.shaped("the pattern", columns, (starts[-1],)), cols)
    require(starts[0] == 0 and (np.diff(starts) >= 0).all(), "the pattern's rows in order")
