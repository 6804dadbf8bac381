"""FFTW plans for the core to run."""

import contextlib
import functools
import math
import threading
from collections.abc import Iterator
from typing import Any

from .. import _core

_PLANNING = threading.Lock()
_CACHE_LINE = 64
# A transform of fewer entries takes under 0.1 ms, too little to share between threads.
_SHARED_SIZE = 1 << 16


@functools.lru_cache(maxsize=8)
def plans(shape: tuple[int, ...], single: bool, odd_planes: bool = False) -> _core.Fourier:
    """Forward and backward transforms of that shape.

    Lines an odd number of cache lines apart do not evict each other. With that, FFTW's estimated
    plans run about as fast as measured ones, cost no planning, and give the same bits every time.
    With `odd_planes` a plane has an odd number of lines too, and both precisions share a pitch.
    """
    import pyfftw

    dtype, per_cache_line = ("complex64", 8) if single else ("complex128", 4)
    unit = 8 if odd_planes else per_cache_line
    pitch = (-(-shape[-1] // unit) | 1) * unit
    # Estimating touches neither array, so they take no real memory.
    outer = (shape[0], shape[1] | 1) if odd_planes and len(shape) == 3 else shape[:-1]
    padded = [pyfftw.empty_aligned((*outer, pitch), dtype, n=_CACHE_LINE) for _ in range(2)]
    source, target = (array[tuple(map(slice, shape))] for array in padded)
    pieces: list[tuple[Any, Any, int]] = [(source, target, len(shape))]
    if len(shape) > 1 and math.prod(shape) >= _SHARED_SIZE:
        strip = padded[1].reshape(shape[0], -1)[:, :per_cache_line]
        pieces += [(source[0], target[0], len(shape) - 1), (strip, strip, 1)]
    flags = ("FFTW_ESTIMATE", "FFTW_DESTROY_INPUT")
    with _PLANNING, _without_wisdom():
        forward, backward = (
            [pyfftw.FFTW(a, b, range(axes), direction, flags, threads=1) for a, b, axes in pieces]
            for direction in ("FFTW_FORWARD", "FFTW_BACKWARD")
        )
    return _core.Fourier(forward, backward, pitch)


@contextlib.contextmanager
def _without_wisdom() -> Iterator[None]:
    """FFTW prefers any plan that the process has measured, and those differ from run to run."""
    import pyfftw

    wisdom = pyfftw.export_wisdom()
    pyfftw.forget_wisdom()
    try:
        yield
    finally:
        pyfftw.import_wisdom(wisdom)
