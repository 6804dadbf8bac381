"""What `implicit_feedback` returns."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, NoReturn, Self

import numpy as np

from .. import _core
from .._base import checks
from .._base.checks import Array
from .._base.controls import Settings
from .._inputs.clicks import as_clicks
from .._inputs.table import read_new_rows
from .matrix import MatrixFit
from .storage import require, storable


@storable("implicit_fit")
@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class ImplicitFit(MatrixFit):
    """Scores ``left @ right.T`` that put each user's items in order.

    They are not estimates of a measurement, so there are no error bars, and the offsets and
    `noise_std` are 0. `residual` is the square root of the loss, relative to that of zero factors.

    Attributes
    ----------
    regularization, confidence, exponent : float
        The settings of the loss, given or chosen. With `rank` they can be passed to another call.
    """

    regularization: float
    confidence: float
    exponent: float

    def top(self, rows: Any, k: int) -> tuple[Array, Array]:
        """The best items that these users have not clicked.

        A user who is unknown, or has no click, gets those of the average user.

        Parameters
        ----------
        rows : array_like
            Users, by label if the input had labels and else by position.
        k : int
            How many items for each.

        Returns
        -------
        items, scores : ndarray
            With a last axis of length `k`, best first. Items are labels if the input had labels.
        """
        has_no_factor = ~self.left.any(axis=1, keepdims=True)
        if not has_no_factor.any():
            return super().top(rows, k)
        left = np.where(has_no_factor, self.left.mean(axis=0), self.left)
        return MatrixFit.top(replace(self, left=left), rows, k)

    def fold_in(self, new_rows: Any, *, observed: None = None, row_features: None = None) -> Self:
        """A fit for further users, which minimises the same loss with `right` held fixed.

        Parameters
        ----------
        new_rows : sparse array, Entries or array_like
            Their clicks. If both have item labels they are matched, and unknown items are ignored.

        Returns
        -------
        ImplicitFit
        """
        self._check_takes(row_features)
        if observed is not None:
            raise ValueError("observed= has no meaning for clicks, where every cell counts")
        table = as_clicks("new_rows", read_new_rows(new_rows, None, self._axes, self.left.dtype))
        users = _core.fold_in_clicks(
            table.for_core(),
            checks.doubles(self.right.T),
            self.regularization,
            self.confidence,
            self.exponent,
            Settings(),
        )
        left = np.ascontiguousarray(users.factors.T)
        seen = users.seen.starts, users.seen.items
        return self._for_rows(table.axes, left, np.zeros(len(left)), users.residual, _seen=seen)

    @property
    def _beliefs(self) -> NoReturn:
        raise TypeError("the scores of implicit_feedback only rank items, and have no error bars")

    def _check(self) -> None:
        super()._check()
        require(self.left.dtype.kind == "f", "real factors")
        require(self.regularization >= 0 and self.confidence > 0, "positive settings")
        require(0 <= self.exponent <= 1, "an exponent from 0 to 1")

    def _summary(self) -> str:
        return f"{len(self.left)} x {len(self.right)}, rank={self.rank}"
