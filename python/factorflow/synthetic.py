"""Problems with a planted answer, to try the solvers on.

Every function takes a seed or a Generator.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ._base import checks
from ._base.checks import Array
from ._base.controls import Seed
from ._base.registration import registered_error
from ._fits.ptychography import lit_field
from ._inputs.diffraction import CodedDiffraction, FarField

__all__ = [
    "Magnitudes",
    "Scan",
    "add_outliers",
    "coded_diffraction",
    "fourier_ptychography",
    "hide_entries",
    "low_rank",
    "nanocrystal",
    "normal",
    "octanary_masks",
    "phase_retrieval",
    "ptychography",
    "scan_error",
]


class Magnitudes(NamedTuple):
    """A phase retrieval problem: `intensity = abs(A @ x)**2`."""

    A: Array | CodedDiffraction
    x: Array
    intensity: Array


class Scan(NamedTuple):
    """A ptychography problem, and the object and the modes of the probe that were planted in it."""

    positions: Array
    intensity: Array
    object: Array
    probe: Array


def normal(shape: int | tuple[int, ...], *, complex: bool = False, rng: Seed = 0) -> Array:
    """Independent normal entries with `E abs(z)**2 = 1`."""
    generator = np.random.default_rng(rng)
    if not complex:
        return generator.standard_normal(shape)
    pairs = generator.normal(0, np.sqrt(0.5), (*np.atleast_1d(shape), 2))
    return pairs.view(np.complex128)[..., 0]


def phase_retrieval(n: int, m: int, *, complex: bool = False, rng: Seed = 0) -> Magnitudes:
    """`m` Gaussian measurements of a Gaussian signal of length `n`."""
    n, m = checks.integer("n", n, 1), checks.integer("m", m, 1)
    checks.room_for("A", 8 * m * n * (1 + complex))
    generator = np.random.default_rng(rng)
    A, x = normal((m, n), complex=complex, rng=generator), normal(n, complex=complex, rng=generator)
    return Magnitudes(A, x, abs(A @ x) ** 2)


def octanary_masks(count: int, shape: tuple[int, ...], *, rng: Seed = 0) -> Array:
    """Uniform on 1, -1, i and -i, times `sqrt(1/2)` with probability 4/5 and else `sqrt(3)`."""
    sizes = np.sqrt([0.5, 0.5, 0.5, 0.5, 3])
    return np.random.default_rng(rng).choice(
        np.outer(sizes, [1, -1, 1j, -1j]).ravel(), (checks.integer("count", count, 1), *shape)
    )


def coded_diffraction(image: ArrayLike, count: int, *, rng: Seed = 0) -> Magnitudes:
    """The diffraction patterns of a signal of 1 to 3 dimensions, through `count` octanary masks."""
    x = checks.finite("image", checks.numbers("image", image))
    operator = CodedDiffraction(octanary_masks(count, x.shape, rng=rng))
    return Magnitudes(operator, x, abs(operator @ x) ** 2)


def ptychography(
    frames: int = 256,
    side: int = 64,
    *,
    photons: float | None = 1e6,
    overlap: float = 0.7,
    modes: int = 1,
    whole_pixels: bool = False,
    rng: Seed = 0,
) -> Scan:
    """Far-field patterns of a random specimen, under a defocused beam that follows a spiral.

    Parameters
    ----------
    frames : int, optional
        The number of patterns.
    side : int, optional
        Of each pattern. The beam is about half as wide.
    photons : float or None, optional
        That fall on the specimen for each pattern. None gives exact patterns, of unit power.
    overlap : float, optional
        1 less the step of the scan over the beam's width.
    modes : int, optional
        Incoherent modes of the beam, each with a quarter of the power of the one before.
    whole_pixels : bool, optional
        Whether to round the positions.
    rng : int or numpy.random.Generator, optional
        The source of the specimen and the noise.

    Returns
    -------
    Scan
        Its `positions` are the windows' corners in its `object`.

    Examples
    --------
    >>> import factorflow as ff
    >>> scan = ff.synthetic.ptychography(20, 32)
    >>> scan.intensity.shape, scan.positions.shape
    ((20, 32, 32), (20, 2))
    """
    frames, side = checks.integer("frames", frames, 1), checks.integer("side", side, 8)
    checks.room_for("this scan", 16 * frames * side**2)
    generator = np.random.default_rng(rng)
    step = (1 - checks.scalar("overlap", overlap, 0, 1)) * side / 2
    positions = _fermat_spiral(frames, step)
    positions -= np.floor(positions.min(0))
    if checks.flag("whole_pixels", whole_pixels):
        positions = positions.round()
    image = _specimen(int(positions.max()) + side + 1, generator)
    probe = _defocused_modes(side, checks.integer("modes", modes, 1, side))
    if photons is not None:
        probe *= math.sqrt(checks.scalar("photons", photons, 0, 1e9))
    spectra, k = np.fft.fft2(probe), np.fft.fftfreq(side)
    intensity = np.empty((frames, side, side), float if photons is None else np.uint32)
    for frame, position in zip(intensity, positions, strict=True):
        row, col = corner = position.round().astype(int)
        down, across = np.exp(-2j * np.pi * np.outer(position - corner, k))
        waves = np.fft.ifft2(spectra * np.outer(down, across))
        waves *= image[row : row + side, col : col + side]
        mean = (abs(np.fft.fft2(waves, norm="ortho")) ** 2).sum(0)
        frame[:] = mean if photons is None else generator.poisson(mean)
    return Scan(positions, intensity, image, probe)


def scan_error(image: ArrayLike, scan: Scan) -> float:
    """The relative error of a reconstruction in the lit field of a planted `ptychography` scan.

    Parameters
    ----------
    image : array_like
        The object that was found. Its shift, phase ramp and scale do not count.
    scan : Scan
        What was planted.

    Returns
    -------
    float

    Examples
    --------
    >>> import factorflow as ff
    >>> scan = ff.synthetic.ptychography(20, 32)
    >>> ff.synthetic.scan_error(2j * scan.object[3:], scan) < 1e-3
    True
    """
    found = checks.finite("image", checks.numbers("image", image))
    checks.dimensions("image", found.shape, 2)
    power, light = (abs(scan.probe) ** 2).sum(0), np.zeros(scan.object.shape)
    for row, col in scan.positions.round().astype(int):
        light[row : row + power.shape[0], col : col + power.shape[1]] += power
    return registered_error(found, scan.object, lit_field(light))


def fourier_ptychography(
    frames: int = 121, side: int = 64, *, noise: float = 0.01, rng: Seed = 0
) -> Scan:
    """Images of a random specimen through an astigmatic lens, under light from many directions.

    Parameters
    ----------
    frames : int, optional
        The number of images.
    side : int, optional
        Of each image. The pupil's radius is `7 * side / 32` pixels.
    noise : float, optional
        The relative deviation of each intensity.
    rng : int or numpy.random.Generator, optional
        The source of the specimen and the noise.

    Returns
    -------
    Scan
        Its `positions` are the shifts, and its `probe` is the pupil.

    Examples
    --------
    >>> import factorflow as ff
    >>> ff.synthetic.fourier_ptychography(25, 32).intensity.shape
    (25, 32, 32)
    """
    frames, side = checks.integer("frames", frames, 1), checks.integer("side", side, 8)
    checks.room_for("this scan", 64 * frames * side**2)
    generator = np.random.default_rng(rng)
    radius = 7 * side / 32
    shifts = _fermat_spiral(frames, 0.55 * radius).round().astype(int)
    reach = int(abs(shifts).max())
    image = _specimen(side + 2 * reach, generator)
    y, x = (np.indices((side, side)) - side // 2) / radius
    pupil = (np.hypot(y, x) <= 1) * np.exp(1j * (y**2 + 0.3 * x**2 + 0.5 * x * y))
    spectrum = np.fft.fftshift(np.fft.fft2(image))
    windows = np.array([spectrum[r : r + side, c : c + side] for r, c in shifts + reach])
    intensity = abs(np.fft.ifft2(pupil * windows)) ** 2
    intensity *= 1 + checks.scalar("noise", noise) * normal(intensity.shape, rng=generator)
    return Scan(shifts.astype(float), intensity, image, pupil[None])


def _fermat_spiral(count: int, step: float) -> Array:
    """Points about the origin, each with `step**2` of area, and with no period."""
    k = np.arange(count)
    points = step * np.sqrt(k / np.pi) * np.exp(1j * np.pi * (3 - math.sqrt(5)) * k)
    return np.stack([points.real, points.imag], 1)


def _specimen(side: int, generator: np.random.Generator) -> Array:
    """Grains that absorb and delay, on a support of uneven thickness."""
    k = np.hypot(np.fft.fftfreq(side)[:, None], np.fft.rfftfreq(side))

    def landscape(size: float) -> Array:
        spectrum = np.fft.rfft2(normal((side, side), rng=generator)) * np.exp(-((k * size) ** 2))
        heights = np.fft.irfft2(spectrum, (side, side))
        return np.asarray((heights - heights.mean()) / heights.std())

    grains = 0.5 + 0.5 * np.tanh(3 * landscape(12) - 1)
    return np.asarray((1 - 0.4 * grains) * np.exp(1j * (0.3 * landscape(30) - grains)))


def _defocused_modes(side: int, count: int) -> Array:
    """Orthogonal, and of unit power together."""
    aperture = 0.22  # cycles a pixel
    ky, kx = np.meshgrid(*[np.fft.fftfreq(side) / aperture] * 2, indexing="ij")
    radius = np.hypot(ky, kx)
    opening = np.clip((1 - radius) * aperture * side + 0.5, 0, 1)
    lens = opening * np.exp(1j * (np.pi / 4 * aperture * side * radius**2 + ky * kx))
    spectra = np.array([lens * (kx if m % 2 else ky) ** ((m + 1) // 2) for m in range(count)])
    basis = np.linalg.qr(spectra.reshape(count, -1).T)[0].T.reshape(spectra.shape)
    power = 0.25 ** np.arange(count)
    modes = np.fft.fftshift(np.fft.ifft2(basis, norm="ortho"), (1, 2))
    return np.asarray(modes * np.sqrt(power / power.sum())[:, None, None])


def nanocrystal(
    shape: tuple[int, ...], radius: float, *, strain: float = 1.0, rng: Seed = 0
) -> Array:
    """A faceted, strained crystal in the middle of an empty field, as a Bragg peak sees it.

    Parameters
    ----------
    shape : tuple of int
        Of the field, in 1 to 3 dimensions.
    radius : float
        In pixels. No part of the crystal lies further from the middle.
    strain : float, optional
        The standard deviation of its smooth phase, in radians.
    rng : int or Generator, optional
        Chooses the facets and the phase.

    Returns
    -------
    ndarray
        Complex, of modulus 1 inside, and falling to 0 over one pixel at the surface.

    Examples
    --------
    >>> import factorflow as ff
    >>> x = ff.synthetic.nanocrystal((32, 32, 32), 7)
    >>> print(abs(x[16, 16, 16]).round(6), abs(x[0]).max())
    1.0 0.0
    """
    facets, waves = 12, 6
    sides = FarField(shape).signal_shape
    radius, strain = checks.scalar("radius", radius, 1), checks.scalar("strain", strain)
    generator = np.random.default_rng(rng)
    position = np.moveaxis(np.indices(sides), 0, -1) - np.array(sides) // 2
    depth = radius - np.linalg.norm(position, axis=-1)
    for direction in generator.standard_normal((facets, len(sides))):
        height = position @ direction / np.linalg.norm(direction)
        depth = np.minimum(depth, generator.uniform(0.65, 0.9) * radius - height)
    inside = depth > 0
    wavevectors = generator.normal(0, 1.5 / radius, (len(sides), waves))
    phase = np.cos(position[inside] @ wavevectors + generator.uniform(0, 2 * np.pi, waves)).sum(1)
    phase = strain * (phase - phase.mean()) / (phase.std() or 1)
    crystal = np.zeros(sides, complex)
    crystal[inside] = np.minimum(depth[inside], 1) * np.exp(1j * phase)
    return crystal


def low_rank(
    rows: int, cols: int, rank: int, *, condition: float = 1.0, complex: bool = False, rng: Seed = 0
) -> tuple[Array, Array]:
    """Factors `U, V` of a random matrix `U @ V.conj().T` with entries of order 1.

    Their columns are orthogonal, and the singular values fall geometrically by `condition`.
    """
    rank = checks.integer(
        "rank", rank, 1, min(checks.integer("rows", rows, 1), checks.integer("cols", cols, 1))
    )
    generator = np.random.default_rng(rng)
    U, V = (
        np.linalg.qr(normal((size, rank), complex=complex, rng=generator))[0] * np.sqrt(size)
        for size in (rows, cols)
    )
    return U * np.geomspace(1, 1 / checks.scalar("condition", condition, 1), rank), V


def hide_entries(M: ArrayLike, fraction: float, *, symmetric: bool = False, rng: Seed = 0) -> Array:
    """A copy in which each entry, or each mirrored pair, is NaN with probability `fraction`."""
    matrix = checks.numbers("M", M)
    hidden = np.random.default_rng(rng).random(matrix.shape) < checks.scalar(
        "fraction", fraction, 0, 1
    )
    return np.where(np.triu(hidden) | np.triu(hidden).T if symmetric else hidden, np.nan, matrix)


def add_outliers(M: ArrayLike, fraction: float, size: float, *, rng: Seed = 0) -> Array:
    """A copy in which each entry, with probability `fraction`, is moved by up to `size`."""
    matrix, generator = checks.numbers("M", M), np.random.default_rng(rng)
    hit = generator.random(matrix.shape) < checks.scalar("fraction", fraction, 0, 1)
    return np.asarray(
        matrix + hit * generator.uniform(-1, 1, matrix.shape) * checks.scalar("size", size)
    )
