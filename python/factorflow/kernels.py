"""The hot loops, one call each. These run the code that the solvers run.

`A` may be anything that `phase_retrieval` takes. Results have the precision of the large operand.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from . import _core, methods
from ._base import checks
from ._base.checks import Array, Floats
from ._base.controls import Settings
from ._inputs.operand import Operand
from ._inputs.operators import as_operand, compressed_rows

__all__ = [
    "hard_threshold",
    "matvec",
    "power_iteration",
    "sampled_gradient",
    "sampled_product",
    "truncated_gradient",
    "weighted_gram",
]

_TWF = methods._resolve("twf", {methods.TWF: {}})[1]


def matvec(A: Any, x: ArrayLike, *, threads: int | None = None) -> Array:
    """The product `A @ x`.

    Parameters
    ----------
    A : array_like or operator
        Of shape (m, n), in any form that `phase_retrieval` takes.
    x : array_like
        A vector of n entries.
    threads : int, optional
        The most threads to use. By default, the cores that the process may use.

    Returns
    -------
    ndarray
        The m products.

    Examples
    --------
    >>> ff.kernels.matvec([[1, 2], [3, 4]], [1, 1])
    array([3., 7.])
    """
    operand = as_operand("A", A)
    return _checked(operand.forward(_vector(operand, x), Settings(threads)))


def weighted_gram(A: Any, w: ArrayLike, x: ArrayLike, *, threads: int | None = None) -> Array:
    """`A^H (w * (A x))` for real weights `w`, in one pass over `A`.

    Parameters
    ----------
    A : array_like or operator
        Of shape (m, n), in any form that `phase_retrieval` takes.
    w : array_like
        A real weight for each of the m rows.
    x : array_like
        A vector of n entries.
    threads : int, optional
        The most threads to use. By default, the cores that the process may use.

    Returns
    -------
    ndarray
        Of the shape of `x`.

    Examples
    --------
    >>> ff.kernels.weighted_gram([[1, 2], [3, 4]], [1, 0], [1, 1])
    array([3., 6.])
    """
    operand = as_operand("A", A)
    loss = _core.Loss(weight=_by_row(operand, "w", w))
    point, rank = operand.pack(_vector(operand, x))
    result = _core.sweep(operand.core, loss, Settings(threads), x=point, rank=rank)
    return _checked(operand.unpack(result.gradient))


def truncated_gradient(A: Any, y: ArrayLike, x: ArrayLike, *, threads: int | None = None) -> Array:
    """The gradient of truncated Wirtinger flow at its default thresholds, for intensities `y`.

    Parameters
    ----------
    A : array_like or operator
        Of shape (m, n), in any form that `phase_retrieval` takes.
    y : array_like
        The m measured intensities.
    x : array_like
        A vector of n entries.
    threads : int, optional
        The most threads to use. By default, the cores that the process may use.

    Returns
    -------
    ndarray
        Of the shape of `x`.

    References
    ----------
    Chen and Candes, "Solving random quadratic systems of equations is nearly as easy as solving
    linear systems", 2017.

    Examples
    --------
    It vanishes at the truth:

    >>> A, x, y = ff.synthetic.phase_retrieval(10, 100)
    >>> np.allclose(ff.kernels.truncated_gradient(A, y, x), 0)
    True
    """
    operand = as_operand("A", A)
    point = operand.pack(_vector(operand, x))[0]
    return _checked(
        operand.unpack(
            _core.truncated_gradient(
                operand.core, _by_row(operand, "y", y), point, _TWF, Settings(threads)
            )
        )
    )


def power_iteration(
    A: Any, w: ArrayLike, x: ArrayLike, n_iter: int, *, threads: int | None = None
) -> Array:
    """The unit vector after `n_iter` steps of `weighted_gram` from `x`; 0 if a step gives 0.

    Parameters
    ----------
    A : array_like or operator
        Of shape (m, n), in any form that `phase_retrieval` takes.
    w : array_like
        A real weight for each of the m rows.
    x : array_like
        The start, of n entries.
    n_iter : int
        The number of steps, each one pass over `A`.
    threads : int, optional
        The most threads to use. By default, the cores that the process may use.

    Returns
    -------
    ndarray
        An estimate of the leading eigenvector of `A^H diag(w) A`.

    Examples
    --------
    >>> ff.kernels.power_iteration([[2, 0], [0, 1]], [1, 1], [1, 1], 20).round(6)
    array([1., 0.])
    """
    operand = as_operand("A", A)
    settings = Settings(threads, max_iter=checks.integer("n_iter", n_iter, 0))
    start = operand.pack(_vector(operand, x))[0]
    return _checked(
        operand.unpack(_core.power_steps(operand.core, _by_row(operand, "w", w), start, settings))
    )


def sampled_product(
    U: ArrayLike, V: ArrayLike, rows: ArrayLike, cols: ArrayLike, *, threads: int | None = None
) -> Array:
    """The entries of `U V^H` at some positions, without forming the others.

    Parameters
    ----------
    U, V : array_like
        Factors of shapes (m, r) and (n, r).
    rows, cols : array_like of int
        The positions, as two arrays of one shape.
    threads : int, optional
        The most threads to use. By default, the cores that the process may use.

    Returns
    -------
    ndarray
        Of the shape of `rows`.

    Examples
    --------
    >>> ff.kernels.sampled_product([[1], [2]], [[3], [4]], [0, 1], [1, 1])
    array([4., 8.])
    """
    i, j = checks.indices("rows", rows), checks.indices("cols", cols)
    checks.shaped("cols", j, i.shape)
    return _sampled_product(*_factors(U, V), i.ravel(), j.ravel(), Settings(threads)).reshape(
        i.shape
    )


def _sampled_product(
    left: Array, right: Array, rows: Array, cols: Array, settings: Settings
) -> Array:
    values = np.empty(len(rows), left.dtype)
    try:
        _core.sampled_product(
            np.require(left, None, ["C", "A"]),
            np.require(right, None, ["C", "A"]),
            rows,
            cols,
            values,
            settings,
        )
    except IndexError as error:
        raise checks.OutOfRange(*error.args) from None
    return values


def sampled_gradient(U: ArrayLike, V: ArrayLike, Y: Any, *, threads: int | None = None) -> Array:
    """`P(U V^H - Y) V`, where `P` keeps the stored entries of the SciPy sparse array `Y`.

    Parameters
    ----------
    U, V : array_like
        Factors of shapes (m, r) and (n, r).
    Y : sparse array
        Of shape (m, n). A stored zero is an observation; no entry may be stored twice.
    threads : int, optional
        The most threads to use. By default, the cores that the process may use.

    Returns
    -------
    ndarray
        Of the shape of `U`: the gradient in `U` of half the squared misfit.

    Examples
    --------
    >>> from scipy.sparse import eye_array
    >>> ff.kernels.sampled_gradient([[1], [2]], [[3], [4]], eye_array(2))
    array([[ 6.],
           [28.]])
    """
    if not checks.is_sparse(Y):
        raise TypeError(f"Y is of type {type(Y).__name__}; expected a SciPy sparse array")
    left, right = _factors(U, V)
    if Y.shape != (len(left), len(right)):
        raise ValueError(f"Y has shape {Y.shape}; expected {(len(left), len(right))}")
    is_complex = left.dtype.kind == "c" or Y.dtype.kind == "c"
    starts, columns, values, merged = compressed_rows("Y", checks.stored_entries("Y", Y))
    if merged.nnz < Y.nnz:
        raise ValueError(
            "Y stores an entry twice, which SciPy would add up; "
            "call sum_duplicates() if that is meant"
        )
    u, v = (checks.doubles(factor, is_complex).view(float) for factor in (left, right))
    gradient = _core.sampled_gradient(
        u,
        v,
        starts,
        columns,
        values.astype(checks.in_field(values.dtype, is_complex), copy=False),
        Settings(threads),
    )
    return _checked(
        checks.unflat(gradient, checks.in_field(np.result_type(left, values), is_complex))
    )


def hard_threshold(M: ArrayLike, fraction: float, *, threads: int | None = None) -> Array:
    """Keeps the entries whose size is among the largest `fraction` of both their row and column.

    Entries tied across the cut are dropped, so that no row or column exceeds its share. NaN is a
    gap: it does not count, and becomes 0.

    Parameters
    ----------
    M : array_like
        A matrix.
    fraction : float
        The share to keep, from 0 to 1.
    threads : int, optional
        The most threads to use. By default, the cores that the process may use.

    Returns
    -------
    ndarray
        A copy of `M` with the other entries set to 0.

    References
    ----------
    Yi, Park, Chen and Caramanis, "Fast algorithms for robust PCA via gradient descent", 2016.

    Examples
    --------
    >>> ff.kernels.hard_threshold([[9, 1], [8, 2]], 0.5)
    array([[9., 0.],
           [0., 0.]])
    """
    matrix = checks.numbers("M", M)
    checks.dimensions("M", matrix.shape, 2)
    fraction = checks.scalar("fraction", fraction, 0, 1)
    if matrix.dtype.kind == "c":
        return np.where(hard_threshold(abs(matrix), fraction, threads=threads) > 0, matrix, 0)
    if matrix.flags.f_contiguous and not matrix.flags.c_contiguous:
        return hard_threshold(matrix.T, fraction, threads=threads).T
    matrix = np.require(matrix, checks.computed_dtype(matrix.dtype), ["C", "A"])
    kept = np.empty_like(matrix)
    _core.hard_threshold(matrix, fraction, kept, Settings(threads))
    return kept


def _factors(U: ArrayLike, V: ArrayLike) -> tuple[Array, Array]:
    left, right = checks.numbers("U", U), checks.numbers("V", V)
    checks.dimensions("U", left.shape, 2)
    checks.shaped("V", right, (*right.shape[:1], left.shape[1]))
    dtype = np.result_type(checks.computed_dtype(left.dtype), checks.computed_dtype(right.dtype))
    return checks.finite("U", left).astype(dtype, copy=False), checks.finite("V", right).astype(
        dtype, copy=False
    )


def _vector(operand: Operand, x: ArrayLike) -> Array:
    return checks.finite("x", checks.shaped("x", checks.numbers("x", x), operand.signal_shape))


def _by_row(operand: Operand, name: str, values: ArrayLike) -> Floats:
    return checks.finite(name, checks.measurements(name, values, operand.data_shape, None))


def _checked(result: Array) -> Array:
    """Looking at the result costs less than a pass over the matrix would."""
    if not np.isfinite(result).all():
        raise ValueError(
            "the result is not finite: the matrix holds NaN or infinity, or the product overflows"
        )
    return result
