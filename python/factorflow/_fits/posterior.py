"""The Gaussian beliefs behind a matrix fit, which give its error bars and take in new rows.

These classes only hold the core's arrays; cpp/problems/completion/beliefs.hpp says what they mean.
"""

from __future__ import annotations

from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from .. import _core
from .._base import checks
from .._base.checks import Array, Floats
from .._base.controls import Settings
from .storage import require, storable

Pattern = tuple[Array, Array]  # where each row starts, and the columns

_BY_LINE = "means", "weights", "counts", "scale", "centre", "inflation", "extra_variance", "draws"


def check_pattern(pattern: Pattern, rows: int, cols: int) -> None:
    """That it lists entries of a matrix of that size, as the core reads them."""
    starts, columns = pattern
    require(starts.dtype == np.int64 and columns.dtype == np.int32, "a pattern of integers")
    checks.indices("the pattern", checks.shaped("the pattern", starts, (rows + 1,)), 2**62)
    checks.indices("the pattern", checks.shaped("the pattern", columns, (starts[-1],)), cols)
    require(starts[0] == 0 and (np.diff(starts) >= 0).all(), "the pattern's rows in order")


def core_factors(left: Array, right: Array, col_offset: Array | None = None) -> _core.Factors:
    is_complex = np.iscomplexobj(right)
    return _core.Factors(
        rows=len(left),
        cols=len(right),
        rank=right.shape[1],
        is_complex=is_complex,
        left=checks.flat(left.T, is_complex),
        right=checks.flat(right.T, is_complex),
        col_offset=None if col_offset is None else checks.flat(col_offset, is_complex),
    )


@storable("trend")
@dataclass(frozen=True)
class Trend:
    """How the features of a side's lines shift their priors; see trend.hpp."""

    centre: Floats
    scale: Floats
    slopes: Floats
    doubt: Floats
    explained: Floats
    leverage_root: Floats
    importance: Floats
    leverage: Floats
    unknown: Floats

    @classmethod
    def from_core(cls, trend: _core.Trend) -> Trend:
        return cls(**{field.name: getattr(trend, field.name) for field in fields(cls)})

    def for_core(self) -> _core.Trend:
        trend = _core.Trend()
        for name, value in vars(self).items():
            setattr(trend, name, value)
        return trend

    def only(self, lines: Array) -> Trend:
        return replace(self, leverage=self.leverage[lines], unknown=self.unknown[lines])

    def check_against(self, count: int, size: int) -> None:
        """That it can belong to so many lines, each of so many unknowns."""
        features, used = self.importance.size, int((self.scale > 0).sum())
        shapes = {
            "centre": (2 * features,),
            "scale": (2 * features,),
            "slopes": (used, size),
            "doubt": (size, size),
            "explained": (size, size),
            "leverage_root": (used, used),
            "importance": (features,),
            "leverage": (count,),
            "unknown": (count,),
        }
        for name, shape in shapes.items():
            checks.shaped(name, getattr(self, name), shape)
        require(used and (self.scale >= 0).all(), "features with positive scales")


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
    level_mean: float
    level_spread: float
    counts: Floats
    scale: Floats
    centre: Floats
    inflation: Floats
    extra_variance: Floats
    draws: Floats
    draws_are_responses: bool
    starts: Array  # with `others`, the pattern that gives each line's covariance; or empty
    others: Array
    stranger_scale: float
    stranger_centre: Floats
    stranger_variance: float
    has_own_centre: bool
    has_own_scale: bool
    has_own_inflation: bool
    trend: Trend | None = None

    @classmethod
    def from_core(cls, side: _core.Side) -> Side:
        found = {field.name: getattr(side, field.name) for field in fields(cls)}
        found["trend"] = side.trend and Trend.from_core(side.trend)
        return cls(**found)

    def copy_to(self, side: _core.Side) -> None:
        for name, value in vars(self).items():
            setattr(side, name, value.for_core() if isinstance(value, Trend) else value)

    def only(self, lines: Array) -> Side:
        """Those lines of this side."""
        kept: dict[str, Any] = {name: getattr(self, name)[lines] for name in _BY_LINE}
        kept["trend"] = self.trend and self.trend.only(lines)
        if len(self.covariances) > 1:
            kept["covariances"] = self.covariances[lines]
        if len(self.starts):
            lengths = self.starts[lines + 1] - self.starts[lines]
            kept["starts"] = starts = np.r_[0, lengths.cumsum()]
            shifts = (self.starts[lines] - starts[:-1]).repeat(lengths)
            kept["others"] = self.others[np.arange(starts[-1]) + shifts]
        return replace(self, **kept)

    def at(self, lines: Array) -> tuple[Side, Array]:
        """Just enough of this side for those lines, and their places in it; -1 stays."""
        if len(lines) >= len(self.means):
            return self, lines
        used, places = np.unique(lines.clip(0), return_inverse=True)
        return self.only(used), np.where(lines < 0, -1, places)

    def _check(self) -> None:
        count, size = self.means.shape
        for name in ("weights", "counts", "scale", "inflation", "extra_variance"):
            values = checks.shaped(name, getattr(self, name), (count,))
            require((values >= 0).all(), f"no negative {name}")
        require(self.weights.all() and self.scale.all(), "positive weights and scales")
        require(self.stranger_variance >= 0 and self.level_spread >= 0, "no negative variance")
        checks.shaped("prior_mean", self.prior_mean, (size,))
        checks.shaped("prior_covariance", self.prior_covariance, (size, size))
        kept, packed = self.covariances.shape
        require(
            kept == 0 or (kept in (1, count) and packed == size * (size + 1) // 2),
            "a covariance for each line, for all, or none",
        )
        require(kept or len(self.starts), "the lines' covariances or their pattern")
        lines, drawn = self.draws.shape
        require(lines == count and (drawn % size if size else drawn) == 0, "whole draws")
        if self.trend is not None:
            self.trend.check_against(count, size)


@storable("beliefs")
@dataclass(frozen=True)
class Beliefs:
    rows: Side
    cols: Side
    noise: float
    unseen_variance: float
    fence_centre: Floats
    fence_radius: Floats

    @classmethod
    def from_core(cls, beliefs: _core.Beliefs) -> Beliefs:
        return cls(
            rows=Side.from_core(beliefs.rows),
            cols=Side.from_core(beliefs.cols),
            noise=beliefs.noise,
            unseen_variance=beliefs.unseen_variance,
            fence_centre=beliefs.fences.centre,
            fence_radius=beliefs.fences.radius,
        )

    @classmethod
    def around(cls, left: Array, right: Array, noise_std: float, share: float) -> Beliefs:
        """Those of least squares, for factors fitted to that share of the entries."""
        factors = core_factors(left, right)
        return cls.from_core(_core.beliefs_around(factors, noise_std, share, Settings()))

    def for_core(self) -> _core.Beliefs:
        beliefs = _core.Beliefs()
        self.rows.copy_to(beliefs.rows)
        self.cols.copy_to(beliefs.cols)
        beliefs.noise = self.noise
        beliefs.unseen_variance = self.unseen_variance
        beliefs.fences.centre = self.fence_centre
        beliefs.fences.radius = self.fence_radius
        return beliefs

    def with_columns_times(self, factors: Floats) -> Beliefs:
        return replace(self, cols=replace(self.cols, scale=self.cols.scale * factors))

    def with_rows(self, rows: Side) -> Beliefs:
        """Those about other rows of the same columns, whose pattern does not hold for these."""
        cols = replace(self.cols, starts=self.cols.starts[:0], others=self.cols.others[:0])
        return replace(self, rows=rows, cols=cols)

    def error_bars(self, rows: Array, cols: Array) -> _core.ErrorBars:
        # A side's pattern refers to all the lines of the other.
        row_side, i = (self.rows, rows) if len(self.cols.starts) else self.rows.at(rows)
        col_side, j = (self.cols, cols) if len(self.rows.starts) else self.cols.at(cols)
        needed = replace(self, rows=row_side, cols=col_side)
        return _core.error_bars(needed.for_core(), i, j, Settings())

    def fold_in(
        self, entries: _core.Observations, right: Array, offset: Array, features: Floats | None
    ) -> _core.FoldedIn:
        """For a fit with that right factor and those column offsets."""
        beliefs = self.with_rows(self.rows.only(np.zeros(0, int))).for_core()
        return _core.fold_in(
            entries, beliefs, core_factors(right[:0], right, offset), features, Settings()
        )

    def check_against(self, left: Array, right: Array) -> None:
        """That these can be the beliefs behind those factors, for a fit read from a file."""
        parts = 1 + np.iscomplexobj(left)
        size = self.cols.means.shape[1]
        has_offset = self.rows.uses_offset or self.cols.uses_offset
        require(size % parts == 0 and size >= parts * has_offset, "whole unknowns")
        for side, own, other in ((self.rows, left, right), (self.cols, right, left)):
            checks.shaped("means", side.means, (len(own), size))
            checks.shaped("centre", side.centre, (len(own), parts))
            checks.shaped("stranger_centre", side.stranger_centre, (parts,))
            require(side.starts.dtype == np.int64 and side.others.dtype == np.int32, "a pattern")
            if side.starts.shape != (0,) or side.others.shape != (0,):
                check_pattern((side.starts, side.others), len(own), len(other))
        require(len(self.cols.covariances), "the columns' covariances")
        require(not (len(self.rows.starts) and len(self.cols.starts)), "at most one pattern")
        require(self.rows.draws.shape[1] in (0, self.cols.draws.shape[1]), "draws that pair up")
        require(self.fence_radius.shape in ((0,), (len(right),)), "a fence for each column")
        checks.shaped("the fences' centres", self.fence_centre, self.fence_radius.shape)
        require(self.noise > 0 and self.unseen_variance >= 0, "a positive noise")
