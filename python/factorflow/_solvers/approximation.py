"""The best low-rank approximation to a whole matrix."""

from __future__ import annotations

from typing import Any

import numpy as np

from .. import _core
from .._base import checks
from .._base.controls import Callback, Seed, Settings
from .._base.docstrings import solver_docstring
from .._fits.fit import announced
from .._fits.matrix import ApproximationFit, MatrixFit
from .._inputs.axes import Axes
from .._inputs.entries import Entries
from .._inputs.operand import Operand
from .._inputs.operators import as_operand
from .._inputs.table import by_rows
from ..methods import MethodLike
from .question import Question, descents

_APPROXIMATION = descents(0.4)


@solver_docstring
def low_rank_approximation(
    M: Any,
    rank: int,
    *,
    psd: bool = False,
    method: MethodLike = "auto",
    init: Any = "auto",
    tol: float | None = None,
    max_iter: int | None = None,
    callback: Callback | None = None,
    progress: bool | None = None,
    rng: Seed = None,
    threads: int | None = None,
) -> MatrixFit:
    """The best approximation of that rank to a whole matrix: its truncated SVD.

    Parameters
    ----------
    M : array_like, frame or sparse array
        Without gaps. The entries that a sparse array does not store are zeros.
    rank : int
        The number of components.
    psd : bool
        Whether `M` is Hermitian, and its largest positive eigenvalues are wanted.
    method : str or Method
        "auto" (block Lanczos), "gd" (step 0.4), "perturbed-gd" or "trust-region". The last three
        start at random.
    init : {"auto", "spectral", "random"}, MatrixFit, a pair of factors or a matrix
        Where to start.
    {controls}

    Returns
    -------
    MatrixFit
        The factors have orthogonal columns, whose squared norms are the singular values.

    {warns}

    References
    ----------
    Wu and Simon, "Thick-restart Lanczos method for large symmetric eigenvalue problems", SIAM
    Journal on Matrix Analysis and Applications 22 (2000).

    Examples
    --------
    >>> fit = ff.low_rank_approximation(np.diag([4.0, 1, 9]), 2)
    >>> (fit.left**2).sum(0).round(6)
    array([9., 4.])
    """
    if isinstance(M, Entries):
        raise TypeError(
            "M is Entries, which leaves gaps; use matrix_completion, or a sparse array for zeros"
        )
    sparse = checks.is_sparse(M)
    matrix = M if sparse else checks.numbers("M", M)
    checks.dimensions("M", matrix.shape, 2)
    rows, cols = matrix.shape
    # The eigensolver's vectors are as long as a row, so rows should be short, and contiguous.
    by_columns = M.format == "csc" if sparse else not by_rows(matrix)
    transposed = cols > 3 * rows or (by_columns and rows <= 3 * cols)
    operand = as_operand("M", matrix.T if transposed else matrix)
    question = Question(
        Axes.of(M, matrix.shape),
        operand.dtype,
        checks.integer("rank", rank, 1),
        method,
        _APPROXIMATION,
        psd=psd,
        transposed=transposed,
    )
    checks.room_for("the eigensolver", 16 * rank * (8 * operand.cols + 4 * operand.rows))
    question.start_from(init, exact_rank=True)
    with Settings(threads, tol, max_iter, callback, progress, rng, question) as settings:
        if psd:
            _check_hermitian(operand, settings)
        try:
            answer = _core.approximate(operand.core, question.request, settings)
        except _core.NotFinite:
            raise ValueError(
                "M holds NaN or infinity; expected finite values. For gaps, use matrix_completion"
            ) from None
    stored = M.tocsr() if sparse else None
    if stored is not None and M.format == "bsr":  # The padding of its blocks was never seen.
        stored = stored != 0
    seen = (
        None
        if stored is None
        else (stored.indptr.astype(np.int64), stored.indices.astype(np.int32))
    )
    return announced(ApproximationFit(**question.fields(answer), _seen=seen))


def _check_hermitian(operand: Operand, settings: Settings) -> None:
    probe = np.random.default_rng(0).standard_normal(operand.cols)
    image, mirrored = operand.forward(probe, settings), operand.adjoint(probe, settings)
    if (gap := abs(image - mirrored).max()) > 1e-4 * abs(image).max():
        raise ValueError(
            f"M differs from its conjugate transpose by {gap / abs(image).max():.2g}; "
            "psd=True expects a Hermitian matrix"
        )
