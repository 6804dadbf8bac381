"""Comparing two complex images that may differ by a shift, a phase ramp and a factor."""

import numpy as np

from .checks import Array


def registered_error(found: Array, truth: Array, where: Array) -> float:
    """Relative to the truth, over the pixels `where`. The two may differ in shape."""
    found = _moved_onto(found.astype(complex), truth, where)
    place = np.indices(truth.shape)
    peaks = abs(np.fft.fft2(where * truth * found.conj(), [4 * side for side in truth.shape]))
    slope = np.divide(np.unravel_index(peaks.argmax(), peaks.shape), peaks.shape)
    found = found * np.exp(2j * np.pi * np.tensordot(slope, place, 1))
    rates = 2j * np.pi * np.array(np.meshgrid(*map(np.fft.fftfreq, truth.shape), indexing="ij"))
    for _ in range(4):  # Gauss-Newton steps on what is left of the shift and the ramp
        found = _scaled_to(found, truth, where)
        spectrum = np.fft.fft2(found)
        moves = np.array([*np.fft.ifft2(rates * spectrum), *(1j * place * found), 1j * found])
        moves, miss = moves[:, where], (truth - found)[where]
        step = np.linalg.lstsq((moves.conj() @ moves.T).real, (moves.conj() @ miss).real, 1e-14)[0]
        found = np.fft.ifft2(spectrum * np.exp(np.tensordot(step[:2], rates, 1)))
        found *= np.exp(1j * np.tensordot(step[2:4], place, 1))
    found = _scaled_to(found, truth, where)
    return float(np.linalg.norm((found - truth)[where]) / np.linalg.norm(truth[where]))


def _moved_onto(found: Array, truth: Array, where: Array) -> Array:
    """To the nearest pixel, by the correlation of the moduli, with its edges repeated."""
    size = np.maximum(found.shape, truth.shape).tolist()
    modulus = abs(found)
    level = np.median(modulus)
    contrasts = where * (abs(truth) - abs(truth)[where].mean()), modulus.clip(0, 2 * level) - level
    wanted, given = (np.fft.rfft2(contrast, size) for contrast in contrasts)
    match = np.fft.irfft2(given * wanted.conj(), size)
    peak = np.unravel_index(match.argmax(), match.shape)
    lines = (
        (np.arange(side) + (shift + period // 2) % period - period // 2).clip(0, limit - 1)
        for side, shift, period, limit in zip(truth.shape, peak, size, found.shape, strict=True)
    )
    return np.asarray(found[np.ix_(*lines)])


def _scaled_to(found: Array, truth: Array, where: Array) -> Array:
    power = np.vdot(found[where], found[where]).real or 1.0
    return np.asarray(found * (np.vdot(found[where], truth[where]) / power))
