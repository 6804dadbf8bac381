"""Problems with a planted answer, to try the solvers on.

Every function takes a seed or a Generator.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ._base import checks
from ._base.checks import Array
from ._base.controls import Seed
from ._inputs.diffraction import CodedDiffraction

__all__ = [
    "Magnitudes",
    "add_outliers",
    "coded_diffraction",
    "hide_entries",
    "low_rank",
    "normal",
    "octanary_masks",
    "phase_retrieval",
]


class Magnitudes(NamedTuple):
    """A phase retrieval problem: `intensity = abs(A @ x)**2`."""

    A: Array | CodedDiffraction
    x: Array
    intensity: Array


def normal(shape: int | tuple[int, ...], *, complex: bool = False, rng: Seed = 0) -> Array:
    """Independent normal entries with `E abs(z)**2 = 1`."""
    generator = np.random.default_rng(rng)
    if not complex:
        return generator.standard_normal(shape)
    pairs = generator.normal(0, np.sqrt(0.5), (*np.atleast_1d(shape), 2))
    return pairs.view(np.complex128)[..., 0]


def phase_retrieval(n: int, m: int, *, complex: bool = False, rng: Seed = 0) -> Magnitudes:
    """`m` Gaussian measurements of a Gaussian signal of length `n`."""
    n, m = checks.integer("n", n, 1), checks.integer("m", m, 1)
    checks.room_for("A", 8 * m * n * (1 + complex))
    generator = np.random.default_rng(rng)
    A, x = normal((m, n), complex=complex, rng=generator), normal(n, complex=complex, rng=generator)
    return Magnitudes(A, x, abs(A @ x) ** 2)


def octanary_masks(count: int, shape: tuple[int, ...], *, rng: Seed = 0) -> Array:
    """Uniform on 1, -1, i and -i, times `sqrt(1/2)` with probability 4/5 and else `sqrt(3)`."""
    sizes = np.sqrt([0.5, 0.5, 0.5, 0.5, 3])
    return np.random.default_rng(rng).choice(
        np.outer(sizes, [1, -1, 1j, -1j]).ravel(), (checks.integer("count", count, 1), *shape)
    )


def coded_diffraction(image: ArrayLike, count: int, *, rng: Seed = 0) -> Magnitudes:
    """The diffraction patterns of a signal of 1 to 3 dimensions, through `count` octanary masks."""
    x = checks.finite("image", checks.numbers("image", image))
    operator = CodedDiffraction(octanary_masks(count, x.shape, rng=rng))
    return Magnitudes(operator, x, abs(operator @ x) ** 2)


def low_rank(
    rows: int, cols: int, rank: int, *, condition: float = 1.0, complex: bool = False, rng: Seed = 0
) -> tuple[Array, Array]:
    """Factors `U, V` of a random matrix `U @ V.conj().T` with entries of order 1.

    Their columns are orthogonal, and the singular values fall geometrically by `condition`.
    """
    rank = checks.integer(
        "rank", rank, 1, min(checks.integer("rows", rows, 1), checks.integer("cols", cols, 1))
    )
    generator = np.random.default_rng(rng)
    U, V = (
        np.linalg.qr(normal((size, rank), complex=complex, rng=generator))[0] * np.sqrt(size)
        for size in (rows, cols)
    )
    return U * np.geomspace(1, 1 / checks.scalar("condition", condition, 1), rank), V


def hide_entries(M: ArrayLike, fraction: float, *, symmetric: bool = False, rng: Seed = 0) -> Array:
    """A copy in which each entry, or each mirrored pair, is NaN with probability `fraction`."""
    matrix = checks.numbers("M", M)
    hidden = np.random.default_rng(rng).random(matrix.shape) < checks.scalar(
        "fraction", fraction, 0, 1
    )
    return np.where(np.triu(hidden) | np.triu(hidden).T if symmetric else hidden, np.nan, matrix)


def add_outliers(M: ArrayLike, fraction: float, size: float, *, rng: Seed = 0) -> Array:
    """A copy in which each entry, with probability `fraction`, is moved by up to `size`."""
    matrix, generator = checks.numbers("M", M), np.random.default_rng(rng)
    hit = generator.random(matrix.shape) < checks.scalar("fraction", fraction, 0, 1)
    return np.asarray(
        matrix + hit * generator.uniform(-1, 1, matrix.shape) * checks.scalar("size", size)
    )
