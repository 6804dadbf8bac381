"""A low-rank matrix from linear measurements of it."""

from __future__ import annotations

from typing import Any

from numpy.typing import ArrayLike

from .. import _core, methods
from .._base import checks
from .._base.controls import Callback, Seed, Settings
from .._base.docstrings import solver_docstring
from .._fits.fit import announced
from .._fits.matrix import MatrixFit
from .._inputs.axes import Axes
from .._inputs.operators import as_operand
from ..methods import MethodLike
from .question import Question, descents

_SENSING: methods.Offered = descents(0.25) | {methods.ScaledGD: {}}


@solver_docstring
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

    Parameters
    ----------
    A : array_like
        Of shape `(measurements, rows, cols)`.
    y : array_like
        The measurements.
    rank : int
        Of `M`.
    observed : array_like of bool, optional
        True where a measurement was made. NaN in the data marks a gap too.
    psd : bool
        Whether `M` is Hermitian and positive semidefinite.
    method : str or Method
        "auto", "gd" (step 0.25), "scaled-gd", "perturbed-gd" or "trust-region".
    init : {"auto", "spectral", "random"}, MatrixFit, a pair of factors or a matrix
        Where to start.
    {controls}

    Returns
    -------
    MatrixFit
        Its `noise_std` is the noise in `y`.

    {warns}

    References
    ----------
    Tong, Ma and Chi, "Accelerating ill-conditioned low-rank matrix estimation via scaled gradient
    descent", Journal of Machine Learning Research 22 (2021).

    Examples
    --------
    >>> A, M = ff.synthetic.normal((100, 6, 5)), np.outer(np.arange(6), np.arange(5))
    >>> np.allclose(ff.matrix_sensing(A, np.tensordot(A, M), 1).to_dense(), M, atol=1e-6)
    True
    """
    array = checks.numbers("A", A)
    checks.dimensions("A", array.shape, 3)
    data = checks.without_infinity(
        "y", checks.measurements("y", y, array.shape[:1], observed, real=False)
    )
    if data.dtype.kind == "c" and array.dtype.kind != "c":
        array = array.astype(checks.in_field(checks.computed_dtype(array.dtype), True))
    count, rows, cols = array.shape
    by_columns = array.strides[1] < array.strides[2]
    operand = as_operand(
        "A", (array.transpose(0, 2, 1) if by_columns else array).reshape(count, -1)
    )
    question = Question(
        Axes((rows, cols)),
        operand.dtype,
        checks.integer("rank", rank, 1),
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
            checks.flat(data, operand.is_complex),
            question.request,
            settings,
        )
    return announced(MatrixFit(**question.fields(answer), _share=answer.share))
