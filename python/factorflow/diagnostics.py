"""Measuring an estimate against the truth, and looking at the path and the landscape."""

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

    Args:
        up_to: "phase" (a sign, for real data), "sign", "scale" (any factor), "rotation" (a unitary
            mixing of the columns) or "none".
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

    Args:
        norm: "frobenius", "spectral", "row" (the largest row norm) or "entry" (the largest entry).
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

    It runs from 1, when all rows matter equally, to `n / r`. For a fit, pass `left` or `right`.
    """
    matrix = checks.doubles(checks.finite("factor", checks.numbers("factor", factor)))
    u, s, _ = np.linalg.svd(matrix.reshape(len(matrix), -1), full_matrices=False)
    basis = u[:, s > s[0] * 1e-10]
    if basis.size == 0:
        raise ValueError("factor is zero, so it has no column space")
    return float(len(basis) / basis.shape[1] * (abs(basis) ** 2).sum(1).max())


def iterate_incoherence(A: Any, x: ArrayLike, truth: ArrayLike) -> float:
    """`max abs(A @ (x - truth)) / norm(truth)`, with `x` aligned.

    Descent keeps it near `sqrt(log n)` or below.
    """
    estimate, target = _pair(x, truth)
    return float(
        abs(kernels.matvec(A, align(estimate, target) - target)).max() / np.linalg.norm(target)
    )


def trajectory(solver: Callable[..., Fit], *args: Any, **options: Any) -> Array:
    """Every iterate of `solver(*args, **options)`, stacked: `x`, or `left` for a matrix solver."""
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
    """The iterates of phase retrieval with all measurements, and without the one at flat `index`.

    Each of the second is aligned with its partner, so that their difference can be taken.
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

    `kind` is "minimum" (no direction bends down), "strict saddle" (one does; a maximum counts) or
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
    """By Lanczos on central differences of `gradient`, in real coordinates.

    Args:
        scale: The norm of a typical point; by default that of `x`, or 1.
        tol: Curvature below this share of the largest counts as flat, and likewise the gradient.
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
    """Of the Wirtinger flow loss `mean((abs(A @ x)**2 - intensity)**2) / 4`."""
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
    """Of `norm(X @ X.conj().T - M)**2 / 4` over the entries of Hermitian `M` that are not NaN."""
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
