"""What is known about the rows or the columns of a table, lined up with them."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._base import checks, containers
from .._base.checks import Array, Floats
from .axes import Axes
from .label_values import as_labels, joined
from .labels import Labels
from .table import Table

# Each step of the fit takes the eigenvectors of a matrix of up to twice this order.
MAX_FEATURES = 1000


@dataclass(frozen=True)
class Features:
    values: Floats  # a row for each line, with NaN for gaps
    names: Labels | None

    def in_order_of(self, name: str, names: Labels | None, count: int) -> Floats:
        """With the columns of a fit's features, which go by name if both have names."""
        if names is not None and self.names is not None and not self.names.equals(names):
            places = self.names.match(name, names)
            if (places < 0).any():
                lacking = np.asarray(names.values)[places < 0].tolist()[0]
                raise ValueError(f"{name} lacks the feature {lacking!r}, which the fit uses")
            return np.ascontiguousarray(self.values[:, places])
        if self.values.shape[1] != count:
            raise ValueError(f"{name} has {self.values.shape[1]} features; the fit has {count}")
        return self.values


def read_features(name: str, given: Any, table: Table, axis: int) -> tuple[Table, Features | None]:
    """The table, with any lines that only the features have, and those of the lines on an axis."""
    if given is None:
        return table, None
    given = containers.resolved(name, given)
    count, labels = table.axes.shape[axis], table.axes.along(axis)
    if checks.is_instance(given, "pandas", "Series"):  # one feature, or those of a lone line
        is_of_lone_line = count == 1 and not (labels and given.index.isin(labels.values).any())
        given = given.to_frame().T if is_of_lone_line else given.to_frame()
    values = _numbers(name, given, count)
    own = Axes.of(given, values.shape)
    if labels is not None and own.rows is not None:
        if not own.rows.equals(labels):
            table, values = _matched(name, values, own.rows, table, axis)
    elif own.container != "array" and labels is not None and table.axes.container == "array":
        raise TypeError(
            f"{name} has no index to match the labels of the entries by; pass a pandas frame "
            "indexed by them, or an array in the order of the sorted labels"
        )
    elif len(values) != count:
        raise ValueError(
            f"{name} has {len(values)} rows; expected one for each of the {count} "
            f"{('rows', 'columns')[axis]} of the matrix"
        )
    return table, Features(values, own.cols)


def _numbers(name: str, given: Any, count: int) -> Floats:
    """Of two dimensions. A vector is one feature, or else the features of a lone line."""
    if checks.is_sparse(given):
        _check_room(name, given.shape[0], given.shape[-1] if given.ndim > 1 else 1)
        given = given.toarray()
    values = checks.numbers(name, given, real=True)
    if values.ndim == 1:
        values = values[None] if count == 1 else values[:, None]
    checks.dimensions(name, values.shape, 2)
    _check_room(name, *values.shape)
    if np.isinf(values).any():
        row, col = np.argwhere(np.isinf(values))[0]
        raise ValueError(f"{name} is infinite at ({row}, {col}); expected numbers, or NaN for gaps")
    return np.require(values, float, ["C", "A"])


def _check_room(name: str, lines: int, features: int) -> None:
    if features > MAX_FEATURES:
        raise ValueError(
            f"{name} has {features} features; expected at most {MAX_FEATURES}. Reduce them first, "
            "for example to the `left` of their low_rank_approximation"
        )
    checks.room_for(name, 6 * 8 * lines * features)


def _matched(
    name: str, values: Floats, own: Labels, table: Table, axis: int
) -> tuple[Table, Floats]:
    labels = table.axes.labels[axis]
    assert labels is not None
    sources = own.match(name, labels)
    if (sources < 0).all():
        raise ValueError(
            f"{name} has none of the matrix's labels, such as {np.asarray(labels.values)[0]!r}; "
            "index it by them, or pass an array to go by position"
        )
    extras = np.setdiff1d(np.arange(len(own)), sources)
    sources = np.r_[sources, extras]
    if extras.size:
        table = _with_lines(table, axis, _appended(labels, own, extras))
    return table, np.where(sources[:, None] < 0, np.nan, values[sources])


def _appended(labels: Labels, others: Labels, extras: Array) -> Labels:
    if checks.is_instance(labels.values, "pandas", "Index"):
        return Labels(labels.values.append(others.values[extras]).set_names(labels.values.names))
    return Labels(joined(labels.values, as_labels("labels", others.values[extras])))


def _with_lines(table: Table, axis: int, labels: Labels) -> Table:
    """With empty lines at the end of that axis, up to those labels."""
    axes = table.axes
    both = (labels, axes.labels[1]) if axis == 0 else (axes.labels[0], labels)
    shape = (len(labels), axes.shape[1]) if axis == 0 else (axes.shape[0], len(labels))
    coordinates = tuple(each for each in axes.coordinates if axes.dims[axis] not in each[1])
    wider = replace(axes, shape=shape, labels=both, coordinates=coordinates)
    return table.with_triplets(table.triplets or table.as_triplets(), wider)
