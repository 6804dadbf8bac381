"""Phase retrieval under `FarField`: an isolated object from one diffraction pattern."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._base import checks
from .._base.checks import Array, Floats
from .._base.controls import Settings
from .._fits.fit import BatchFit, SignalFit, report_fields
from .._inputs import fourier
from .._inputs.diffraction import FarField
from ..methods import MethodLike

# The pattern and the rehearsal's copy; and for each start three complex arrays and the spectra
# that compare it with another.
_SHARED_BYTES_PER_PIXEL = 80
_START_BYTES_PER_PIXEL = 50


class IsolatedObject:
    """What is known of the object beforehand."""

    is_single = False
    default_max_iter = 50_000

    def __init__(
        self,
        operator: FarField,
        signal: str | None,
        support: Any,
        sparsity: int | None,
        noise: str,
        method: MethodLike,
    ) -> None:
        if sparsity is not None or noise not in ("auto", "amplitude") or method != "auto":
            raise ValueError(
                f"sparsity is {sparsity!r}, noise is {noise!r} and method is {method!r}; FarField "
                "has one method, which fits amplitudes within a support, so leave them unset"
            )
        self.operator = operator
        self.shape = operator.signal_shape
        kinds = ("real", "complex", "nonnegative")
        kind = "complex" if signal is None else checks.choice("signal", signal, kinds)
        self.values = _core.Values[kind.upper()]
        self.support = _checked_support(support, self.shape)

    def named(self, parts: list[Floats]) -> dict[str, Array]:
        x = parts[0].view(complex).reshape(self.shape)
        return {"x": x if self.values == _core.Values.COMPLEX else x.real.copy()}

    def retrieve(
        self,
        data: Floats,
        intensities: bool,
        background: float | None,
        init: Any,
        settings: Settings,
    ) -> list[SignalFit]:
        """A fit for each pattern of `data`, which may have a leading axis for a batch."""
        patterns = data.reshape(-1, *self.shape)
        if background is not None:
            background = checks.scalar("background", background, -math.inf)
        starts = self._starts(init, data.shape)
        side_by_side = max(2, min(settings.threads, 8))
        checks.room_for(
            "the solver's workspace",
            math.prod(self.shape)
            * (_SHARED_BYTES_PER_PIXEL + side_by_side * _START_BYTES_PER_PIXEL),
        )
        single = fourier.plans(self.shape, single=True, odd_planes=True)
        double = fourier.plans(self.shape, single=False, odd_planes=True)
        optics = _core.Optics([1, 1, *self.shape][-3:], single, double, None)
        with settings:
            results = [
                _core.retrieve_single_pattern(
                    optics,
                    pattern,
                    intensities,
                    self.operator.centered,
                    self.values,
                    self.support,
                    background,
                    None if starts is None else starts[k],
                    settings,
                )
                for k, pattern in enumerate(patterns)
            ]
        return [self._fit(result) for result in results]

    def _starts(self, init: Any, shape: tuple[int, ...]) -> Array | None:
        if isinstance(init, str):
            checks.choice("init", init, ("auto", "random"))
            return None
        x = checks.numbers("init", init.x if isinstance(init, SignalFit | BatchFit) else init)
        x = checks.finite("init", checks.shaped("init", x, shape))
        if self.values != _core.Values.COMPLEX and x.imag.any():
            raise TypeError(
                f"init has dtype {x.dtype} but the signal is real; "
                'pass signal="complex" or a real init'
            )
        return checks.doubles(x, True).reshape(-1, *self.shape)

    def _fit(self, result: _core.PatternResult) -> SignalFit:
        x = self.named([result.x])["x"].copy()
        return SignalFit(
            **report_fields(result.report),
            x=x,
            error_estimate=result.error,
            rejected=np.zeros(self.shape, bool),
            support=x != 0,
            background=result.background,
        )


def _checked_support(support: Any, shape: tuple[int, ...]) -> NDArray[np.bool_] | None:
    if support is None:
        raise ValueError(
            "one pattern determines an object only if it is isolated, so FarField needs support=: "
            'an array that is True wherever the object may be, or "auto" to find it'
        )
    if isinstance(support, str):
        checks.choice("support", support, ("auto",))
        return None
    mask = checks.boolean_mask("support", support, shape)
    if not mask.any():
        raise ValueError("support is False everywhere; expected at least one True entry")
    return None if mask.all() else np.ascontiguousarray(mask)
