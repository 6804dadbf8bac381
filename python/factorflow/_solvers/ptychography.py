"""Ptychography, in the far field, the near field and the Fourier plane."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .. import _core
from .._base import checks
from .._base.checks import Array
from .._base.controls import Callback, Seed, Settings
from .._base.docstrings import solver_docstring
from .._fits.ptychography import PtychographyFit
from .._inputs.diffraction import Fresnel
from .._inputs.frames import FrameSource
from .scan import ScanQuestion, checked_modes, checked_positions, embedded

# The pupil may grow by this share of its radius, since a numerical aperture is known only roughly.
_PUPIL_SLACK = 0.1


@solver_docstring
def ptychography(
    positions: ArrayLike,
    *,
    intensity: Any,
    observed: ArrayLike | None = None,
    propagator: Fresnel | None = None,
    probe: ArrayLike | None = None,
    modes: int | None = None,
    refine_positions: bool | None = None,
    gain: ArrayLike | None = None,
    background: ArrayLike | None = None,
    init: PtychographyFit | None = None,
    tol: float | None = None,
    max_iter: int | None = None,
    callback: Callback | None = None,
    progress: bool | None = None,
    rng: Seed = None,
    threads: int | None = None,
) -> PtychographyFit:
    """Recovers an object and the probe that was scanned over it, from the diffraction patterns.

    The model is `intensity[k] = gain[k] * sum(abs(D(mode * object[window k]))**2 for mode in
    probe) + background`, where `D` is the unitary Fourier transform or `propagator`. The solver
    finds whether the frames are centred, and whether the scan's axes are swapped or reversed.

    Parameters
    ----------
    positions : array_like
        Of shape `(frames, 2)`: the row and column of each window, in pixels of the object, from any
        origin. Fractions of a pixel count.
    intensity : array_like
        Of shape `(frames, rows, columns)`, in any real type. NaN, or an integer type's largest
        value, marks a gap. A memory map or an h5py or Zarr dataset is streamed, and a Dask array
        is worked on where its chunks are.
    observed : array_like of bool, optional
        True where a pixel was measured: for one frame, or for all.
    propagator : Fresnel, optional
        For the near field: of the frames' shape, and with one distance.
    probe : array_like, optional
        A first guess, of a frame's shape or a stack of such modes. Its scale does not matter.
    modes : int, optional
        The number of incoherent modes of the probe. By default, as many as help.
    refine_positions : bool, optional
        Whether to correct the positions. By default, if that helps.
    gain : float or array_like, optional
        Fixes the factor on each frame; 0 sets a frame aside. By default it is fitted if that helps.
    background : float or array_like, optional
        Fixes the intensity that is added to each frame. By default it is fitted if that helps.
    init : PtychographyFit, optional
        An earlier fit to the same scan, to go on from.
    {controls}

    Returns
    -------
    PtychographyFit
        With `object`, `probe`, `positions`, `error_estimate`, `resolution` and `predict()`. A
        callback's `Iterate` has the object as `x` and the probe as `h`.

    {warns}

    References
    ----------
    Thibault and Guizar-Sicairos, "Maximum-likelihood refinement for coherent diffractive imaging",
    New Journal of Physics 14 (2012).

    Thibault and Menzel, "Reconstructing state mixtures from diffraction measurements", Nature 494
    (2013).

    Examples
    --------
    >>> import factorflow as ff
    >>> scan = ff.synthetic.ptychography(frames=100, side=32)
    >>> fit = ff.ptychography(scan.positions, intensity=scan.intensity)
    >>> fit.converged, fit.probe.shape
    (True, (1, 32, 32))
    """
    source = FrameSource(intensity, observed)
    sides = source.shape[1:]
    places = checked_positions("positions", positions, source.shape)
    geometry = _core.ScanGeometry.FAR_FIELD if propagator is None else _core.ScanGeometry.NEAR_FIELD
    question = ScanQuestion(
        source=source,
        geometry=geometry,
        positions=places - np.floor(places.min(0)),
        probe=None if probe is None else checked_modes("probe", probe, sides),
        modes=modes,
        refine_positions=refine_positions,
        gain=gain,
        background=background,
        init=init,
        transfer=None if propagator is None else _transfer_of(propagator, sides),
    )
    return question.solve(Settings(threads, tol, max_iter, callback, progress, rng, question))


@solver_docstring
def fourier_ptychography(
    shifts: ArrayLike,
    *,
    intensity: Any,
    pupil: float | ArrayLike,
    shape: tuple[int, int] | None = None,
    observed: ArrayLike | None = None,
    modes: int | None = None,
    refine_positions: bool | None = None,
    gain: ArrayLike | None = None,
    background: ArrayLike | None = None,
    init: PtychographyFit | None = None,
    tol: float | None = None,
    max_iter: int | None = None,
    callback: Callback | None = None,
    progress: bool | None = None,
    rng: Seed = None,
    threads: int | None = None,
) -> PtychographyFit:
    """Recovers a sharp complex image, and the lens's pupil, from images under tilted light.

    The model is `intensity[k] = abs(ifft2(pupil * window))**2`, where the window of the object's
    centred spectrum is displaced from its middle by `shifts[k]`.

    Parameters
    ----------
    shifts : array_like
        Of shape `(images, 2)`, in pixels of the spectrum. Light along the axis has a shift of 0.
    intensity : array_like
        Of shape `(images, rows, columns)`, as for `ptychography`.
    pupil : float or array_like
        Its radius in pixels of the spectrum, or a centred array of an image's shape. It is refined.
    shape : tuple of int, optional
        Of the sharp image. It must hold all windows, and by default it just does.
    observed, modes, refine_positions, gain, background, init : optional
        As for `ptychography`.
    {controls}

    Returns
    -------
    PtychographyFit
        With the sharp image as `object`, and the pupil as `probe`.

    {warns}

    References
    ----------
    Ou, Zheng and Yang, "Embedded pupil function recovery for Fourier ptychographic microscopy",
    Optics Express 22 (2014).

    Examples
    --------
    >>> import factorflow as ff
    >>> scan = ff.synthetic.fourier_ptychography(frames=49, side=32)
    >>> fit = ff.fourier_ptychography(scan.positions, intensity=scan.intensity, pupil=7)
    >>> fit.converged, fit.object.shape == scan.object.shape
    (True, True)
    """
    source = FrameSource(intensity, observed)
    sides = source.shape[1:]
    places = checked_positions("shifts", shifts, source.shape)
    if (places.min(0) > sides).any() or (-places.max(0) > sides).any():
        raise ValueError(
            f"shifts run from {places.min(0)} to {places.max(0)}; expected them about 0, which is "
            "the shift of light along the axis"
        )
    lens = _checked_pupil(pupil, sides)
    question = _FourierQuestion(
        source=source,
        geometry=_core.ScanGeometry.FOURIER,
        positions=places,
        probe=lens.conj(),
        modes=modes,
        refine_positions=refine_positions,
        gain=gain,
        background=background,
        init=init,
        aperture=_widened(abs(lens).sum(0) > 0),
        shape=None if shape is None else _checked_shape(shape, places, sides),
    )
    return question.solve(Settings(threads, tol, max_iter, callback, progress, rng, question))


@dataclass(kw_only=True)
class _FourierQuestion(ScanQuestion):
    """The core transforms forward, so it is given the conjugates of spectrum and pupil."""

    shape: tuple[int, ...] | None

    def field(self, origin: Array, shape: tuple[int, ...]) -> tuple[Array, tuple[int, ...]]:
        middle = np.array(self.source.shape[1:]) // 2
        reach = np.maximum(middle - origin, origin + shape - middle)
        sides = self.shape or tuple((2 * reach).tolist())
        return middle - np.array(sides) // 2, sides

    def images(
        self, image: Array, probe: Array, offset: Array, shape: tuple[int, ...]
    ) -> tuple[Array, Array]:
        sides = self.source.shape[1:]
        spectrum = embedded(image.conj(), offset, shape) * math.sqrt(math.prod(sides))
        return np.fft.ifft2(np.fft.ifftshift(spectrum)), probe.conj().reshape(-1, *sides)

    def origin_of(self, init: PtychographyFit) -> Array:
        return np.asarray(np.array(self.source.shape[1:]) // 2 - np.array(init.object.shape) // 2)


def _transfer_of(propagator: Any, sides: tuple[int, ...]) -> Array:
    if not isinstance(propagator, Fresnel):
        raise TypeError(
            f"propagator is of type {type(propagator).__name__}; expected a Fresnel, or None for "
            "the far field"
        )
    if propagator.data_shape != (1, *sides):
        raise ValueError(f"propagator is {propagator}; expected the shape {sides} and one distance")
    return propagator.transfer


def _checked_pupil(pupil: Any, sides: tuple[int, ...]) -> Array:
    if np.ndim(pupil):
        lens = checked_modes("pupil", pupil, sides)
        if abs(lens[0, 0, 0]) > 0.5 and lens[0, sides[0] // 2, sides[1] // 2] == 0:
            raise ValueError("pupil is open at its corner; expected it centred, so apply fftshift")
        return lens
    radius = checks.scalar("pupil", np.asarray(pupil).item(), 1)
    rows, cols = (np.arange(side) - side // 2 for side in sides)
    return np.array([np.hypot(rows[:, None], cols) <= radius], complex)


def _widened(opening: Array) -> Array:
    from scipy.ndimage import distance_transform_edt

    radius = math.sqrt(opening.sum() / math.pi)
    distances = np.asarray(distance_transform_edt(~opening), float)
    return np.asarray(distances <= 1 + _PUPIL_SLACK * radius)


def _checked_shape(shape: Any, shifts: Array, sides: tuple[int, ...]) -> tuple[int, ...]:
    if np.shape(shape) != (2,):
        raise ValueError(f"shape is {shape!r}; expected two sides")
    result = tuple(checks.integer(f"shape[{axis}]", side, 1) for axis, side in enumerate(shape))
    checks.room_for("an image of this shape", 64 * math.prod(result))
    least = sides + 2 * abs(shifts.round()).max(0).astype(int)
    corners = shifts.round() + np.array(result) // 2 - np.array(sides) // 2
    if corners.min() < 0 or (corners + sides > result).any():
        raise ValueError(
            f"shape is {result}; expected one that holds all windows, such as "
            f"{tuple(least.tolist())}"
        )
    return result
