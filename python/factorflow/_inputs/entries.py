"""Entries of a matrix given by label, and the labels of its rows and columns."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._base import checks
from .._base.checks import Array


def _as_labels(value: Any) -> Array:
    """Numbers and dates as they are, and anything else as objects, with nothing coerced."""
    if (
        isinstance(value, list)
        and value
        and not all(isinstance(item, int | float | np.generic) for item in value)
    ):
        return np.fromiter(value, object, len(value))
    labels = np.asarray(value)
    return labels.astype(object) if labels.dtype.kind in "UST" else labels


@dataclass(frozen=True, eq=False)
class Labels:
    """The labels along one axis: a pandas index, or an array without repeats."""

    values: Any

    @cached_property
    def _places(self) -> dict[Any, int]:
        return {label: place for place, label in enumerate(self.values.tolist())}

    def _check(self) -> None:
        checks.dimensions("labels", self.values.shape, 1)

    def __len__(self) -> int:
        return len(self.values)

    @classmethod
    def of(cls, name: str, labels: Array) -> tuple["Labels", NDArray[np.signedinteger[Any]]]:
        """The distinct labels, sorted if they can be, and each one's place among them."""
        if (
            labels.dtype.kind in "iu"
            and int(labels.max()) - int(labels.min()) < 4 * len(labels) + 1000
        ):
            return cls._of_close_integers(labels)
        if labels.dtype != object:
            distinct, places = np.unique(labels, return_inverse=True)
            result, missing = cls(distinct), distinct[-1] != distinct[-1]
        else:
            items = list(dict.fromkeys(labels.tolist()))
            missing = any(
                item is None or not isinstance(same := item == item, bool | np.bool_) or not same
                for item in items
            )
            if len({type(item) for item in items}) == 1 and isinstance(items[0], str | bytes | int):
                items.sort()
            result = cls(np.fromiter(items, object, len(items)))
            places = labels if missing else result.find(name, labels)
        if missing:
            raise ValueError(f"{name} holds a missing label (None or NaN); drop those entries")
        return result, places

    @classmethod
    def _of_close_integers(cls, labels: Array) -> tuple["Labels", Array]:
        """By a table rather than a sort, in slices so that no temporary is large."""
        low = labels.min()
        present = np.zeros(int(labels.max()) - int(low) + 1, bool)
        slices = [slice(start, start + 2**20) for start in range(0, len(labels), 2**20)]

        def above_low(part: slice) -> Array:
            shifted: Array = np.subtract(labels[part], low, dtype=np.int64, casting="unsafe")
            return shifted

        for part in slices:
            present[above_low(part)] = True
        distinct = cls(np.add(np.flatnonzero(present), low, dtype=labels.dtype, casting="unsafe"))
        if low == 0 and present.all() and labels.dtype in (np.int32, np.int64):
            return distinct, labels
        table, places = np.cumsum(present, dtype=np.int32) - 1, np.empty(len(labels), np.int32)
        for part in slices:
            places[part] = table[above_low(part)]
        return distinct, places

    def find(self, name: str, wanted: Any) -> NDArray[np.intp]:
        """The places of these labels, or -1 for those that are unknown."""
        if isinstance(wanted, tuple) and len(self) and isinstance(self.values[0], tuple):
            return self.find(name, [wanted]).reshape(())
        labels = _as_labels(wanted)
        if not isinstance(self.values, np.ndarray):
            if not self.values.is_unique:
                raise ValueError(
                    f"the labels for {name} are not unique; use to_dense(), or reset the index"
                )
            return np.asarray(self.values.get_indexer(labels.ravel()), np.intp).reshape(
                labels.shape
            )
        if (
            labels.size
            and len(self)
            and isinstance(labels.flat[0], str) != isinstance(self.values[0], str)
            and object not in (self.values.dtype,)
        ):
            raise TypeError(
                f"{name} holds {labels.flat[0]!r}, but the labels are of dtype {self.values.dtype}"
            )
        if object in (labels.dtype, self.values.dtype):
            get = self._places.get
            return np.fromiter(
                (get(label, -1) for label in labels.ravel().tolist()), np.intp, labels.size
            ).reshape(labels.shape)
        places = np.minimum(np.searchsorted(self.values, labels), len(self) - 1)
        return np.where(self.values[places] == labels, places, -1)


class Entries:
    """Observed entries as three sequences of equal length.

    Labels may be of any kind: ids, strings, dates. A repeated pair is a repeated measurement, and a
    NaN value is skipped. The rows and columns of a fit are the distinct labels, in the order of its
    `row_labels` and `col_labels`.
    """

    def __init__(self, rows: Any, cols: Any, values: ArrayLike) -> None:
        self.values = checks.numbers("values", values)
        checks.dimensions("values", self.values.shape, 1)
        self.rows = checks.shaped("rows", _as_labels(rows), self.values.shape)
        self.cols = checks.shaped("cols", _as_labels(cols), self.values.shape)

    def __len__(self) -> int:
        return len(self.values)

    def __repr__(self) -> str:
        return f"Entries({len(self)} of {self.values.dtype})"
