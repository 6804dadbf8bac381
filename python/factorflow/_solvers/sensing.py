"""A low-rank matrix from linear measurements of it."""

from typing import Any

from numpy.typing import ArrayLike

from .. import _core, methods
from .._base import checks
from .._base.controls import Callback, Seed, Settings
from .._fits.fit import announced
from .._fits.matrix import MatrixFit
from .._inputs.axes import Axes
from .._inputs.operators import as_operand
from ..methods import MethodLike
from .question import Question, descents

_SENSING: methods.Offered = descents(0.25) | {methods.ScaledGD: {}}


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
