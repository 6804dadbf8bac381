"""What one would write in NumPy and SciPy for the matrix models. Each returns two factors."""

import numpy as np
import scipy.sparse as sp
from numpy import ndarray
from numpy_signals import descend, inner, lbfgs, random_like, tolerance
from scipy.sparse.linalg import svds

Factors = tuple[ndarray, ndarray]


def truncated_svd(M: object, rank: int) -> Factors:
    u, s, vh = svds(M, rank, solver="propack", maxiter=min(*M.shape, 60 * rank + 100), rng=0)
    return u * np.sqrt(s), vh.conj().T * np.sqrt(s)


def rough_svd(M: object, rank: int) -> Factors:
    V = random_like((M.shape[1], rank + 4), M.dtype)
    for _ in range(4):
        U = np.linalg.qr(M @ V)[0]
        V = (U.conj().T @ M).conj().T
    v, s, uh = np.linalg.svd(V, full_matrices=False)
    return (U @ uh.conj().T * np.sqrt(s))[:, :rank], (v * np.sqrt(s))[:, :rank]


def sampled_product(U: ndarray, V: ndarray, rows: ndarray, cols: ndarray) -> ndarray:
    return np.einsum("ij,ij->i", U.take(rows, 0), V.conj().take(cols, 0))


def sampled_residual(U: ndarray, V: ndarray, Y: sp.csr_array) -> sp.csr_array:
    values = (
        np.einsum("ij,ij->i", U.repeat(np.diff(Y.indptr), 0), V.conj().take(Y.indices, 0)) - Y.data
    )
    return sp.csr_array((values, Y.indices, Y.indptr), Y.shape)


def alternating(Y: sp.coo_array, rank: int, tol: float) -> Factors:
    """All Gram matrices come from one sparse product, and the ridge follows the misfit."""
    sides = Y.tocsr(), Y.conj().T.tocsr()
    patterns = [
        sp.csr_array((np.ones(Y.nnz, Y.data.real.dtype), side.indices, side.indptr), side.shape)
        for side in sides
    ]
    lower, energy = np.tril_indices(rank), inner(Y.data, Y.data)
    factors, misfit = [None, random_like((Y.shape[1], rank), Y.dtype) / rank**0.25], 1.0
    for sweep in range(200):
        for own, other in ((0, 1), (1, 0)):
            F = factors[other]
            packed = patterns[own] @ (F[:, lower[0]] * F[:, lower[1]].conj())
            grams = np.empty((len(packed), rank, rank), Y.dtype)
            grams[:, lower[1], lower[0]], grams[:, lower[0], lower[1]] = packed.conj(), packed
            grams += misfit**2 * (rank * energy / Y.nnz) ** 0.5 * np.eye(rank, dtype=Y.dtype)
            factors[own] = np.linalg.solve(grams, (sides[own] @ F)[..., None])[..., 0]
        if sweep % 2:
            before, misfit = (
                misfit,
                float(np.linalg.norm(sampled_residual(*factors, sides[0]).data)) / energy**0.5,
            )
            if misfit < tol or misfit > 0.999 * before:
                break
    return factors[0], factors[1]


def factored_descent(
    gradient: object, start: Factors, step: float, tol: float, scaled: bool = False
) -> Factors:
    """`gradient(U, V)` gives the relative misfit and the gradient in the matrix."""
    rows, top = len(start[0]), float((abs(start[0]) ** 2).sum(0).max())

    def move(Z: ndarray) -> tuple[float, ndarray]:
        U, V = Z[:rows], Z[rows:]
        misfit, E = gradient(U, V)
        left, right, grams = E @ V, (U.conj().T @ E).conj().T, (U.conj().T @ U, V.conj().T @ V)
        if scaled:
            return misfit, Z - step * np.vstack(
                [left @ np.linalg.inv(grams[1]), right @ np.linalg.inv(grams[0])]
            )
        gap = (grams[0] - grams[1]) / 16
        return misfit, Z - step / top * np.vstack([left + U @ gap, right - V @ gap])

    Z = descend(move, np.vstack(start), tol)
    return Z[:rows], Z[rows:]


def completion_descent(Y: sp.coo_array, rank: int, tol: float, scaled: bool) -> Factors:
    data, share, size = Y.tocsr(), Y.nnz / np.prod(Y.shape), np.linalg.norm(Y.data)

    def gradient(U: ndarray, V: ndarray) -> tuple[float, sp.csr_array]:
        E = sampled_residual(U, V, data)
        return np.linalg.norm(E.data) / size, E / share

    return factored_descent(
        gradient, rough_svd(data / share, rank), 0.5 if scaled else 0.2, tol, scaled
    )


def approximation_descent(M: ndarray, rank: int, tol: float) -> Factors:
    """From a random start, on a matrix of that rank."""
    top, size = np.linalg.norm(rough_svd(M, rank)[0][:, 0]) ** 2, np.linalg.norm(M)
    start = [
        random_like((length, rank), M.dtype) * (top / length / rank) ** 0.5 for length in M.shape
    ]

    def gradient(U: ndarray, V: ndarray) -> tuple[float, ndarray]:
        E = U @ V.conj().T - M
        return np.linalg.norm(E) / size, E

    return factored_descent(gradient, start, 0.4 / rank, tol)


def hard_threshold(M: ndarray, fraction: float) -> ndarray:
    size, (rows, cols) = abs(M), (-1 - int(fraction * length) for length in M.shape)
    return M * (
        size
        > np.maximum(np.partition(size, cols, 1)[:, [cols]], np.partition(size, rows, 0)[[rows]])
    )


def soft_impute(M: ndarray, rank: int = 100) -> ndarray:
    """Accelerated, in single precision. The threshold falls until held-out entries fit worse."""
    seen, mean = ~np.isnan(M), np.nanmean(M)
    data = np.where(seen, M - mean, 0).astype(np.float32)
    held = seen & (np.random.default_rng(1).random(M.shape) < 0.05)

    def settle(Z: ndarray, V: ndarray, known: ndarray, cut: float) -> tuple[ndarray, ndarray]:
        before = Z
        for k in range(100):
            filled = np.where(known, data, Z + k / (k + 3) * (Z - before))
            Q = np.linalg.qr(filled @ V)[0]
            B = Q.T @ filled
            squares, turn = np.linalg.eigh(B @ B.T)
            values = np.sqrt(squares.clip(1e-9))
            V = B.T @ turn / values
            before, Z = Z, (Q @ turn * (values - cut).clip(0)) @ V.T
            if k >= 3 and np.linalg.norm(Z - before) < 3e-3 * np.linalg.norm(Z):
                break
        return Z, V

    best = np.zeros_like(data), random_like((M.shape[1], rank), data.dtype)
    threshold, least = float(np.linalg.norm(data)) / 4, np.inf
    while True:
        fit = settle(*best, seen & ~held, threshold / 2)
        if (error := np.linalg.norm((fit[0] - data)[held])) >= 0.99 * least:
            return settle(*best, seen, threshold)[0] + mean
        best, least, threshold = fit, error, threshold / 2


def robust_descent(M: ndarray, rank: int, fraction: float, tol: float) -> Factors:
    clean = M - hard_threshold(M, 2 * fraction)
    size = np.linalg.norm(clean)

    def gradient(U: ndarray, V: ndarray) -> tuple[float, ndarray]:
        E = U @ V.T - M
        E -= hard_threshold(E, 2 * fraction)
        return np.linalg.norm(E) / size, E

    return factored_descent(gradient, rough_svd(clean, rank), 0.5, tol)


def robust_expert(M: ndarray, rank: int, tol: float) -> Factors:
    """Scaled steps on the residual, clipped at a limit that halves down to the noise."""
    size = float(np.median(abs(M[::7, ::7])))
    limit, level, R = 3 * size, np.inf, np.empty_like(M)
    U, V = rough_svd(np.clip(M, -limit, limit), rank)
    for _ in range(200):
        np.subtract(M, np.matmul(U, V.T, out=R), out=R)
        before, level = level, float(np.median(abs(R[::7, ::7])))
        settled, limit = limit < 6 * level and level > 0.9 * before, max(limit / 2, 3 * level)
        if limit < 30 * tol * size:
            break
        if settled:  # Clipped outliers still pull, so the last step drops them.
            R *= abs(R) < 2 * limit
        else:
            np.clip(R, -limit, limit, out=R)
        inverse = np.linalg.inv(V.T @ V)
        move = (np.linalg.inv(U.T @ U) @ (U.T @ R)).T
        U, V = U + 1.15 * (R @ V) @ inverse, V + 1.15 * (move - V @ (inverse @ (V.T @ move)))
        if settled:
            break
    return U, V


def sensing(A: ndarray, y: ndarray, rank: int, expert: bool) -> Factors:
    (m, rows, cols), flat, energy = A.shape, A.reshape(len(A), -1), inner(y, y)
    start = rough_svd((y.conj() @ flat).conj().reshape(rows, cols) / m, rank)

    def gradient(U: ndarray, V: ndarray) -> tuple[float, ndarray]:
        error = flat @ (U @ V.conj().T).ravel() - y
        return (inner(error, error) / energy) ** 0.5, (error.conj() @ flat).conj().reshape(
            rows, cols
        ) / m

    def objective(Z: ndarray) -> tuple[float, ndarray]:
        misfit, E = gradient(Z[:rows], Z[rows:])
        return misfit**2 * energy / m / 2, np.vstack([E @ Z[rows:], E.conj().T @ Z[:rows]])

    tol = tolerance(A.dtype)
    if not expert:
        return factored_descent(gradient, start, 0.25, tol)
    Z = lbfgs(
        objective,
        np.vstack(start),
        0.5 / inner(start[0][:, 0], start[0][:, 0]),
        tol**2 * energy / m / 2,
        1e-6,
    )
    return Z[:rows], Z[rows:]
