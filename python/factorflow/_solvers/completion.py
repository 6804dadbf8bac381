"""A low-rank matrix from some of its entries."""

from __future__ import annotations

from typing import Any

from numpy.typing import ArrayLike

from .. import _core, methods
from .._base import checks
from .._base.controls import Callback, Seed, Settings
from .._base.docstrings import solver_docstring
from .._fits.bounds import Bounds, BoundsLike
from .._fits.fit import announced
from .._fits.matrix import MatrixFit
from .._fits.posterior import Beliefs
from .._inputs.clicks import refuse_clicks
from .._inputs.features import read_features
from .._inputs.table import read_table
from ..methods import MethodLike
from .question import MAX_RANK, Question, descents

_COMPLETION = descents(0.2) | {
    methods.RegularizedGD: {"step": 0.2},
    methods.ProjectedGD: {"step": 0.2},
    methods.ScaledGD: {},
    methods.ALS: {},
    methods.VarPro: {},
}


@solver_docstring
def matrix_completion(
    M: Any,
    rank: int | None = None,
    *,
    observed: ArrayLike | None = None,
    row_features: Any = None,
    col_features: Any = None,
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

    The rank, the noise of each row and column, the regularisation and any offsets are found from
    the data. Wild cells, such as a stray -999, are set aside and marked in ``fit.rejected``.

    Parameters
    ----------
    M : array_like, frame, sparse array or Entries
        Gaps are NaN or masked. Of a SciPy sparse array the stored entries, zeros too, are the
        observed ones.
    rank : int, optional
        By default it is found, up to 200. Columns of the factors that the data do not support are
        zero.
    observed : array_like of bool, optional
        For dense input, True where an entry was measured.
    row_features, col_features : frame or array_like, optional
        Up to 1000 numbers that describe each row, or each column, in any units and with NaN for
        gaps. They count as far as the entries bear them out. A frame is matched by its index, and
        an array by position. A label that only the frame has adds a row or column to the fit,
        which is predicted from its features.
    psd : bool, default False
        The matrix is Hermitian and positive semidefinite. One triangle is enough.
    offsets : bool, optional
        Whether rows and columns have offsets. By default they do if the data call for them.
    noise_std : float, optional
        By default it is found; 0 declares the data exact.
    bounds : "auto", None or (low, high), default "auto"
        "auto" keeps the estimates of noisy data within what the quantity evidently is. A pair, of
        numbers or of one for each column, sets them; None turns them off.
    method : str or Method, default "auto"
        "auto", "varpro", "als", "gd" (step 0.2), "regularized-gd", "projected-gd", "scaled-gd",
        "perturbed-gd" or "trust-region". All but the first need a rank.
    init : str, MatrixFit, pair of arrays or array, default "auto"
        "auto", "spectral", "random", an earlier fit, a pair of factors, or a whole matrix.
    {controls}

    Returns
    -------
    MatrixFit
        With ``to_dense``, ``predict``, ``interval``, ``top`` and ``fold_in``.

    {warns}

    References
    ----------
    .. [1] A. Ilin and T. Raiko, "Practical approaches to principal component analysis in the
       presence of missing values", JMLR 11, 2010.
    .. [2] J. H. Hong and A. Fitzgibbon, "Secrets of matrix factorization", ICCV 2015.
    .. [3] D. Agarwal and B.-C. Chen, "Regression-based latent factor models", KDD 2009.

    Examples
    --------
    >>> import factorflow as ff
    >>> U, V = ff.synthetic.low_rank(80, 60, 3)
    >>> fit = ff.matrix_completion(ff.synthetic.hide_entries(U @ V.T, 0.6))
    >>> fit.rank, fit.converged
    (3, True)
    >>> bool(abs(fit.to_dense() - U @ V.T).max() < 1e-6)
    True
    """
    table = read_table("M", M, observed, symmetric=checks.flag("psd", psd))
    if isinstance(init, str):  # A given start may be complex.
        table = table.real_if_it_is()
    if rank != 1 and method == "auto":
        refuse_clicks("M", table)
    table, of_rows = read_features("row_features", row_features, table, 0)
    table, of_cols = read_features("col_features", col_features, table, 1)
    if (of_rows or of_cols) and (psd or method != "auto"):
        raise ValueError('row_features and col_features need method="auto" and psd=False')
    limits = Bounds.read(bounds, table, psd)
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
        answer = _core.complete(
            table.for_core(),
            question.request,
            of_rows.values if of_rows else None,
            of_cols.values if of_cols else None,
            settings,
        )
    fit = MatrixFit(
        **question.fields(answer.result),
        _own_beliefs=Beliefs.from_core(answer.beliefs),
        _takes_features=of_rows is not None,
        _feature_names=of_rows.names if of_rows else None,
        _seen=(answer.cells.starts, answer.cells.columns),
        _rejected=(answer.cells.rejected_rows, answer.cells.rejected_cols),
    )
    return announced(fit._bounded(limits, table))
