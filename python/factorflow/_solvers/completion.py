"""A low-rank matrix from some of its entries."""

from typing import Any

from numpy.typing import ArrayLike

from .. import _core, methods
from .._base import checks
from .._base.controls import Callback, Seed, Settings
from .._fits.bounds import Bounds, BoundsLike
from .._fits.fit import announced
from .._fits.matrix import MatrixFit
from .._fits.posterior import Beliefs, Side
from .._inputs.clicks import refuse_clicks
from .._inputs.table import read_table
from ..methods import MethodLike
from .question import MAX_RANK, Question, descents

_COMPLETION = descents(0.2) | {
    methods.RegularizedGD: {"step": 0.2},
    methods.ProjectedGD: {"step": 0.2},
    methods.ScaledGD: {},
    methods.ALS: {},
}


def matrix_completion(
    M: Any,
    rank: int | None = None,
    *,
    observed: ArrayLike | None = None,
    psd: bool = False,
    offsets: bool | None = None,
    noise_std: float | None = None,
    bounds: BoundsLike = "auto",
    method: MethodLike = "auto",
    init: Any = "auto",
    tol: float | None = None,
    max_iter: int | None = None,
    callback: Callback | None = None,
    progress: bool | None = None,
    rng: Seed = None,
    threads: int | None = None,
) -> MatrixFit:
    """Fills in a low-rank matrix from some of its entries.

    Args:
        M: An array or a DataFrame with NaN for gaps, a masked array, `Entries`, or a SciPy sparse
            array, whose stored entries (zeros too) are the observed ones.
        rank: None finds it, up to 200. Columns of the factors that the data do not support are
            zero.
        observed: For dense input, True where an entry was measured.
        psd: The matrix is Hermitian and positive semidefinite. One triangle is enough.
        offsets: Whether rows and columns have offsets. None uses them if the data call for them.
        noise_std: None finds the noise; 0 declares the data exact.
        bounds: "auto" keeps the estimates of noisy data within what the quantity evidently is. A
            pair (low, high), of numbers or of one for each column, sets them; None turns them off.
        method: "auto", "gd" (step 0.2), "regularized-gd", "projected-gd", "scaled-gd", "als",
            "perturbed-gd" or "trust-region". All but the first need a rank.
        init: "auto", "spectral", "random", an earlier fit, a pair of factors, or a whole matrix.

    The other arguments are those of `phase_retrieval`.
    """
    table = read_table("M", M, observed, symmetric=checks.flag("psd", psd))
    limits = Bounds.read(bounds, table, psd)
    if rank != 1:
        refuse_clicks("M", table)
    question = Question(
        table.axes,
        table.dtype,
        rank,
        method,
        _COMPLETION,
        psd=psd,
        offsets=offsets,
        noise_std=noise_std,
    )
    size = (checks.integer("rank", question.rank or 8, 1, MAX_RANK) + 1) * (
        1 + (table.dtype.kind == "c")
    )
    checks.room_for(
        f"a fit of shape {table.axes.shape}",
        8 * sum(table.axes.shape) * (size + 8) * (size + 1) / 2,
    )
    question.start_from(init)
    with Settings(threads, tol, max_iter, callback, progress, rng, question) as settings:
        answer = _core.complete(table.for_core(), question.request, settings)
    beliefs = Beliefs(Side(**answer["rows"]), Side(**answer["cols"]), **answer["beliefs"])
    fit = MatrixFit(**question.fields(answer["result"]), _own_beliefs=beliefs, _seen=answer["seen"])
    return announced(fit._bounded(limits, table))
