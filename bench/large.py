"""Time and memory at sizes where no rival is worth the wait. Each function yields lines."""

import time
from collections.abc import Iterator

import factorflow as ff
import numpy as np
import scipy.sparse as sp
from cases_clicks import ten_million_clicks
from cases_matrices import matrix_error, planted
from cases_tensors import ten_million_tensor_entries
from measure import with_memory
from skimage.data import astronaut


def phase_memory() -> Iterator[str]:
    for dtype in ("complex128", "complex64"):
        A, x, y = ff.synthetic.phase_retrieval(2000, 16_000, complex=True)
        A = A.astype(dtype)
        seconds, extra, fit = with_memory(lambda A=A, y=y: ff.phase_retrieval(A, intensity=y))
        yield (
            f"phase 16000 x 2000 {dtype}: {seconds:.2f} s, "
            f"error {ff.diagnostics.relative_error(fit.x, x):.0e}, "
            f"extra memory {extra / A.nbytes:.2f} of A"
        )


def hundred_million_entries() -> Iterator[str]:
    (U, V), per_row, rng = planted(480_000, 18_000, 10, "float64"), 209, np.random.default_rng(0)
    # One column from each of `per_row` bands of a random order, so that no pair repeats.
    band, order = len(V) // per_row, rng.permutation(len(V)).astype(np.int32)
    cols = rng.integers(band, size=(len(U), per_row), dtype=np.int32) + band * np.arange(
        per_row, dtype=np.int32
    )
    cols += rng.integers(len(V), size=(len(U), 1), dtype=np.int32)
    rows, cols = np.arange(len(U), dtype=np.int32).repeat(per_row), order[cols.ravel() % len(V)]
    Y = sp.coo_array((ff.kernels.sampled_product(U, V, rows, cols), (rows, cols)), (len(U), len(V)))
    seconds, extra, fit = with_memory(lambda: ff.matrix_completion(Y, 10, tol=1e-7))
    yield (
        f"completion 480000 x 18000, {Y.nnz / 1e6:.0f}M entries: {seconds:.1f} s, "
        f"error {matrix_error((U, V))(fit):.0e}, "
        f"{extra / Y.nnz:.1f} extra bytes an entry"
    )


def long_video() -> Iterator[str]:
    background = np.pad(astronaut()[:480, :, 1], ((0, 0), (0, 128)), "reflect") * 0.8 + 20
    frames, rng = np.empty((1000, 480, 640), np.uint8), np.random.default_rng(0)
    light = 1 + 0.05 * np.sin(np.arange(1000) / 50)
    for t, frame in enumerate(frames):
        frame[:] = light[t] * background + 2 * rng.standard_normal(frame.shape, np.float32) + 0.5
        frame[200:320, t % 600 : t % 600 + 40] = 5
    seconds, extra, fit = with_memory(lambda: ff.robust_pca(frames))
    error = np.sqrt(np.mean((fit.right @ fit.left[500] - light[500] * background.ravel()) ** 2))
    yield (
        f"video 1000 x 480 x 640 uint8: {1000 / seconds:.0f} frames a second, "
        f"error {error:.2f} grey levels, "
        f"extra memory {extra / frames.nbytes:.2f} of the clip"
    )


def dask_pass() -> Iterator[str]:
    import dask.array as da
    from distributed import Client, LocalCluster, wait

    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
        ) as cluster,
        Client(cluster),
    ):
        for rows in (8000, 256_000):
            A = (
                da.random.default_rng(0)
                .standard_normal((rows, 1000), chunks=(rows // 8, -1))
                .persist()
            )
            wait(A)
            x = ff.synthetic.normal(1000, rng=1)
            y, start = ff.kernels.matvec(A, x) ** 2, time.perf_counter()
            fit = ff.phase_retrieval(A, intensity=y)
            each = (time.perf_counter() - start) / fit.n_passes
            yield (
                f"Dask, {A.nbytes / 1e9:.2f} GB in 8 chunks on 2 workers: "
                f"{fit.n_passes} passes of {1e3 * each:.0f} ms, "
                f"error {ff.diagnostics.relative_error(fit.x, x):.0e}"
            )


MEASUREMENTS = (
    phase_memory,
    hundred_million_entries,
    long_video,
    dask_pass,
    ten_million_clicks,
    ten_million_tensor_entries,
)
