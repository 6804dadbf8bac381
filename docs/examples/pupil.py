"""Recovers a microscope's pupil from a through-focus TIFF stack of one bead. Lengths are in nm."""

import argparse

import factorflow as ff
import matplotlib.pyplot as plt
import numpy as np
import tifffile
from scipy.optimize import minimize


def read_planes(path: str, channel: int | None) -> np.ndarray:
    """Planes x rows x columns. A stack that was written page by page is a series for each page."""
    with tifffile.TiffFile(path) as file:
        stack = np.stack([series.asarray() for series in file.series])
        axes = "I" + file.series[0].axes
    # Writers call the planes channels unless told otherwise, so a long axis is taken for planes.
    colours = [k for k, axis in enumerate(axes) if axis in "CS" and 1 < stack.shape[k] <= 4]
    shape = np.squeeze(stack).shape
    if len(shape) - len(colours) != 3 or len(colours) > 1:
        raise ValueError(
            f"its shape is {shape}{', in colour or channels' if colours else ''}; "
            "expected one stack of planes x rows x columns, with a page for each plane"
        )
    if colours:
        count = stack.shape[colours[0]]
        if channel not in range(count):
            raise ValueError(f"it has {count} channels; choose one with --channel, from 0")
        stack = stack.take(channel, colours[0])
    return np.squeeze(stack).astype(float)


def centred_intensities(stack: np.ndarray, side: int) -> tuple[np.ndarray, int]:
    """A crop with the bead at index 0, and the focal plane."""
    # Neighbouring planes must agree, so that a hot pixel or a cosmic ray is not taken for the bead.
    signal = stack - np.median(stack, axis=(1, 2), keepdims=True)
    steady = np.minimum(signal, np.maximum(np.roll(signal, 1, 1), np.roll(signal, 1, 2)))
    plane, row, col = np.unravel_index(steady.argmax(), stack.shape)
    side = min(side, *stack.shape[1:])
    rows, cols = (centre + np.fft.ifftshift(np.arange(side) - side // 2) for centre in (row, col))
    padded = np.pad(stack, ((0, 0), (0, side), (0, side)), constant_values=np.nan)
    return padded[:, rows[:, None], cols], int(plane)


def zernike_terms(pupil: np.ndarray, r: np.ndarray, angle: np.ndarray) -> dict[str, float]:
    """The main aberrations in Noll's normalisation, from the pupil at those polar coordinates."""
    terms = {
        "tilt across": 2 * r * np.cos(angle),
        "tilt down": 2 * r * np.sin(angle),
        "defocus": 3**0.5 * (2 * r**2 - 1),
        "astigmatism": 6**0.5 * r**2 * np.cos(2 * angle),
        "oblique astigmatism": 6**0.5 * r**2 * np.sin(2 * angle),
        "coma across": 8**0.5 * (3 * r**3 - 2 * r) * np.cos(angle),
        "coma down": 8**0.5 * (3 * r**3 - 2 * r) * np.sin(angle),
        "spherical": 5**0.5 * (6 * r**4 - 6 * r**2 + 1),
    }
    basis = 2 * np.pi * np.array(list(terms.values())).T

    def blur(waves: np.ndarray) -> float:
        """Less the Strehl amplitude once those terms are corrected, which needs no unwrapping."""
        return -abs(pupil @ np.exp(-1j * basis @ waves)) / abs(pupil).sum()

    return dict(zip(terms, minimize(blur, np.zeros(len(terms))).x, strict=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path")
    parser.add_argument("--channel", type=int, help="which to use, if there are several")
    parser.add_argument("--wavelength", type=float, default=520)
    parser.add_argument("--na", type=float, default=0.85, help="numerical aperture")
    parser.add_argument("--index", type=float, default=1.0, help="refractive index of the medium")
    parser.add_argument("--pixel", type=float, default=130)
    parser.add_argument("--step", type=float, default=300, help="between planes")
    parser.add_argument("--side", type=int, default=128, help="of the crop, in pixels")
    parser.add_argument("--output", default="pupil.png")
    args = parser.parse_args()

    try:
        stack = read_planes(args.path, args.channel)
    except (OSError, ValueError) as error:
        parser.error(f"cannot use {args.path}: {error}")
    intensity, focus = centred_intensities(stack, args.side)

    # Defocus is a phase mask on the pupil, and the aperture is where the masks are not zero.
    k = np.fft.fftfreq(intensity.shape[1], args.pixel)
    k2 = k[:, None] ** 2 + k**2
    aperture = k2 <= (args.na / args.wavelength) ** 2
    depth = args.step * (np.arange(len(stack)) - focus)[:, None, None]
    axial = np.sqrt(np.maximum((args.index / args.wavelength) ** 2 - k2, 0))
    operator = ff.CodedDiffraction(aperture * np.exp(2j * np.pi * axial * depth))
    fit = ff.phase_retrieval(operator, intensity=intensity, noise="amplitude")
    print(f"{fit.status}: {fit.message}")
    polar = (k + 1j * k[:, None])[aperture] * args.wavelength / args.na
    for name, waves in zernike_terms(fit.x[aperture], abs(polar), np.angle(polar)).items():
        print(f"{name:>22}: {waves:+.3f} waves RMS")

    figure, axes = plt.subplots(1, 4, figsize=(13, 3.3), layout="constrained")
    inside = np.ix_(*[np.fft.fftshift(aperture.any(0))] * 2)
    pupil = np.fft.fftshift(np.where(aperture, fit.x, np.nan))[inside]
    plane = max(focus - 5, 0)
    measured, model = (
        np.sqrt(np.maximum(intensity[plane] - fit.background, 0)),
        abs(operator @ fit.x)[plane],
    )
    for ax, title, image, colours, top in (
        (axes[0], "pupil amplitude", abs(pupil), "gray", None),
        (axes[1], "pupil phase (rad)", np.angle(pupil), "coolwarm", None),
        (
            axes[2],
            f"plane {plane}, measured",
            np.fft.fftshift(measured),
            "magma",
            np.nanmax(measured),
        ),
        (axes[3], f"plane {plane}, model", np.fft.fftshift(model), "magma", np.nanmax(measured)),
    ):
        figure.colorbar(ax.imshow(image, cmap=colours, vmax=top), shrink=0.8)
        ax.set_title(title)
        ax.set_axis_off()
    figure.savefig(args.output, dpi=80)
    print(f"wrote {args.output}")


if __name__ == "__main__":
    main()
