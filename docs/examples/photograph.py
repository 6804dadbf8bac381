"""Recovers a photograph from coded diffraction patterns, and writes a picture of the result."""

import argparse
import time

import factorflow as ff
import matplotlib.pyplot as plt
import numpy as np
from factorflow import plot
from skimage.data import camera


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--masks", type=int, default=12)
    parser.add_argument("--output", default="photograph.png")
    args = parser.parse_args()

    operator, truth, intensity = ff.synthetic.coded_diffraction(camera() / 255, args.masks)
    start = time.perf_counter()
    fit = ff.phase_retrieval(operator, intensity=intensity)
    seconds = time.perf_counter() - start
    error = ff.diagnostics.relative_error(fit.x, truth)
    print(f"{fit.status} in {seconds:.2f} s ({ff.simd_level}), relative error {error:.1e}")

    figure, (pattern, image, history) = plt.subplots(1, 3, figsize=(11, 3.8), layout="constrained")
    pattern.imshow(np.sqrt(np.fft.fftshift(intensity[0])), cmap="magma")
    pattern.set_axis_off()
    pattern.set_title(f"one of {args.masks} patterns")
    plot.complex_image(fit, image).set_title("recovered")
    plot.convergence(fit, history)
    figure.savefig(args.output, dpi=80)
    print(f"wrote {args.output}")


if __name__ == "__main__":
    main()
