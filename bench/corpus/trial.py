"""One planted problem, and what became of it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import factorflow as ff
import numpy as np

# A converged fit is wrong if its error is over this many times what it reports, and not negligible.
SLACK, NEGLIGIBLE = 5, 1e-4


@dataclass(frozen=True)
class Outcome:
    fit: ff.Fit
    error: float  # relative, against the planted answer
    reported: float

    @property
    def wrong(self) -> bool:
        return self.fit.converged and not self.error <= max(SLACK * self.reported, NEGLIGIBLE)

    @property
    def right(self) -> bool:
        return self.fit.converged and not self.wrong


# Plants a problem with the given generator, and solves it with default settings on one thread.
Family: TypeAlias = Callable[[np.random.Generator], Outcome]


def of_signal(fit: ff.SignalFit, truth: np.ndarray, up_to: str = "phase") -> Outcome:
    return Outcome(fit, ff.diagnostics.relative_error(fit.x, truth, up_to), fit.error_estimate)


def of_array(fit: Any, truth: np.ndarray) -> Outcome:
    """For any fit with error bars on its entries."""
    values, deviations = fit.predict(*np.indices(truth.shape), return_std=True)
    size = np.linalg.norm(truth)
    return Outcome(fit, np.linalg.norm(values - truth) / size, np.linalg.norm(deviations) / size)
