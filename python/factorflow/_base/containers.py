"""The numbers in whatever users hold them: frames, labelled, masked and file-backed arrays.

No package is imported here until a value of that package has been seen.
"""

import sys
from decimal import Decimal
from numbers import Complex, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

_FRAMES = {"pandas": "DataFrame", "polars": "DataFrame", "pyarrow": "Table"}
_SERIES = {"pandas": "Series", "polars": "Series", "pyarrow": "ChunkedArray"}


def is_instance(value: object, module: str, name: str) -> bool:
    """Tests for a class of an optional package without importing the package."""
    loaded = sys.modules.get(module)
    return loaded is not None and isinstance(value, getattr(loaded, name, ()))


def is_missing(item: Any) -> bool:
    """Whether a scalar is None, NaN, NaT or pandas' NA."""
    if item is None or is_instance(item, "pandas.api.typing", "NAType"):
        return True
    return isinstance(differs := item != item, bool | np.bool_) and bool(differs)


def frame_library(value: object) -> str | None:
    """Whose frame this is, if it is one."""
    return next((key for key, name in _FRAMES.items() if is_instance(value, key, name)), None)


def is_series(value: object) -> bool:
    return any(is_instance(value, *where) for where in _SERIES.items())


def is_xarray(value: object) -> bool:
    return is_instance(value, "xarray", "DataArray")


def resolved(name: str, value: Any) -> Any:
    """The frame or series that `value` stands for, if it stands for one; or else itself."""
    if is_instance(value, "narwhals", "DataFrame") or is_instance(value, "narwhals", "Series"):
        return value.to_native()
    if is_instance(value, "pyarrow", "RecordBatch"):
        return sys.modules["pyarrow"].table(value)
    if is_instance(value, "pyarrow", "Array"):
        return sys.modules["pyarrow"].chunked_array([value])
    for module, kind, remedy in (
        ("polars", "LazyFrame", "collect()"),
        ("dask.dataframe", "DataFrame", "compute()"),
        ("xarray", "Dataset", "to_dataarray(), or one of its variables"),
    ):
        if is_instance(value, module, kind):
            raise TypeError(f"{name} is a {kind} of {module}; pass its {remedy}")
    return value


def as_array(name: str, value: Any) -> NDArray[Any]:
    """The values, as a masked array if they came with a mask. Nulls become NaN."""
    value = resolved(name, value)
    if frame_library(value):
        return _of_frame(name, value)
    if is_series(value):
        import narwhals as nw

        return _of_column(name, nw.from_native(value, series_only=True))
    array = _with_mask(name, value)
    if array.dtype == object and array.ndim == 0:
        raise TypeError(f"{name} is of type {type(value).__name__}; expected an array of numbers")
    if array.dtype == object:
        return _of_objects(name, np.ma.filled(array, np.nan))
    return array


def _with_mask(name: str, value: Any) -> NDArray[Any]:
    if is_xarray(value):
        value = value.data
    if is_instance(value, "dask.array", "Array"):
        value = value.compute()
    elif _is_read_by_slicing(value):
        value = value[:]  # NetCDF and the like apply their masks here, and not in `__array__`.
    try:
        if isinstance(value, list | tuple) and not all(map(_is_plain, set(map(type, value)))):
            value = np.ma.stack([_with_mask(name, item) for item in value])
        array: NDArray[Any] = np.asanyarray(value)
    except (TypeError, ValueError) as error:
        raise TypeError(f"{name} is not an array of numbers: {error}") from None
    return array


def _is_read_by_slicing(value: Any) -> bool:
    sliceable = hasattr(value, "__getitem__") and len(getattr(value, "shape", ())) > 0
    return sliceable and not isinstance(value, np.ndarray)


def _is_plain(kind: type) -> bool:
    """Whether values of that type can hide no mask."""
    return kind is np.ndarray or issubclass(kind, int | float | complex | np.generic | None)


def _of_frame(name: str, native: Any) -> NDArray[Any]:
    import narwhals as nw

    names = column_names(native)
    if frame_library(native) == "pandas":  # Its names may repeat, which Narwhals forbids.
        native = native.copy(deep=False)
        native.columns = range(len(names))
    frame = nw.from_native(native, eager_only=True)
    if not names:
        return np.zeros(frame.shape)
    dtypes = set(frame.schema.dtypes())
    if all(map(is_numpy_number, dtypes)) or dtypes == {nw.Boolean()}:
        whole = np.asarray(native)
        # For nulls, pandas may give objects, and Polars gives short integers too few digits.
        if whole.dtype != object and (whole.dtype != np.float32 or nw.Float32() in dtypes):
            return whole
    columns = [
        _of_column(f"column {label!r} of {name}", column)
        for label, column in zip(names, frame.iter_columns(), strict=True)
    ]
    return np.array(columns).T


def is_numpy_number(dtype: Any) -> bool:
    """Whether NumPy has a type for this one of Narwhals."""
    import narwhals as nw

    return bool(dtype.is_numeric()) and dtype not in (nw.Decimal, nw.Int128, nw.UInt128)


def column_names(frame: Any) -> list[Any]:
    return list(frame.column_names if frame_library(frame) == "pyarrow" else frame.columns)


def _of_column(name: str, column: Any) -> NDArray[Any]:
    """From a series of Narwhals."""
    import narwhals as nw

    dtype, nulls = column.dtype, column.null_count()
    if dtype.is_float():
        return np.asarray(column.to_numpy())
    if nulls == len(column):  # Readers of CSV take an empty column for text.
        return np.full(nulls, np.nan)
    if dtype.is_numeric() or dtype == nw.Boolean:
        fits_numpy = not nulls and (is_numpy_number(dtype) or dtype == nw.Boolean)
        return np.asarray((column if fits_numpy else column.cast(nw.Float64)).to_numpy())
    if dtype in (nw.Object, nw.Unknown):
        array = np.asarray(column.to_native())
        return array if array.dtype.kind in "biufc" else _of_objects(name, array)
    raise _no_number(name, column.drop_nulls()[0], f"is of type {dtype.base_type().__name__}, and ")


def _of_objects(name: str, array: NDArray[Any]) -> NDArray[Any]:
    items = [np.nan if is_missing(item) else item for item in array.flat]
    examples = {type(item): item for item in items}.values()
    for item in examples:
        if not isinstance(item, Complex | Decimal | np.bool_) or isinstance(item, np.timedelta64):
            raise _no_number(name, item)
    if all(isinstance(item, bool | np.bool_) for item in examples):
        return array.astype(bool)
    is_complex = any(isinstance(item, Complex) and not isinstance(item, Real) for item in examples)
    return np.array(items, complex if is_complex else float).reshape(array.shape)


def _no_number(name: str, example: Any, about: str = "") -> TypeError:
    return TypeError(
        f"{name} {about}holds {example!r:.50}; expected numbers. Convert it, or leave it out"
    )
