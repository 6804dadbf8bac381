"""The two models behind a tensor fit, and the scale on which they work.

Cells are given as an array with a row of indices for each axis.
"""

from __future__ import annotations

import functools
import math
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._base import checks
from .._base.checks import Array, Floats
from .._base.controls import Settings
from .storage import require, storable

Shape = tuple[int, ...]


@storable("power_transform")
@dataclass(frozen=True)
class Transform:
    """modelled = (value / unit)**power, or log(value / unit + shift) for a power of 0."""

    power: float
    unit: float
    shift: float
    nonnegative: bool

    def inverse(self, modelled: Floats) -> Floats:
        core = _core.PowerTransform(self.power, self.unit, self.shift, self.nonnegative)
        return core.inverse(modelled.ravel()).reshape(modelled.shape)

    def _check(self) -> None:
        require(self.power in (0, 0.5, 1), "a power of 0, 0.5 or 1")
        require(self.unit > 0 and self.shift >= 0, "a positive unit and shift")


class Calibration:
    """Held-out errors in units of their expected size (split conformal prediction)."""

    def __init__(self, errors: Floats, variances: Floats) -> None:
        self._scores = np.sort(abs(errors) / np.sqrt(variances))
        self.scale = float(np.sqrt(np.mean(self._scores**2))) if len(errors) else 1.0

    def quantile(self, level: float) -> float:
        """Beyond what the held-out entries can show, the tails are taken as normal."""
        place = math.ceil(level * (len(self._scores) + 1))
        if 0 < place <= len(self._scores):
            return float(self._scores[place - 1])
        return float(self._scores.max(initial=self.scale * normal_quantile(level)))


def normal_quantile(level: float) -> float:
    """That share of normal variates is smaller in size."""
    return -NormalDist().inv_cdf((1 - level) / 2)


@storable("outer_products")
@dataclass(frozen=True, eq=False)
class OuterProducts:
    """The factors and their packed covariances have a row for each slice, axis after axis."""

    shape: Shape
    factors: Floats
    covariances: Floats
    noise: float
    held_out_errors: Floats
    held_out_variances: Floats

    def by_axis(self) -> list[Floats]:
        return np.split(self.factors, np.cumsum(self.shape[:-1]))

    def dense(self) -> Floats:
        # The axes in two groups of about equal size, so that no temporary is large.
        cut = int(
            np.searchsorted(np.cumprod(self.shape, dtype=float), math.prod(self.shape) ** 0.5)
        )
        cut = min(max(cut, 1), len(self.shape) - 1)
        factors = self.by_axis()
        left, right = (
            functools.reduce(_khatri_rao, part) for part in (factors[:cut], factors[cut:])
        )
        product: Floats = left @ right.T
        return product

    def values(self, cells: Array) -> Floats:
        return _core.outer_products_at(self.shape, cells, self.factors, None, Settings())

    def variances(self, cells: Array) -> Floats:
        return _core.outer_products_at(
            self.shape, cells, self.factors, self.covariances, Settings()
        )

    def untested_variances(self, cells: Array) -> Floats:
        """None: an empty slice has the prior of its axis, which the others have put to the test."""
        return np.zeros(cells.shape[1])

    @functools.cached_property
    def calibration(self) -> Calibration:
        return Calibration(self.held_out_errors, self.held_out_variances)

    def _check(self) -> None:
        rank = self.factors.shape[-1]
        checks.shaped("factors", self.factors, (sum(self.shape), rank))
        checks.shaped("covariances", self.covariances, (sum(self.shape), rank * (rank + 1) // 2))
        checks.shaped("held_out_errors", self.held_out_errors, (self.held_out_errors.size,))
        checks.shaped("held_out_variances", self.held_out_variances, (self.held_out_errors.size,))
        require(self.noise > 0 and (self.held_out_variances > 0).all(), "positive variances")


def _khatri_rao(first: Floats, second: Floats) -> Floats:
    return (first[:, None] * second).reshape(len(first) * len(second), first.shape[1])


@storable("separable_field")
@dataclass(frozen=True, eq=False)
class SeparableField:
    """A Gaussian field with a covariance for each axis of the core's grid."""

    mean: Floats
    covariances: tuple[Floats, ...]
    noise: float
    training: NDArray[np.bool_]  # the cells that were seen and not held out
    held_out_cells: NDArray[np.int64]
    held_out_errors: Floats

    @property
    def shape(self) -> Shape:
        return self.mean.shape

    def dense(self) -> Floats:
        return self.mean

    def values(self, cells: Array) -> Floats:
        return np.asarray(self.mean[tuple(cells)])

    def variances(self, cells: Array) -> Floats:
        return np.asarray(self._variances[tuple(cells)])

    def untested_variances(self, cells: Array) -> Floats:
        """The covariance of an empty slice was never learnt, so it may be like any other slice."""
        variances = np.zeros(cells.shape[1])
        for axis, places in enumerate(cells):
            slices = np.moveaxis(self.training, axis, 0).reshape(self.shape[axis], -1)
            is_seen = np.asarray(slices.any(1))
            if (is_empty := ~is_seen[places]).any():
                others = np.compress(is_seen, self.mean, axis)
                across = tuple(np.delete(cells[:, is_empty], axis, 0))
                offsets = self.values(cells[:, is_empty]) - others.mean(axis)[across]
                variances[is_empty] += others.var(axis)[across] + offsets**2
        return variances

    @functools.cached_property
    def calibration(self) -> Calibration:
        return Calibration(self.held_out_errors, self.variances(self.held_out_cells) + self.noise)

    @functools.cached_property
    def _variances(self) -> Floats:
        """They take longer than the fit itself, so they wait until they are asked for."""
        seen = np.array(np.nonzero(self.training))
        found = _core.field_variances(self.shape, seen, self.covariances, self.noise, Settings())
        return found.reshape(self.shape)

    def _check(self) -> None:
        checks.shaped("training", self.training, self.shape)
        count = self.held_out_errors.size
        checks.shaped("held_out_errors", self.held_out_errors, (count,))
        checks.shaped("held_out_cells", self.held_out_cells, (len(self.shape), count))
        for index, size in zip(self.held_out_cells, self.shape, strict=True):
            checks.indices("held_out_cells", index, size)
        for covariance, size in zip(self.covariances, _core.field_axes(self.shape), strict=True):
            require(checks.shaped("covariances", covariance, (size, size)).trace() > 0, "variances")
        require(self.noise > 0 and self.training.any(), "positive noise, and a cell that was seen")
