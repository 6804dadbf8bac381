"""Recovers a phase object from inline holograms at four distances, with photon noise."""

import argparse

import factorflow as ff
import matplotlib.pyplot as plt
import numpy as np
from skimage.data import camera


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--photons", type=float, default=1e4, help="in a pixel of each hologram")
    parser.add_argument("--output", default="hologram.png")
    args = parser.parse_args()

    delay = camera()[::4, ::4] / 255
    wave = np.sqrt(args.photons) * np.exp(1j * delay)
    distances = [1e-4, 3e-4, 7e-4, 1.3e-3]
    optics = ff.Fresnel(delay.shape, distances, wavelength=532e-9, pixel=2e-6)
    holograms = np.random.default_rng(0).poisson(abs(optics @ wave) ** 2)

    fit = ff.phase_retrieval(optics, intensity=holograms)
    print(f"{fit.status}: {fit.message}")
    print(f"error {ff.diagnostics.relative_error(fit.x, wave):.2g}")

    figure, axes = plt.subplots(1, 3, figsize=(9.5, 3.1), layout="constrained")
    panels = {
        f"hologram at {1e3 * distances[1]:g} mm": holograms[1],
        "recovered phase (rad)": np.angle(ff.diagnostics.align(fit.x, wave)),
        "true phase (rad)": delay,
    }
    for ax, (title, image) in zip(axes, panels.items(), strict=True):
        figure.colorbar(ax.imshow(image, cmap="gray"), shrink=0.8)
        ax.set_title(title)
        ax.set_axis_off()
    figure.savefig(args.output, dpi=80)
    print(f"wrote {args.output}")


if __name__ == "__main__":
    main()
