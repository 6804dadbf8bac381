"""Saving and loading fits. docs/saving.md describes the format.

A fit is a tree of frozen dataclasses. To make a class part of the format:

- decorate it with `@storable("its_name")`. That name and the names of its fields, less a leading
  underscore, are in users' files for good;
- annotate its fields. Each is checked against its annotation, and its numbers must be finite unless
  it is declared as `field(metadata=MAY_BE_INFINITE)`;
- give it a method `_check(self)` that raises ValueError unless its fields agree with each other:
  shapes, index ranges, signs, and all else that the core takes on trust. Those of its parts have
  run by then;
- add a small fit that holds it to tests/saved_fits.py.
"""

from __future__ import annotations

import dataclasses
import functools
import math
import os
import types
import typing
from collections.abc import Callable, Sized
from pathlib import Path
from typing import IO, Any, Literal, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from .._base import checks, containers
from .._base.checks import Array
from .._inputs.axes import Axes
from .._inputs.labels import Labels
from .archive import Archive, replace_file, write_archive
from .stored_values import CODECS

FORMAT = "factorflow"
VERSION = 1
MAY_BE_INFINITE = {"may_be_infinite": True}

Location: TypeAlias = "str | os.PathLike[str] | IO[bytes]"
Class = TypeVar("Class", bound=type)

_CLASSES: dict[str, Any] = {"axes": Axes, "labels": Labels}  # all that a file can ask for


def storable(name: str) -> Callable[[Class], Class]:
    """Admits a dataclass to the format, under that name."""

    def register(cls: Class) -> Class:
        _CLASSES[name] = cls
        return cls

    return register


def require(condition: object, expectation: str) -> None:
    """For the `_check` of a storable class."""
    if not condition:
        raise ValueError(f"expected {expectation}")


def save(fit: object, path: Location) -> None:
    arrays: dict[str, Array] = {}
    header = {"format": FORMAT, "version": VERSION, "fit": _encode(fit, "fit", arrays)}
    if isinstance(path, str | os.PathLike):
        replace_file(Path(path), header, arrays)
    else:
        write_archive(_binary_file(path, "write"), header, arrays)


def load(path: Location) -> Any:
    """Reads a fit that its `save` method wrote.

    The file may come from anyone. No code in it is run, the memory taken is in proportion to its
    size, and the fit is checked for consistency before it is returned.

    Parameters
    ----------
    path : str, path or binary file
        Where the fit was saved.

    Returns
    -------
    Fit or BatchFit
        A fit of the class that was saved, which gives the same answers.

    Raises
    ------
    ValueError
        If the file is not a saved fit, is damaged, or is of a newer format version.

    Examples
    --------
    >>> import io
    >>> import factorflow as ff
    >>> fit = ff.low_rank_approximation([[1, 2], [2, 4], [3, 6]], 1)
    >>> file = io.BytesIO()
    >>> fit.save(file)
    >>> ff.load(file).to_dense().round(6)
    array([[1., 2.],
           [2., 4.],
           [3., 6.]])
    """
    if not isinstance(path, str | os.PathLike):
        return _load(_binary_file(path, "read"), "the file")
    with open(path, "rb") as file:
        return _load(file, repr(os.fspath(path)))


def _load(file: IO[bytes], name: str) -> Any:
    try:
        archive = Archive(file)
        header = archive.header()
        require(header["format"] == FORMAT, f"the format {FORMAT!r}")
        version = checks.integer("its version", header["version"], 1)
        if version <= VERSION:
            fit = _decode(header["fit"], archive)
            require(hasattr(fit, "save"), "a fit")
            return fit
    except (ImportError, MemoryError):
        raise
    except Exception as error:  # Bad bytes fail zipfile, json, NumPy and pandas in many ways.
        raise ValueError(f"{name} is damaged, or is not a saved fit: {error}") from error
    raise ValueError(
        f"{name} is of format version {version}, and this factorflow reads up to version "
        f"{VERSION}; upgrade factorflow"
    )


def _binary_file(value: Any, method: str) -> IO[bytes]:
    if not hasattr(value, method):
        raise TypeError(f"path is {value!r}; expected a path or a binary file")
    return typing.cast("IO[bytes]", value)


def _encode(value: Any, where: str, arrays: dict[str, Array]) -> Any:
    """The value as JSON. Its arrays are added to `arrays`, named for where they are in the fit."""
    if isinstance(value, np.generic) and value.dtype.kind not in "mM":
        value = value.item()
    if isinstance(value, str | int | None) or (isinstance(value, float) and math.isfinite(value)):
        return value
    if isinstance(value, np.ndarray) and value.dtype != object:
        arrays[where] = value
        return {"array": where}
    for name, cls in _CLASSES.items():
        if type(value) is cls:
            _verify(value)
            fields = {
                key: _encode(getattr(value, field.name), f"{where}.{key}", arrays)
                for key, field in _fields(cls).items()
            }
            return {"class": name, "fields": fields}
    if not isinstance(value, float | Sized) and containers.is_missing(value):
        return None
    for name, codec in CODECS.items():
        if codec.covers(value):
            parts = enumerate(codec.split(value))
            return {"type": name, "parts": [_encode(p, f"{where}.{k}", arrays) for k, p in parts]}
    raise TypeError(
        f"{where} is of type {type(value).__name__}, which cannot be saved; "
        "labels may be numbers, text, bytes, UUIDs, dates, times, or tuples of these"
    )


def _decode(node: Any, archive: Archive) -> Any:
    match node:
        case str() | int() | float() | None:
            return node
        case {"array": str(name)}:
            return archive.take(name)
        case {"type": str(name), "parts": list(parts)} if name in CODECS:
            return CODECS[name].join([_decode(part, archive) for part in parts])
        case {"class": str(name), "fields": dict(stored)} if name in _CLASSES:
            fields = _fields(_CLASSES[name])
            if unknown := stored.keys() - fields.keys():
                raise ValueError(f"{name} has the unknown field {min(unknown)!r}")
            value = _CLASSES[name](
                **{fields[key].name: _decode(part, archive) for key, part in stored.items()}
            )
            _verify(value)
            return value
    raise ValueError(f"it holds the unknown item {node!r:.60}")


def _fields(cls: Any) -> dict[str, dataclasses.Field[Any]]:
    """By their names in the file."""
    return {field.name.removeprefix("_"): field for field in dataclasses.fields(cls)}


_annotations = functools.cache(typing.get_type_hints)


def _verify(instance: Any) -> None:
    """Runs on saving too, so that no file is written that could not be read."""
    cls: Any = type(instance)
    for key, field in _fields(cls).items():
        value = getattr(instance, field.name)
        if not _is_of_type(value, _annotations(cls)[field.name]):
            raise ValueError(f"{key} of {cls.__name__} is of the wrong type")
        if cls not in (Axes, Labels) and not _is_finite(value, "may_be_infinite" in field.metadata):
            raise ValueError(f"{key} of {cls.__name__} is not finite")
    if hasattr(instance, "_check"):
        instance._check()


def _is_of_type(value: Any, annotation: Any) -> bool:
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if annotation is Any:
        return True
    if origin in (typing.Union, types.UnionType):
        return any(_is_of_type(value, option) for option in arguments)
    if origin is Literal:
        return isinstance(value, str) and value in arguments
    if origin is tuple:
        if not isinstance(value, tuple):
            return False
        items = arguments[:1] * len(value) if arguments[-1] is ... else arguments
        return len(items) == len(value) and all(map(_is_of_type, value, items))
    if origin in (np.ndarray, NDArray):
        return isinstance(value, np.ndarray) and _has_dtype(value, arguments[-1])
    if annotation in (int, float, bool):
        return isinstance(value, int | float | np.generic) and _is_scalar(value, annotation)
    return isinstance(value, origin or annotation)


def _is_scalar(value: Any, annotation: type) -> bool:
    return np.asarray(value).dtype.kind in {bool: "b", int: "iu", float: "iuf"}[annotation]


def _has_dtype(array: Array, annotation: Any) -> bool:
    """For `np.dtype[scalar]` or `scalar`, where `Any` stands for any number."""
    if typing.get_origin(annotation) is np.dtype:
        annotation = typing.get_args(annotation)[0]
    if annotation is Any:
        return array.dtype.kind in "biufc"
    return bool(np.issubdtype(array.dtype, typing.get_origin(annotation) or annotation))


def _is_finite(value: Any, or_infinite: bool) -> bool:
    if isinstance(value, tuple):
        return all(_is_finite(item, or_infinite) for item in value)
    if isinstance(value, float | complex | np.ndarray) and np.asarray(value).dtype.kind in "fc":
        return not np.isnan(value).any() if or_infinite else bool(np.isfinite(value).all())
    return True
