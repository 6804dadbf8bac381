"""Entries of a matrix given by label."""

from __future__ import annotations

from typing import Any

from numpy.typing import ArrayLike

from .._base import checks
from .label_values import as_labels


class Entries:
    """The observed entries of a matrix, as three sequences of equal length.

    The rows and columns of a fit are the distinct labels, in the order of its `row_labels` and
    `col_labels`.

    Parameters
    ----------
    rows, cols : sequence, array or series
        The labels of each entry: numbers, text, dates, times, or tuples of these. Labels match by
        value, whatever holds them. A repeated pair is a repeated measurement.
    values : array_like
        The measurements. Those that are NaN, null or masked are skipped.

    Examples
    --------
    >>> import factorflow as ff
    >>> ff.Entries(["Ann", "Ann", "Bo"], [318, 50, 318], [5.0, 3.5, 4.0])
    Entries(3 of float64)
    """

    def __init__(self, rows: Any, cols: Any, values: ArrayLike) -> None:
        self.values = checks.numbers("values", values)
        checks.dimensions("values", self.values.shape, 1)
        self.rows = checks.shaped("rows", as_labels("rows", rows), self.values.shape)
        self.cols = checks.shaped("cols", as_labels("cols", cols), self.values.shape)

    def __len__(self) -> int:
        return len(self.values)

    def __repr__(self) -> str:
        return f"Entries({len(self)} of {self.values.dtype})"
