"""Reconstructs a ptychographic scan, planted or from a CXI file, and writes a picture of it."""

import argparse
import time

import factorflow as ff
import numpy as np
from factorflow import plot

DETECTOR = "entry_1/instrument_1/detector_1"


def reconstruct_file(path: str, focus: float | None) -> tuple[ff.PtychographyFit, float]:
    """The fit, and the size of its pixels in metres. The frames are streamed from the file."""
    import h5py

    with h5py.File(path) as file:
        detector = file[DETECTOR]
        frames = detector["data"]
        observed = detector["mask"][()] == 0 if "mask" in detector else None
        distance = float(detector["distance"][()])
        pitch = np.array([float(detector[f"{axis}_pixel_size"][()]) for axis in "yx"])
        wavelength = float(file["entry_1/instrument_1/source_1/wavelength"][()])
        metres = file["entry_1/sample_1/geometry_1/translation"][:, :2][:, ::-1]
        if focus is None:
            pixel = wavelength * distance / (pitch * frames.shape[1:])
            propagator = None
        else:  # A cone beam acts as a plane wave does at a shorter distance, on finer pixels.
            magnification = (distance + focus) / focus
            pixel = pitch / magnification
            propagator = ff.Fresnel(frames.shape[1:], distance / magnification, wavelength, pixel)
        fit = ff.ptychography(
            metres / pixel, intensity=frames, observed=observed, propagator=propagator
        )
    return fit, pixel.max()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", nargs="?", help="a CXI file; by default, a planted scan")
    parser.add_argument(
        "--focus", type=float, help="for the near field: metres from the focus to the sample"
    )
    parser.add_argument("--output", default="ptychography.png")
    args = parser.parse_args()
    if args.focus is not None and not args.focus > 0:
        parser.error("--focus must be a positive distance")

    start = time.perf_counter()
    if args.path is None:
        scan = ff.synthetic.ptychography(modes=2)
        start = time.perf_counter()
        fit = ff.ptychography(scan.positions, intensity=scan.intensity)
        resolution = f"{fit.resolution:.1f} pixels"
    else:
        try:
            fit, pixel = reconstruct_file(args.path, args.focus)
        except (OSError, KeyError, ValueError) as error:
            parser.error(f"{args.path} is not a scan that this script can read: {error}")
        resolution = f"{1e9 * pixel * fit.resolution:.3g} nm"
    print(f"{fit.status} in {time.perf_counter() - start:.1f} s: {fit.message}")
    print(f"resolution: {resolution}")
    plot.ptychography(fit).savefig(args.output, dpi=80)
    print(f"wrote {args.output}")


if __name__ == "__main__":
    main()
