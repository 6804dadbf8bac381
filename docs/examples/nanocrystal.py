"""Recovers a nanocrystal from the pattern round one Bragg peak, and draws sections through it."""

import argparse
import time

import factorflow as ff
import imageio.v3 as iio
import matplotlib.pyplot as plt
import numpy as np

MOST_CHANNELS = 4  # An axis no longer than this holds colours or channels, not pixels.
FAINT = 0.15  # Below this share of the largest modulus, the phase is mostly noise.


def planted_peak() -> np.ndarray:
    """Ten million photons from a strained crystal, with a few dead pixels."""
    crystal = ff.synthetic.nanocrystal((48, 48, 48), 10, strain=0.7)
    mean = abs(ff.FarField(crystal.shape, centered=True) @ crystal) ** 2
    rng = np.random.default_rng(0)
    counts = rng.poisson(1e7 * mean / mean.sum()).astype(float)
    counts[:, rng.random(counts.shape[1:]) < 0.005] = np.nan
    return counts


def read_peak(path: str, key: str | None) -> np.ndarray:
    """Intensities in two or three dimensions."""
    is_numpy = path.lower().endswith((".npy", ".npz"))
    content = np.load(path) if is_numpy else iio.imread(path, index=...)
    if not isinstance(content, np.ndarray):
        with content as archive:
            if key not in archive and (key is not None or len(archive) != 1):
                raise ValueError(f"it holds the arrays {archive.files}; choose one with --key")
            content = archive[key or archive.files[0]]
    peak = np.squeeze(content)
    if peak.ndim not in (2, 3) or min(peak.shape) <= MOST_CHANNELS:
        raise ValueError(
            f"its shape is {peak.shape}; expected one pattern, or frames x rows x columns, "
            "without colours or channels"
        )
    if peak.dtype.kind not in "iuf":
        raise ValueError(f"it holds {peak.dtype}; expected real intensities")
    return peak


def sections(volume: np.ndarray) -> list[np.ndarray]:
    """Through the middle, across each axis."""
    if volume.ndim == 2:
        return [volume]
    return [volume.take(side // 2, axis) for axis, side in enumerate(volume.shape)]


def without_ramp(x: np.ndarray) -> np.ndarray:
    """A peak that is off the middle of the detector adds a linear phase, which is not strain."""
    for axis, index in enumerate(np.indices(x.shape, sparse=True)):
        x = x * np.exp(-1j * np.angle(np.vdot(np.roll(x, 1, axis), x)) * index)
    return x * np.exp(-1j * np.angle(x.sum()))


def draw(peak: np.ndarray, x: np.ndarray, path: str) -> None:
    bright = np.argwhere(abs(x) > FAINT * abs(x).max())
    reach = 4 + abs(bright - np.array(x.shape) // 2).max(initial=0)
    crystal = without_ramp(x)[tuple(slice(max(0, n // 2 - reach), n // 2 + reach) for n in x.shape)]
    phase = np.where(abs(crystal) > FAINT * abs(crystal).max(), np.angle(crystal), np.nan)
    columns = [
        ("log10 of 1 + intensity", np.log10(1 + np.maximum(peak, 0.0)), "magma", None),
        ("modulus", abs(crystal) / (abs(crystal).max() or 1), "gray", (0, 1)),
        ("phase (radians)", phase, "twilight_shifted", (-np.pi, np.pi)),
    ]
    rows = len(sections(peak))
    figure, axes = plt.subplots(
        rows, 3, figsize=(8, 0.8 + 2.4 * rows), layout="constrained", squeeze=False
    )
    for column, (title, volume, colours, limits) in zip(axes.T, columns, strict=True):
        for ax, section in zip(column, sections(volume), strict=True):
            image = ax.imshow(section, cmap=colours, clim=limits or (0, np.nanmax(volume)))
            ax.set(xticks=[], yticks=[])
        figure.colorbar(image, ax=column, location="bottom", label=title, shrink=0.85, pad=0.02)
    figure.savefig(path, dpi=80)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "path",
        nargs="?",
        help="a .npy, .npz or TIFF file with the peak in the middle, and NaN for bad pixels; "
        "by default a planted crystal",
    )
    parser.add_argument("--key", help="which array of an .npz file, if it has several")
    parser.add_argument("--output", default="nanocrystal.png")
    args = parser.parse_args()

    try:
        peak = planted_peak() if args.path is None else read_peak(args.path, args.key)
    except (OSError, ValueError, EOFError) as error:
        parser.error(f"cannot use {args.path}: {error}")
    start = time.perf_counter()
    fit = ff.phase_retrieval(ff.FarField(peak.shape, centered=True), intensity=peak, support="auto")
    print(f"{fit.status} in {time.perf_counter() - start:.2f} s: {fit.message}")
    draw(peak, fit.x, args.output)
    print(f"wrote {args.output}")


if __name__ == "__main__":
    main()
