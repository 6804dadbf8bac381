"""What the matrix solvers return."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from statistics import NormalDist
from typing import Any, Literal, Self, overload

import numpy as np

from .. import _core, kernels
from .._base import checks
from .._base.checks import Array, Floats
from .._base.controls import Settings
from .._inputs.axes import Axes
from .._inputs.features import read_features
from .._inputs.labels import Labels
from .._inputs.table import Table, read_new_rows
from .bounds import Bounds
from .fit import Fit
from .posterior import Beliefs, Pattern, Side, check_pattern
from .storage import require, storable

# With less noise than this, in units of their variance, data obey some linear relation exactly.
_EXACT_RELATION = 1e-6
# An estimate so many error bars beyond an inferred bound is no error of the fit.
_DETERMINED = 30


@storable("matrix_fit")
@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class MatrixFit(Fit):
    """A matrix of low rank: ``left @ right.conj().T + row_offset[:, None] + col_offset``.

    It also has the attributes of every `Fit`, and can be saved.

    Attributes
    ----------
    left, right : ndarray
        The factors, of shapes ``(rows, rank)`` and ``(cols, rank)``.
    row_offset, col_offset : ndarray
        Zeros if the fit has no offsets.
    noise_std : float
        The root mean square noise of an entry; 0 for exact data.

    Examples
    --------
    >>> import factorflow as ff
    >>> U, V = ff.synthetic.low_rank(60, 40, 2)
    >>> fit = ff.matrix_completion(ff.synthetic.hide_entries(U @ V.T, 0.4))
    >>> fit.rank, fit.left.shape, fit.right.shape
    (2, (60, 2), (40, 2))
    >>> bool(abs(fit.predict(3, 7) - U[3] @ V[7]) < 1e-6)
    True
    """

    left: Array
    right: Array
    row_offset: Array
    col_offset: Array
    noise_std: float

    _axes: Axes
    _bounds: Bounds | None = None
    _own_beliefs: Beliefs | None = None
    _seen: Pattern | None = None
    _rejected: tuple[Array, Array] | None = None  # rows and columns
    _takes_features: bool = False  # of its rows
    _feature_names: Labels | None = None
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
        cols = self._beliefs.cols
        levels = cols.scale / cols.scale.max() / np.sqrt(cols.weights)
        return levels * (self.noise_std / np.sqrt(np.mean(levels**2)))  # type: ignore[no-any-return]

    @property
    def bounds(self) -> tuple[Floats, Floats] | None:
        """The lowest and the highest estimate that each column may have; None if all are free."""
        return None if self._bounds is None else (self._bounds.low, self._bounds.high)

    @property
    def rejected(self) -> Any:
        """A sparse array, by position: True at the cells that `matrix_completion` found wild."""
        import scipy.sparse as sp

        places = self._rejected or (np.zeros(0, int), np.zeros(0, int))
        return sp.csr_array((np.ones(len(places[0]), bool), places), self._axes.matrix_shape)

    def to_dense(self) -> Any:
        """The whole estimate, within the `bounds`.

        Returns
        -------
        ndarray, frame or xarray.DataArray
            In the shape of the input. A frame or a labelled array comes back in its own type, with
            its labels.
        """
        checks.room_for("to_dense()", len(self.left) * len(self.right) * self.left.itemsize)
        dense = self.left @ self.right.conj().T
        if self.row_offset.any():
            dense += self.row_offset[:, None]
        if self.col_offset.any():
            dense += self.col_offset
        self._clip(dense, np.arange(len(self.left))[:, None], np.arange(len(self.right)))
        return self._axes.restore(dense)

    @overload
    def predict(self, rows: Any, cols: Any, return_std: Literal[False] = False) -> Array: ...
    @overload
    def predict(self, rows: Any, cols: Any, return_std: Literal[True]) -> tuple[Array, Array]: ...
    def predict(
        self, rows: Any, cols: Any, return_std: bool = False
    ) -> Array | tuple[Array, Array]:
        """Some entries of the estimate, within the `bounds`.

        Parameters
        ----------
        rows, cols : label, or array_like of labels
            Positions, on an axis that had no labels. The two broadcast. An unknown label is
            predicted as an average row or column.
        return_std : bool, default False
            Whether to return the uncertainty too.

        Returns
        -------
        values : ndarray or scalar
        std : ndarray or scalar
            Only with `return_std`: the standard deviation of the estimate. For the range of a new
            measurement, see `interval`.

        Raises
        ------
        TypeError
            If a label is of a kind that cannot match, such as 4 where the labels are text.

        Examples
        --------
        >>> import factorflow as ff
        >>> import pandas as pd
        >>> prices = pd.DataFrame([[1, 2], [3, 6]], ["tea", "cake"], ["small", "large"])
        >>> ff.low_rank_approximation(prices, 1).predict("cake", ["large", "small"]).round(6)
        array([6., 3.])
        """
        shape, i, j = self._entries(rows, cols)
        values = self._estimates(i, j)
        self._clip(values, i, j)
        if not return_std:
            return values.reshape(shape)[()]
        std = self._beliefs.error_bars(i, j).estimate.astype(values.real.dtype)
        return values.reshape(shape)[()], std.reshape(shape)[()]

    def interval(self, rows: Any, cols: Any, level: float = 0.9) -> tuple[Array, Array]:
        """The range in which a new measurement of each of these entries is expected.

        It allows for the error of the estimate, and for the noise of that row and that column.

        Parameters
        ----------
        rows, cols : label, or array_like of labels
            As for `predict`.
        level : float, default 0.9
            The share of new measurements that it should hold.

        Returns
        -------
        low, high : ndarray or scalar
            Within the `bounds`.

        Examples
        --------
        >>> import factorflow as ff
        >>> U, V = ff.synthetic.low_rank(200, 100, 2)
        >>> M = U @ V.T + 0.1 * ff.synthetic.normal((200, 100), rng=1)
        >>> low, high = ff.matrix_completion(ff.synthetic.hide_entries(M, 0.5)).interval(3, 7)
        >>> round(float(high - low), 1)
        0.3
        """
        if np.iscomplexobj(self.left):
            raise TypeError("the fit is complex; interval() expects real data, so use predict()")
        if not 0 < checks.scalar("level", level) < 1:
            raise ValueError(f"level is {level}; expected a share between 0 and 1, such as 0.9")
        shape, i, j = self._entries(rows, cols)
        values = self._estimates(i, j)
        reach = -NormalDist().inv_cdf((1 - level) / 2) * self._beliefs.error_bars(i, j).measurement
        low, high = (end.astype(values.dtype) for end in (values - reach, values + reach))
        self._clip(low, i, j)
        self._clip(high, i, j)
        return low.reshape(shape)[()], high.reshape(shape)[()]

    def top(self, rows: Any, k: int) -> tuple[Array, Array]:
        """The columns with the highest estimates, among those that a row has not seen.

        If the input had no gaps, all columns compete. The order is that of the estimates before
        the `bounds` apply, so that those beyond a bound do not tie.

        Parameters
        ----------
        rows : label, or array_like of labels
            As for `predict`.
        k : int
            How many columns for each row.

        Returns
        -------
        columns : ndarray
            Their labels or positions, best first, along a last axis of length `k`.
        values : ndarray
            What `predict` gives for them.

        Examples
        --------
        >>> import factorflow as ff
        >>> columns, values = ff.low_rank_approximation([[1, 3, 2], [2, 6, 4]], 1).top(1, 2)
        >>> columns.tolist(), values.round(6).tolist()
        ([1, 2], [6.0, 4.0])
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
        self._clip(values, i[:, None], found)
        labels = found if self.col_labels is None else np.asarray(self.col_labels)[found]
        return labels.reshape(*places.shape, k), values.reshape(*places.shape, k)

    def fold_in(self, new_rows: Any, *, observed: Any = None, row_features: Any = None) -> Self:
        """A fit for further rows, with `right` and `col_offset` held fixed.

        Parameters
        ----------
        new_rows : array_like, frame, sparse array or Entries
            One row or several, in any form that the solver takes. If both they and the fit have
            column labels, these are matched, and unknown columns are ignored.
        observed : array_like of bool, optional
            For dense input, True where an entry was measured.
        row_features : frame or array_like, optional
            Those of the new rows, if `matrix_completion` was given such. They are matched as they
            are there, and their columns go by name.

        Returns
        -------
        MatrixFit
            Of the new rows alone, with the columns of this fit.

        Examples
        --------
        >>> import factorflow as ff
        >>> fit = ff.low_rank_approximation([[1, 3, 2], [2, 6, 4]], 1)
        >>> fit.fold_in([5, None, 10]).to_dense().round(6)
        array([[ 5., 15., 10.]])
        """
        self._check_takes(row_features)
        table = read_new_rows(new_rows, observed, self._axes, self.left.dtype)
        table, features = read_features("row_features", row_features, table, 0)
        trend = self._beliefs.rows.trend
        if features is None:
            new = self._regress(table, self._beliefs)
            return replace(new, _takes_features=False, _feature_names=None)
        if trend is None:  # The old rows' features did not vary.
            return self._regress(table, self._beliefs)
        values = features.in_order_of("row_features", self._feature_names, len(trend.importance))
        return self._regress(table, self._beliefs, values)

    def _check_takes(self, row_features: Any) -> None:
        if row_features is not None and not self._takes_features:
            raise ValueError("row_features is given, but this fit was made without any")

    def _entries(self, rows: Any, cols: Any) -> tuple[tuple[int, ...], Array, Array]:
        """The shape that they broadcast to, and their flat positions."""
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
        return shape, i, j

    def _estimates(self, i: Array, j: Array) -> Array:
        """Before the bounds apply."""
        (left, row_offset, own_i), (right, col_offset, own_j) = self._lines(0, i), self._lines(1, j)
        values: Array = (
            kernels._sampled_product(left, right, own_i, own_j, Settings())
            + row_offset[own_i]
            + col_offset[own_j]
        )
        return values

    def _regress(self, table: Table, beliefs: Beliefs, features: Floats | None = None) -> Self:
        found = beliefs.fold_in(table.for_core(), self.right, self.col_offset, features)
        row_offset = checks.unflat(found.factors.row_offset, self.left.dtype)
        left = checks.unflat(found.factors.left, self.left.dtype)
        new = self._for_rows(
            table.axes,
            np.ascontiguousarray(left.reshape(self.rank, len(row_offset)).T),
            row_offset,
            found.residual,
            _own_beliefs=self._beliefs.with_rows(Side.from_core(found.rows)),
            _seen=(found.cells.starts, found.cells.columns),
            _rejected=(found.cells.rejected_rows, found.cells.rejected_cols),
        )
        return replace(new, _bounds=self._bounds and self._bounds.for_rows(table, new._set_aside()))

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

    def _bounded(self, bounds: Bounds | Literal["auto"] | None, table: Table) -> Self:
        """This fit of that table, with the bounds that `Bounds.read` gave."""
        if bounds == "auto":
            entries = len(self._seen[1]) if self._seen else len(self.left) * len(self.right)
            rank = int(self.right.any(axis=0).sum())
            bounds = Bounds.evident(table, self._set_aside(), entries, rank, self.col_noise_std)
        return replace(self, _bounds=bounds)

    def _set_aside(self) -> Any:
        """`rejected`, or None if it is empty, which spares importing SciPy."""
        return self.rejected if self._rejected and len(self._rejected[0]) else None

    def _clip(self, values: Array, rows: Array, cols: Array) -> None:
        """Bounds that were only inferred give way to an entry that the data determine."""
        if self._bounds is None:
            return
        beliefs = self._own_beliefs
        if self._bounds.exempt is None or beliefs is None or beliefs.noise > _EXACT_RELATION:
            self._bounds.clip(values, rows, cols)
            return
        free = values.copy()
        self._bounds.clip(values, rows, cols)
        if (moved := values != free).any():
            i, j = (np.broadcast_to(places, values.shape)[moved] for places in (rows, cols))
            rounding = np.finfo(values.dtype).eps * abs(self.left).max(initial=0)
            rounding *= abs(self.right).max(initial=0)
            bars = beliefs.error_bars(i, j).estimate + rounding
            is_sure = abs(values - free)[moved] > _DETERMINED * bars
            values[moved] = np.where(is_sure, free[moved], values[moved])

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
        if self._bounds is not None:
            require(dtype.kind == "f", "no bounds on complex entries")
            self._bounds.check_against(rows, cols)
        if self._own_beliefs is not None:
            self._own_beliefs.check_against(self.left, self.right)
        if self._rejected is not None:
            i, j = self._rejected
            checks.indices("the rejected rows", checks.shaped("rejected", i, (i.size,)), rows)
            checks.indices("the rejected columns", checks.shaped("rejected", j, i.shape), cols)

    def _summary(self) -> str:
        return (
            f"{len(self.left)} x {len(self.right)}, rank={self.rank}, "
            f"noise_std={self.noise_std:.3g}"
        )


@storable("approximation_fit")
@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class ApproximationFit(MatrixFit):
    """The fit of a whole matrix, for which a new row is simply projected."""

    def fold_in(self, new_rows: Any, *, observed: Any = None, row_features: Any = None) -> Self:
        self._check_takes(row_features)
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
