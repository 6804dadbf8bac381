"""The shape, labels and container of an input, so that an answer can go back in the same form.

For an array of any number of dimensions:

    array = checks.numbers("T", T)              # NaN for gaps
    axes = Axes.of(T, array.shape)
    seen = axes.mask("observed", observed)      # matched by label
    places = axes.places("rows", 0, wanted)     # by label if there are any, else by position
    answer = axes.restore(dense)                # a frame for a frame, and so on
"""

import math
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from .._base import checks, containers
from .._base.checks import Array
from .labels import Labels

Container = Literal["array", "pandas", "polars", "pyarrow", "xarray"]


@dataclass(frozen=True, eq=False)
class Axes:
    shape: tuple[int, ...]
    labels: tuple[Labels | None, ...] = ()  # for each axis, or empty
    container: Container = "array"
    # Of xarray: the names of the axes and of the array, and the coordinates that are no index,
    # each as its name, its axes and its values.
    dims: tuple[str, ...] = ()
    name: Any = None
    coordinates: tuple[tuple[str, tuple[str, ...], Any], ...] = ()

    @classmethod
    def of(cls, value: Any, shape: tuple[int, ...]) -> Self:
        """Those of a frame, a series or a labelled array. Anything else has only its shape."""
        value = containers.resolved("the input", value)
        library: Any = containers.frame_library(value)
        if library == "pandas" or checks.is_instance(value, "pandas", "Series"):
            return cls(
                shape, tuple(Labels(index.copy(deep=True)) for index in value.axes), "pandas"
            )
        if library:
            names = np.array(containers.column_names(value), object)
            return cls(shape, (None, Labels(names)), library)
        if containers.is_xarray(value):
            indexes = value.indexes
            labels = tuple(
                Labels(indexes[d].copy(deep=True)) if d in indexes else None for d in value.dims
            )
            others = tuple(
                (name, coordinate.dims, _plain_copy(coordinate.values))
                for name, coordinate in value.coords.items()
                if name not in indexes
            )
            return cls(shape, labels, "xarray", value.dims, value.name, others)
        return cls(shape)

    @property
    def matrix_shape(self) -> tuple[int, int]:
        """With all axes but the first taken as one."""
        return self.shape[0], math.prod(self.shape[1:])

    @property
    def rows(self) -> Labels | None:
        return self.along(0)

    @property
    def cols(self) -> Labels | None:
        """Features of several dimensions go by their flat position."""
        return self.along(1) if len(self.shape) == 2 else None

    def along(self, axis: int) -> Labels | None:
        return self.labels[axis] if self.labels else None

    def places(self, name: str, axis: int, wanted: Any) -> NDArray[np.intp]:
        """Where those labels are, or -1; on an axis without labels, those positions, checked."""
        labels = self.along(axis)
        if labels is None:
            return checks.indices(name, wanted, self.shape[axis])
        return labels.find(name, wanted)

    def restore(self, array: Array) -> Any:
        """An array of this size, in the input's shape and container."""
        array = array.reshape(self.shape)
        indexes = [None if labels is None else labels.values for labels in self.labels]
        if self.container == "pandas":
            import pandas as pd

            return pd.DataFrame(array, indexes[0], indexes[1], copy=False)
        if self.container == "xarray":
            import xarray as xr

            labelled = zip(self.dims, indexes, strict=True)
            coords: dict[str, Any] = {
                dim: (dim, index) for dim, index in labelled if index is not None
            }
            coords |= {name: (dims, values.copy()) for name, dims, values in self.coordinates}
            return xr.DataArray(array, coords, self.dims, self.name)
        if self.container == "array" or array.dtype.kind == "c":  # Arrow has no complex numbers.
            return array
        import narwhals as nw

        names = [str(label) for label in np.asarray(indexes[1])]
        columns = dict(zip(names, np.ascontiguousarray(array.T), strict=True))
        return nw.from_dict(columns, backend=self.container).to_native()

    def mask(self, name: str, value: Any) -> NDArray[np.bool_]:
        """Booleans that broadcast to this shape, matched by label where both sides have labels."""
        mask = checks.booleans(name, value)
        return checks.boolean_mask(
            name, self.aligned(name, mask, self.of(value, mask.shape)), self.shape
        )

    def aligned(self, name: str, array: Array, own: "Axes") -> Array:
        """An array with the axes `own`, rearranged so that it lines up with these.

        Axes go by name between labelled arrays, and otherwise from the last, as in broadcasting.
        """
        count = len(self.shape)
        if own.dims and self.dims:
            if not set(own.dims) <= set(self.dims):
                raise ValueError(f"{name} has the dimensions {own.dims}; expected {self.dims}")
            targets = [self.dims.index(dim) for dim in own.dims]
        elif own.labels and array.ndim <= count:
            targets = list(range(count - array.ndim, count))
        else:
            return array
        for axis, target in enumerate(targets):
            have, want = own.along(axis), self.along(target)
            if have is not None and want is not None and not have.equals(want):
                array = array.take(_order(name, have, want), axis)
        padded = array.reshape(array.shape + (1,) * (count - array.ndim))
        return np.moveaxis(padded, range(array.ndim), targets)

    def with_columns_of(self, known: "Axes") -> "Axes":
        """These rows, with the features of an earlier input."""
        shape = self.shape[:1] + known.shape[1:]
        if self.container == "array" or len(shape) != len(self.shape):
            return Axes(shape, (self.rows, *map(known.along, range(1, len(shape)))))
        features = (known.along(axis) or self.along(axis) for axis in range(1, len(shape)))
        kept = [c for c in self.coordinates if set(c[1]) <= set(self.dims[:1])]
        if known.dims[1:] == self.dims[1:]:
            kept += [c for c in known.coordinates if c[1] and set(c[1]) <= set(self.dims[1:])]
        return replace(self, shape=shape, labels=(self.rows, *features), coordinates=tuple(kept))

    def _check(self) -> None:
        count = len(self.shape)
        is_frame = self.container not in ("array", "xarray")
        if count < 2 or min(self.shape) < 1 or (is_frame and self.cols is None):
            raise ValueError(f"the shape is {self.shape}, which no {self.container} input has")
        if len(self.labels) != count and (self.labels or self.container != "array"):
            raise ValueError(f"there are labels for {len(self.labels)} axes; expected {count}")
        if len(set(self.dims)) != (count if self.container == "xarray" else 0):
            raise ValueError(f"the dimensions are {self.dims}; expected one name for each axis")
        for labels, size in zip(self.labels, self.shape, strict=False):
            if labels is not None:
                checks.shaped("labels", labels.values, (size,))
        for name, dims, values in self.coordinates:
            checks.shaped(f"{name}", values, tuple(self.shape[self.dims.index(d)] for d in dims))


def _plain_copy(values: Array) -> Array:
    return np.array(values, object if values.dtype.kind in "UST" else None)


def _order(name: str, have: Labels, want: Labels) -> Array:
    """Where each label of the data is among those of its companion."""
    remedy = f"{name} must hold each label of the data once; pass it as an array to go by position"
    try:
        places = have.match("the data", want)
    except (TypeError, ValueError) as error:
        raise ValueError(remedy) from error
    if (places < 0).any():
        raise ValueError(remedy)
    return places
