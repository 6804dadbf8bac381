"""The Gaussian beliefs behind a matrix fit, which give its error bars and take in new rows.

They are in the core's units: the user's entry in column j is `scale[j] * (stored + centre[j])`.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .. import _core
from .._base import checks
from .._base.checks import Array, Floats
from .._base.controls import Settings
from .storage import require, storable

Pattern = tuple[Array, Array]  # where each row starts, and the columns

_BATCH = 4096


@storable("side")
@dataclass(frozen=True)
class Side:
    """One row of `means` for each line: its factor (conjugated, for columns), then its offset."""

    uses_offset: bool
    means: Floats
    covariances: Floats  # packed triangles: one for each line, one for all, or none kept
    weights: Floats
    prior_mean: Floats
    prior_covariance: Floats

    def _check(self) -> None:
        count, size = self.means.shape
        checks.shaped("weights", self.weights, (count,))
        checks.shaped("prior_mean", self.prior_mean, (size,))
        checks.shaped("prior_covariance", self.prior_covariance, (size, size))
        kept, packed = self.covariances.shape
        require(
            kept == 0 or (kept in (1, count) and packed == size * (size + 1) // 2),
            "a covariance for each line, for all, or none",
        )
        require((self.weights > 0).all(), "positive weights")

    def at(self, lines: Array) -> tuple["Side", Array]:
        """Just enough of this side for those lines, and their places in it; -1 stays."""
        if len(lines) >= len(self.means):
            return self, lines
        covariances = self.covariances[lines] if len(self.covariances) > 1 else self.covariances
        return replace(
            self, means=self.means[lines], covariances=covariances, weights=self.weights[lines]
        ), np.where(lines < 0, -1, np.arange(len(lines)))


@storable("beliefs")
@dataclass(frozen=True)
class Beliefs:
    rows: Side
    cols: Side
    noise: float
    unseen_variance: float
    scale: Floats
    centre: Floats
    unexplained: Floats | None = (
        None  # by new row: the variance that the columns cannot account for
    )

    @classmethod
    def around(cls, left: Array, right: Array, noise_std: float, share: float) -> "Beliefs":
        """Those of least squares, for factors fitted to that share of the entries."""
        parts = 1 + np.iscomplexobj(left)
        sizes = [float(abs(factor).max(initial=0)) or 1.0 for factor in (left, right)]
        factors = checks.doubles(left) / sizes[0], checks.doubles(right).conj() / sizes[1]
        unit = sizes[0] * sizes[1]
        noise = min(max(noise_std / unit, 1e-15), 1e15) ** 2 / parts

        def side(own: Array, other: Array) -> Side:
            means = np.ascontiguousarray(own).view(float)
            inverse = np.linalg.pinv(other.conj().T @ other, hermitian=True) * (noise / share)
            covariance = np.kron(inverse.real, np.eye(parts)) + np.kron(
                inverse.imag, [[0, -1], [1, 0]] if parts == 2 else [[0]]
            )
            mean = means.mean(0)
            scatter = (means - mean).T @ (means - mean) / len(means) + np.diag(
                1e-3 * (means**2).mean(0) + 1e-30
            )
            return Side(
                False,
                means,
                covariance[np.tril_indices(len(mean))][None],
                np.ones(len(means)),
                mean,
                scatter,
            )

        return cls(
            side(*factors),
            side(*factors[::-1]),
            noise,
            0.0,
            np.full(len(right), unit),
            np.zeros((len(right), parts)),
        )

    def check_against(self, left: Array, right: Array, seen: Pattern | None) -> None:
        """That these can be the beliefs behind those factors, for a fit read from a file."""
        parts = 1 + np.iscomplexobj(left)
        size = self.cols.means.shape[1]
        has_offset = self.rows.uses_offset or self.cols.uses_offset
        require(size % parts == 0 and size >= parts * has_offset, "whole unknowns")
        checks.shaped("the rows' means", self.rows.means, (len(left), size))
        checks.shaped("the columns' means", self.cols.means, (len(right), size))
        checks.shaped("scale", self.scale, (len(right),))
        checks.shaped("centre", self.centre, (len(right), parts))
        if self.unexplained is not None:
            checks.shaped("unexplained", self.unexplained, (len(left),))
            require((self.unexplained >= 0).all(), "no negative variance")
        require(len(self.cols.covariances), "the columns' covariances")
        require(len(self.rows.covariances) or seen, "the rows' covariances or their pattern")
        require(self.noise > 0 and (self.scale > 0).all(), "a positive noise and scale")
        require(self.unseen_variance >= 0, "no negative variance")

    def for_new(self, rows: Side) -> "Beliefs":
        excess = self.noise * self.centre.shape[1] * (1 / rows.weights - 1)
        return replace(self, rows=rows, unexplained=excess)

    def std(self, rows: Array, cols: Array, seen: Pattern | None) -> Floats:
        variance = self._variance(rows, cols, seen) + self.unseen_variance
        if self.unexplained is not None:
            weights = np.where(cols < 0, 1, self.cols.weights[cols])
            variance += np.where(rows < 0, 0, self.unexplained[rows] / weights)
        return np.sqrt(variance) * np.where(cols < 0, np.median(self.scale), self.scale[cols])

    def _variance(self, rows: Array, cols: Array, seen: Pattern | None) -> Floats:
        if len(self.rows.covariances) or seen is None:
            (row_side, i), (col_side, j) = self.rows.at(rows), self.cols.at(cols)
            return _core.variances(row_side, col_side, self.centre.shape[1], i, j, Settings())
        # A row's covariance follows from its pattern. Some thousands at a time bound the memory.
        result, order = np.empty(len(rows)), np.argsort(rows, kind="stable")
        lines, firsts = np.unique(rows[order], return_index=True)
        for k, part in enumerate(np.split(order, firsts[_BATCH::_BATCH]) if len(rows) else ()):
            own = lines[k * _BATCH : (k + 1) * _BATCH]
            places = np.where(rows[part] < 0, -1, own.searchsorted(rows[part]))
            result[part] = self._of_rows(own.clip(0), seen)._variance(places, cols[part], None)
        return result

    def _of_rows(self, rows: Array, seen: Pattern) -> "Beliefs":
        starts, counts = seen[0][rows], seen[0][rows + 1] - seen[0][rows]
        owners = np.arange(len(rows)).repeat(counts)
        cols = seen[1][np.arange(len(owners)) + (starts - counts.cumsum() + counts)[owners]]
        zeros = self._complex(np.zeros(len(owners) * self.centre.shape[1]))
        source = _core.Observations.listed(
            (len(rows), len(self.scale)), owners, cols.astype(np.int64), zeros, True
        )
        blank = replace(self, rows=self.rows.at(rows[:0])[0])
        found = Side(**_core.fold_in(source, blank, True, Settings())[0])
        return replace(self, rows=replace(found, means=self.rows.means[rows]))

    def _complex(self, numbers: Floats) -> Array:
        return numbers.view(complex) if self.centre.shape[1] == 2 else numbers

    def coordinates(self, rows: Side, right: Array, col_offset: Array) -> tuple[Array, Array]:
        """The left factor and row offsets of those rows, for a fit with that right side."""
        means, cols, scale = (
            self._complex(rows.means),
            self._complex(self.cols.means),
            self.scale[:, None],
        )
        rank = means.shape[1] - (rows.uses_offset or self.cols.uses_offset)
        constant = (
            self._complex(self.centre)
            - col_offset[:, None] / scale
            + (cols[:, rank:] if self.cols.uses_offset else 0)
        )
        offset = np.full((len(cols), means.shape[1] - rank), float(rows.uses_offset))
        basis = np.c_[right.conj(), np.full(len(cols), float(rows.uses_offset))] / scale
        sizes = abs(basis).max(0)
        sizes[sizes == 0] = 1
        mapping: Any = (
            np.linalg.lstsq(basis / sizes, np.c_[cols[:, :rank], offset, constant], rcond=None)[0]
            / sizes[:, None]
        )
        found = means @ mapping[:, :-1].T + mapping[:, -1]
        return found[:, :-1], found[:, -1]
