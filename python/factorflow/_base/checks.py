"""Input checks. Each error names the argument, the value found and what is expected."""

import math
import operator
from collections.abc import Collection
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import platform
from .containers import as_array
from .containers import is_instance as is_instance

Array = NDArray[Any]
Floats = NDArray[np.float64]

_COMPUTED = {np.dtype(t) for t in ("float32", "float64", "complex64", "complex128")}
_READ_AS_IS = _COMPUTED | {np.dtype(t) for t in ("bool", "int8", "uint8", "int16", "uint16")}
_LARGEST_SINGLE = float(np.finfo(np.float32).max)


def is_sparse(value: object) -> bool:
    return any(is_instance(value, "scipy.sparse", name) for name in ("sparray", "spmatrix"))


def numbers(name: str, value: Any, *, real: bool = False) -> Array:
    """A non-empty numeric array, with NaN for what is null or masked."""
    array, gaps = numbers_and_gaps(name, value, real=real)
    return array if gaps is None else np.where(gaps, np.nan, array)


def numbers_and_gaps(name: str, value: Any, *, real: bool = False) -> tuple[Array, Array | None]:
    """As `numbers`, but a mask is returned beside the values, which saves a copy."""
    array, gaps = _unmasked(name, value)
    if array.dtype.kind not in ("biuf" if real else "biufc"):
        expected = "real numbers" if real else "numbers"
        raise TypeError(f"{name} has dtype {array.dtype}; expected {expected}")
    if array.size == 0:
        raise ValueError(f"{name} is empty, with shape {array.shape}; expected at least one entry")
    return array, gaps


def _unmasked(name: str, value: Any) -> tuple[Array, Array | None]:
    if type(value) is np.ndarray and value.dtype != object:
        return value, None
    array = as_array(name, value)
    gaps = np.ma.getmaskarray(array) if not array.dtype.names and np.ma.is_masked(array) else None
    return np.asarray(array), gaps


def stored_entries(name: str, matrix: Any) -> Any:
    """A sparse array in which what is stored was observed. Padding would pass for zeros."""
    is_padded = matrix.format == "dia" or (matrix.format == "bsr" and matrix.blocksize != (1, 1))
    if is_padded and np.count_nonzero(matrix.tocoo().data) < matrix.nnz:
        raise TypeError(
            f"{name} is in {matrix.format.upper()} format, which cannot tell an observed zero from "
            "its own padding; build it as COO or CSR, or, if no zero was observed, convert it and "
            "call eliminate_zeros()"
        )
    return matrix


def finite(name: str, array: Array) -> Array:
    if array.dtype.kind in "fc" and not np.isfinite(array).all():
        raise ValueError(f"{name} holds {array[~np.isfinite(array)][0]}; expected finite values")
    return array


def without_infinity(name: str, array: Array) -> Array:
    if np.isinf(array).any():
        raise ValueError(f"{name} holds an infinity; expected finite values, or NaN for a gap")
    if np.isnan(array).all():
        raise ValueError(f"{name} has no observed entry; expected at least one")
    return array


class OutOfRange(IndexError, ValueError):
    """A position outside the matrix."""


def indices(name: str, value: Any, size: int | None = None) -> NDArray[np.intp]:
    """Integers, checked to lie within `size` if that is given."""
    array, gaps = _unmasked(name, value)
    if gaps is not None:
        raise ValueError(f"{name} is masked in places; expected a position for each entry")
    if array.dtype.kind not in "iu" and array.size:
        raise TypeError(f"{name} has dtype {array.dtype}; expected integer positions")
    if size is not None and array.size and not 0 <= array.min() <= array.max() < size:
        raise OutOfRange(
            f"{name} holds {array.min() if array.min() < 0 else array.max()}; "
            f"expected positions from 0 to {size - 1}"
        )
    return np.asarray(array, np.intp)


def shaped(name: str, array: Array, shape: tuple[int, ...]) -> Array:
    if array.shape != shape:
        raise ValueError(f"{name} has shape {array.shape}; expected {shape}")
    return array


def dimensions(name: str, shape: tuple[int, ...], count: int) -> None:
    if len(shape) != count or 0 in shape:
        raise ValueError(f"{name} has shape {shape}; expected {count} non-empty dimensions")


def booleans(name: str, value: Any) -> NDArray[np.bool_]:
    """False where the value is masked."""
    array, gaps = _unmasked(name, value)
    if array.dtype != bool:
        raise TypeError(f"{name} has dtype {array.dtype}; expected booleans")
    return array if gaps is None else array & ~gaps


def boolean_mask(name: str, value: Any, shape: tuple[int, ...]) -> NDArray[np.bool_]:
    """A boolean array that broadcasts to `shape`."""
    mask = booleans(name, value)
    try:
        return np.broadcast_to(mask, shape)
    except ValueError:
        raise ValueError(f"{name} has shape {mask.shape}; expected {shape}") from None


def measurements(
    name: str, value: Any, shape: tuple[int, ...], observed: Any, *, real: bool = True
) -> Array:
    """Contiguous double-precision data of that shape, with NaN where it is missing."""
    data = shaped(name, numbers(name, value, real=real), shape)
    if observed is not None:
        data = np.where(boolean_mask("observed", observed, shape), data, np.nan)
    return doubles(data)


def doubles(array: Array, is_complex: bool = False) -> Array:
    """An aligned contiguous array in double precision: the same one if it is that already."""
    dtype = np.complex128 if is_complex or array.dtype.kind == "c" else np.float64
    result = np.ascontiguousarray(array, dtype)
    return result if result.flags.aligned else result.copy()


def flat(array: Array, is_complex: bool = False) -> Floats:
    """The array as the core takes it: real numbers, with complex entries interleaved."""
    return doubles(array, is_complex).reshape(-1).view(np.float64)


def unflat(values: Floats, dtype: np.dtype[Any]) -> Array:
    """The inverse of `flat`, in the precision of `dtype`."""
    if not is_single(dtype):
        return values.view(dtype)
    within_single_range(abs(values).max(initial=0))
    return values.astype(np.float32).view(dtype)


def within_single_range(size: float) -> None:
    if size > _LARGEST_SINGLE:
        raise ValueError(
            f"the answer exceeds {_LARGEST_SINGLE:.1e}, the range of single precision; "
            "pass double-precision input"
        )


def computed_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The type that an operand of this type is computed and answered in."""
    if dtype in _COMPUTED:
        return dtype
    if dtype.kind == "c":
        return np.dtype(np.complex64 if dtype.itemsize == 8 else np.complex128)
    return np.dtype(np.float32 if dtype.kind == "f" and dtype.itemsize <= 4 else np.float64)


def is_single(dtype: np.dtype[Any]) -> bool:
    return dtype.char in "fF"


def in_field(dtype: np.dtype[Any], is_complex: bool) -> np.dtype[Any]:
    """The real or complex type of the same precision."""
    return np.dtype(("fF" if is_single(dtype) else "dD")[is_complex])


def readable(name: str, matrix: Array) -> Array:
    """A matrix that the core can read where it lies: a copy only if its type or layout demands."""
    contiguous_axis = matrix.itemsize in matrix.strides and min(matrix.strides) > 0
    if matrix.dtype in _READ_AS_IS and matrix.flags.aligned and contiguous_axis:
        return matrix
    dtype = matrix.dtype if matrix.dtype in _READ_AS_IS else computed_dtype(matrix.dtype)
    room_for(f"a contiguous {dtype} copy of {name}", matrix.size * dtype.itemsize)
    return np.array(matrix, dtype, order="C")


def room_for(what: str, size: float) -> None:
    """Refuses, before any work, `size` bytes that the system would grant and then kill us for."""
    if size < 1e8:
        return
    memory = platform.memory_limit()
    if size > memory:
        raise MemoryError(
            f"{what} needs {size / 1e9:.3g} GB; this process may use {memory / 1e9:.3g} GB"
        )


def integer(name: str, value: Any, least: int, most: float = math.inf) -> int:
    is_array = getattr(value, "ndim", 0) > 0
    if isinstance(value, bool) or not hasattr(value, "__index__") or is_array:
        raise TypeError(f"{name} is {value!r}; expected an integer")
    result = operator.index(value)
    if not least <= result <= most:
        expected = f"{least} or more" if most == math.inf else f"{least} to {most}"
        raise ValueError(f"{name} is {result}; expected {expected}")
    return result


def scalar(name: str, value: Any, least: float = 0, most: float = math.inf) -> float:
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{name} is {value!r}; expected a number")
    if not (least <= float(value) <= most and math.isfinite(value)):
        expected = (
            "a finite number" + (f", {least:g} or more" if least > -math.inf else "")
            if most == math.inf
            else f"{least:g} to {most:g}"
        )
        raise ValueError(f"{name} is {value!r}; expected {expected}")
    return float(value)


def choice(name: str, value: Any, options: Collection[str]) -> str:
    if not isinstance(value, str) or value not in options:
        raise ValueError(f"{name} is {value!r}; expected one of {', '.join(map(repr, options))}")
    return value


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} is {value!r}; expected True or False")
    return bool(value)
