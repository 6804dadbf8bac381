"""Tensor completion beside TensorLy and a nuclear-norm method. The error is over the gaps."""

from collections.abc import Callable, Iterator
from functools import partial

import factorflow as ff
import numpy as np
import scipy.sparse as sp
from measure import Case, with_memory
from numpy import ndarray
from peers import installed
from skimage.data import astronaut


def nuclear_norm(T: ndarray, seen: ndarray, steps: int = 100) -> ndarray:
    """The least sum of the unfoldings' nuclear norms, by ADMM (Liu, Musialski, Wonka and Ye, 2013).

    Singular values come from the Gram matrix of the short side, which is far quicker than an SVD.
    """
    estimate = np.where(seen, T, T[seen].mean())
    duals = np.zeros((T.ndim, *T.shape))
    threshold = 0.1 * np.linalg.norm(estimate)
    for _ in range(steps):
        parts = np.empty_like(duals)
        for axis, dual in enumerate(duals):
            moved = np.moveaxis(estimate + dual, axis, 0)
            unfolded = moved.reshape(len(moved), -1)
            squares, vectors = np.linalg.eigh(unfolded @ unfolded.T)
            kept = squares > threshold**2
            basis = vectors[:, kept]
            shrunk = basis * (1 - threshold / np.sqrt(squares[kept])) @ (basis.T @ unfolded)
            parts[axis] = np.moveaxis(shrunk.reshape(moved.shape), 0, axis)
        estimate = np.where(seen, T, (parts - duals).mean(0))
        duals = (duals + estimate - parts) / 1.05
        threshold /= 1.05
    return estimate


def tensorly(T: ndarray, seen: ndarray, rank: int, steps: int) -> ndarray:
    import tensorly as peer

    data = np.where(seen, T, T[seen].mean())
    fit = peer.decomposition.parafac(data, rank, steps, mask=seen, tol=1e-12, random_state=0)
    return peer.cp_to_tensor(fit)


def traffic(
    rng: np.random.Generator, places: int = 80, days: int = 25, slots: int = 108
) -> ndarray:
    """Counts with daily peaks, a weekly period, and a slowly varying excess at each place."""
    hours = np.linspace(0, 1, slots)
    peaks = np.exp(-(((hours - np.linspace(0.1, 0.9, 6)[:, None]) / 0.08) ** 2))
    weekly = rng.gamma(4, 0.25, (7, 6))[np.arange(days) % 7]
    rates = np.einsum("ir,jr,rk->ijk", rng.gamma(1, 100, (places, 6)), weekly, peaks) + 5
    excess = rng.normal(0, 0.02, rates.shape).cumsum(2)
    return rng.poisson(rates * np.exp(excess)).astype(float)


def gap_error(T: ndarray, seen: ndarray) -> Callable[[ndarray], float]:
    return lambda estimate: np.linalg.norm((estimate - T)[~seen]) / np.linalg.norm(T[~seen])


def ours(T: ndarray, seen: ndarray) -> ndarray:
    return ff.tensor_completion(T, observed=seen).to_dense()


def tensors(wide: bool) -> Iterator[Case]:
    rng = np.random.default_rng(0)
    exact = np.einsum("ir,jr,kr->ijk", *rng.normal(size=(3, 60, 4)))
    counts, photograph = traffic(rng), astronaut()[:256, 100:356].astype(float)
    # The tensor, the shape of a draw for its gaps, the share seen, and TensorLy's rank and steps.
    problems = {
        "exact 60 x 60 x 60, rank 4, 10% seen": (exact, exact.shape, 0.1, 4, 1000),
        "simulated traffic, 30% seen": (counts, counts.shape, 0.3, 20, 200),
        "photograph, 20% seen": (photograph, photograph.shape, 0.2, 30, 200),
    }
    if wide:
        problems["simulated traffic, 70% of days"] = (counts, (80, 25, 1), 0.7, 10, 200)
    for name, (T, draws, share, rank, steps) in problems.items():
        seen = np.broadcast_to(rng.random(draws) < share, T.shape)
        rivals = {"NumPy nuclear norm": partial(nuclear_norm, T, seen)}
        rivals |= installed(tensorly=partial(tensorly, T, seen, rank, steps))
        yield Case(f"tensor, {name}", partial(ours, T, seen), rivals, gap_error(T, seen))


def ten_million_tensor_entries() -> Iterator[str]:
    rng = np.random.default_rng(0)
    for size, count in ((500, 10**6), (2000, 10**7)):
        factors = rng.normal(size=(3, size, 8))
        cells = np.unravel_index(rng.choice(size**3, count + 10_000, replace=False), (size,) * 3)
        values = sum(
            a[cells[0]] * b[cells[1]] * c[cells[2]] for a, b, c in factors.transpose(2, 0, 1)
        )
        T = sp.coo_array((values[:count], [index[:count] for index in cells]), (size,) * 3)
        seconds, extra, fit = with_memory(partial(ff.tensor_completion, T))
        miss = fit.predict(*(index[count:] for index in cells)) - values[count:]
        yield (
            f"tensor {size}^3 of rank 8, {count / 1e6:.0f}M entries, no rank: {seconds:.1f} s, "
            f"{fit.n_passes} passes, "
            f"error {np.linalg.norm(miss) / np.linalg.norm(values[count:]):.0e}, "
            f"{extra / count:.0f} extra bytes an entry"
        )
