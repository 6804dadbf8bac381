"""Families for the solvers that return a matrix."""

from functools import partial

import factorflow as ff
import numpy as np
from numpy.random import Generator

from .ingredients import DESIGNS, design, low_rank, one_of, with_noise, with_outliers
from .trial import Family, Outcome, of_array

# How much likelier an entry is to be seen, by its place (down, across) in the unit square.
PATTERNS = {
    "scattered": lambda down, across: np.ones_like(down),
    "popular lines": lambda down, across: 1 / ((down + 0.05) * (across + 0.05)),
    "band": lambda down, across: np.exp(-40 * abs(down - across)),
    "two panels": lambda down, across: np.where((down < 0.5) == (across < 0.5), 1, 0.03),
}


def observed(rng: Generator, pattern: str, shape: tuple[int, ...], count: float) -> np.ndarray:
    odds = PATTERNS[pattern](*(np.indices(shape) / np.reshape(shape, (2, 1, 1)))).ravel()
    places = rng.choice(odds.size, int(min(count, odds.size)), replace=False, p=odds / odds.sum())
    return np.isin(np.arange(odds.size), places).reshape(shape)


def sensing(name: str, rng: Generator) -> Outcome:
    is_complex, rank = one_of(rng, [False, False, True]), one_of(rng, [1, 2])
    rows, cols = rng.integers(4, 13, 2)
    count = one_of(rng, [1.3, 2, 3, 5, 10]) * rank * (rows + cols)
    A = design(rng, name, count, rows * cols, is_complex).reshape(-1, rows, cols)
    M = low_rank(rng, rows, cols, rank, is_complex)
    return of_array(ff.matrix_sensing(A, with_noise(rng, np.tensordot(A, M)), rank, threads=1), M)


def completion(pattern: str, rng: Generator) -> Outcome:
    rank = one_of(rng, [1, 2, 4])
    M = low_rank(rng, *rng.integers(20, 100, 2), rank, one_of(rng, [False, False, False, True]))
    seen = observed(rng, pattern, M.shape, one_of(rng, [1.5, 2.5, 4, 8]) * rank * sum(M.shape))
    given = one_of(rng, [rank, None])
    return of_array(ff.matrix_completion(with_noise(rng, M), given, observed=seen, threads=1), M)


def robust(pattern: str, rng: Generator) -> Outcome:
    rank = one_of(rng, [1, 2, 4])
    M = low_rank(rng, *rng.integers(20, 120, 2), rank, False)
    data = with_outliers(rng, with_noise(rng, M), [0.02, 0.1, 0.2])
    seen = observed(rng, pattern, M.shape, one_of(rng, [1, 1, 0.7]) * M.size)
    return of_array(ff.robust_pca(data, one_of(rng, [rank, None]), observed=seen, threads=1), M)


FAMILIES: dict[str, Family] = {f"sensing: {name}": partial(sensing, name) for name in DESIGNS} | {
    f"{solve.__name__}: {pattern}": partial(solve, pattern)
    for solve in (completion, robust)
    for pattern in PATTERNS
}
