"""The labels of an axis, which match by value whatever holds them."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from .._base import checks, containers
from .._base.checks import Array
from .label_values import as_labels, items_of, keys_of, kind_of

_SLICE = 2**20  # labels at a time, so that no temporary is large


@dataclass(frozen=True, eq=False)
class Labels:
    """`values` is a pandas index, or an array of one dimension."""

    values: Any

    def __len__(self) -> int:
        return len(self.values)

    @classmethod
    def of(cls, name: str, labels: Array) -> tuple[Self, NDArray[np.signedinteger[Any]]]:
        """The distinct labels, sorted if they can be, and each one's place among them."""
        if labels.dtype == object:
            distinct, places = _distinct_objects(name, labels)
        elif labels.dtype.kind in "iu" and _span(labels) < 4 * len(labels) + 1000:
            distinct, places = _distinct_close_integers(labels)
        else:
            distinct, places = np.unique(labels, return_inverse=True)
            if containers.is_missing(distinct[-1]):
                raise _missing_label(name)
        return cls(distinct), places

    def equals(self, other: "Labels") -> bool:
        """Whether these are the same labels in the same order."""
        return self is other or (len(self) == len(other) and self._keys == other._keys)

    def is_reordering_of(self, other: "Labels") -> bool:
        return not self.equals(other) and self._places.keys() == other._places.keys()

    def find(self, name: str, wanted: Any) -> NDArray[np.intp]:
        """The places of these labels, or -1 for those that are unknown.

        A label of a kind that is not among them, such as 4 among "4" and "5", is a TypeError.
        """
        if isinstance(wanted, tuple) and len(self) and isinstance(self._array[0], tuple):
            return self.find(name, [wanted]).reshape(())
        labels = self._with_dates_read(as_labels(name, wanted))
        if _compare_as_arrays(self._array.dtype, labels.dtype):
            return self._search(name, labels.ravel()).reshape(labels.shape)
        keys = keys_of(name, items_of(labels))
        if strangers := self._of_other_kinds(keys):
            raise self._cannot_match(name, labels.flat[keys.index(strangers[0])])
        return self._look_up(name, keys).reshape(labels.shape)

    def match(self, name: str, other: "Labels") -> NDArray[np.intp]:
        """As `find`, for the labels of another axis, which may have extras of any kind."""
        extras = self._of_other_kinds(other._keys) if other._array.dtype == object else []
        # They are extras only beside labels that can match, and unless they spell known ones.
        if 0 < len(extras) < len(other._places) and not _spelled_alike(extras, self._keys):
            return self._look_up(name, other._keys)
        return self.find(name, other._array)

    def _with_dates_read(self, labels: Array) -> Array:
        """pandas lets text stand for the dates of an index."""
        dated = ("DatetimeIndex", "PeriodIndex", "TimedeltaIndex")
        if not any(checks.is_instance(self.values, "pandas", index) for index in dated):
            return labels
        if labels.dtype != object or not all(isinstance(item, str) for item in labels.flat):
            return labels
        import pandas as pd

        try:
            dates = pd.Index(labels.ravel()).astype(self.values.dtype)
        except ValueError:
            return labels
        return np.asarray(dates).reshape(labels.shape)

    def _search(self, name: str, labels: Array) -> NDArray[np.intp]:
        """By bisection, among numbers or times."""
        order, own, is_unique = self._sorted
        if not is_unique:
            raise _repeated(name)
        are_floats = own.dtype.kind == labels.dtype.kind == "f"
        if are_floats and labels.itemsize < own.itemsize:
            # The 0.1 of one width is the 0.1 of another, if the narrower tells all labels apart.
            narrow = own.astype(labels.dtype)
            own = narrow if _all_differ(narrow) else own
        with np.errstate(invalid="ignore", over="ignore"):
            cast = labels.astype(own.dtype, copy=False)
            places = np.minimum(own.searchsorted(cast), len(own) - 1)
            found = own[places] == cast
            if own.dtype != labels.dtype and not are_floats:
                # The cast must have neither rounded nor wrapped around.
                found &= (cast == labels) & (cast.astype(labels.dtype) == labels)
        return np.where(found, order[places], -1)

    def _look_up(self, name: str, keys: list[Any]) -> NDArray[np.intp]:
        if len(self._places) < len(self):
            raise _repeated(name)
        place = self._places.get
        return np.fromiter((place(key, -1) for key in keys), np.intp, len(keys))

    def _of_other_kinds(self, keys: list[Any]) -> list[Any]:
        # Python takes True for 1, so a boolean is in doubt even if it is found.
        unknown = (
            key for key in dict.fromkeys(keys) if key not in self._places or type(key) is bool
        )
        return [key for key in unknown if kind_of(key) not in self._kinds]

    def _cannot_match(self, name: str, label: Any) -> TypeError:
        own = self._array[0]
        return TypeError(
            f"{name} holds {label!r} ({kind_of(keys_of(name, [label])[0])}), which cannot match "
            f"labels such as {own!r} ({kind_of(self._keys[0])}); convert one to the other's type"
        )

    @cached_property
    def _array(self) -> Array:
        return as_labels("labels", self.values)

    @cached_property
    def _sorted(self) -> tuple[Array, Array, bool]:
        order = self._array.argsort(kind="stable")
        values = self._array[order]
        return order, values, _all_differ(values)

    @cached_property
    def _keys(self) -> list[Any]:
        return keys_of("labels", items_of(self._array))

    @cached_property
    def _places(self) -> dict[Any, int]:
        return {key: place for place, key in enumerate(self._keys)}

    @cached_property
    def _kinds(self) -> set[str | None]:
        return {None, *map(kind_of, self._keys)}

    def _check(self) -> None:
        checks.dimensions("labels", self.values.shape, 1)


def _compare_as_arrays(first: np.dtype[Any], second: np.dtype[Any]) -> bool:
    return any(first.kind in kinds and second.kind in kinds for kinds in ("iuf", "M", "m"))


def _all_differ(ascending: Array) -> bool:
    return bool((ascending[1:] != ascending[:-1]).all())


def _spelled_alike(some: Iterable[Any], others: Iterable[Any]) -> set[str]:
    return set(map(str, some)) & set(map(str, others))


def _missing_label(name: str) -> ValueError:
    return ValueError(f"{name} holds a missing label (None, NaN or masked); drop those entries")


def _repeated(name: str) -> ValueError:
    return ValueError(f"the labels for {name} are not unique; use to_dense(), or reset the index")


def _distinct_objects(name: str, labels: Array) -> tuple[Array, Array]:
    items = labels.tolist()
    keys = keys_of(name, items)
    distinct = dict(zip(keys, items, strict=True))
    if None in distinct:
        raise _missing_label(name)
    try:
        order = sorted(distinct)
    except TypeError:
        order = list(distinct)
        texts = {key for key in order if isinstance(key, str)}
        if twins := _spelled_alike(texts, distinct.keys() - texts):
            raise TypeError(
                f"{name} holds {min(twins)} both as text and not; convert the labels to one type"
            ) from None
    place = {key: k for k, key in enumerate(order)}
    return (
        np.fromiter(map(distinct.get, order), object, len(order)),
        np.fromiter(map(place.get, keys), np.intp, len(keys)),
    )


def _span(integers: Array) -> int:
    return int(integers.max()) - int(integers.min()) + 1


def _distinct_close_integers(labels: Array) -> tuple[Array, Array]:
    """By a table rather than a sort."""
    low = labels.min()
    present = np.zeros(int(labels.max()) - int(low) + 1, bool)
    slices = [slice(start, start + _SLICE) for start in range(0, len(labels), _SLICE)]

    def above_low(part: slice) -> Array:
        shifted: Array = np.subtract(labels[part], low, dtype=np.int64, casting="unsafe")
        return shifted

    for part in slices:
        present[above_low(part)] = True
    distinct = np.add(np.flatnonzero(present), low, dtype=labels.dtype.type, casting="unsafe")
    if low == 0 and present.all() and labels.dtype in (np.int32, np.int64):
        return distinct, labels
    table, places = np.cumsum(present, dtype=np.int32) - 1, np.empty(len(labels), np.int32)
    for part in slices:
        places[part] = table[above_low(part)]
    return distinct, places
