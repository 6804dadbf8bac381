"""Robust PCA's core works on a real, row-major matrix.

A complex one goes in as twice as many real columns, of twice the rank, and a column-major one as
its transpose.
"""

from dataclasses import replace

import numpy as np

from .._base import checks
from .._base.checks import Array
from .axes import Axes
from .table import Table, Triplets, by_rows


def to_real(left: Array, right: Array) -> tuple[Array, Array]:
    """Factors of the real and imaginary parts, in alternate columns."""
    if not np.iscomplexobj(left):
        return left, right
    rows = np.stack([np.c_[right.real, right.imag], np.c_[-right.imag, right.real]], 1)
    return np.c_[left.real, left.imag], rows.reshape(2 * len(right), 2 * left.shape[1])


def in_rows(table: Table) -> Table:
    if table.matrix is None or by_rows(table.matrix):
        return table
    observed = None if table.observed is None else np.ascontiguousarray(table.observed)
    return replace(table, matrix=np.ascontiguousarray(table.matrix), observed=observed)


def oriented(table: Table) -> tuple[Table, bool]:
    if table.matrix is None or by_rows(table.matrix):
        return table, False
    observed = None if table.observed is None else table.observed.T
    return Table(Axes(table.matrix.T.shape), table.dtype, table.matrix.T, observed), True


def as_real(table: Table) -> Table:
    if table.dtype.kind != "c":
        return table
    rows, cols = table.axes.matrix_shape
    axes, dtype = Axes((rows, 2 * cols)), checks.in_field(table.dtype, False)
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
