"""The range that the estimates of a completion are kept within."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._base import checks
from .._base.checks import Array, Floats
from .._base.controls import Settings
from .._inputs.axes import Axes
from .._inputs.table import Table
from .storage import MAY_BE_INFINITE, require, storable

BoundsLike: TypeAlias = Literal["auto"] | tuple[Any, Any] | None


@storable("bounds")
@dataclass(frozen=True, eq=False)
class Bounds:
    """For each column; infinite where there is none."""

    low: Floats = field(metadata=MAY_BE_INFINITE)
    high: Floats = field(metadata=MAY_BE_INFINITE)
    # Bounds that were only inferred do not bind a new row with an entry beyond them all, which is
    # evidently on another scale. None if the bounds were given.
    exempt: NDArray[np.bool_] | None = None

    @classmethod
    def read(cls, bounds: BoundsLike, table: Table, psd: bool) -> Self | Literal["auto"] | None:
        """From the keyword."""
        if bounds is None or (isinstance(bounds, str) and bounds == "auto"):
            # Complex data have no order, and clipping would make a semidefinite matrix indefinite.
            return None if psd or table.dtype.kind == "c" else bounds
        if not isinstance(bounds, tuple | list | np.ndarray) or len(bounds) != 2:
            raise ValueError(f'bounds is {bounds!r:.60}; expected "auto", None or (low, high)')
        if table.dtype.kind == "c":
            raise TypeError("M is complex, so its entries have no order; bounds= expects real data")
        low = for_each_column("bounds[0]", bounds[0], -np.inf, table.axes)
        high = for_each_column("bounds[1]", bounds[1], np.inf, table.axes)
        if (wrong := np.flatnonzero(~_hold_a_number(low, high))).size:
            raise ValueError(
                f"bounds is ({low[wrong[0]]:g}, {high[wrong[0]]:g}) for column {wrong[0]}; "
                "expected low <= high, with None or an infinity for an open end"
            )
        return cls(low, high)

    @classmethod
    def evident(
        cls, table: Table, rejected: Any, entries: int, rank: int, noise: Floats
    ) -> Self | None:
        """Those that the data show, given the rank and the columns' noise of their fit."""
        data, aside = table.for_core(), _aside(rejected)
        found = _core.evident_bounds(data, aside, entries, rank, noise, Settings(1))
        if np.isinf(found.low).all() and np.isinf(found.high).all():
            return None
        return cls(found.low, found.high, np.zeros(table.axes.shape[0], bool))

    def for_rows(self, table: Table, rejected: Any) -> Self:
        """The same bounds, for new rows."""
        if self.exempt is None:
            return self
        data = table.for_core()
        exempt = _core.rows_beyond(
            data, _aside(rejected), self.low.min(), self.high.max(), Settings(1)
        )
        return replace(self, exempt=exempt)

    def clip(self, values: Array, rows: Array, cols: Array) -> None:
        """In place. `rows` and `cols` broadcast to the values, with -1 for an unknown line."""
        low = np.r_[self.low, self.low.min()][cols]
        high = np.r_[self.high, self.high.max()][cols]
        bound: Any = True
        if self.exempt is not None and self.exempt.any():
            bound = ~np.r_[self.exempt, False][rows]
        np.clip(values, low, high, out=values, where=bound)

    def check_against(self, rows: int, cols: int) -> None:
        checks.shaped("the lower bounds", self.low, (cols,))
        checks.shaped("the upper bounds", self.high, (cols,))
        require(_hold_a_number(self.low, self.high).all(), "bounds in order")
        if self.exempt is not None:
            checks.shaped("exempt", self.exempt, (rows,))


def _hold_a_number(low: Floats, high: Floats) -> NDArray[np.bool_]:
    return (low <= high) & (low < np.inf) & (high > -np.inf)


def for_each_column(name: str, value: Any, default: float, axes: Axes) -> Floats:
    """From None, one number, or one for each column; those of a series are matched by label."""
    values = checks.numbers(name, default if value is None else value, real=True)
    if values.ndim == 1:
        values = axes.aligned(name, values, Axes.of(value, values.shape)).ravel()
    if values.ndim:
        checks.shaped(name, values, axes.shape[1:])
    return np.full(axes.shape[1], values, float)


def _aside(rejected: Any) -> _core.SetAside | None:
    """From a sparse array of booleans, or None."""
    if rejected is None or rejected.nnz == 0:
        return None
    cells = rejected.tocsr().sorted_indices()
    return _core.SetAside(cells.indptr.astype(np.int64), cells.indices.astype(np.int32))
