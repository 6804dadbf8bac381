"""Calibrates the transmission matrix of a scattering medium from intensities alone.

Each camera pixel sees `abs(patterns @ row)**2`, so each row of the matrix is one phase retrieval
problem, and all share the patterns. The measurements are simulated here, with photon noise.
"""

import argparse
import time

import factorflow as ff
import numpy as np


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", nargs="?", help="a complex matrix in a .npy file; random if absent")
    parser.add_argument("--photons", type=float, default=1000, help="mean count in a pixel")
    args = parser.parse_args()

    truth = (
        ff.synthetic.normal((400, 128), complex=True) if args.path is None else np.load(args.path)
    )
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
    print(
        f"the focus on pixel {pixel} is {output[pixel] / exact[pixel].mean():.0f} times its usual "
        "light"
    )


if __name__ == "__main__":
    main()
