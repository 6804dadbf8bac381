"""What both kinds of ptychography tell the core, and how its result becomes a fit."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import _core
from .._base import checks
from .._base.checks import Array, Floats
from .._base.controls import Settings
from .._fits.fit import announced, report_fields
from .._fits.ptychography import PtychographyFit
from .._inputs.frames import FrameSource

_MOST_MODES = 64
_BYTES_PER_OBJECT_PIXEL = 450  # some thirty complex vectors in double precision
_LEAST_COVERAGE = 0.01  # of the scanned field, by all windows laid side by side


def checked_positions(name: str, value: Any, shape: tuple[int, ...]) -> Floats:
    count, *sides = shape
    positions = checks.numbers(name, value, real=True)
    if positions.shape != (count, 2):
        raise ValueError(
            f"{name} has shape {positions.shape}; expected ({count}, 2): a row and a column for "
            "each frame"
        )
    positions = checks.finite(name, positions).astype(float)
    spans = [float(column.max()) - float(column.min()) for column in positions.T]
    extent = f"{name} span {spans[0]:.3g} x {spans[1]:.3g} pixels"
    if count > 1 and max(spans) < 1:
        raise ValueError(
            f"{extent}; expected them in pixels, so divide lengths by the pixel's size"
        )
    area = math.prod(span + side for span, side in zip(spans, sides, strict=True))
    checks.room_for(f"{extent}; an object of that size", _BYTES_PER_OBJECT_PIXEL * area)
    if math.prod(shape) < _LEAST_COVERAGE * area:
        raise ValueError(
            f"{extent}, of which {count} windows of {sides[0]} x {sides[1]} cover next to nothing; "
            "expected them in pixels, so divide lengths by the pixel's size"
        )
    return positions


def checked_modes(name: str, value: Any, sides: tuple[int, ...]) -> Array:
    """A probe or a pupil, with an axis for its modes and a largest entry of 1."""
    modes = checks.finite(name, checks.numbers(name, value)).astype(complex)
    if modes.ndim > 3 or modes.shape[-2:] != sides or modes.size > _MOST_MODES * math.prod(sides):
        raise ValueError(
            f"{name} has shape {modes.shape}; expected {sides}, the shape of a frame, or a stack "
            f"of up to {_MOST_MODES} such modes"
        )
    if not modes.any():
        raise ValueError(f"{name} is 0 everywhere; expected some light")
    return np.asarray(modes.reshape(-1, *sides) / abs(modes).max())


def _fixed(name: str, value: Any, shape: tuple[int, ...]) -> Floats:
    values = checks.finite(name, checks.numbers(name, value, real=True))
    if values.dtype == bool:
        raise TypeError(f"{name} is {value!r}; expected its values, or None to have it fitted")
    if values.ndim:
        checks.shaped(name, values, shape)
    if values.min() < 0:
        raise ValueError(f"{name} holds {values.min()}; expected no negative value")
    return np.full(shape, values, float)


@dataclass(kw_only=True)
class ScanQuestion:
    """The checked input of one call. Probe and aperture are as the core takes them."""

    source: FrameSource
    geometry: _core.ScanGeometry
    positions: Floats
    probe: Array | None
    modes: int | None
    refine_positions: bool | None
    gain: Any
    background: Any
    init: PtychographyFit | None
    transfer: Array | None = None
    aperture: Array | None = None

    is_single = True
    default_max_iter = 2000

    def solve(self, settings: Settings) -> PtychographyFit:
        request = self._request()
        with settings:
            result = self.source.solve(self.transfer, request, settings)
        scene = result.scene
        is_precise = settings.tol < np.finfo(np.float32).resolution / 2
        corner, shape = self.field(scene.origin, scene.object.shape)
        image, probe = self.images(scene.object, scene.probe, scene.origin - corner, shape)
        # The squares of both must be within the range of single precision.
        fits_single = all(1e-15 < abs(factor).max() < 1e15 for factor in (image, probe))
        dtype = np.complex64 if fits_single and not is_precise else np.complex128
        corrections = scene.positions - result.nominal
        return announced(
            PtychographyFit(
                **report_fields(result.report),
                object=image.astype(dtype),
                probe=probe.astype(dtype),
                positions=scene.positions - corner,
                corrections=corrections + (self.init.corrections if self.init else 0),
                gain=scene.amplitude_gain**2,
                background=scene.haze**2,
                illumination=embedded(result.illumination, scene.origin - corner, shape),
                centered=result.centered,
                error_estimate=result.error,
                _faulty_pixels=self.source.valid & (result.valid == 0),
                _halves=self._halves(result, corner, shape),
                _transfer=None if self.transfer is None else self.transfer.copy(),
                _is_fourier=self.geometry == _core.ScanGeometry.FOURIER,
            )
        )

    def field(self, origin: Array, shape: tuple[int, ...]) -> tuple[Array, tuple[int, ...]]:
        """The corner and the shape of the object to return, given those of the core's."""
        return origin, shape

    def images(
        self, image: Array, probe: Array, offset: Array, shape: tuple[int, ...]
    ) -> tuple[Array, Array]:
        """The core's object and probe as the user sees them."""
        return image, probe.reshape(-1, *self.source.shape[1:])

    def origin_of(self, init: PtychographyFit) -> Array:
        """Where an earlier fit's object lies among the core's positions."""
        return np.zeros(2, int)

    def named(self, parts: list[Floats]) -> dict[str, Array]:
        origin, sides = parts[2].astype(int).reshape(2, 2)
        corner, shape = self.field(origin, tuple(sides))
        image, probe = parts[0].view(complex).reshape(sides), parts[1].view(complex)
        return dict(zip("xh", self.images(image, probe, origin - corner, shape), strict=True))

    def _halves(self, result: _core.PtychographyResult, corner: Array, shape: Any) -> Array:
        halves = list(result.halves)
        if halves[0].size == 0:
            return np.zeros((2, 1, 1), np.complex64)
        if self.geometry == _core.ScanGeometry.FOURIER:
            scene = result.scene
            origin = scene.positions[scene.amplitude_gain > 0].min(0).round().astype(int)
            halves = [embedded(half, origin - corner, shape) for half in halves]
        return np.array(halves, np.complex64)

    def _request(self) -> _core.PtychographyRequest:
        count, rows, cols = self.source.shape
        nothing = np.zeros((0, cols))
        positions, origin = self.positions, np.zeros(2, int)
        image, probe = nothing, nothing if self.probe is None else self.probe.reshape(-1, cols)
        gain, background = np.ones(count), np.zeros((rows, cols))
        if self.init is not None:
            self._check_init(self.init)
            origin = self.origin_of(self.init)
            image, probe = self.init._factors()
            positions, background = self.init.positions + origin, self.init.background
            gain = self.init.gain
        if self.gain is not None:
            gain = _fixed("gain", self.gain, (count,))
            if not gain.any():
                raise ValueError("gain is 0 for every frame; expected some light")
        if self.background is not None:
            background = _fixed("background", self.background, (rows, cols))
        modes = 0 if self.modes is None else checks.integer("modes", self.modes, 1, _MOST_MODES)
        if self.refine_positions is not None:
            checks.flag("refine_positions", self.refine_positions)
        return _core.PtychographyRequest(
            geometry=self.geometry,
            positions=positions,
            valid=self.source.valid.astype(np.uint8),
            probe=(probe[: modes * rows] if modes else probe).astype(complex),
            object=image.astype(complex),
            origin=origin,
            aperture=(nothing if self.aperture is None else self.aperture).astype(np.float32),
            gain=gain,
            background=background,
            modes=modes,
            fits_positions=self.refine_positions,
            fits_gains=None if self.gain is None else False,
            fits_background=None if self.background is None else False,
        )

    def _check_init(self, init: Any) -> None:
        if not isinstance(init, PtychographyFit):
            raise TypeError(f"init is of type {type(init).__name__}; expected an earlier fit")
        shape = (len(init.gain), *init.background.shape)
        if shape != self.source.shape:
            raise ValueError(f"init is a fit to {shape} frames; expected {self.source.shape}")
        if init._is_fourier != (self.geometry == _core.ScanGeometry.FOURIER):
            raise ValueError("init is a fit of the other kind of ptychography")
        # Distances from the first position do not depend on the origin or the orientation.
        then, now = (
            np.hypot(*(p - p[0]).T) for p in (init.positions - init.corrections, self.positions)
        )
        if not np.allclose(then, now, rtol=0, atol=1e-3):
            raise ValueError(
                "init is a fit to other positions; to start from its probe alone, pass init.probe"
            )


def embedded(image: Array, offset: Array, shape: tuple[int, ...]) -> Array:
    """A field of zeros with the image's corner at `offset`, and without what falls outside it."""
    field = np.zeros(shape, image.dtype)
    low, high = np.maximum(offset, 0), np.minimum(offset + image.shape, shape)
    if (low < high).all():
        field[tuple(map(slice, low, high))] = image[tuple(map(slice, low - offset, high - offset))]
    return field
