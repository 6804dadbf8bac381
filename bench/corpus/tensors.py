"""Families for tensor completion: sums of outer products, by the pattern of their gaps."""

import functools

import factorflow as ff
import numpy as np
from numpy.random import Generator

from .ingredients import one_of, with_noise
from .trial import Family, Outcome, of_array


def outer_products(rng: Generator, shape: tuple[int, ...], rank: int) -> np.ndarray:
    """Of equal or falling sizes, with factors that are independent or alike."""
    common = one_of(rng, [0, 0, 1, 3])
    factors = [rng.normal(size=(n, rank)) + common * rng.normal(size=(n, 1)) for n in shape]
    sizes = np.geomspace(1, one_of(rng, [1, 1, 0.03]), rank)
    return sum(
        size * functools.reduce(np.multiply.outer, [factor[:, k] for factor in factors])
        for k, size in enumerate(sizes)
    )


# A draw for each cell; those with the lowest are seen. `place` holds its coordinates, from 0 to 1.
PATTERNS = {
    "scattered": lambda rng, place: rng.random(place.shape[1:]),
    "popular slices": lambda rng, place: rng.random(place.shape[1:]) * (place + 0.1).prod(0),
    "fibres": lambda rng, place: np.maximum(
        rng.random((*place.shape[1:-1], 1)), 0.5 * rng.random(place.shape[1:])
    ),
    "two panels": lambda rng, place: (
        rng.random(place.shape[1:]) * np.where((place[0] < 0.5) == (place[1] < 0.5), 1, 30)
    ),
}


def tensor(pattern: str, rng: Generator) -> Outcome:
    rank = one_of(rng, [1, 2, 4])
    shape = tuple(
        one_of(rng, [rng.integers(8, 36, 3), rng.integers(8, 36, 3), rng.integers(5, 14, 4)])
    )
    T = outer_products(rng, shape, rank)
    place = np.indices(shape) / np.reshape(shape, (-1,) + (1,) * len(shape))
    draws = PATTERNS[pattern](rng, place)
    share = min(0.8, one_of(rng, [2, 4, 8, 20]) * rank * sum(shape) / T.size)
    seen = draws <= np.quantile(draws, share)
    given = one_of(rng, [rank, None])
    return of_array(ff.tensor_completion(with_noise(rng, T), given, observed=seen, threads=1), T)


FAMILIES: dict[str, Family] = {
    f"tensor: {pattern}": functools.partial(tensor, pattern) for pattern in PATTERNS
}
