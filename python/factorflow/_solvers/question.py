"""The options of a matrix solver, checked; and its answer, unpacked."""

from typing import Any, Literal

import numpy as np

from .. import _core, methods
from .._base import checks
from .._base.checks import Array, Floats
from .._base.controls import Settings, named_start
from .._fits.fit import report_fields
from .._fits.matrix import MatrixFit
from .._inputs.axes import Axes
from .._inputs.dense import dense
from ..methods import MethodLike

MAX_RANK = 1000  # A line's covariance has rank^2 entries, and solving for it takes rank^3 steps.
_RANK_OF_A_START = 20  # that is kept of a whole matrix given as init


def descents(step: float) -> dict[type[methods.Method], dict[str, float]]:
    return {
        methods.GD: {"step": step},
        methods.PerturbedGD: {"step": step},
        methods.TrustRegion: {},
    }


class Question:
    """What the core reads. With `transposed` it is given the transpose of the user's matrix."""

    default_max_iter = 20_000

    def __init__(
        self,
        axes: Axes,
        dtype: np.dtype[Any],
        rank: int | None,
        method: MethodLike,
        offered: methods.Offered,
        *,
        psd: bool = False,
        offsets: bool | Literal["auto"] | None = None,
        noise_std: float | None = None,
        outlier_fraction: float | None = None,
        transposed: bool = False,
    ) -> None:
        self.axes, self.dtype, self.transposed = axes, dtype, transposed
        self.is_single = checks.is_single(dtype)
        self.rank = (
            None if rank is None else checks.integer("rank", rank, 1, min(axes.matrix_shape))
        )
        self.psd = checks.flag("psd", psd)
        if psd and len(set(axes.matrix_shape)) > 1:
            raise ValueError(f"the matrix has shape {axes.shape}; psd=True expects a square one")
        self.offsets = (
            None if offsets is None or offsets == "auto" else checks.flag("offsets", offsets)
        )
        self.noise_std = None if noise_std is None else checks.scalar("noise_std", noise_std)
        self.outlier_fraction = (
            None
            if outlier_fraction is None
            else checks.scalar("outlier_fraction", outlier_fraction, 0, 0.5)
        )
        chosen, self.method = methods._resolve(method, offered)
        self.is_named = chosen is not None
        if chosen is not None and rank is None:
            raise ValueError(f'method {chosen.name!r} needs a rank; give one, or use method="auto"')
        if self.offsets and (psd or self.is_named):
            raise ValueError('offsets=True needs psd=False and method="auto"')
        self.start = _core.Start.AUTO
        self.init: _core.Factors | None = None
        self.init_noise = 0.0

    @property
    def request(self) -> _core.MatrixRequest:
        request = _core.MatrixRequest()
        request.rank = self.rank
        request.psd = self.psd
        request.offsets = self.offsets
        request.noise = self.noise_std
        request.outlier_fraction = self.outlier_fraction
        request.method = self.method
        request.start = self.start
        if self.init is not None:
            request.init = self.init
            request.init_noise = self.init_noise
        return request

    def start_from(self, init: Any, exact_rank: bool = False) -> None:
        if isinstance(init, str):
            self.start = named_start(init)
            return
        left, right, *offsets = self.read_init(init)
        if (exact_rank or self.is_named) and left.shape[1] != self.rank:
            raise ValueError(f"init has rank {left.shape[1]}; expected {self.rank}")
        self.give(
            left, right, *offsets, noise_std=init.noise_std if isinstance(init, MatrixFit) else 0.0
        )

    def give(self, left: Array, right: Array, *offsets: Array, noise_std: float = 0.0) -> None:
        if self.transposed:
            left, right = right.conj(), left.conj()
        is_complex = self.dtype.kind == "c"
        arrays = left.T, right.T, *offsets
        self.start = _core.Start.GIVEN
        self.init_noise = noise_std
        self.init = _core.Factors(
            len(left),
            len(right),
            left.shape[1],
            is_complex,
            *(checks.flat(a, is_complex) for a in arrays),
        )

    def read_init(self, init: Any) -> tuple[Array, ...]:
        """Factors, and offsets if any, from a fit, a pair of factors, one factor or a matrix."""
        rows, cols = self.axes.matrix_shape
        if isinstance(init, MatrixFit):
            (left, row_offset), (right, col_offset) = self._matched(init, 0), self._matched(init, 1)
            parts: tuple[Array, ...] = left, right, row_offset, col_offset
        elif isinstance(init, tuple | list) and len(init) == 2 and np.ndim(init[0]) == 2:
            parts = tuple(checks.finite("init", checks.numbers("init", factor)) for factor in init)
        else:
            array = checks.finite("init", checks.numbers("init", init))
            if array.shape == self.axes.shape:
                array = self.axes.aligned("init", array, Axes.of(init, array.shape))
            parts = (
                (array, array)
                if self.psd and array.shape != self.axes.shape
                else self._factored(array)
            )
        rank = parts[0].shape[1:]
        if parts[0].ndim != 2 or parts[0].shape != (rows, *rank) or parts[1].shape != (cols, *rank):
            raise ValueError(
                f"init has factors of shapes {parts[0].shape} and {parts[1].shape}; "
                f"expected ({rows}, rank) and ({cols}, rank)"
            )
        if self.dtype.kind != "c" and any(map(np.iscomplexobj, parts)):
            raise TypeError("init is complex; expected real factors for real data")
        return parts

    def _factored(self, array: Array) -> tuple[Array, Array]:
        matrix = checks.shaped("init", array, self.axes.shape).reshape(self.axes.matrix_shape)
        operand = dense("init", matrix)
        rank = self.rank or min(_RANK_OF_A_START, *matrix.shape)
        svd = Question(Axes(matrix.shape), operand.dtype, rank, "auto", {}, psd=self.psd)
        factors = _core.approximate(operand.core, svd.request, Settings(sought=svd)).factors
        pair = svd.named((factors.left, factors.right))
        return pair["left"], pair["right"]

    def _matched(self, fit: MatrixFit, axis: int) -> tuple[Array, Array]:
        """An earlier fit's lines in the order of these labels; new ones start as average ones."""
        old, new = ((axes.cols if axis else axes.rows) for axes in (fit._axes, self.axes))
        if old is None or new is None or old.equals(new):
            return fit._lines(axis, np.zeros(0))[:2]
        factor, offset, places = fit._lines(axis, old.match("init", new))
        return factor[places], offset[places]

    def named(self, parts: Any) -> dict[str, Array]:
        sizes = self.axes.matrix_shape[:: -1 if self.transposed else 1]
        left, right = (
            np.ascontiguousarray(checks.unflat(part, self.dtype).reshape(-1, size).T)
            for part, size in zip(parts, sizes, strict=False)
        )
        return (
            {"left": right.conj(), "right": left.conj()}
            if self.transposed
            else {"left": left, "right": right}
        )

    def fields(self, result: _core.MatrixResult) -> dict[str, Any]:
        """Those of a `MatrixFit`."""

        def offset(values: Floats, size: int) -> Array:
            return checks.unflat(values, self.dtype) if len(values) else np.zeros(size, self.dtype)

        factors = result.factors
        pair = factors.left, factors.right
        if self.is_single:  # Each factor may be within range, and their product not.
            left, right = (abs(factor).max(initial=0) for factor in pair)
            checks.within_single_range(left * right)
        row_offset, col_offset = map(
            offset, (factors.row_offset, factors.col_offset), self.axes.matrix_shape
        )
        return {
            **report_fields(result.report),
            **self.named(pair),
            "row_offset": row_offset,
            "col_offset": col_offset,
            "noise_std": result.noise,
            "_axes": self.axes,
        }
