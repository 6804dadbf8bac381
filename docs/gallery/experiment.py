"""What an experiment is, and what the experiments share."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import factorflow as ff
import numpy as np


@dataclass
class Outcome:
    measured: str
    holds: bool


@dataclass
class Experiment:
    """`run(ax, full)` draws on the axes; with `full` false it is a small version, for the tests."""

    name: str
    title: str
    predicted: str
    run: Callable[..., Outcome]


EXPERIMENTS: list[Experiment] = []


def experiment(title: str, predicted: str) -> Callable[[Callable[..., Outcome]], None]:
    return lambda run: EXPERIMENTS.append(Experiment(run.__name__, title, predicted, run))


@contextmanager
def failures_expected() -> Iterator[None]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ff.ConvergenceWarning)
        yield


def slope(x: object, y: object) -> float:
    return float(np.polyfit(x, y, 1)[0])


def decibels(power: object) -> np.ndarray:
    return 10 * np.log10(power)


def listed(values: object, form: str = ".2f") -> str:
    return ", ".join(format(value, form) for value in values)
