"""Ptychography as an expert writes it in NumPy and SciPy: whole pixels, single precision."""

from collections import deque

import numpy as np
from numpy import ndarray
from scipy import fft

BATCH = 16  # frames that stay in cache together


class Scan:
    def __init__(self, intensity: ndarray, positions: ndarray) -> None:
        self.amplitude = np.sqrt(intensity, dtype=np.float32)
        self.sides = rows, cols = intensity.shape[1:]
        corners = positions.round().astype(int)
        self.shape = tuple(corners.max(0) + self.sides)
        self.windows = [(slice(r, r + rows), slice(c, c + cols)) for r, c in corners]

    def parts(self, x: ndarray) -> tuple[ndarray, ndarray]:
        """Views of the object and the probe."""
        image, probe = np.split(x, [np.prod(self.shape)])
        return image.reshape(self.shape), probe.reshape(self.sides)

    def residuals(self, waves: ndarray, frames: int | slice) -> tuple[ndarray, float]:
        """The gradient of the amplitude loss in the exit waves, and that loss."""
        options = {"norm": "ortho", "overwrite_x": True, "workers": -1 if waves.ndim > 2 else 1}
        spectra = fft.fft2(waves, **options)
        size = np.abs(spectra)
        excess = size - self.amplitude[frames]
        loss = float(np.dot(excess.ravel(), excess.ravel())) / 2
        size += 1e-12
        excess /= size
        spectra *= excess
        return fft.ifft2(spectra, **options), loss

    def step_frame_by_frame(self, x: ndarray, order: ndarray) -> None:
        image, probe = self.parts(x)
        for k in order:
            seen = image[self.windows[k]]
            back, _ = self.residuals(seen * probe, k)
            power = np.abs(probe) ** 2
            weight = probe.conj() / (0.9 * power + 0.1 * power.max())
            probe -= back * seen.conj() / np.abs(seen).max() ** 2
            seen -= back * weight

    def gradient(self, x: ndarray) -> tuple[float, ndarray]:
        image, probe = self.parts(x)
        total, slope = 0.0, np.zeros_like(x)
        in_image, in_probe = self.parts(slope)
        for start in range(0, len(self.windows), BATCH):
            frames = slice(start, start + BATCH)
            seen = np.array([image[window] for window in self.windows[frames]])
            back, loss = self.residuals(seen * probe, frames)
            total += loss
            in_probe += np.einsum("kij,kij->ij", seen.conj(), back)
            back *= probe.conj()
            for window, term in zip(self.windows[frames], back, strict=True):
                in_image[window] += term
        return total, slope

    def inverse_light(self, x: ndarray) -> ndarray:
        image, probe = self.parts(np.abs(x) ** 2)
        light = np.zeros(x.shape, np.float32)
        on_image, on_probe = self.parts(light)
        for window in self.windows:
            on_image[window] += probe
            on_probe += image[window]
        for part in (on_image, on_probe):
            part += 0.03 * part.max()
        return 1 / light


def real_dot(a: ndarray, b: ndarray) -> float:
    return float(np.dot(a.view(np.float32), b.view(np.float32)))


def lbfgs_direction(slope: ndarray, history: deque, diagonal: ndarray) -> ndarray:
    direction, weights = -slope, []
    for step, change, curvature in reversed(history):
        weights.append(real_dot(step, direction) / curvature)
        direction -= weights[-1] * change
    direction *= diagonal
    if history:
        _, change, curvature = history[-1]
        direction *= curvature / real_dot(change, diagonal * change)
    for step, change, curvature in history:
        direction += (weights.pop() - real_dot(change, direction) / curvature) * step
    return direction


def ptychography_expert(
    intensity: ndarray, positions: ndarray, probe: ndarray, passes: int
) -> ndarray:
    """Five passes of a step for each frame, then L-BFGS scaled by the illumination."""
    scan, rng = Scan(intensity, positions), np.random.default_rng(0)
    power = intensity.sum(dtype=float) / len(intensity)
    start = [np.ones(np.prod(scan.shape)), probe.ravel() * np.sqrt(power) / np.linalg.norm(probe)]
    x = np.concatenate(start, dtype=np.complex64)
    for _ in range(5):
        scan.step_frame_by_frame(x, rng.permutation(len(intensity)))
    loss, slope = scan.gradient(x)
    history: deque = deque(maxlen=6)
    length = 1.0
    for done in range(6, passes):
        if done % 10 == 6:
            diagonal = scan.inverse_light(x)
        step = length * lbfgs_direction(slope, history, diagonal)
        new_loss, new_slope = scan.gradient(x + step)
        if new_loss > loss:
            length /= 3
            continue
        change = new_slope - slope
        if (curvature := real_dot(step, change)) > 0:
            history.append((step, change, curvature))
        x, loss, slope, length = x + step, new_loss, new_slope, 1.0
    return scan.parts(x)[0]
