"""Ptychography: whole solves, the cost of one pass, and large scans."""

import time
from collections.abc import Iterator
from functools import partial

import factorflow as ff
import numpy as np
import numpy_imaging as baseline
import peers
import peers_imaging
import pyfftw
from measure import Case, timed, with_memory


def planted(
    frames: int, side: int, whole_pixels: bool = True, **options: float
) -> ff.synthetic.Scan:
    scan = ff.synthetic.ptychography(frames, side, whole_pixels=whole_pixels, **options)
    return scan._replace(intensity=scan.intensity.astype(np.uint16))


def rough(probe: np.ndarray) -> np.ndarray:
    """What a user knows of the beam: its aperture, and its defocus to within a fifth."""
    k2 = np.add.outer(*[np.fft.fftfreq(side) ** 2 for side in probe.shape[1:]])
    defocus = 0.8 * np.pi / 4 * probe.shape[-1] / 0.22
    return np.fft.fftshift(np.fft.ifft2(abs(np.fft.fft2(probe[0])) * np.exp(1j * defocus * k2)))


def ptychography(wide: bool) -> Iterator[Case]:
    """The rivals run for a fixed number of passes. Where their error is larger, they need more."""
    for frames, side, photons in [(400, 128, 1e6)] + wide * [(900, 64, 1e5), (200, 150, 1e7)]:
        scan = planted(frames, side, photons=photons)
        given = scan.intensity, scan.positions, rough(scan.probe)
        rivals = {"NumPy L-BFGS": partial(baseline.ptychography_expert, *given, 60)}
        if side == 128:
            rivals |= peers.installed(
                ptychi=partial(peers_imaging.ptychi, *given, 40),
                cdtools=partial(peers_imaging.cdtools, *given, 40),
            )
        yield Case(
            f"ptychography {frames} x {side} x {side}",
            partial(ff.ptychography, scan.positions, intensity=scan.intensity, probe=given[2]),
            rivals,
            lambda found, scan=scan: ff.synthetic.scan_error(getattr(found, "object", found), scan),
        )


def ptychography_pass() -> Iterator[str]:
    """An iteration of the descent on one thread, beside a measured plan's transforms in cache."""
    plan = pyfftw.builders.fft2(np.ones((128, 128), np.complex64), planner_effort="FFTW_MEASURE")
    one_transform = timed(lambda: [plan.execute() for _ in range(100)], 0.3)[0] / 100
    for label, whole_pixels, transforms in (("whole pixels", True, 2), ("fractions", False, 4)):
        scan, stamps = planted(400, 128, whole_pixels), []
        ff.ptychography(
            scan.positions,
            intensity=scan.intensity,
            probe=rough(scan.probe),
            threads=1,
            callback=lambda step, stamps=stamps: (
                stamps.append(time.perf_counter()) or step.n_iter == 12
            ),
        )
        seconds = np.median(np.diff(stamps[3:]))
        yield (
            f"ptychography iteration, {label}: {1e3 * seconds:.1f} ms, "
            f"{seconds / (400 * transforms * one_transform):.2f} times its transforms"
        )


def long_scans(counts: tuple[int, ...] = (2500, 10_000)) -> Iterator[str]:
    for overlap in (0.7, 0.85):
        for frames in counts:
            scan = planted(frames, 128, overlap=overlap)
            seconds, extra, fit = with_memory(
                partial(ff.ptychography, scan.positions, intensity=scan.intensity)
            )
            yield (
                f"ptychography {frames} x 128 x 128, overlap {overlap}: {fit.status} in "
                f"{seconds:.1f} s, {1e3 * seconds / frames:.2f} ms a frame, error "
                f"{ff.synthetic.scan_error(fit.object, scan):.3f}, extra memory "
                f"{extra / scan.intensity.nbytes:.2f} of the data"
            )


MEASUREMENTS = (ptychography_pass, long_scans)
