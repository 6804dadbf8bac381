"""The published methods in plain NumPy, one step each."""

import numpy as np


def sign(u):
    return np.where(u == 0, 0, u / np.where(u == 0, 1, abs(u)))


def truncated_residual(u, y, x, average=np.mean, threshold=5):
    misfit, s = abs(u) ** 2 - y, abs(u) / np.linalg.norm(x)
    keep = (s >= 0.3) & (s <= 5) & (abs(misfit) <= threshold * average(abs(misfit)) * s)
    return keep * 2 * misfit * u / abs(u) ** 2


def phase_step(name, A, y, x):
    """For A with entries of mean square 1."""
    u, b, c = A @ x, np.sqrt(y), int(np.iscomplexobj(A))
    a, plain = abs(u), u - b * sign(u)
    if name == "gs":
        return np.linalg.lstsq(A, b * sign(u), rcond=None)[0]
    step, residual = {
        "wf": ((0.1, 0.2)[c], (a**2 - y) * u / y.mean()),
        "twf": (0.2, truncated_residual(u, y, x)),
        "median-twf": (0.2, truncated_residual(u, y, x, np.median, 12.5)),
        "rwf": ((0.8, 1.2)[c], plain),
        "median-rwf": (0.8, plain * (abs(a - b) <= 5 * np.median(abs(a - b)))),
        "taf": ((0.6, 1)[c], plain * (a >= b / 1.7)),
        "raf": ((2, 6)[c], plain * a / (a + (10, 5)[c] * b)),
        "sparta": (1, plain * (a >= b / 2)),
    }[name]
    return x - step / len(y) * (A.conj().T @ residual)


def keep_largest(x, count):
    return x * (abs(x) >= np.sort(abs(x))[-count])


def hard_threshold(M, fraction):
    size = abs(M)
    padded = np.pad(size, ((0, 1), (0, 1)))
    by_row = -np.sort(-padded[:-1], axis=1)[:, [int(fraction * M.shape[1])]]
    by_col = -np.sort(-padded[:, :-1], axis=0)[[int(fraction * M.shape[0])]]
    return np.where((size > by_row) & (size > by_col), M, 0)


def balanced_step(left, right, error, step):
    """On both factors, given the gradient of the data term in the matrix."""
    gap = (left.conj().T @ left - right.conj().T @ right) / 16
    return left - step * (error @ right + left @ gap), right - step * (
        error.conj().T @ left - right @ gap
    )


def best_approximation(M, rank):
    u, s, vh = np.linalg.svd(M, full_matrices=False)
    return u[:, :rank] * s[:rank] @ vh[:rank]


def difference(estimate, truth):
    return np.linalg.norm(np.asarray(estimate) - truth) / np.linalg.norm(truth)


def phase_difference(estimate, truth):
    return difference(estimate * np.exp(1j * np.angle(np.vdot(estimate, truth))), truth)
