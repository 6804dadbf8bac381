"""Measurement matrices, signals and noise, from the textbook's to the awkward."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np
from factorflow.synthetic import normal
from numpy.random import Generator

T = TypeVar("T")
Design = Callable[[Generator, np.ndarray], np.ndarray]  # reshapes a Gaussian matrix


def one_of(rng: Generator, options: Sequence[T]) -> T:
    return options[rng.integers(len(options))]


def _correlated(rng: Generator, G: np.ndarray) -> np.ndarray:
    """Neighbouring columns alike, as under a blur."""
    place = np.arange(G.shape[1])
    return G @ one_of(rng, [0.8, 0.97, 0.995]) ** abs(place[:, None] - place)


def _banded(rng: Generator, G: np.ndarray) -> np.ndarray:
    rows, cols = np.indices(G.shape)
    return G * (abs(rows / len(G) - cols / G.shape[1]) < max(0.15, 2.5 / G.shape[1]))


DESIGNS: dict[str, Design] = {
    "gaussian": lambda rng, G: G,
    "one modulus": lambda rng, G: G / abs(G),
    "on and off": lambda rng, G: (G.real > 0).astype(G.dtype),
    "correlated": _correlated,
    "banded": _banded,
    "row gains": lambda rng, G: G * rng.lognormal(0, 1.3, (len(G), 1)),
    "column gains": lambda rng, G: G * rng.lognormal(0, 1.8, G.shape[1]),
    "long tails": lambda rng, G: G * rng.lognormal(0, 1, G.shape),
}


def design(rng: Generator, name: str, rows: float, cols: int, is_complex: bool) -> np.ndarray:
    return DESIGNS[name](rng, normal((round(rows), cols), complex=is_complex, rng=rng))


def signal(rng: Generator, shape: int | tuple[int, ...], is_complex: bool) -> np.ndarray:
    """Speckle, a few bright entries on a faint floor, mostly zeros, or a pedestal."""
    x = normal(shape, complex=is_complex, rng=rng)
    bright = rng.permutation(x.size).reshape(x.shape)
    envelope = one_of(rng, [1, 1, np.where(bright < 2, 30, 1), bright <= x.size // 5, None])
    x = x / 3 + 1 if envelope is None else x * envelope
    return x / np.linalg.norm(x)


def low_rank(rng: Generator, rows: int, cols: int, rank: int, is_complex: bool) -> np.ndarray:
    left, right = (
        normal((size, rank), complex=is_complex, rng=rng)
        * rng.lognormal(0, one_of(rng, [0, 0, 0.8]), (size, 1))
        for size in (rows, cols)
    )
    return left * np.geomspace(1, one_of(rng, [1, 0.1, 0.003]), rank) @ right.conj().T


def with_noise(rng: Generator, clean: np.ndarray) -> np.ndarray:
    """None; or noise of one size, in proportion to the value, or with long tails."""
    level = one_of(rng, [0, 0, 0, 1e-3, 0.03, 0.1, 0.3])
    usual = np.sqrt(np.mean(abs(clean) ** 2))
    size = one_of(rng, [usual, abs(clean), usual * rng.lognormal(-0.5, 0.7, clean.shape)])
    return clean + level * size * normal(clean.shape, complex=np.iscomplexobj(clean), rng=rng)


def with_outliers(rng: Generator, data: np.ndarray, shares: Sequence[float]) -> np.ndarray:
    spoiled = rng.random(data.shape) < one_of(rng, shares)
    size = one_of(rng, [0, 3, 50]) * np.sqrt(np.mean(abs(data) ** 2))
    return np.where(spoiled, size * rng.random(data.shape), data)
