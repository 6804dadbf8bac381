"""Benchmarks of completion on awkward patterns, and of how its time grows with the job."""

from collections.abc import Callable, Iterator
from functools import partial

import factorflow as ff
import numpy as np
import scipy.linalg
import scipy.sparse as sp
from cases_matrices import matrix_error, planted, sample
from measure import Case, timed

Job = tuple[object, Callable[[object], float]]  # the input, and the error of a fit


def numpy_varpro(M: np.ndarray, start: np.ndarray, steps: int) -> tuple[np.ndarray, np.ndarray]:
    """Damped variable projection on the rows' factor, with batched solves and one large product."""
    mask, data = 1.0 * ~np.isnan(M), np.nan_to_num(M)
    rows, rank = start.shape

    def solve_columns(U: np.ndarray) -> tuple[np.ndarray, ...]:
        grams = (mask.T @ np.einsum("ia,ib->iab", U, U).reshape(rows, -1)).reshape(-1, rank, rank)
        halves = np.linalg.inv(np.linalg.cholesky(grams + 1e-14 * np.eye(rank)))
        V = np.einsum("jba,jb->ja", halves, np.einsum("jab,jb->ja", halves, data.T @ U))
        return U, V, halves, data - mask * (U @ V.T)

    U, V, halves, residual = solve_columns(np.linalg.qr(start)[0])
    damping = 1e-4
    for _ in range(steps):
        absorbed = (halves @ U.T * mask.T[:, None])[..., None] * V[:, None, None]
        absorbed = absorbed.reshape(-1, rows * rank)
        blocks = np.einsum("ij,ja,jb->iab", mask, V, V, optimize=True) + damping * np.eye(rank)
        normal = scipy.linalg.block_diag(*blocks) - absorbed.T @ absorbed
        move = np.linalg.solve(normal, (residual @ V).ravel()).reshape(rows, rank)
        trial = solve_columns(np.linalg.qr(U + move)[0])
        if np.linalg.norm(trial[3]) < np.linalg.norm(residual):
            U, V, halves, residual = trial
            damping /= 10
        else:
            damping *= 10
    return U, V


def bands(wide: bool) -> Iterator[Case]:
    for rows, cols in [(72, 5000)] + wide * [(72, 320), (200, 2000)]:
        truth = planted(rows, cols, 4, "float64", 10)
        i, j = np.ogrid[:rows, :cols]
        M = np.where(abs(i / rows - j / cols) < 0.1, truth[0] @ truth[1].T, np.nan)
        start = tuple(F + 0.3 * ff.synthetic.normal(F.shape, rng=5) for F in truth)
        ours = partial(ff.matrix_completion, M, 4, method="varpro", init=start)
        yield Case(
            f"varpro on a band {rows} x {cols}",
            ours,
            {"NumPy": partial(numpy_varpro, M, start[0], ours().n_iter)},
            matrix_error(truth),
        )


def power_law(size: int) -> Job:
    """Noisy, of rank 5. Rows and columns are seen with chances that follow Zipf's law."""
    truth, rng = planted(size, size, 5, "float64", 3), np.random.default_rng(0)
    weights = 1 / (np.arange(size) + size / 100)
    places = rng.choice(size, (2, 80 * size), p=weights / weights.sum())
    i, j = np.divmod(np.unique(places[0] * size + places[1]), size)
    values = ff.kernels.sampled_product(*truth, i, j) + 0.2 * rng.standard_normal(len(i))
    return sp.coo_array((values, (i, j)), (size, size)), matrix_error(truth)


def high_rank(rank: int, rows: int) -> Job:
    """Exact, with 5 * rank columns, of which a row holds 70%."""
    truth = planted(rows, 5 * rank, rank, "float64", 3)
    return sample(*truth, int(3.5 * rank * rows)), matrix_error(truth)


def table(rows: int) -> Job:
    """Of 250 columns and no low rank, with a tenth hidden."""
    mixing = ff.synthetic.normal((250, 250), rng=1) / np.sqrt(np.arange(1, 251))
    records = ff.synthetic.normal((rows, 250), rng=2)
    return ff.synthetic.hide_entries(records @ mixing.T, 0.1), matrix_error((records, mixing))


GROWING: dict[str, tuple[Callable[[int], Job], int]] = {
    "noisy power-law sampling": (power_law, 5000),
    "rank 50": (partial(high_rank, 50), 500),
    "rank 100": (partial(high_rank, 100), 600),
    "rank 200": (partial(high_rank, 200), 1000),
    "250-column table": (table, 2500),
}


def completion_growth(names: tuple[str, ...] = tuple(GROWING)) -> Iterator[str]:
    """Each job, with no rank given, at one number of rows and at ten times that."""
    for name in names:
        make, rows = GROWING[name]
        times = []
        for size in (rows, 10 * rows):
            M, error = make(size)
            seconds, fit = timed(partial(ff.matrix_completion, M), 1)
            times.append(seconds)
            yield (
                f"completion, {name}, {size} rows: {seconds:.2f} s, {fit.n_passes:.0f} passes, "
                f"rank {fit.rank}, error {error(fit):.2g}, {fit.status}"
            )
        yield f"completion, {name}: ten times the job takes {times[1] / times[0]:.1f} times as long"
