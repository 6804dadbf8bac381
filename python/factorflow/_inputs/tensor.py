"""A tensor with gaps, in any of the forms that users hold one, as a list of its entries."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._base import checks
from .._base.checks import Array, Floats
from .axes import Axes
from .entries import Entries

_MAX_AXES = 16


@dataclass(frozen=True)
class TensorEntries:
    axes: Axes
    indices: Array  # a row for each axis
    values: Floats
    is_single: bool


def read_tensor(name: str, T: Any, observed: Any) -> TensorEntries:
    if isinstance(T, Entries):
        raise TypeError(f"{name} lists the entries of a matrix; use matrix_completion")
    read = _stored_entries if checks.is_sparse(T) else _seen_entries
    axes, indices, values = read(name, T, observed)
    if len(values) == 0:
        raise ValueError(f"{name} has no observed entry; expected at least one")
    is_single = checks.is_single(checks.computed_dtype(values.dtype))
    values = checks.without_infinity(name, checks.doubles(values))
    return TensorEntries(axes, np.ascontiguousarray(indices, np.intp), values, is_single)


def _check_shape(name: str, shape: tuple[int, ...]) -> None:
    if not 3 <= len(shape) <= _MAX_AXES:
        hint = "; for a matrix, use matrix_completion" if len(shape) == 2 else ""
        raise ValueError(f"{name} has shape {shape}; expected 3 to {_MAX_AXES} axes{hint}")


def _seen_entries(name: str, T: Any, observed: Any) -> tuple[Axes, Array, Array]:
    array, gaps = checks.numbers_and_gaps(name, T, real=True)
    _check_shape(name, array.shape)
    axes = Axes.of(T, array.shape)
    seen = ~np.isnan(array)
    if gaps is not None:
        seen &= ~gaps
    if observed is not None:
        seen &= axes.mask("observed", observed)
    return axes, np.array(np.nonzero(seen)), array[seen]


def _stored_entries(name: str, T: Any, observed: Any) -> tuple[Axes, Array, Array]:
    if observed is not None:
        raise ValueError(f"observed= is for dense input; {name} already lists its observed entries")
    _check_shape(name, T.shape)
    if T.dtype.kind == "c":
        raise TypeError(f"{name} has dtype {T.dtype}; expected real numbers")
    seen = ~np.isnan(T.data)
    indices = np.array([index[seen] for index in T.coords], np.intp)
    if not T.has_canonical_format:
        _refuse_repeats(name, indices, T.shape)
    return Axes(T.shape), indices, T.data[seen]


def _refuse_repeats(name: str, indices: Array, shape: tuple[int, ...]) -> None:
    # Flat positions sort fast. They wrap around in a vast tensor, so a tie is only a suspect.
    keys = np.zeros(indices.shape[1], np.int64)
    for index, size in zip(indices, shape, strict=True):
        keys *= size | 1
        keys += index
    ordered = np.sort(keys)
    suspects = np.isin(keys, ordered[1:][ordered[1:] == ordered[:-1]])
    cells, counts = np.unique(indices[:, suspects], axis=1, return_counts=True)
    if (counts > 1).any():
        raise ValueError(
            f"{name} stores entry {tuple(cells[:, counts.argmax()].tolist())} twice, which SciPy "
            "would add up; call sum_duplicates() if that is meant, or else average them"
        )
