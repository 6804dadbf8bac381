"""Measuring an estimate against the truth, and looking at the path and the landscape."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from . import _core, kernels
from ._base import checks
from ._base.checks import Array, Floats
from ._base.controls import Iterate
from ._fits.fit import Fit

__all__ = [
    "Curvature",
    "align",
    "factor_curvature",
    "hessian_extremes",
    "incoherence",
    "iterate_incoherence",
    "leave_one_out",
    "phase_curvature",
    "relative_error",
    "trajectory",
]

_SYMMETRIES = ("none", "sign", "phase", "scale", "rotation")


def align(estimate: ArrayLike, truth: ArrayLike, up_to: str = "phase") -> Array:
    """The version of `estimate` that is closest to `truth`.

    Parameters
    ----------
    estimate, truth : array_like
        Of one shape.
    up_to : {"phase", "sign", "scale", "rotation", "none"}
        What may change: a factor of size 1 (a sign, for real data), a sign, any factor, a
        unitary mixing of the columns, or nothing.

    Returns
    -------
    ndarray
        The changed estimate, in double precision.

    Examples
    --------
    >>> ff.diagnostics.align([-1, -2.1], [1, 2])
    array([1. , 2.1])
    """
    x, target = _pair(estimate, truth)
    if checks.choice("up_to", up_to, _SYMMETRIES) == "none" or not x.any():
        return x
    size = abs(x).max()
    unit, goal = x / size, target / (abs(target).max() or 1)
    if up_to == "rotation":
        columns, aim = unit.reshape(len(x), -1), goal.reshape(len(x), -1)
        u, _, vh = np.linalg.svd(columns.conj().T @ aim)
        return np.asarray(x.reshape(len(x), -1) @ (u @ vh)).reshape(x.shape)
    if up_to == "scale":
        return np.asarray(unit * (np.vdot(unit, target) / np.vdot(unit, unit)))
    overlap = np.vdot(unit, goal).real if up_to == "sign" else np.vdot(unit, goal)
    return x * (overlap / abs(overlap)) if overlap else x


def relative_error(
    estimate: ArrayLike, truth: ArrayLike, up_to: str = "phase", norm: str = "frobenius"
) -> float:
    """The norm of `align(estimate, truth, up_to) - truth`, over that of `truth`.

    Parameters
    ----------
    estimate, truth : array_like
        Of one shape.
    up_to : str
        As for `align`.
    norm : {"frobenius", "spectral", "row", "entry"}
        The last two are the largest norm of a row, and the largest entry.

    Returns
    -------
    float
        0 if they are the same up to that symmetry.

    Examples
    --------
    >>> round(ff.diagnostics.relative_error([-3, -4.5], [3, 4]), 6)
    0.1
    """
    x, target = _pair(estimate, truth)
    size = abs(target).max()
    if size == 0:
        raise ValueError("truth is zero, so an error has nothing to be relative to")
    measure = _NORMS[checks.choice("norm", norm, _NORMS)]
    gap = (align(x, target, up_to) - target) / size
    return float(measure(gap.reshape(len(x), -1)) / measure((target / size).reshape(len(x), -1)))


_NORMS: dict[str, Callable[[Array], Any]] = {
    "frobenius": np.linalg.norm,
    "spectral": lambda m: np.linalg.norm(m, 2),
    "row": lambda m: np.linalg.norm(m, axis=1).max(),
    "entry": lambda m: abs(m).max(),
}


def _pair(estimate: ArrayLike, truth: ArrayLike) -> tuple[Array, Array]:
    x, target = (
        checks.doubles(checks.finite(name, checks.numbers(name, value)))
        for name, value in (("estimate", estimate), ("truth", truth))
    )
    return checks.shaped("estimate", x, target.shape), target


def incoherence(factor: ArrayLike) -> float:
    """`(n / r) max_i norm(U[i])**2`, for an orthonormal basis U of the columns of a matrix.

    Parameters
    ----------
    factor : array_like
        Of n rows and rank r. For a fit, pass `left` or `right`.

    Returns
    -------
    float
        From 1, when all rows matter equally, to `n / r`.

    References
    ----------
    Candes and Recht, "Exact matrix completion via convex optimization", 2009.

    Examples
    --------
    >>> round(ff.diagnostics.incoherence([1, 1, 1, 1]), 6)
    1.0
    >>> round(ff.diagnostics.incoherence([1, 0, 0, 0]), 6)
    4.0
    """
    matrix = checks.doubles(checks.finite("factor", checks.numbers("factor", factor)))
    u, s, _ = np.linalg.svd(matrix.reshape(len(matrix), -1), full_matrices=False)
    basis = u[:, s > s[0] * 1e-10]
    if basis.size == 0:
        raise ValueError("factor is zero, so it has no column space")
    return float(len(basis) / basis.shape[1] * (abs(basis) ** 2).sum(1).max())


def iterate_incoherence(A: Any, x: ArrayLike, truth: ArrayLike) -> float:
    """`max abs(A @ (x - truth)) / norm(truth)`, with `x` aligned.

    Parameters
    ----------
    A : array_like or operator
        Of shape (m, n), in any form that `phase_retrieval` takes.
    x, truth : array_like
        An iterate and the true signal, of n entries each.

    Returns
    -------
    float
        Descent keeps it near `sqrt(log n)` or below.

    References
    ----------
    Ma, Wang, Chi and Chen, "Implicit regularization in nonconvex statistical estimation", 2020.

    Examples
    --------
    >>> ff.diagnostics.iterate_incoherence(np.eye(2), [1, 0.5], [1, 0])
    0.5
    """
    estimate, target = _pair(x, truth)
    return float(
        abs(kernels.matvec(A, align(estimate, target) - target)).max() / np.linalg.norm(target)
    )


def trajectory(solver: Callable[..., Fit], *args: Any, **options: Any) -> Array:
    """Every iterate of `solver(*args, **options)`.

    Parameters
    ----------
    solver : callable
        A solver of this package.
    *args
        Its positional arguments.
    **options
        Its keywords, but for `callback`.

    Returns
    -------
    ndarray
        The iterates along the first axis: `x`, or `left` for a matrix solver.

    Examples
    --------
    >>> A, x, y = ff.synthetic.phase_retrieval(10, 100)
    >>> ff.diagnostics.trajectory(ff.phase_retrieval, A, intensity=y, method="wf", max_iter=5).shape
    (5, 10)
    """
    iterates = []

    def keep(iterate: Iterate) -> bool:
        iterates.append(iterate.left if iterate.x is None else iterate.x)
        return len(iterates) == options.get("max_iter")  # Stopping here spares the warning.

    solver(*args, **options, callback=keep)
    return np.array(iterates)


def leave_one_out(
    A: Any,
    intensity: ArrayLike,
    index: int,
    *,
    n_iter: int = 100,
    method: Any = "wf",
    **options: Any,
) -> tuple[Array, Array]:
    """The iterates of phase retrieval with all measurements, and without one of them.

    Parameters
    ----------
    A : array_like or operator
        Of shape (m, n), in any form that `phase_retrieval` takes.
    intensity : array_like
        The measurements.
    index : int
        The flat index of the one to leave out.
    n_iter : int
        The number of iterations.
    method : str or Method
        As for `phase_retrieval`.
    **options
        Its other keywords.

    Returns
    -------
    full : ndarray
        The iterates with all measurements, along the first axis.
    reduced : ndarray
        Those without one, each aligned with its partner so that their difference can be taken.

    References
    ----------
    Ma, Wang, Chi and Chen, "Implicit regularization in nonconvex statistical estimation", 2020.

    Examples
    --------
    >>> A, x, y = ff.synthetic.phase_retrieval(10, 400)
    >>> full, reduced = ff.diagnostics.leave_one_out(A, y, 0)
    >>> ff.diagnostics.relative_error(reduced[-1], full[-1]) < 1e-3
    True
    """
    from ._solvers.phase import phase_retrieval

    observed = np.ones(np.shape(intensity), bool)
    observed.flat[checks.integer("index", index, 0, observed.size - 1)] = False
    options = {
        "tol": 0,
        **options,
        "intensity": intensity,
        "method": method,
        "max_iter": checks.integer("n_iter", n_iter, 1),
    }
    full, reduced = (
        trajectory(phase_retrieval, A, **options),
        trajectory(phase_retrieval, A, observed=observed, **options),
    )
    count = min(len(full), len(reduced))
    return full[:count], np.array([align(z, x) for x, z in zip(full, reduced, strict=False)])


class Curvature(NamedTuple):
    """The extreme Hessian eigenvalues at a point, and what they make of it.

    Attributes
    ----------
    smallest : float
        The least eigenvalue.
    largest : float
        The greatest.
    gradient_norm : float
        The norm of the gradient there.
    kind : str
        "minimum" (no direction bends down), "strict saddle" (one does; a maximum counts) or
        "not critical" (the gradient is not zero).
    """

    smallest: float
    largest: float
    gradient_norm: float
    kind: str


def hessian_extremes(
    gradient: Callable[[Array], ArrayLike],
    x: ArrayLike,
    *,
    scale: float | None = None,
    tol: float = 1e-6,
) -> Curvature:
    """The curvature of any function, by Lanczos on central differences of its gradient.

    Parameters
    ----------
    gradient : callable
        Takes and returns an array of the shape of `x`.
    x : array_like
        The point. A complex entry counts as two real coordinates.
    scale : float, optional
        The norm of a typical point; by default that of `x`, or 1.
    tol : float
        Curvature below this share of the largest counts as flat, and likewise the gradient.

    Returns
    -------
    Curvature
        The extreme eigenvalues, and the kind of point.

    Examples
    --------
    >>> saddle = ff.diagnostics.hessian_extremes(lambda x: x * [2, -1], [0, 0])
    >>> saddle.kind, round(saddle.smallest, 6), round(saddle.largest, 6)
    ('strict saddle', -1.0, 2.0)
    """
    point = checks.doubles(checks.finite("x", checks.numbers("x", x)))
    numbers = checks.flat(point)
    length = (
        float(np.linalg.norm(numbers)) if scale is None else checks.scalar("scale", scale)
    ) or 1.0

    def slope(at: Floats) -> Floats:
        result = checks.numbers("gradient(x)", gradient(at.view(point.dtype).reshape(point.shape)))
        return checks.flat(
            checks.finite("gradient(x)", checks.shaped("gradient(x)", result, point.shape)),
            point.dtype.kind == "c",
        )

    def product(v: Floats) -> Floats:
        step = 1e-5 * length
        return (slope(numbers + step * v) - slope(numbers - step * v)) / (2 * step)

    largest = _core.largest_eigenvalue(len(numbers), product, 1e-7)
    smallest = -_core.largest_eigenvalue(len(numbers), lambda v: -product(v), 1e-7)
    flat, steepness = (
        checks.scalar("tol", tol) * max(largest, -smallest),
        float(np.linalg.norm(slope(numbers.copy()))),
    )
    kind = (
        "not critical"
        if steepness > flat * length
        else "strict saddle"
        if smallest < -flat
        else "minimum"
    )
    return Curvature(smallest, largest, steepness, kind)


def phase_curvature(
    A: ArrayLike, intensity: ArrayLike, x: ArrayLike, *, tol: float = 1e-6
) -> Curvature:
    """The curvature of the Wirtinger flow loss `mean((abs(A @ x)**2 - intensity)**2) / 4`.

    Parameters
    ----------
    A : array_like
        A dense matrix of shape (m, n).
    intensity : array_like
        The m measurements.
    x : array_like
        The point, of n entries.
    tol : float
        Curvature below this share of the largest counts as flat, and likewise the gradient.

    Returns
    -------
    Curvature
        The extreme eigenvalues, and the kind of point.

    References
    ----------
    Sun, Qu and Wright, "A geometric analysis of phase retrieval", 2018.

    Examples
    --------
    >>> A, x, y = ff.synthetic.phase_retrieval(10, 100)
    >>> [ff.diagnostics.phase_curvature(A, y, point).kind for point in (x, 0 * x)]
    ['minimum', 'strict saddle']
    """
    matrix = checks.doubles(checks.numbers("A", A))
    y = checks.finite(
        "intensity", checks.measurements("intensity", intensity, matrix.shape[:1], None)
    )

    def gradient(z: Array) -> Array:
        return kernels.weighted_gram(matrix, abs(kernels.matvec(matrix, z)) ** 2 - y, z) / len(y)

    point = checks.doubles(checks.numbers("x", x), matrix.dtype.kind == "c")
    return hessian_extremes(
        gradient, point, scale=float(np.sqrt(abs(y).mean() / (abs(matrix) ** 2).mean())), tol=tol
    )


def factor_curvature(M: ArrayLike, X: ArrayLike, *, tol: float = 1e-6) -> Curvature:
    """The curvature of `norm(X @ X.conj().T - M)**2 / 4`.

    Parameters
    ----------
    M : array_like
        Hermitian, of shape (n, n). Entries that are NaN do not count.
    X : array_like
        The point: a vector of n entries, or a matrix of n rows.
    tol : float
        Curvature below this share of the largest counts as flat, and likewise the gradient.

    Returns
    -------
    Curvature
        The extreme eigenvalues, and the kind of point.

    References
    ----------
    Chi, Lu and Chen, "Nonconvex optimization meets low-rank matrix factorization: an overview",
    2019.

    Examples
    --------
    >>> M = np.diag([4, 1])
    >>> [ff.diagnostics.factor_curvature(M, point).kind for point in ([2, 0], [0, 1])]
    ['minimum', 'strict saddle']
    """
    matrix, point = checks.numbers("M", M), checks.numbers("X", X)
    checks.shaped("M", checks.without_infinity("M", matrix), (len(point), len(point)))

    def gradient(z: Array) -> Array:
        columns = z.reshape(len(z), -1)
        return np.asarray(np.nan_to_num(columns @ columns.conj().T - matrix) @ columns).reshape(
            z.shape
        )

    return hessian_extremes(
        gradient,
        checks.doubles(point, matrix.dtype.kind == "c"),
        scale=float(np.nansum(abs(matrix) ** 2) ** 0.25),
        tol=tol,
    )
