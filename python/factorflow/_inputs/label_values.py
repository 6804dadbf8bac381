"""Labels out of their containers, and a key for each that is equal wherever the value is."""

import datetime as dt
import functools
from numbers import Number
from typing import Any, NamedTuple

import numpy as np

from .._base import containers
from .._base.checks import Array

_EPOCH = dt.datetime(1970, 1, 1)
_NANOSECONDS = {"ns": 1, "us": 10**3, "ms": 10**6, "s": 10**9}


def as_labels(name: str, value: Any) -> Array:
    """Numbers and times as they are, and all else as objects, with nothing coerced or rounded."""
    value = containers.resolved(name, value)
    if containers.is_series(value) and not containers.is_instance(value, "pandas", "Series"):
        value = _of_series(value)
    if isinstance(value, set | frozenset | dict):
        raise TypeError(f"{name} is a {type(value).__name__}; expected labels in an order")
    if isinstance(value, list | tuple):
        return _of_sequence(name, value)
    if isinstance(value, str | bytes):
        return np.array(value, object)
    labels = np.asanyarray(value)
    if np.ma.is_masked(labels):
        objects = np.fromiter(items_of(np.asarray(labels)), object).reshape(labels.shape)
        return np.where(np.ma.getmask(labels), np.array(None), objects)
    return np.asarray(labels, object if labels.dtype.kind in "USTV" else None)


def _of_series(native: Any) -> Any:
    import narwhals as nw

    series = nw.from_native(native, series_only=True)
    dtype = series.dtype
    is_time = dtype in (nw.Date, nw.Datetime, nw.Duration) and not getattr(dtype, "time_zone", None)
    if (is_time or containers.is_numpy_number(dtype)) and not series.null_count():
        return series.to_numpy()
    return series.to_list()


def _of_sequence(name: str, items: Any) -> Array:
    types = set(map(type, items))
    if types and types <= {list, np.ndarray}:
        return np.stack([_as_objects(as_labels(name, item)) for item in items])
    if len(types) == 1 and issubclass(*types, int | float | np.number | np.datetime64):  # type: ignore[call-arg]
        array = np.array(items)
        if not (types == {int} and array.dtype.kind == "f"):  # Beyond 64 bits they would round.
            return array
    return np.fromiter(items, object, len(items))


def _as_objects(labels: Array) -> Array:
    return np.fromiter(items_of(labels), object, labels.size).reshape(labels.shape)


def joined(first: Array, second: Array) -> Array:
    """Two arrays of labels end to end."""
    if first.dtype != second.dtype:
        first, second = _as_objects(first), _as_objects(second)
    return np.concatenate([first, second])


def items_of(labels: Array) -> list[Any]:
    """Python's scalars, except for times, which NumPy would turn into integers."""
    return list(labels.flat) if labels.dtype.kind in "mM" else labels.ravel().tolist()


class _Time(NamedTuple):
    kind: str
    nanoseconds: int


def keys_of(name: str, items: list[Any]) -> list[Any]:
    """A missing label has the key None."""
    if set(map(type, items)) <= {str, int, bytes}:
        return items
    # Each is converted once. Python's equality ignores `fold`, which tells apart the two passes
    # through the hour that clocks repeat in autumn.
    key = functools.lru_cache(maxsize=None, typed=True)(lambda item, fold: _key(item))
    try:
        return [key(item, getattr(item, "fold", 0)) for item in items]
    except TypeError as error:
        raise TypeError(f"{name} holds what cannot be a label: {error}") from None


def _key(item: Any) -> Any:
    if containers.is_missing(item):
        return None
    if isinstance(item, tuple):
        return tuple(map(_key, item))
    if isinstance(item, dt.timedelta | np.timedelta64):
        return _Time("a duration", _nanoseconds(item))
    if isinstance(item, dt.datetime) and item.utcoffset() is not None:
        since = item - _EPOCH.replace(tzinfo=dt.UTC)
        return _Time("a time with a zone", _nanoseconds(since))
    if isinstance(item, dt.date | np.datetime64):
        return _Time("a time without a zone", _nanoseconds(item))
    return item.item() if isinstance(item, np.generic) else item


def _nanoseconds(time: Any) -> int:
    """Of a duration, or since 1970. A date counts as its midnight."""
    if hasattr(time, "to_numpy"):  # pandas' types know nanoseconds, and their bases do not.
        time = time.to_numpy()
    elif not isinstance(time, np.generic):
        time = np.timedelta64(time) if isinstance(time, dt.timedelta) else np.datetime64(time)
    unit = np.datetime_data(time.dtype)[0]
    unit = unit if unit in _NANOSECONDS else "s"
    return int(time.astype(f"{time.dtype.kind}8[{unit}]").astype(np.int64)) * _NANOSECONDS[unit]


def kind_of(key: Any) -> str | None:
    """Labels of different kinds are never equal. A missing one has no kind."""
    if key is None:
        return None
    if isinstance(key, _Time):
        return key.kind
    if isinstance(key, tuple):
        return None if None in key else f"a tuple of {', '.join(map(str, map(kind_of, key)))}"
    for cls, kind in ((bool, "a boolean"), (Number, "a number"), (str, "text"), (bytes, "bytes")):
        if isinstance(key, cls):
            return kind
    return f"of type {type(key).__name__}"
