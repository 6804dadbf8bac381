"""How a saved fit holds what is not JSON, an array or a dataclass: labels and sparse arrays."""

import datetime as dt
import importlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np

from .._base import checks
from .._base.checks import Array


@dataclass(frozen=True)
class Codec:
    """Takes the instances of a class apart into simpler values, and builds them again."""

    path: str  # of the class, whose module is imported only to build one
    split: Callable[[Any], tuple[Any, ...]]
    build: Callable[..., Any]  # from the class and the parts

    def covers(self, value: object) -> bool:
        return checks.is_instance(value, *self.path.rsplit(".", 1))

    def join(self, parts: list[Any]) -> Any:
        module, name = self.path.rsplit(".", 1)
        return self.build(getattr(importlib.import_module(module), name), *parts)


def _as_text(path: str) -> Codec:
    return Codec(path, lambda value: (str(value),), lambda cls, text: cls(str(text)))


def _as_iso(path: str) -> Codec:
    return Codec(
        path, lambda value: (value.isoformat(),), lambda cls, text: cls.fromisoformat(text)
    )


def _as_count_of_units(path: str) -> Codec:
    return Codec(
        path,
        lambda value: (value.astype(np.int64), np.datetime_data(value.dtype)),
        lambda cls, count, unit: cls(count, unit),
    )


def _split_zone(zone: dt.tzinfo) -> tuple[Any, ...]:
    """Its name in the IANA database, or else its offset from UTC if that is fixed."""
    name = getattr(zone, "key", None) or getattr(zone, "zone", None)
    return (name or zone.utcoffset(None) or dt.timedelta(0),)


def _zone(_: type, name: str | dt.timedelta) -> dt.tzinfo:
    return ZoneInfo(name) if isinstance(name, str) else dt.timezone(name)


def _datetime(cls: Any, text: str, zone: dt.tzinfo | None) -> Any:
    moment = cls.fromisoformat(text)
    return moment if zone is None else moment.astimezone(zone)


def _in_zone(utc: Any, zone: dt.tzinfo | None) -> Any:
    if not isinstance(zone, dt.tzinfo | None):
        raise TypeError(f"{zone!r} is no time zone")
    return utc if zone is None else utc.tz_localize("UTC").tz_convert(zone)


def _split_datetime_index(index: Any) -> tuple[Any, ...]:
    utc = index if index.tz is None else index.tz_convert(None)
    return utc.to_numpy(), index.tz, index.freq is not None, index.name


def _datetime_index(cls: Any, utc: Array, zone: Any, is_regular: bool, name: Any) -> Any:
    return cls(_in_zone(cls(utc), zone), freq="infer" if is_regular else None, name=name)


def _categorical_index(cls: Any, codes: Array, categories: Any, ordered: bool, name: Any) -> Any:
    import pandas as pd

    return cls(pd.Categorical.from_codes(codes, categories, ordered), name=name)


def _split_index(index: Any) -> tuple[Any, ...]:
    plain = isinstance(index.dtype, np.dtype)
    return np.asarray(index if plain else index.astype(object)), index.name


def _index(cls: Any, values: Array, name: Any) -> Any:
    return cls(values, name=name, tupleize_cols=False).infer_objects()


def _csr(cls: Any, data: Array, indices: Array, starts: Array, shape: tuple[int, int]) -> Any:
    checks.indices("the columns of a sparse array", indices, shape[1])
    checks.indices("the row starts of a sparse array", starts, len(indices) + 1)
    if (np.diff(starts.astype(np.int64)) < 0).any():
        raise ValueError("the row starts of a sparse array are out of order")
    return cls((checks.finite("a sparse array", data), indices, starts), shape)


# By the name in the file. A subclass comes before its base.
CODECS = {
    "tuple": Codec("builtins.tuple", tuple, lambda _, *items: items),
    "objects": Codec(
        "numpy.ndarray",
        lambda array: (array.shape, *array.flat),
        lambda _, shape, *items: np.fromiter(items, object).reshape(shape),
    ),
    "float": _as_text("builtins.float"),  # JSON has no infinity
    "complex": _as_text("builtins.complex"),
    "decimal": _as_text("decimal.Decimal"),
    "uuid": _as_text("uuid.UUID"),
    "bytes": Codec("builtins.bytes", lambda b: (b.hex(),), lambda cls, text: cls.fromhex(text)),
    "datetime64": _as_count_of_units("numpy.datetime64"),
    "timedelta64": _as_count_of_units("numpy.timedelta64"),
    "zone": Codec("datetime.tzinfo", _split_zone, _zone),
    "timestamp": Codec(
        "pandas.Timestamp",
        lambda moment: (moment.to_datetime64(), moment.tz),
        lambda cls, utc, zone: _in_zone(cls(utc), zone),
    ),
    "duration": Codec("pandas.Timedelta", lambda d: (d.to_timedelta64(),), lambda cls, d: cls(d)),
    "period": Codec(
        "pandas.Period",
        lambda period: (period.ordinal, period.freqstr),
        lambda cls, ordinal, unit: cls(ordinal=ordinal, freq=unit),
    ),
    "interval": Codec(
        "pandas.Interval",
        lambda interval: (interval.left, interval.right, interval.closed),
        lambda cls, *parts: cls(*parts),
    ),
    "datetime": Codec("datetime.datetime", lambda t: (t.isoformat(), t.tzinfo), _datetime),
    "date": _as_iso("datetime.date"),
    "time": _as_iso("datetime.time"),
    "timedelta": Codec(
        "datetime.timedelta",
        lambda d: (d.days, d.seconds, d.microseconds),
        lambda cls, *parts: cls(*parts),
    ),
    "multi_index": Codec(
        "pandas.MultiIndex",
        lambda index: tuple(map(index.get_level_values, range(index.nlevels))),
        lambda cls, *levels: cls.from_arrays(levels),
    ),
    "datetime_index": Codec(
        "pandas.DatetimeIndex",
        _split_datetime_index,
        _datetime_index,
    ),
    "categorical_index": Codec(
        "pandas.CategoricalIndex",
        lambda index: (index.codes, index.categories, index.ordered, index.name),
        _categorical_index,
    ),
    "index": Codec("pandas.Index", _split_index, _index),
    "csr": Codec("scipy.sparse.csr_array", lambda m: (m.data, m.indices, m.indptr, m.shape), _csr),
}
