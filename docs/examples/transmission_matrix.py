"""Calibrates the transmission matrix of a scattering medium from intensities alone.

Each camera pixel sees `abs(patterns @ row)**2`, so each row of the matrix is one phase retrieval
problem, and all share the patterns. The measurements are simulated here, with photon noise.
"""

import argparse
import time

import factorflow as ff
import numpy as np


def read_matrix(path: str) -> tuple[np.ndarray, np.ndarray]:
    """Camera pixels x input modes, without the pixels that get no light; and those that do."""
    with open(path, "rb") as file:
        matrix = np.lib.format.read_array(file)
    if matrix.ndim != 2 or matrix.dtype.kind not in "iufc":
        raise ValueError(
            f"it holds {matrix.dtype} of shape {matrix.shape}; "
            "expected numbers, camera pixels x input modes"
        )
    if not np.isfinite(matrix).all():
        raise ValueError(f"row {np.isfinite(matrix).all(1).argmin()} holds NaN or an infinity")
    lit = matrix.any(axis=1)
    if not lit.any():
        raise ValueError("all of its entries are zero")
    if not lit.all():
        print(f"left out {np.sum(~lit)} of {len(lit)} pixels, whose rows are zero")
    return matrix[lit].astype(complex), np.flatnonzero(lit)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", nargs="?", help="a complex matrix in a .npy file; random if absent")
    parser.add_argument("--photons", type=float, default=1000, help="mean count in a pixel")
    args = parser.parse_args()

    truth, pixels = ff.synthetic.normal((400, 128), complex=True), np.arange(400)
    if args.path is not None:
        try:
            truth, pixels = read_matrix(args.path)
        except (OSError, ValueError) as error:
            parser.error(f"cannot use {args.path}: {error}")
    rng = np.random.default_rng(1)
    modes = truth.shape[1]
    patterns = np.exp(2j * np.pi * rng.random((8 * modes, modes)))
    exact = abs(truth @ patterns.T) ** 2
    exposure = args.photons / exact.mean()

    start = time.perf_counter()
    fits = ff.phase_retrieval_batch(patterns, intensity=rng.poisson(exposure * exact))
    print(f"{fits} in {time.perf_counter() - start:.2f} s")
    rows = fits.x / np.sqrt(exposure)
    errors = list(map(ff.diagnostics.relative_error, rows, truth))
    print(
        f"median error {np.median(errors):.4f}, estimated as {np.median(fits.error_estimate):.4f}"
    )

    # A row's unknown phase does not matter for focusing: play back its conjugate.
    pixel = fits.error_estimate.argmin()
    output = abs(truth @ np.exp(-1j * np.angle(rows[pixel]))) ** 2
    gain = output[pixel] / exact[pixel].mean()
    print(f"the focus on pixel {pixels[pixel]} is {gain:.0f} times its usual light")


if __name__ == "__main__":
    main()
