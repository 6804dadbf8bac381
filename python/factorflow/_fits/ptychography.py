"""What ptychography returns."""

from __future__ import annotations

import math
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._base import checks
from .._base.checks import Array, Floats
from .._base.controls import Settings
from .._inputs.diffraction import optics_of
from .fit import Fit
from .storage import require, storable


@storable("ptychography_fit")
@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class PtychographyFit(Fit):
    """A reconstructed object and probe.

    For Fourier ptychography, `object` is the sharp image and `probe` is the centred pupil, while
    `positions` and `illumination` refer to the image's centred spectrum.

    Attributes
    ----------
    object : ndarray
        The complex transmission, along the detector's axes. Its lit field has a mean power of 1, a
        mean phase of 0 and no phase ramp.
    probe : ndarray
        Of shape `(modes, rows, columns)`. The modes are orthogonal, and the strongest is first.
    positions : ndarray
        The row and column in `object` of each window's corner.
    corrections : ndarray
        How far each position was moved from the one given, along the same axes.
    gain : ndarray
        The factor on each frame's intensity. It is 0 for a frame that was set aside.
    background : ndarray
        The intensity that is added to every frame.
    illumination : ndarray
        The light that fell on each pixel of `object`, as a share of the most.
    centered : bool
        Whether zero frequency was found in the middle of the frames.
    error_estimate : float
        The relative error to expect of the lit field; 1 where nothing is known.
    """

    object: Array
    probe: Array
    positions: Floats
    corrections: Floats
    gain: Floats
    background: Floats
    illumination: NDArray[np.float32]
    centered: bool
    error_estimate: float
    _faulty_pixels: NDArray[np.bool_] = field(repr=False)
    _halves: Array = field(repr=False)  # two images with independent noise
    _transfer: Array | None = field(repr=False)
    _is_fourier: bool = field(repr=False)

    @property
    def lit(self) -> NDArray[np.bool_]:
        """The field that is well lit: with at least half the light that a typical photon met."""
        return lit_field(self.illumination)

    @property
    def rejected(self) -> NDArray[np.bool_]:
        """In the data's shape, True for the frames and the pixels that were set aside."""
        return np.asarray((self.gain == 0)[:, None, None] | self._faulty_pixels)

    @property
    def resolution(self) -> float:
        """The finest half period that is resolved, in pixels of `object`: 1 at best.

        It is where the Fourier ring correlation of two reconstructions from different frames falls
        below the half-bit threshold (van Heel and Schatz, Journal of Structural Biology 151, 2005).
        It is infinite if nothing is resolved.
        """
        if self._is_fourier:
            spectra = np.fft.ifftshift(self._halves, (1, 2))
        else:
            spectra = np.fft.fft2(_tapered(self._halves))
        frequency = _highest_frequency(spectra[0], spectra[1])
        return 0.5 / frequency if frequency > 0 else math.inf

    def predict(self) -> Array:
        """The modelled frames, laid out as the input was. Those set aside get a gain of 1."""
        checks.room_for("the predicted frames", 4 * len(self.gain) * self.background.size)
        image, probe = self._factors()
        gain = np.where(self.gain > 0, self.gain, 1)
        # The core predicts in single precision, so it is given factors of order 1.
        strength, brightness = abs(image).max() or 1.0, abs(probe).max() or 1.0
        unit = (strength * brightness) ** 2
        scene = _core.Scene(
            image / strength, probe / brightness, self.positions, gain, self.background / unit
        )
        optics = optics_of(self.background.shape, self._transfer)
        frames = _core.predict_frames(optics, scene, self.centered, Settings())
        frames = frames.astype(self.object.real.dtype, copy=False)
        frames *= unit
        return frames

    def _factors(self) -> tuple[Array, Array]:
        """The object and the stacked modes, as the core's forward transform takes them."""
        probe = self.probe.reshape(-1, self.probe.shape[-1]).astype(complex)
        if not self._is_fourier:
            return self.object.astype(complex), probe
        spectrum = np.fft.fftshift(np.fft.fft2(self.object.astype(complex)))
        return spectrum.conj() / math.sqrt(self.background.size), probe.conj()

    def _check(self) -> None:
        super()._check()
        waves = (self.object, self.probe, self._halves, self._transfer)
        require(all(a is None or a.dtype.kind == "c" for a in waves), "complex waves")
        sides, count = self.background.shape, len(self.gain)
        require(len(sides) == 2 and min(sides) >= 2, "a background of two dimensions")
        require(self.probe.shape[1:] == sides and len(self.probe), "modes of the frames' shape")
        require(self._faulty_pixels.shape == sides, "faulty pixels of the frames' shape")
        require(self.object.ndim == 2 and self.object.size, "an object of two dimensions")
        require(self.illumination.shape == self.object.shape, "light of the object's shape")
        require(self.gain.ndim == 1 and count > 0, "a gain for each frame")
        require(self.positions.shape == self.corrections.shape == (count, 2), "a place a frame")
        require(self.gain.min() >= 0 and self.background.min() >= 0, "no negative light")
        inside = (self.positions >= -1) & (self.positions <= self.object.shape)
        require(inside.all(), "positions within the object")
        require(self._halves.ndim == 3 and len(self._halves) == 2, "two halves")
        require(self._halves.size, "halves that are not empty")
        require(
            self._transfer is None or self._transfer.shape == (1, *sides),
            "one transfer function of the frames' shape",
        )

    def _summary(self) -> str:
        return (
            f"object={self.object.dtype}{list(self.object.shape)}, modes={len(self.probe)}, "
            f"error_estimate={self.error_estimate:.2g}"
        )


def lit_field(light: Array) -> NDArray[np.bool_]:
    return np.asarray(2 * light * light.sum(dtype=float) > np.square(light).sum(dtype=float))


def _tapered(halves: Array) -> Array:
    """Less their means, and faded toward the rim of the lit field, which would correlate."""
    from scipy.ndimage import binary_fill_holes, distance_transform_edt

    lit = halves[0] != 0
    if not lit.any():
        return halves
    depth = np.asarray(distance_transform_edt(np.pad(binary_fill_holes(lit), 1)))[1:-1, 1:-1]
    window = lit * np.sin(np.pi / 2 * np.minimum(2 * depth / depth.max(), 1)) ** 2
    return np.asarray((halves - halves[:, lit].mean(1)[:, None, None]) * window)


def _highest_frequency(a: Array, b: Array) -> float:
    """In cycles a pixel, up to which two spectra correlate above the half-bit threshold."""
    radius = np.hypot(*np.meshgrid(*map(np.fft.fftfreq, a.shape), indexing="ij"))
    rings = max(1, min(a.shape) // 4)  # two frequencies wide
    ring = (2 * rings * radius).astype(int).ravel()
    cross, power_a, power_b, count = (
        np.bincount(ring, values.ravel(), rings)[:rings]
        for values in ((a * b.conj()).real, abs(a) ** 2, abs(b) ** 2, np.ones(a.shape))
    )
    chance = 1 / np.sqrt(np.maximum(count, 1))
    threshold = (0.2071 + 1.9102 * chance) / (1.2071 + 0.9102 * chance)
    below = cross <= threshold * np.sqrt(power_a) * np.sqrt(power_b)
    return 0.5 * float(np.argmax(np.append(below, True))) / rings
