"""FFTW plans for the core to run."""

import functools
import threading
from typing import Any

_PLANNING = threading.Lock()


@functools.lru_cache(maxsize=8)
def plans(shape: tuple[int, ...], single: bool) -> tuple[Any, Any, int]:
    """Forward and backward plans, and the distance in entries from one line to the next.

    Lines an odd number of cache lines apart do not evict each other. With that, FFTW's estimated
    plans run about as fast as measured ones, cost no planning, and give the same bits every time.
    """
    import pyfftw

    per_cache_line = 8 if single else 4
    pitch = (-(-shape[-1] // per_cache_line) | 1) * per_cache_line
    dtype = "complex64" if single else "complex128"
    # Estimating touches neither array, so they take no real memory.
    near, far = (
        pyfftw.empty_aligned((*shape[:-1], pitch), dtype, n=64)[..., : shape[-1]] for _ in range(2)
    )
    options = {
        "axes": range(len(shape)),
        "flags": ("FFTW_ESTIMATE", "FFTW_DESTROY_INPUT"),
        "threads": 1,
    }
    with _PLANNING:
        return (
            pyfftw.FFTW(near, far, **options),
            pyfftw.FFTW(far, near, direction="FFTW_BACKWARD", **options),
            pitch,
        )
