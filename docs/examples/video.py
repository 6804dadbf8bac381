"""Splits a video from a fixed camera, and writes frame, background and foreground side by side."""

import argparse
import time

import factorflow as ff
import imageio.v3 as iio
import numpy as np


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", help="any video or image stack that imageio reads")
    parser.add_argument("--output", default="separated.gif")
    args = parser.parse_args()

    frames = iio.imread(args.path, index=None)
    if frames.ndim < 3 or (frames.ndim == 3 and frames.shape[2] in (3, 4)):
        parser.error(f"{args.path} has shape {frames.shape}, which is one picture; expected frames")
    if frames.ndim == 4:
        frames = frames[..., :3] if frames.shape[3] >= 3 else frames[..., 0]
    start = time.perf_counter()
    fit = ff.robust_pca(frames)
    print(f"{fit} in {time.perf_counter() - start:.2f} s")

    to_bytes = 1 if frames.dtype == np.uint8 else 255 / np.nanmax(frames)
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
