"""Splits a video from a fixed camera, and writes frame, background and foreground side by side."""

import argparse
import time

import factorflow as ff
import imageio.v3 as iio
import numpy as np

MOST_CHANNELS = 4  # An axis no longer than this holds colours or channels, not frames or pixels.


def read_frames(path: str, channel: int | None) -> np.ndarray:
    """Frames x rows x columns, and then red, green and blue if the clip has them."""
    is_numpy = path.lower().endswith(".npy")
    clip = np.squeeze(np.load(path) if is_numpy else iio.imread(path, index=...))
    short = [axis for axis, size in enumerate(clip.shape) if size <= MOST_CHANNELS]
    if clip.ndim - len(short) != 3 or len(short) > 1:
        found = "one picture" if clip.ndim - len(short) < 3 else "more than one clip"
        raise ValueError(
            f"its shape is {clip.shape}, which is {found}; "
            f"expected {MOST_CHANNELS + 1} or more frames x rows x columns"
        )
    if clip.dtype.kind not in "biuf":
        raise ValueError(f"it holds {clip.dtype}; expected real numbers")
    if not short:
        return clip
    count = clip.shape[short[0]]
    if short == [3] and count >= 3 and channel is None:
        return clip[..., :3]
    if channel not in range(count):
        raise ValueError(
            f"its shape is {clip.shape}, with {count} channels; "
            f"choose one with --channel, from 0 to {count - 1}"
        )
    return clip.take(channel, short[0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", help="a .npy file, or any video or stack that imageio reads")
    parser.add_argument("--channel", type=int, help="which to use, if there are several")
    parser.add_argument("--output", default="separated.gif")
    args = parser.parse_args()

    try:
        frames = read_frames(args.path, args.channel)
    except (OSError, ValueError, EOFError) as error:
        parser.error(f"cannot use {args.path}: {error}")
    start = time.perf_counter()
    fit = ff.robust_pca(frames)
    print(f"{fit} in {time.perf_counter() - start:.2f} s")

    to_bytes = 1 if frames.dtype == np.uint8 else 255 / (np.nanmax(frames) or 1)
    panels = []
    for index, frame in enumerate(frames):
        background = (fit.right @ fit.left[index]).reshape(frame.shape)
        foreground = fit.outliers[[index]].toarray().reshape(frame.shape)
        panel = np.hstack([frame, background, abs(foreground)]) * to_bytes
        panels.append(np.nan_to_num(panel).clip(0, 255).round().astype(np.uint8))
    iio.imwrite(args.output, np.array(panels))
    print(f"wrote {args.output}")


if __name__ == "__main__":
    main()
