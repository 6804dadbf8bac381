"""Ptychography in plain NumPy: the frames that a scene gives."""

import numpy as np


def shifted(waves, offset):
    down, across = (
        np.fft.fftfreq(side) * d for side, d in zip(waves.shape[-2:], offset, strict=True)
    )
    return np.fft.ifft2(np.fft.fft2(waves) * np.exp(-2j * np.pi * (down[:, None] + across)))


def patterns(image, probe, positions, transfer=None):
    rows, cols = probe.shape[-2:]
    frames = []
    for position in positions:
        row, col = corner = np.floor(position + 0.5).astype(int)
        waves = shifted(probe, position - corner) * image[row : row + rows, col : col + cols]
        if transfer is None:
            waves = np.fft.fft2(waves, norm="ortho")
        else:  # The detector stays with the probe.
            waves = shifted(np.fft.ifft2(transfer * np.fft.fft2(waves)), corner - position)
        frames.append((abs(waves) ** 2).sum(0))
    return np.array(frames)
