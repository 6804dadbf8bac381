"""The frames of a scan: in memory, in a file that is streamed, or on Dask's workers."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from .. import _core
from .._base import checks
from .._base.checks import Array
from .diffraction import optics_of

_BATCH_BYTES = 1 << 26  # of frames read at a time


class FrameSource:
    """A stack of frames, read in its own type, and the pixels of it that were observed."""

    def __init__(self, intensity: Any, observed: Any) -> None:
        is_lazy = all(hasattr(intensity, name) for name in ("shape", "dtype", "chunks"))
        if checks.is_instance(intensity, "xarray", "DataArray"):
            intensity = intensity.data
        if not is_lazy and not isinstance(intensity, np.ndarray):
            intensity = checks.numbers("intensity", intensity, real=True)
        if np.dtype(intensity.dtype).kind not in "biuf":
            raise TypeError(f"intensity has dtype {intensity.dtype}; expected real numbers")
        self.shape: tuple[int, ...] = tuple(intensity.shape)
        if len(self.shape) != 3 or not (self.shape[0] >= 1 and min(self.shape[1:]) >= 2):
            raise ValueError(
                f"intensity has shape {self.shape}; expected (frames, rows, columns), with at "
                "least 2 rows and 2 columns"
            )
        self._intensity = intensity
        self._observed: Array | None = None
        self.valid = np.ones(self.shape[1:], bool)
        if observed is not None:
            mask = checks.boolean_mask("observed", observed, self.shape)
            if mask.strides[0] == 0:
                self.valid = mask[0].copy()
            else:
                self._observed = mask

    def solve(
        self, transfer: Array | None, request: _core.PtychographyRequest, settings: _core.Settings
    ) -> _core.PtychographyResult:
        count, *sides = self.shape
        batch = max(1, _BATCH_BYTES // (math.prod(sides) * self._intensity.dtype.itemsize))
        source: Any = self
        bounds: list[int] = []
        if checks.is_instance(self._intensity, "dask.array", "Array"):
            source = _Chunked(self._intensity, self._observed, transfer)
            bounds = source.bounds
        elif count <= batch or _lies_ready(self._intensity):
            source = _block(self._intensity[:], self._observed)
        optics = optics_of(self.shape[1:], transfer)
        return _core.solve_ptychography(optics, source, batch, bounds, request, settings)

    def take(self, indices: Array) -> _core.FrameBlock:
        """Those frames, which ascend."""
        runs = np.split(indices, np.flatnonzero(np.diff(indices) > 1) + 1)
        parts = [self._intensity[int(run[0]) : int(run[-1]) + 1] for run in runs]
        observed = None if self._observed is None else self._observed[indices]
        return _block(_joined(parts), observed)


class _Chunked:
    """A Dask array. Each pass is one task a chunk; only the scene's parts and their sums travel."""

    def __init__(self, array: Any, observed: Array | None, transfer: Array | None) -> None:
        from .dask import Chunks

        self._chunks = Chunks("intensity", array)
        self._observed = observed
        self._transfer = transfer
        self.bounds: list[int] = np.unique(np.cumsum((0, *array.chunks[0]))).tolist()

    def _observed_at(self, frames: Any) -> Array | None:
        return None if self._observed is None else self._observed[frames]

    def take(self, indices: Array) -> _core.FrameBlock:
        def within(rows: slice) -> tuple[Array]:
            return (indices[(rows.start <= indices) & (indices < rows.stop)] - rows.start,)

        parts = [part for _, part in self._chunks.map(_pick, within)]
        return _block(_joined(parts), self._observed_at(indices))

    def sweep(self, jobs: list[_core.ChunkPass]) -> list[_core.ScanTally]:
        def arguments(rows: slice) -> tuple[Any, ...]:
            return self._observed_at(rows), self._transfer, jobs[self.bounds.index(rows.start)]

        return [tally for _, tally in self._chunks.map(_sweep, arguments)]


def _joined(parts: list[Any]) -> Any:
    """With their masks, if they have any."""
    return parts[0] if len(parts) == 1 else np.ma.concatenate(parts)  # type: ignore[no-untyped-call]


def _pick(chunk: Array, indices: Array) -> Array:
    return chunk[indices]


def _sweep(
    chunk: Array, observed: Array | None, transfer: Array | None, job: _core.ChunkPass
) -> _core.ScanTally:
    from .dask import one_thread

    optics = optics_of(chunk.shape[1:], transfer)
    return _core.sweep_chunk(optics, job, _block(chunk, observed), one_thread())


def _lies_ready(values: Any) -> bool:
    """Whether the core can read an array or a memory map where it lies."""
    return (
        isinstance(values, np.ndarray)
        and values.dtype == _read_as(values.dtype)
        and values.flags.aligned
        and values[0].flags.c_contiguous
    )


def _read_as(dtype: np.dtype[Any]) -> np.dtype[Any]:
    if dtype.kind == "f":
        return checks.computed_dtype(dtype.newbyteorder("="))
    return np.dtype(np.uint8) if dtype.kind == "b" else dtype.newbyteorder("=")


def _block(values: Any, observed: Array | None) -> _core.FrameBlock:
    if np.ma.is_masked(values):
        observed = ~values.mask if observed is None else observed & ~values.mask
    values = np.asarray(values)
    if not _lies_ready(values):
        values = np.array(values, _read_as(values.dtype), order="C")
    return _core.FrameBlock(values, None if observed is None else np.ascontiguousarray(observed))
