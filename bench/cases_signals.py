"""The signal solvers. Each group yields cases; `wide` adds sizes, types and layouts."""

from collections.abc import Iterator
from functools import partial

import factorflow as ff
import numpy as np
import numpy_signals as baseline
import peers
from factorflow.diagnostics import relative_error
from factorflow.methods import GD, MethodLike
from factorflow.synthetic import normal
from measure import Case
from skimage.data import camera

TYPES = ("float64", "complex128", "float32", "complex64")


def variants(
    wide: bool, usual: list[tuple[int, str]], sizes: tuple[int, ...], types: tuple[str, ...] = TYPES
) -> Iterator[tuple[int, str, str]]:
    """Size, type and memory order."""
    yield from ((size, dtype, "C") for size, dtype in usual)
    if wide:
        yield from ((size, dtype, "C") for size in sizes for dtype in types)
        yield from ((size, dtype, "F") for size in sizes for dtype in types[:2])


def draw(shape: tuple[int, ...], dtype: str, order: str = "C", seed: int = 0) -> np.ndarray:
    return np.asarray(normal(shape, complex="complex" in dtype, rng=seed), dtype, order=order)


def signal_error(truth: np.ndarray, up_to: str = "phase") -> partial:
    return partial(
        lambda found, truth: relative_error(getattr(found, "x", found), truth, up_to), truth=truth
    )


def dense_kernels(wide: bool) -> Iterator[Case]:
    for n, dtype, order in variants(wide, [(3000, "float64")], (101, 1501)):
        A, x, w = (
            draw((8 * n, n), dtype, order),
            draw((n,), dtype, seed=1),
            abs(draw((8 * n,), dtype, seed=2)),
        )
        yield from _dense_kernels(f"{8 * n} x {n} {dtype} {order}", A, x, w)


def _dense_kernels(label: str, A: np.ndarray, x: np.ndarray, w: np.ndarray) -> Iterator[Case]:
    (forward, adjoint), y, numbers = (
        baseline.matrix_maps(A),
        w * w * len(x),
        A.ravel("K").view(w.dtype),
    )

    def truncated() -> np.ndarray:
        u = forward(x)
        a = abs(u)
        error, s = a * a - y, a / np.linalg.norm(x)
        return adjoint(
            2
            / len(y)
            * error
            / (a * a)
            * ((s >= 0.3) & (s <= 5) & (abs(error) <= 5 * abs(error).mean() * s))
            * u
        )

    def read() -> None:
        numbers.dot(numbers)

    for name, arguments, rival in (
        ("matvec", (x,), partial(forward, x)),
        ("weighted_gram", (w, x), lambda: adjoint(w * forward(x))),
        ("truncated_gradient", (y, x), truncated),
        ("power_iteration", (w, x, 5), partial(baseline.leading, forward, adjoint, w, x, 5)),
    ):
        limit = {"one read of A": read} if A.nbytes > 5e8 and name != "power_iteration" else {}
        yield Case(
            f"{name} {label}",
            partial(getattr(ff.kernels, name), A, *arguments),
            {"NumPy": rival} | limit,
            signal_error(rival(), "none"),
        )


def phase(wide: bool) -> Iterator[Case]:
    usual = [(100, "complex128"), (1000, "complex128"), (3000, "float64"), (1000, "complex64")]
    for n, dtype, order in variants(wide, usual, (37, 333, 1201)):
        A, x = draw((8 * n, n), dtype, order), draw((n,), dtype, seed=1)
        for noise in (0, 0.05) if wide or n == 1000 else (0,):
            y = (abs(A @ x) + noise * n**0.5 * draw((8 * n,), dtype, seed=2).real) ** 2
            rivals = {"NumPy L-BFGS": partial(baseline.dense_expert, A, y)}
            if (n, dtype, noise) == (1000, "complex128", 0):
                rivals |= {"NumPy WF": partial(baseline.published, "wf", A, y)} | peers.installed(
                    solvephase=partial(peers.solvephase, A, y)
                )
            yield Case(
                f"phase n={n} {dtype} {order}{' noisy' * bool(noise)}",
                partial(ff.phase_retrieval, A, intensity=y),
                rivals,
                signal_error(x),
            )


def masks(wide: bool) -> Iterator[Case]:
    shapes = [
        ((256, 256), "complex128", 0),
        ((512, 512), "complex128", 0),
        ((256, 256), "complex64", 0),
        ((256, 256), "complex128", 0.05),
    ]
    for shape, dtype, noise in shapes + wide * [
        ((32, 32), "complex128", 0),
        ((127, 251), "complex128", 0),
        ((240, 360), "complex64", 0.05),
    ]:
        operator, x, y = ff.synthetic.coded_diffraction(camera()[: shape[0], : shape[1]] / 255, 12)
        patterns = operator.masks.astype(dtype)
        y = ((np.sqrt(y) + noise * y.mean() ** 0.5 * normal(y.shape, rng=1)) ** 2).astype(
            patterns.real.dtype
        )
        rivals = {"NumPy L-BFGS": partial(baseline.masks_expert, patterns, y)}
        if (shape, dtype, noise) == shapes[0]:
            rivals |= peers.installed(solvephase=partial(peers.solvephase, patterns, y))
        ours = partial(ff.phase_retrieval, ff.CodedDiffraction(patterns), intensity=y)
        yield Case(
            f"12 masks {shape[0]} x {shape[1]} {dtype}{' noisy' * bool(noise)}",
            ours,
            rivals,
            signal_error(x),
        )


def batch(wide: bool) -> Iterator[Case]:
    for n, count in [(256, 128)] + wide * [(41, 500)]:
        A, X = draw((8 * n, n), "complex128"), draw((count, n), "complex128", seed=1)
        Y = abs(X @ A.T) ** 2
        rivals = {
            "NumPy batched": partial(baseline.batch_expert, A, Y),
            "NumPy loop": partial(lambda A, Y: [baseline.dense_expert(A, y) for y in Y], A, Y),
        }
        error = partial(
            lambda found, X: max(map(relative_error, getattr(found, "x", found), X)), X=X
        )
        yield Case(
            f"batch of {count}, n={n} complex128",
            partial(ff.phase_retrieval_batch, A, intensity=Y),
            rivals,
            error,
        )


def phase_methods(wide: bool) -> Iterator[Case]:
    for n, dtype, order in variants(wide, [(200, "complex128"), (600, "float64")], (151,)):
        A, x = draw((10 * n, n), dtype, order), draw((n,), dtype, seed=1)
        for name in (
            "wf",
            "twf",
            "median-twf",
            "rwf",
            "median-rwf",
            "taf",
            "raf",
            "kaczmarz",
            "gs",
            "sparta",
        ):
            sparsity = 8 * (name == "sparta")
            truth = x * (np.arange(n) < 8) if sparsity else x
            y = abs(A @ truth) ** 2
            ours = partial(
                ff.phase_retrieval, A, intensity=y, method=name, sparsity=sparsity or None
            )
            yield Case(
                f"{name} n={n} {dtype} {order}",
                ours,
                {"NumPy": partial(baseline.published, name, A, y, sparsity)},
                signal_error(truth),
            )
        y = abs(A @ x) ** 2
        for name in ("perturbed-gd", "trust-region"):
            yield Case(
                f"{name} n={n} {dtype} {order}",
                partial(ff.phase_retrieval, A, intensity=y, method=name),
                {"NumPy WF": partial(baseline.published, "wf", A, y)},
                signal_error(x),
            )
        start = partial(
            baseline.leading, *baseline.matrix_maps(A), y, baseline.random_like((n,), A.dtype), 30
        )
        yield Case(
            f"spectral_estimate n={n} {dtype} {order}",
            partial(ff.spectral_estimate, A, intensity=y, preprocess="identity", tol=1e-3),
            {"NumPy": start},
            signal_error(x, "scale"),
        )


def model_cases(
    name: str, ours: partial, rival: partial, error: partial, methods: tuple[MethodLike, ...]
) -> Iterator[Case]:
    """`rival(False)` is the published descent, and `rival(True)` an expert's L-BFGS."""
    published = {"NumPy published": partial(rival, False)}
    yield Case(name, ours, published | {"NumPy L-BFGS": partial(rival, True)}, error)
    for method in methods:
        yield Case(
            f"{name} {getattr(method, 'name', method)}",
            partial(ours, method=method),
            published,
            error,
        )


DESCENTS = ("gd", "perturbed-gd", "trust-region")


def models(wide: bool) -> Iterator[Case]:
    for n, dtype, order in variants(wide, [(300, "float64")], (61,)):
        A, X = draw((30 * n, n), dtype, order), np.linalg.qr(draw((n, 3), dtype, seed=1))[0]
        y = (abs(A @ X) ** 2).sum(1)
        yield from model_cases(
            f"quadratic_sampling n={n} {dtype} {order}",
            partial(ff.quadratic_sampling, A, y, 3),
            partial(baseline.quadratic, A, y, 3),
            signal_error(X, "rotation"),
            wide * DESCENTS,
        )
    for n, dtype, order in variants(
        wide, [(400, "complex128")], (51,), ("complex128", "complex64")
    ):
        A, B, (x, h) = (
            draw((16 * n, n), dtype, order),
            np.asarray(np.linalg.qr(draw((16 * n, n), dtype, seed=1))[0], order=order),
            draw((2, n), dtype, seed=2),
        )
        y = np.fft.ifft(np.fft.fft(A @ x) * np.fft.fft(B @ h))
        error = partial(
            lambda found, truth: relative_error(
                np.outer(*(found if isinstance(found, tuple) else (found.x, found.h))),
                truth,
                "none",
            ),
            truth=np.outer(x, h),
        )
        yield from model_cases(
            f"blind_deconvolution n={n} {dtype} {order}",
            partial(ff.blind_deconvolution, A, B, y),
            partial(baseline.deconvolution, A, B, y),
            error,
            wide * ("gd",),
        )
    for n, dtype, order in variants(wide, [(1000, "float64")], (101,), ("float64", "float32")):
        A, x = draw((20 * n, n), dtype, order), draw((n,), dtype, seed=1) * (2 / n**0.5)
        y = 1 / (1 + np.exp(-(A @ x)))
        yield from model_cases(
            f"single_index n={n} {dtype} {order}",
            partial(ff.single_index, A, y),
            partial(baseline.logistic, A, y),
            signal_error(x, "none"),
            wide * (GD(step=1),),  # as long as the rival's
        )
