"""The samples of a Dask array, for robust PCA."""

import math
from typing import Any

import numpy as np

from .. import _core
from .._base import checks
from .._base.checks import Array, Floats
from .._fits.robust import list_outliers
from .._inputs.axes import Axes
from .._inputs.dask import Chunks, one_thread
from .._inputs.real_form import as_real, in_rows
from .._inputs.table import Table, read_table


class Frames(Chunks):
    """Samples, for the core's remote residuals. Factors come with one row for each component."""

    def __init__(self, array: Any, observed: Any) -> None:
        if observed is not None:
            raise ValueError(
                "observed= is for arrays in memory; mark the gaps of a Dask array with NaN or a "
                "mask"
            )
        super().__init__("M", array)
        self.axes, self.dtype = Axes(array.shape), checks.computed_dtype(array.dtype)
        self.shape = array.shape[0], math.prod(array.shape[1:]) * (1 + (self.dtype.kind == "c"))
        self.integers = (
            array.dtype.kind in "biu" and array.dtype.itemsize <= 2 and array.dtype.isnative
        )
        self.single = self.integers or checks.is_single(self.dtype)

    def sample(self) -> list[float]:
        return [size for _, sizes in self.map(_sample, lambda rows: ()) for size in sizes]

    def trim(
        self,
        gain: float,
        sharp: bool,
        clip: bool,
        left: Floats,
        right: Floats,
        row_limits: Floats,
        col_limits: Floats,
        left_multipliers: Floats,
        right_multipliers: Floats,
    ) -> tuple[Floats, Floats]:
        def arguments(rows: slice) -> tuple[Any, ...]:
            return (
                gain,
                sharp,
                clip,
                left[:, rows],
                right,
                row_limits[rows],
                col_limits,
                left_multipliers[:, rows],
                right_multipliers,
            )

        by_row, by_column = zip(*(sums for _, sums in self.map(_trim, arguments)), strict=True)
        return np.concatenate(by_row, 1), sum(by_column)  # type: ignore[return-value]

    def outliers(self, left: Array, right: Array, row_limits: Floats, col_limits: Floats) -> Any:
        from scipy.sparse import vstack

        parts = self.map(_outliers, lambda rows: (left[rows], right, row_limits[rows], col_limits))
        return vstack([part for _, part in parts], "csr")


def _table(chunk: Array) -> Table:
    return in_rows(read_table("M", chunk, samples=True))


def _sample(chunk: Array) -> list[float]:
    return _core.sample(as_real(_table(chunk)).for_core(), one_thread())


def _trim(
    chunk: Array, gain: float, sharp: bool, clip: bool, *arrays: Floats
) -> tuple[Floats, Floats]:
    return _core.trim(
        as_real(_table(chunk)).for_core(),
        gain,
        sharp,
        clip,
        *map(checks.doubles, arrays),
        one_thread(),
    )


def _outliers(
    chunk: Array, left: Array, right: Array, row_limits: Floats, col_limits: Floats
) -> Any:
    return list_outliers(
        _table(chunk), left, right, checks.doubles(row_limits), checks.doubles(col_limits)
    )
