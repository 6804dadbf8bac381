"""Families for one far-field pattern of an isolated object."""

from collections.abc import Callable
from functools import partial

import factorflow as ff
import numpy as np
from factorflow.synthetic import nanocrystal
from numpy.random import Generator
from scipy.ndimage import binary_dilation, fourier_shift, gaussian_filter
from scipy.optimize import minimize

from .ingredients import one_of
from .trial import Family, Outcome


def isolated_error(estimate: np.ndarray, truth: np.ndarray) -> float:
    """The relative error at the best phase, twin image and shift, which may be fractional."""
    found, wanted = np.fft.fftn(estimate), np.fft.fftn(truth)

    def squared_error(shift: np.ndarray, spectrum: np.ndarray) -> float:
        moved = fourier_shift(spectrum, shift)
        phase = np.exp(1j * np.angle(np.vdot(moved, wanted)))
        return (np.linalg.norm(phase * moved - wanted) / np.linalg.norm(wanted)) ** 2

    errors = []
    for spectrum in (found, found.conj()):
        correlation = abs(np.fft.ifftn(wanted * spectrum.conj()))
        whole = np.unravel_index(correlation.argmax(), correlation.shape)
        errors.append(minimize(squared_error, whole, args=(spectrum,)).fun)
    return float(np.sqrt(min(errors)))


def counts(rng: Generator, x: np.ndarray, photons: float, background: float = 0) -> np.ndarray:
    mean = abs(np.fft.fftn(x)) ** 2
    return rng.poisson(mean * photons / mean.sum() + background).astype(float)


def crystal(rng: Generator) -> np.ndarray:
    shape = one_of(rng, [(48, 48), (45, 56), (20, 24, 27)])
    return nanocrystal(shape, min(shape) / 4.5, strain=one_of(rng, [0, 0.5, 2]), rng=rng)


def particles(rng: Generator) -> np.ndarray:
    def particle() -> np.ndarray:
        x = nanocrystal((60, 64), rng.uniform(3, 6), strain=0.5, rng=rng)
        return rng.uniform(0.2, 1) * np.roll(x, rng.integers(-9, 10, 2), (0, 1))

    return sum(particle() for _ in range(3))


def texture(rng: Generator) -> np.ndarray:
    outline = nanocrystal((48, 50), 11, rng=rng) != 0
    return outline * rng.uniform(0.2, 1, outline.shape) * np.exp(1j * rng.random(outline.shape))


def haze(rng: Generator) -> np.ndarray:
    """No sharp edge."""
    return gaussian_filter(nanocrystal((48, 48), 8, rng=rng), 1.0)


def undersampled(rng: Generator) -> np.ndarray:
    return nanocrystal((32, 32), rng.uniform(10, 18), rng=rng)


def line(rng: Generator) -> np.ndarray:
    return np.pad(rng.uniform(0.3, 1, rng.integers(3, 20)), 25)


def pattern(plant: Callable[[Generator], np.ndarray], rng: Generator) -> Outcome:
    x = plant(rng)
    photons = one_of(rng, [1e5, 1e7, 1e9])
    y = counts(rng, x, photons, background=one_of(rng, [0, 0, 1e-2]) * photons / x.size)
    y[rng.random(y.shape) < one_of(rng, [0, 0.03])] = np.nan
    support = one_of(rng, ["auto", "auto", binary_dilation(x != 0, iterations=2)])
    fit = ff.phase_retrieval(ff.FarField(x.shape), intensity=y, support=support, threads=1)
    truth = x * np.sqrt(photons / x.size) / np.linalg.norm(x)
    return Outcome(fit, isolated_error(fit.x, truth), fit.error_estimate)


FAMILIES: dict[str, Family] = {
    f"pattern: {plant.__name__}": partial(pattern, plant)
    for plant in (crystal, particles, texture, haze, undersampled, line)
}
