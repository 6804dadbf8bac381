"""Benchmarks of robust PCA on structured data: slow foreground, sparse factors and tables."""

from collections.abc import Callable, Iterator
from functools import partial

import factorflow as ff
import numpy as np
import numpy_matrices as baseline
import peers
from measure import Case
from skimage.data import camera


def estimate(result: object) -> np.ndarray:
    if isinstance(result, tuple):
        return result[0] @ result[1].T
    return result.to_dense() if isinstance(result, ff.RobustFit) else result


def rms_error(truth: np.ndarray, cells: object = ...) -> Callable[[object], float]:
    return lambda result: float(
        np.sqrt(np.mean((estimate(result).reshape(truth.shape) - truth)[cells] ** 2))
    )


def slow_object(frames: int, rng: np.random.Generator) -> Case:
    """It covers a pixel for a third of the clip, in changing light. The error is in grey levels."""
    light = 1 + 0.1 * np.sin(12 * np.arange(frames) / frames)
    background = light[:, None, None] * (camera()[::5, ::5] / 2 + 50)
    clip = background + 2 * rng.standard_normal(background.shape)
    for t, frame in enumerate(clip):
        frame[20:70, 75 * t // frames :][:, :25] = 240
    clip = clip.round().astype(np.uint8)
    flat = clip.reshape(frames, -1).astype(float)
    rivals = {"NumPy": partial(baseline.robust_expert, flat, 1, 1e-6)}
    rivals |= peers.installed(pyrpca=partial(peers.pyrpca, flat))
    name = f"robust_pca slow object, {frames} frames"
    return Case(name, partial(ff.robust_pca, clip), rivals, rms_error(background))


def sparse_factors(size: int, rng: np.random.Generator) -> Case:
    U, V = rng.standard_normal((2, size, 2)) * (rng.random((2, size, 2)) < 0.3)
    M = ff.synthetic.add_outliers(U @ V.T + 0.01 * rng.standard_normal((size, size)), 0.02, 20)
    rivals = peers.installed(pyrpca=partial(peers.pyrpca, M))
    rivals["NumPy"] = partial(baseline.robust_expert, M, 2, 1e-6)
    name = f"robust_pca sparse factors n={size}"
    return Case(name, partial(ff.robust_pca, M), rivals, rms_error(U @ V.T))


def screen_and_impute(M: np.ndarray) -> np.ndarray:
    """Cells beyond 3.5 robust deviations of their column, by scikit-learn's regressions."""
    from sklearn.experimental import enable_iterative_imputer  # noqa: F401
    from sklearn.impute import IterativeImputer

    spread = np.subtract(*np.percentile(M, [75, 25], axis=0)) / 1.349
    wild = abs(M - np.median(M, axis=0)) > 3.5 * spread
    return IterativeImputer().fit_transform(np.where(wild, np.nan, M))


def table(rows: int, cols: int, rng: np.random.Generator) -> Case:
    """The error is that of the repaired cells, in deviations of a column."""
    covariance = 0.85 ** abs(np.subtract.outer(np.arange(cols), np.arange(cols)))
    X = rng.multivariate_normal(np.zeros(cols), covariance, rows)
    spoiled = rng.random(X.shape) < 0.03
    M = X + 6 * spoiled * rng.choice([-1, 1], X.shape)
    rivals = {"IterativeImputer": partial(screen_and_impute, M)}
    name = f"robust_pca table {rows} x {cols}"
    return Case(name, partial(ff.robust_pca, M), rivals, rms_error(X, spoiled))


def separation(wide: bool) -> Iterator[Case]:
    rng = np.random.default_rng(0)
    for scale in (1, 3) if wide else (1,):
        yield slow_object(120 * scale, rng)
        yield sparse_factors(300 * scale, rng)
        yield table(2000 * scale**2, 20, rng)
