"""What one would write in NumPy for the signal models: the published methods, and an expert's."""

from collections import deque
from collections.abc import Callable

import numpy as np
import scipy.fft
import scipy.linalg
from numpy import ndarray

Map = Callable[[ndarray], ndarray]
Objective = Callable[[ndarray], tuple[float, ndarray]]


def inner(a: ndarray, b: ndarray) -> float:
    return float(np.vdot(a, b).real)


def lbfgs(objective: Objective, x: ndarray, scale: float, floor: float, calm: float) -> ndarray:
    """Stops at a loss of `floor`, or when a step gains under `calm` of it, as on noisy data."""
    loss, gradient = objective(x)
    memory: deque[tuple[ndarray, ndarray, float]] = deque(maxlen=5)
    for _ in range(2000):
        if loss <= floor:
            break
        q, weights = gradient.copy(), []
        for move, change, bend in reversed(memory):
            weights.append(inner(move, q) / bend)
            q -= weights[-1] * change
        q *= scale
        for move, change, bend in memory:
            q += (weights.pop() - inner(change, q) / bend) * move
        length, slope = 1.0, inner(q, gradient)
        while (trial := objective(x - length * q))[
            0
        ] > loss - 1e-4 * length * slope and length > 1e-4:
            length /= 2
        move, change = -length * q, trial[1] - gradient
        if (bend := inner(move, change)) > 0:
            memory.append((move, change, bend))
            scale = bend / inner(change, change)
        x, gain, (loss, gradient) = x + move, loss - trial[0], trial
        if gain < calm * loss:
            break
    return x


def descend(step: Callable[[ndarray], tuple[float, ndarray]], x: ndarray, tol: float) -> ndarray:
    """`step` gives the relative misfit and the next iterate."""
    for _ in range(20_000):
        misfit, following = step(x)
        if not tol < misfit < np.inf:
            break
        x = following
    return x


def tolerance(dtype: np.dtype) -> float:
    return 1e-6 if dtype.char in "fF" else 1e-10


def matrix_maps(A: ndarray) -> tuple[Map, Map]:
    return A.__matmul__, lambda u: (u.T.conj() @ A).T.conj()


def leading(forward: Map, adjoint: Map, weights: ndarray, x: ndarray, steps: int) -> ndarray:
    for _ in range(steps):
        x = adjoint(weights * forward(x))
        x /= np.linalg.norm(x)
    return x


def amplitude_lbfgs(forward: Map, adjoint: Map, y: ndarray, x: ndarray, gram: float) -> ndarray:
    """For `A^H A` near `gram` times the identity: a short weighted start, then L-BFGS."""
    b = np.sqrt(np.maximum(y, 0))
    energy = inner(b, b)
    x = leading(forward, adjoint, np.sqrt(b) * (y > 1.4 * y.mean()), x, 8) * (energy / gram) ** 0.5

    def objective(z: ndarray) -> tuple[float, ndarray]:
        u = forward(z)
        size = abs(u)
        error = size - b
        u *= error / size
        return inner(error, error) / 2, adjoint(u)

    return lbfgs(
        objective, x, 1 / gram, (3 * tolerance(x.dtype)) ** 2 * energy / 2, 1e-4 * x.size / y.size
    )


def random_like(shape: tuple[int, ...], dtype: np.dtype) -> ndarray:
    return np.random.default_rng(1).standard_normal(shape).astype(dtype)


def dense_expert(A: ndarray, y: ndarray) -> ndarray:
    return amplitude_lbfgs(*matrix_maps(A), y, random_like(A.shape[1:], A.dtype), len(A))


def masks_expert(masks: ndarray, y: ndarray) -> ndarray:
    light = np.sqrt((abs(masks) ** 2).sum(0))
    even = masks / light
    conjugate, fast = even.conj(), {"workers": -1, "overwrite_x": True}
    return (
        amplitude_lbfgs(
            lambda z: scipy.fft.fft2(even * z, **fast),
            lambda u: np.einsum(
                "lij,lij->ij", conjugate, scipy.fft.ifft2(u, norm="forward", **fast)
            ),
            y,
            random_like(light.shape, masks.dtype),
            light.size,
        )
        / light
    )


def batch_expert(A: ndarray, Y: ndarray) -> ndarray:
    """All signals as matrix products: the same start, then amplitude flow with tuned momentum."""
    (m, n), B, conjugate = A.shape, np.sqrt(Y), A.conj()
    weights, X = (
        np.sqrt(B) * (1.4 * Y.mean(1, keepdims=True) < Y),
        random_like((len(Y), n), A.dtype),
    )
    for _ in range(8):
        X = (weights * (X @ A.T)) @ conjugate
        X *= np.sqrt(Y.mean(1, keepdims=True)) / np.linalg.norm(X, axis=1, keepdims=True)
    velocity, rate = np.zeros_like(X), 2 * n / m
    for _ in range(300):
        U = X @ A.T
        size = abs(U)
        error = size - B
        if np.linalg.norm(error) < 3e-10 * np.linalg.norm(B):
            break
        U *= error / size
        velocity = 1.1 * rate * velocity - (1.9 / m) * (U @ conjugate)
        X += velocity
    return X


def published(name: str, A: ndarray, y: ndarray, sparsity: int = 0) -> ndarray:
    """From 20 power steps on the trimmed data."""
    (m, n), b, kind = A.shape, np.sqrt(y), int(A.dtype.kind == "c")
    (forward, adjoint), mean, size_of_data = matrix_maps(A), y.mean(), np.linalg.norm(b)
    support = np.argsort(y @ abs(A) ** 2)[-sparsity:] if sparsity else slice(None)
    x = np.zeros(n, A.dtype)
    x[support] = leading(
        *matrix_maps(A[:, support]), y * (y <= 9 * mean), random_like(x[support].shape, A.dtype), 20
    ) * np.sqrt(mean)
    factor = scipy.linalg.cho_factor(adjoint(A)) if name == "gs" else None

    def truncated(
        a: ndarray, z: ndarray, typical: Callable[[ndarray], float], threshold: float
    ) -> ndarray:
        error, s = a * a - y, a / np.linalg.norm(z)
        return (
            0.4
            * error
            / (a * a)
            * ((s >= 0.3) & (s <= 5) & (abs(error) <= threshold * typical(abs(error)) * s))
        )

    slope = {
        "wf": lambda a, z: (0.1, 0.2)[kind] / mean * (a * a - y),
        "twf": lambda a, z: truncated(a, z, np.mean, 5),
        "median-twf": lambda a, z: truncated(a, z, np.median, 12.5),
        "rwf": lambda a, z: (0.8, 1.2)[kind] * (1 - b / a),
        "median-rwf": lambda a, z: 0.8 * (1 - b / a) * (abs(a - b) <= 5 * np.median(abs(a - b))),
        "taf": lambda a, z: (0.6, 1)[kind] * (1 - b / a) * (a >= b / 1.7),
        "raf": lambda a, z: (2, 6)[kind] * (a - b) / (a + (10, 5)[kind] * b),
        "sparta": lambda a, z: (1 - b / a) * (a >= b / 2),
    }.get(name)
    rng = np.random.default_rng(0)
    energies = (abs(A) ** 2).sum(1) if name == "kaczmarz" else None

    def step(z: ndarray) -> tuple[float, ndarray]:
        u = forward(z)
        a = abs(u)
        if name == "kaczmarz":
            z = z.copy()
            for i in rng.permutation(m):
                product = A[i] @ z
                z -= (1 - b[i] / abs(product)) * product / energies[i] * A[i].conj()
        elif name == "gs":
            z = scipy.linalg.cho_solve(factor, adjoint(u * (b / a)), check_finite=False)
        else:
            move = adjoint(slope(a, z) * u) / m
            # From a poor start the quartic loss needs shorter steps at first.
            z = z - move / (max(1, 5 * np.linalg.norm(move) / mean**0.5) if name == "wf" else 1)
        if sparsity:
            z[np.argpartition(abs(z), -sparsity)[:-sparsity]] = 0
        return np.linalg.norm(a - b) / size_of_data, z

    return descend(step, x, tolerance(A.dtype))


def quadratic(A: ndarray, y: ndarray, rank: int, expert: bool) -> ndarray:
    """For columns of norm 1."""
    (forward, adjoint), m, half = matrix_maps(A), len(A), 1 if A.dtype.kind == "c" else 0.5
    X, b = random_like((A.shape[1], rank), A.dtype), np.sqrt(y)
    for _ in range(10):
        image = adjoint((y - 0.8 * y.mean())[:, None] * forward(X)) / m
        X, triangle = np.linalg.qr(image)
    X = X * np.sqrt(half * np.maximum(abs(triangle.diagonal()) - 0.2 * y.mean(), 0.1))

    def powers(Z: ndarray) -> tuple[ndarray, ndarray]:
        U = forward(Z)
        parts = U.view(y.dtype)
        return U, np.einsum("ij,ij->i", parts, parts)

    def objective(Z: ndarray) -> tuple[float, ndarray]:
        U, power = powers(Z)
        a = np.sqrt(power)
        return inner(a - b, a - b) / 2, adjoint((1 - b / a)[:, None] * U)

    def step(Z: ndarray) -> tuple[float, ndarray]:
        U, power = powers(Z)
        return np.linalg.norm(power - y) / np.linalg.norm(y), Z - 0.03 / m * adjoint(
            (power - y)[:, None] * U
        )

    tol = tolerance(A.dtype)
    return (
        lbfgs(objective, X, rank / m, tol**2 * float(y.sum()), 1e-6)
        if expert
        else descend(step, X, tol)
    )


def deconvolution(A: ndarray, B: ndarray, y: ndarray, expert: bool) -> tuple[ndarray, ndarray]:
    """For complex data and orthonormal columns in B, in the Fourier domain."""
    (a, a_back), (b, b_back) = (
        matrix_maps(scipy.fft.fft(M, axis=0, norm="ortho", workers=-1)) for M in (A, B)
    )
    data, n = scipy.fft.fft(y) / len(y), A.shape[1]
    x = random_like((n,), A.dtype)
    for _ in range(5):
        h = b_back(data * a(x / np.linalg.norm(x)).conj())
        x = a_back(data * b(h / np.linalg.norm(h)).conj())
    size, energy = np.linalg.norm(x), inner(data, data)
    start = np.r_[x / size**0.5, h * (size**0.5 / np.linalg.norm(h))]

    def objective(z: ndarray) -> tuple[float, ndarray]:
        u, v = a(z[:n]), b(z[n:])
        error = u * v - data
        return inner(error, error) / 2, np.concatenate(
            [a_back(error * v.conj()), b_back(error * u.conj())]
        )

    def step(z: ndarray) -> tuple[float, ndarray]:
        loss, gradient = objective(z)
        gradient[:n] /= inner(z[n:], z[n:])
        gradient[n:] /= inner(z[:n], z[:n])
        return (2 * loss / energy) ** 0.5, z - 0.5 * gradient

    tol = tolerance(A.dtype)
    z = (
        lbfgs(objective, start, 0.5 / size, tol**2 * energy / 2, 1e-6)
        if expert
        else descend(step, start, tol)
    )
    return z[:n], z[n:]


def logistic(A: ndarray, y: ndarray, expert: bool) -> ndarray:
    """The squared loss, on exact data."""
    (m, n), energy = A.shape, inner(y, y)

    def objective(x: ndarray) -> tuple[float, ndarray]:
        mean = 1 / (1 + np.exp(-(A @ x)))
        return inner(mean - y, mean - y) / 2, ((mean - y) * mean * (1 - mean)) @ A

    def step(x: ndarray) -> tuple[float, ndarray]:
        loss, gradient = objective(x)
        return (2 * loss / energy) ** 0.5, x - 16 / m * gradient

    start, tol = np.zeros(n, A.dtype), tolerance(A.dtype) / 3
    return (
        lbfgs(objective, start, 16 / m, tol**2 * energy / 2, 1e-6)
        if expert
        else descend(step, start, tol)
    )
