"""What solvers return."""

import sys
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar, overload

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._base.checks import Array, Floats
from .storage import MAY_BE_INFINITE, Location, require, save, storable

Status = Literal["converged", "ambiguous", "max_iter", "diverged", "stopped"]


class ConvergenceWarning(UserWarning):
    """A solver returned an answer that cannot be trusted. The text says why, and what to change."""


class Savable:
    """What `ff.load` returns."""

    def save(self, path: Location) -> None:
        """Writes the fit to a file, from which `load` reads it.

        The file is an `.npz` of arrays and JSON, without pickle. One that is there already is
        replaced only when the new one is complete.

        Parameters
        ----------
        path : str, path or binary file
            Where to write. No suffix is added.
        """
        save(self, path)


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Fit(Savable):
    """How a solve went.

    Attributes
    ----------
    status : str
        "converged" if the answer is right to within the uncertainty reported. Otherwise
        "ambiguous", "max_iter", "diverged" or "stopped".
    reason : str or None
        If the status is "ambiguous", a short name for the doubt.
    message : str
        The same in words, with what to change.
    n_iter : int
        Iterations, over all stages and starts.
    n_passes : int
        Passes over the data, checks included.
    residual : float
        The relative misfit.
    history : ndarray
        That misfit after each iteration.
    """

    status: Status
    reason: str | None
    message: str
    n_iter: int
    n_passes: int
    residual: float = field(metadata=MAY_BE_INFINITE)
    history: Floats = field(metadata=MAY_BE_INFINITE)

    @property
    def converged(self) -> bool:
        return self.status == "converged"

    def _check(self) -> None:
        require(self.history.ndim == 1, "a history of one dimension")

    def _summary(self) -> str:
        raise NotImplementedError

    def __repr__(self) -> str:
        return (
            f"{type(self).__name__}({self.status}, {self._summary()}, "
            f"residual={self.residual:.3g}, n_iter={self.n_iter})"
        )


@storable("signal_fit")
@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class SignalFit(Fit):
    """A recovered signal.

    Attributes
    ----------
    x : ndarray
        The estimate, in a canonical sign or global phase.
    error_estimate : float
        The relative error to expect; 1 unless the fit has converged.
    rejected : ndarray of bool
        In the data's shape, True for the measurements set aside as outliers.
    h : ndarray or None
        The second signal of a blind deconvolution.
    background : float
        The constant offset of the intensities, in phase retrieval.
    support : ndarray of bool or None
        The support that was found, under `FarField`.
    """

    x: Array
    error_estimate: float
    rejected: NDArray[np.bool_]
    h: Array | None = None
    background: float = 0.0
    support: NDArray[np.bool_] | None = None

    def _check(self) -> None:
        super()._check()
        require(self.support is None or self.support.shape == self.x.shape, "a support like x")

    def _summary(self) -> str:
        return f"x={self.x.dtype}{list(self.x.shape)}, error_estimate={self.error_estimate:.2g}"


@storable("batch_fit")
@dataclass(frozen=True, repr=False, eq=False)
class BatchFit(Savable, Sequence[SignalFit]):
    """A fit for each signal of a batch. The properties stack those of the single fits."""

    x: Array
    _fits: tuple[SignalFit, ...] = field(repr=False)

    def __len__(self) -> int:
        return len(self._fits)

    def __iter__(self) -> Iterator[SignalFit]:
        return iter(self._fits)

    @overload
    def __getitem__(self, index: int) -> SignalFit: ...
    @overload
    def __getitem__(self, index: slice) -> "BatchFit": ...
    def __getitem__(self, index: int | slice) -> "SignalFit | BatchFit":
        if isinstance(index, slice):
            return BatchFit(self.x[index], self._fits[index])
        return self._fits[index]

    def _check(self) -> None:
        require(len(self.x) == len(self), "a fit for each signal")
        require(all(fit.x.shape == self.x.shape[1:] for fit in self), "signals of one shape")
        require(len({fit.rejected.shape for fit in self}) <= 1, "data of one shape")

    def _stack(self, name: str) -> Array:
        return np.array([getattr(fit, name) for fit in self._fits])

    status = property(lambda self: self._stack("status"))
    converged = property(lambda self: self._stack("converged"))
    residual = property(lambda self: self._stack("residual"))
    error_estimate = property(lambda self: self._stack("error_estimate"))
    n_iter = property(lambda self: self._stack("n_iter"))
    n_passes = property(lambda self: self._stack("n_passes"))
    background = property(lambda self: self._stack("background"))
    rejected = property(lambda self: self._stack("rejected"))

    def __repr__(self) -> str:
        return (
            f"BatchFit({self.converged.sum()} of {len(self)} converged, "
            f"x={self.x.dtype}{list(self.x.shape)})"
        )


def report_fields(report: _core.Report) -> dict[str, Any]:
    """Those of a `Fit`."""
    history, reason = report.history, report.reason
    return {
        "status": report.status.name,
        "reason": None if reason is None else reason.name,
        "message": report.message,
        "n_iter": len(history),
        "n_passes": round(report.passes),
        "residual": report.residual,
        "history": history,
    }


def signal_fit(
    result: _core.SignalResult, data_shape: tuple[int, ...], **signals: Any
) -> SignalFit:
    rejected = np.zeros(data_shape, bool)
    if len(places := result.rejected):
        rejected.flat[places] = True
    return SignalFit(
        **report_fields(result.report),
        **signals,
        error_estimate=result.error_estimate,
        rejected=rejected,
        background=result.background,
    )


F = TypeVar("F", bound=Fit)


def is_doubtful(fit: Fit) -> bool:
    return fit.status not in ("converged", "stopped")


def warn(text: str) -> None:
    """Warns at the first line outside this package."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("factorflow."):
        frame, level = frame.f_back, level + 1
    warnings.warn(text, ConvergenceWarning, stacklevel=level)


def announced(fit: F) -> F:
    """The fit, after a warning if it is in doubt."""
    if is_doubtful(fit):
        warn(f"{fit.status}: {fit.message}")
    return fit
