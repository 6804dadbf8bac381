"""Single far-field patterns, beside shrink-wrap in NumPy."""

from collections.abc import Iterator
from functools import partial

import factorflow as ff
import numpy as np
import scipy.fft
from corpus.patterns import counts, isolated_error
from measure import Case
from scipy.ndimage import gaussian_filter


def shrinkwrap(intensity: np.ndarray, rng: np.random.Generator) -> tuple[float, np.ndarray]:
    """The misfit and the object after 400 steps, of which the last 50 are error reduction."""
    amplitude = np.sqrt(intensity, dtype=np.float32)
    support = np.zeros(amplitude.shape, bool)
    support[tuple(slice(side // 2) for side in amplitude.shape)] = True
    iterate = (support * rng.random(amplitude.shape)).astype(np.complex64)

    def project(x: np.ndarray) -> np.ndarray:
        wave = scipy.fft.fftn(x, workers=-1)
        wave *= amplitude / np.maximum(abs(wave), 1e-20)
        return scipy.fft.ifftn(wave, workers=-1, overwrite_x=True)

    for blur in np.geomspace(2.5, 0.5, 35):
        for _ in range(10):
            projected = project(iterate)
            iterate -= 0.9 * projected
            np.copyto(iterate, projected, where=support)
        modulus = gaussian_filter(abs(projected), blur, mode="wrap")
        support = modulus > 0.2 * np.quantile(modulus[support], 0.95)
    for _ in range(50):
        projected = project(support * projected)
    return float(np.linalg.norm(projected[~support])), support * projected


def best_of_four(intensity: np.ndarray) -> np.ndarray:
    rng = np.random.default_rng(0)
    return min((shrinkwrap(intensity, rng) for _ in range(4)), key=lambda found: found[0])[1]


def patterns(wide: bool) -> Iterator[Case]:
    shapes = [(128, 128), (48, 48, 48)] + ([(135, 150), (512, 512), (32, 64, 90)] if wide else [])
    photons = 1e8
    for shape in shapes:
        x = ff.synthetic.nanocrystal(shape, min(shape) / 5)
        x *= np.sqrt(photons / x.size) / np.linalg.norm(x)
        y = counts(np.random.default_rng(1), x, photons)
        yield Case(
            f"one pattern, {' x '.join(map(str, shape))}",
            partial(ff.phase_retrieval, ff.FarField(shape), intensity=y, support="auto"),
            {"NumPy shrink-wrap": partial(best_of_four, y)},
            lambda found, x=x: isolated_error(getattr(found, "x", found), x),
        )
