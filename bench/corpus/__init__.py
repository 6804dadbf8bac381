"""Small planted problems, by family, on which to count how often "converged" is true."""

import warnings
import zlib
from dataclasses import dataclass

import numpy as np

from . import matrices, patterns, signals, tensors
from .trial import Outcome

FAMILIES = signals.FAMILIES | patterns.FAMILIES | matrices.FAMILIES | tensors.FAMILIES


def trial(family: str, seed: int) -> Outcome:
    with warnings.catch_warnings(action="ignore"):
        return FAMILIES[family](np.random.default_rng([zlib.crc32(family.encode()), seed]))


@dataclass(frozen=True)
class Tally:
    trials: int
    right: int  # converged, and right to within what it reports
    wrong: int  # converged, and not
    passes: int  # the median


def tally(family: str, seeds: range) -> Tally:
    outcomes = [trial(family, seed) for seed in seeds]
    return Tally(
        len(outcomes),
        sum(outcome.right for outcome in outcomes),
        sum(outcome.wrong for outcome in outcomes),
        int(np.median([outcome.fit.n_passes for outcome in outcomes])),
    )
