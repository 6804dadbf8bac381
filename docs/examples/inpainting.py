"""Restores a colour photograph from a fifth of its values, as a tensor with three axes.

The photograph is NASA's, and is in the public domain.
"""

import time

import factorflow as ff
import imageio.v3 as iio
import numpy as np
from skimage.data import astronaut


def main() -> None:
    photograph = astronaut()[:256, 100:356]
    seen = np.random.default_rng(0).random(photograph.shape) < 0.2

    start = time.perf_counter()
    fit = ff.tensor_completion(photograph, observed=seen)
    print(f"{fit} in {time.perf_counter() - start:.2f} s: {fit.message}")

    restored = np.where(seen, photograph, fit.to_dense().clip(0, 255))
    error = np.sqrt(np.mean((restored - photograph) ** 2))
    print(f"PSNR {20 * np.log10(255 / error):.1f} dB")
    panels = np.hstack([photograph * seen, restored.round(), photograph])
    iio.imwrite("inpainting.png", panels.astype(np.uint8))


if __name__ == "__main__":
    main()
