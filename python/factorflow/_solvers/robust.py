"""Robust PCA."""

import re
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .. import _core, methods
from .._base import checks
from .._base.checks import Array, Floats
from .._base.controls import Callback, Seed, Settings
from .._fits.fit import announced
from .._fits.robust import RobustFit
from .._inputs.axes import Axes
from .._inputs.real_form import as_real, in_rows, oriented, to_real
from .._inputs.table import read_table
from ..methods import MethodLike
from .question import MAX_RANK, Question

_METHODS: methods.Offered = {methods.GD: {"step": 0.5}}


def robust_pca(
    M: Any,
    rank: int | None = None,
    *,
    observed: ArrayLike | None = None,
    outlier_fraction: float | None = None,
    noise_std: float | None = None,
    method: MethodLike = "auto",
    init: Any = "auto",
    tol: float | None = None,
    max_iter: int | None = None,
    callback: Callback | None = None,
    progress: bool | None = None,
    rng: Seed = None,
    threads: int | None = None,
) -> RobustFit:
    """Splits a matrix into a low-rank part and sparse outliers, of any size.

    Args:
        M: Of shape `(samples, ...)`, such as a video: an array (memory-mapped too), a masked array,
            a DataFrame, `Entries`, or a Dask array in chunks of samples. NaN marks a gap. In a
            SciPy sparse array an unstored entry is a zero.
        rank: None finds it, up to 200.
        outlier_fraction: About the share of outliers, up to 0.5. "gd" needs it. "auto" finds the
            share itself, and calls the split ambiguous if that is over twice this.
        noise_std: The dense noise. None finds it; 0 declares that there is none.
        method: "auto", or "gd" (step 0.5), which needs `rank` and `outlier_fraction`.

    The other arguments are those of `matrix_completion`.
    """
    data: Any
    source: Any
    if checks.is_instance(M, "dask.array", "Array"):
        from .dask_frames import Frames

        data = source = Frames(M, observed)
        transposed, feature_axis = False, None
    else:
        data = read_table("M", M, observed, samples=True)
        data = in_rows(data) if data.dtype.kind == "c" else data
        real, transposed = oriented(as_real(data))
        source = real.for_core()
        # Pixels share one unit, where the columns of a table may not.
        is_video = len(data.axes.shape) > 2 or getattr(data.matrix, "dtype", None) == np.uint8
        feature_axis = None if is_video else int(not transposed)
    question = _RealQuestion(
        data.axes,
        data.dtype,
        rank,
        method,
        _METHODS,
        noise_std=noise_std,
        outlier_fraction=outlier_fraction,
        transposed=transposed,
    )
    if question.is_named and outlier_fraction is None:
        raise ValueError('method "gd" needs outlier_fraction; give one, or use method="auto"')
    checks.room_for(
        f"a fit of shape {data.axes.shape}",
        64 * sum(data.axes.matrix_shape) * checks.integer("rank", question.rank or 4, 1, MAX_RANK),
    )
    question.start_from(init)
    with Settings(threads, tol, max_iter, callback, progress, rng, question) as settings:
        answer = _core.separate(source, feature_axis, question.request, settings)
    fields = question.user_fields(answer)
    row_limits, col_limits = answer["limits"][:: -1 if transposed else 1]
    if transposed:
        fields["message"] = re.sub(
            r"\b(row|column)\b",
            lambda word: "row" if word[0] == "column" else "column",
            fields["message"],
        )
    return announced(
        RobustFit(
            **fields,
            _limits=(_capped(row_limits), col_limits),
            _data=data,
            _gains=answer["gains"] and answer["gains"][:: -1 if transposed else 1],
            _share=answer["kept_share"],
        )
    )


def _capped(row_limits: Floats) -> Floats:
    """A sample that fits badly throughout is full of outliers, not merely noisy."""
    lit = row_limits[row_limits > 0]
    return np.minimum(row_limits, 4 * np.median(lit)) if lit.size else row_limits


class _RealQuestion(Question):
    """A question about the real form of the user's matrix."""

    def __init__(
        self, axes: Axes, dtype: np.dtype[Any], rank: int | None, *args: Any, **options: Any
    ) -> None:
        self.user = Question(axes, dtype, rank, *args, **options)
        # Once known: the largest singular value that noise could give, and the relative misfit.
        self.noise_edge, self.misfit = np.inf, 1.0
        self.parts = 1 + (dtype.kind == "c")
        vars(self).update(vars(self.user))
        self.axes = Axes((axes.matrix_shape[0], axes.matrix_shape[1] * self.parts))
        self.dtype = checks.in_field(dtype, False)
        self.rank = self.user.rank and min(self.user.rank * self.parts, *self.axes.shape)

    def read_init(self, init: Any) -> tuple[Array, ...]:
        return to_real(
            *(factor.astype(self.user.dtype) for factor in self.user.read_init(init)[:2])
        )

    def named(self, parts: Any) -> dict[str, Array]:
        real = super().named(parts)
        if self.parts == 1:
            return real
        left, right = real["left"], real["right"][0::2] - 1j * real["right"][1::2]
        (q_left, r_left), (q_right, r_right) = np.linalg.qr(left), np.linalg.qr(right)
        u, s, vh = np.linalg.svd(r_left @ r_right.conj().T, full_matrices=False)
        # The real rank is twice the complex one, unless the left factor is partly real.
        chance = self.noise_edge or 100 * self.misfit * s.max(initial=0)
        rank = self.user.rank or max(-(-len(s) // 2), int((s > chance).sum()))
        root = np.sqrt(s[:rank])
        return {"left": q_left @ u[:, :rank] * root, "right": q_right @ vh[:rank].conj().T * root}

    def user_fields(self, answer: dict[str, Any]) -> dict[str, Any]:
        rows, cols = self.user.axes.matrix_shape
        self.misfit = max(answer["result"].report.residual, float(np.finfo(self.dtype).eps))
        self.noise_edge = (
            2 * answer["result"].noise * (rows**0.5 + cols**0.5) / answer["kept_share"] ** 0.5
        )
        fields = self.fields(answer["result"]) | {
            "_axes": self.user.axes,
            "row_offset": np.zeros(rows, self.user.dtype),
            "col_offset": np.zeros(cols, self.user.dtype),
        }
        if self.noise_std is None:
            fields["noise_std"] *= self.parts**0.5
        return fields
