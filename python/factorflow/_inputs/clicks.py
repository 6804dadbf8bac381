"""Clicks or counts: a table whose empty cells are zeros, and not gaps."""

from dataclasses import replace

import numpy as np

from .table import Table, Triplets


def as_clicks(name: str, table: Table) -> Table:
    """The table as a list of entries, in which the core adds up repeats."""
    if table.dtype.kind == "c":
        raise TypeError(f"{name} has dtype {table.dtype}; expected real counts")
    if table.triplets is not None:
        return replace(table, triplets=replace(table.triplets, may_repeat=True))
    assert table.matrix is not None
    clicked = table.matrix != 0
    if table.observed is not None:
        clicked &= table.observed
    rows, cols = np.nonzero(clicked)
    return table.with_triplets(Triplets(rows, cols, table.matrix[clicked], True), table.axes)


def refuse_clicks(name: str, table: Table) -> None:
    """For completion, which would rightly fill the gaps among equal entries with that value."""
    if table.triplets is None:
        return
    values = table.triplets.values
    if len(values) > 1 and values[0] == values[-1] != 0 and (values == values[0]).all():
        raise ValueError(
            f"every entry of {name} is {values[0]}, so every gap would be filled with that. For "
            "clicks, where an empty cell is a weak zero, use implicit_feedback; for a constant "
            "matrix, pass rank=1"
        )
