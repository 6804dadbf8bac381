"""The functions T(y) that weight the rows in a spectral estimate."""

import math
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from .._base import checks
from .._base.checks import Floats

Preprocess: TypeAlias = str | Callable[[Floats], Floats]

NAMES = ("identity", "trim", "median", "subset", "mondelli-montanari", "optimal", "poisson")
TRIM = 9.0
SUBSET_SHARE = 1 / 6
OPTIMAL_FLOOR = 1 / 11


def check(preprocess: Preprocess) -> None:
    if not callable(preprocess):
        checks.choice("preprocess", preprocess, NAMES)


def transform(
    preprocess: Preprocess,
    y: Floats,
    *,
    ratio: float,
    is_complex: bool,
    mean_count: float,
    subset_cut: float,
) -> Floats:
    """T at intensities of mean 1. `subset_cut` is the value that a sixth of them exceed."""
    if callable(preprocess):
        result = checks.numbers("preprocess(y)", preprocess(y.copy()), real=True)
        return checks.finite(
            "preprocess(y)", checks.shaped("preprocess(y)", result, y.shape)
        ).astype(float)
    match preprocess:
        case "trim" | "median":
            return np.where(y <= TRIM, y, 0.0)
        case "subset":
            return (y >= subset_cut).astype(float)
        case "mondelli-montanari":
            oversampling = ratio if is_complex else 2 * ratio
            if oversampling <= 1:
                raise ValueError(
                    f'preprocess="mondelli-montanari" needs more than {1 if is_complex else 0.5} '
                    f"measurements an unknown; found {ratio:.3g}"
                )
            return (y - 1) / (y + math.sqrt(oversampling) - 1)
        case "optimal":
            return 1 - 1 / np.maximum(y, OPTIMAL_FLOOR)
        case "poisson":
            return (y - 1) / (y + (1 if is_complex else 0.5) / mean_count)
    return y


def weights(
    preprocess: Preprocess, data: Floats, intensities: bool, unknowns: int, is_complex: bool
) -> Floats:
    """T for one signal's data, and 0 where they are missing."""
    seen = np.isfinite(data)  # Infinities are for the core to report.
    y = np.maximum(data[seen], 0)
    result = np.zeros(data.shape)
    peak = float(y.max(initial=0))
    if peak == 0:
        return result
    y = y / peak if intensities else (y / peak) ** 2
    mean = float(y.mean())
    if preprocess == "median":
        mean = float(np.median(y)) / (math.log(2) if is_complex else 0.455) or mean
    y /= mean
    place = len(y) - math.ceil(len(y) * SUBSET_SHARE)
    result[seen] = transform(
        preprocess,
        y,
        ratio=len(y) / unknowns,
        is_complex=is_complex,
        mean_count=max(mean * peak * (1 if intensities else peak), 1e-300),
        subset_cut=np.partition(y, place)[place] if preprocess == "subset" else 0,
    )
    return result
