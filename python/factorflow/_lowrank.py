"""Low-rank matrices from some of their entries, from all of them, or from linear measurements."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from . import _checks, _core, methods
from ._beliefs import Beliefs, Side
from ._controls import Callback, Seed, Settings
from ._entries import Entries
from ._matrices import as_operand
from ._matrix_fit import ApproximationFit, MatrixFit
from ._operand import Operand
from ._question import MAX_RANK, Question
from ._results import announced
from ._table import Axes, by_rows, frame_axes, read_table
from .methods import MethodLike


def _descents(step: float) -> dict[type[methods.Method], dict[str, float]]:
    return {
        methods.GD: {"step": step},
        methods.PerturbedGD: {"step": step},
        methods.TrustRegion: {},
    }


_COMPLETION = _descents(0.2) | {
    methods.RegularizedGD: {"step": 0.2},
    methods.ProjectedGD: {"step": 0.2},
    methods.ScaledGD: {},
    methods.ALS: {},
}
_APPROXIMATION = _descents(0.4)
_SENSING: methods.Offered = _descents(0.25) | {methods.ScaledGD: {}}


def matrix_completion(
    M: Any,
    rank: int | None = None,
    *,
    observed: ArrayLike | None = None,
    psd: bool = False,
    offsets: bool | None = None,
    noise_std: float | None = None,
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
        method: "auto", "gd" (step 0.2), "regularized-gd", "projected-gd", "scaled-gd", "als",
            "perturbed-gd" or "trust-region". All but the first need a rank.
        init: "auto", "spectral", "random", an earlier fit, a pair of factors, or a whole matrix.

    The other arguments are those of `phase_retrieval`.
    """
    table = read_table("M", M, observed, symmetric=_checks.flag("psd", psd))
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
    size = (_checks.integer("rank", question.rank or 8, 1, MAX_RANK) + 1) * (
        1 + (table.dtype.kind == "c")
    )
    _checks.room_for(
        f"a fit of shape {table.axes.shape}",
        8 * sum(table.axes.shape) * (size + 8) * (size + 1) / 2,
    )
    question.start_from(init)
    with Settings(threads, tol, max_iter, callback, progress, rng, question) as settings:
        answer = _core.complete(table.for_core(), question, settings)
    beliefs = Beliefs(Side(**answer["rows"]), Side(**answer["cols"]), **answer["beliefs"])
    return announced(
        MatrixFit(**question.fields(answer), _own_beliefs=beliefs, _seen=answer["seen"])
    )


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

    The factors have orthogonal columns, and the squared norms of either's are the singular values.

    Args:
        M: An array, a DataFrame or a SciPy sparse array, without gaps. Unstored entries are zeros.
        psd: `M` is Hermitian, and its largest positive eigenvalues are wanted.
        method: "auto" (block Lanczos), "gd" (step 0.4), "perturbed-gd" or "trust-region". The last
            three start at random.

    The other arguments are those of `matrix_completion`.
    """
    if isinstance(M, Entries):
        raise TypeError(
            "M is Entries, which leaves gaps; use matrix_completion, or a sparse array for zeros"
        )
    sparse = _checks.is_sparse(M)
    matrix = M if sparse else _checks.numbers("M", M)
    _checks.dimensions("M", matrix.shape, 2)
    rows, cols = matrix.shape
    # The eigensolver's vectors are as long as a row, so rows should be short, and contiguous.
    by_columns = M.format == "csc" if sparse else not by_rows(matrix)
    transposed = cols > 3 * rows or (by_columns and rows <= 3 * cols)
    operand = as_operand("M", matrix.T if transposed else matrix)
    question = Question(
        frame_axes(M, matrix.shape),
        operand.dtype,
        _checks.integer("rank", rank, 1),
        method,
        _APPROXIMATION,
        psd=psd,
        transposed=transposed,
    )
    _checks.room_for("the eigensolver", 16 * rank * (8 * operand.cols + 4 * operand.rows))
    question.start_from(init, exact_rank=True)
    with Settings(threads, tol, max_iter, callback, progress, rng, question) as settings:
        if psd:
            _check_hermitian(operand, settings)
        try:
            answer = _core.approximate(operand.core, question, settings)
        except _core.NotFinite:
            raise ValueError(
                "M holds NaN or infinity; expected finite values. For gaps, use matrix_completion"
            ) from None
    stored = M.tocsr() if sparse else None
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


def matrix_sensing(
    A: ArrayLike,
    y: ArrayLike,
    rank: int,
    *,
    observed: ArrayLike | None = None,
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
    """Recovers a low-rank `M` from `y[i] = sum(A[i] * M)`.

    Args:
        A: Of shape `(measurements, rows, cols)`.
        y: NaN marks a gap.
        method: "auto", "gd" (step 0.25), "scaled-gd", "perturbed-gd" or "trust-region".

    The other arguments are those of `matrix_completion`. `fit.noise_std` is the noise in `y`.
    """
    array = _checks.numbers("A", A)
    _checks.dimensions("A", array.shape, 3)
    data = _checks.without_infinity(
        "y", _checks.measurements("y", y, array.shape[:1], observed, real=False)
    )
    if data.dtype.kind == "c" and array.dtype.kind != "c":
        array = array.astype(_checks.in_field(_checks.computed_dtype(array.dtype), True))
    count, rows, cols = array.shape
    by_columns = array.strides[1] < array.strides[2]
    operand = as_operand(
        "A", (array.transpose(0, 2, 1) if by_columns else array).reshape(count, -1)
    )
    question = Question(
        Axes((rows, cols)),
        operand.dtype,
        _checks.integer("rank", rank, 1),
        method,
        _SENSING,
        psd=psd,
    )
    question.start_from(init, exact_rank=True)
    with Settings(threads, tol, max_iter, callback, progress, rng, question) as settings:
        answer = _core.sense(
            operand.core,
            rows,
            cols,
            by_columns,
            _checks.flat(data, operand.is_complex),
            question,
            settings,
        )
    return announced(MatrixFit(**question.fields(answer), _share=answer["share"]))
