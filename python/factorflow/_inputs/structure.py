"""Patterns of zeros in a matrix that no amount of data can make up for."""

from typing import Any

import numpy as np

from .. import _core
from .._base.checks import Array, is_sparse
from .operand import Operand


def undetermined_by_pattern(
    operand: Operand, support: Array | None, signs_matter: bool
) -> str | None:
    """Why `abs(A @ x)` cannot determine x, if its pattern alone shows that."""
    matrix = operand.entries
    if matrix is None or _core.first_row_is_full(operand.core):
        return None
    columns = np.arange(matrix.shape[1]) if support is None else np.flatnonzero(support)
    groups, touched = _connect(matrix, columns)
    if not touched.all():
        return (
            f"column {columns[~touched][0]} of A is zero, "
            "so the data say nothing about that entry; "
            "leave it out with support="
        )
    if groups > 1 and signs_matter:
        return (
            f"A splits into {groups} groups of columns that share no row, so each group's sign or "
            "phase is unknown; add measurements that mix them"
        )
    return None


def _connect(matrix: Any, columns: Array) -> tuple[int, Array]:
    """Joins the columns that share a row, reading no more rows than it takes to join them all."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    labels: Array = np.arange(len(columns))
    touched = np.zeros(len(columns), bool)
    count = len(columns)
    most = matrix.shape[0] if is_sparse(matrix) else max(32, 2**22 // matrix.shape[1])
    start, step = 0, 32
    while start < matrix.shape[0] and (count > 1 or not touched.all()):
        rows, cols = matrix[start : start + step][:, columns].nonzero()
        touched[cols] = True
        same = rows[1:] == rows[:-1]
        links = coo_array(
            (np.ones(same.sum(), bool), (labels[cols[1:][same]], labels[cols[:-1][same]])),
            (count, count),
        )
        count, merged = connected_components(links, directed=False)
        labels = merged[labels]
        start, step = start + step, min(4 * step, most)
    return count, touched
