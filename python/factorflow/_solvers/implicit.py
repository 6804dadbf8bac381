"""Recommendations from clicks or counts."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import _core
from .._base import checks
from .._base.checks import Array, Floats
from .._base.controls import Callback, Seed, Settings
from .._base.docstrings import solver_docstring
from .._fits.fit import announced, report_fields
from .._fits.implicit import ImplicitFit
from .._inputs.clicks import as_clicks
from .._inputs.table import read_table

_MAX_RANK = 1000
_DEFAULT_TOL = 3e-4
_MAX_REGULARIZATION = 1e12


@dataclass
class _SoughtFactors:
    shape: tuple[int, int]
    is_single: bool = True
    default_max_iter: int = 2000

    def named(self, parts: list[Floats]) -> dict[str, Array]:
        left, right = (
            np.ascontiguousarray(part.reshape(-1, size).T, np.float32)
            for part, size in zip(parts, self.shape, strict=True)
        )
        return {"left": left, "right": right}


@solver_docstring
def implicit_feedback(
    clicks: Any,
    rank: int | None = None,
    *,
    regularization: float | None = None,
    confidence: float | None = None,
    exponent: float | None = None,
    tol: float | None = None,
    max_iter: int | None = None,
    callback: Callback | None = None,
    progress: bool | None = None,
    rng: Seed = None,
    threads: int | None = None,
) -> ImplicitFit:
    """Ranks items for each user from clicks or counts, where an empty cell is a weak zero.

    It minimises ``sum(c * (p - U @ V.T)**2) + regularization * (|U|**2 + |V|**2)``, with ``p = 1``
    and ``c = confidence * count**exponent`` at a click, and ``p = 0`` and ``c = 1`` elsewhere.
    Settings that are not given are chosen by how well they rank held-out clicks.

    Parameters
    ----------
    clicks : sparse array, Entries or array_like
        Users by items, with counts of 0 or more. Repeated entries add up. A zero or a NaN is an
        empty cell.
    rank : int, optional
        Up to 1000; it is chosen up to 256. Columns that the regularization removes are zero.
    regularization : float, optional
        The weight of the factors' squared norms.
    confidence : float, optional
        The weight of a click with a count of 1.
    exponent : float, optional
        From 0, which ignores the counts, to 1. It is 1 by default if `confidence` is given.
    {controls}

    Returns
    -------
    ImplicitFit
        With factors in single precision, `top` for recommendations and `fold_in` for new users.

    {warns}

    Notes
    -----
    Clicks are never fitted exactly, so here `tol` is the relative fall of the loss in one
    iteration at which to stop. Its default is 3e-4.

    References
    ----------
    Hu, Koren and Volinsky, "Collaborative filtering for implicit feedback datasets", ICDM 2008.

    Examples
    --------
    Two groups of users, each of which clicks on its own half of the items:

    >>> import numpy as np
    >>> import factorflow as ff
    >>> users, items = np.indices((200, 60))
    >>> clicks = (users % 2 == items % 2) & (np.random.default_rng(0).random((200, 60)) < 0.3)
    >>> fit = ff.implicit_feedback(clicks)
    >>> fit.top([0, 1], 3)[0] % 2
    array([[0, 0, 0],
           [1, 1, 1]])
    """
    table = as_clicks("clicks", read_table("clicks", clicks))
    shape = table.axes.matrix_shape
    if rank is not None:
        rank = checks.integer("rank", rank, 1, min(*shape, _MAX_RANK))
    if regularization is not None:
        regularization = checks.scalar("regularization", regularization, 0, _MAX_REGULARIZATION)
    if confidence is not None and checks.scalar("confidence", confidence) == 0:
        raise ValueError("confidence is 0; expected a positive number")
    if exponent is not None:
        exponent = checks.scalar("exponent", exponent, 0, 1)
    checks.room_for(f"a fit of shape {shape}", 24 * sum(shape) * max(rank or 64, 16))

    sought = _SoughtFactors(shape)
    tol = _DEFAULT_TOL if tol is None else tol
    with Settings(threads, tol, max_iter, callback, progress, rng, sought) as settings:
        answer = _core.fit_implicit(
            table.for_core(), rank, regularization, confidence, exponent, settings
        )
    factors = sought.named([answer.factors.left, answer.factors.right])
    return announced(
        ImplicitFit(
            **report_fields(answer.report),
            left=factors["left"],
            right=factors["right"],
            row_offset=np.zeros(shape[0], np.float32),
            col_offset=np.zeros(shape[1], np.float32),
            noise_std=0.0,
            regularization=answer.regularization,
            confidence=answer.confidence,
            exponent=answer.exponent,
            _axes=table.axes,
            _seen=(answer.seen.starts, answer.seen.items),
        )
    )
