"""The keywords that every solver shares, turned into what the core reads."""

import functools
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, Protocol, Self, TypeAlias

import numpy as np

from .. import _core
from . import checks, platform
from .checks import Array, Floats

Seed: TypeAlias = "int | np.random.Generator | np.random.SeedSequence | None"

_DEFAULT_SEED = 0x2018_F10F  # The core has its own generator, so this repeats no stream of NumPy's.


@dataclass(frozen=True)
class Iterate:
    """What a callback receives: `x` (and `h`) from signal solvers, factors from matrix solvers."""

    n_iter: int
    residual: float
    x: Array | None = None
    h: Array | None = None
    left: Array | None = None
    right: Array | None = None
    factors: tuple[Array, ...] | None = None  # of a tensor, one for each axis


Callback: TypeAlias = Callable[[Iterate], object]


class Sought(Protocol):
    """What a solver looks for."""

    is_single: bool
    default_max_iter: int

    def named(self, parts: list[Floats]) -> dict[str, Any]:
        """The core's estimate as the fields of an `Iterate`."""


def named_start(init: str) -> _core.Start:
    return _core.Start[checks.choice("init", init, ("auto", "spectral", "random")).upper()]


def default_tol(single: bool) -> float:
    return 1e-6 if single else 1e-10


def _seed(rng: Seed) -> int:
    if rng is None:
        return _DEFAULT_SEED
    try:
        return int(np.random.default_rng(rng).integers(2**63))
    except (TypeError, ValueError) as error:
        raise type(error)(
            f"rng is {rng!r}; expected a non-negative integer or a Generator"
        ) from None


_threads: ContextVar[int | None] = ContextVar("threads", default=None)


@contextmanager
def default_threads(count: int) -> Iterator[None]:
    """For the calls in this block that name no number of threads, such as a fit's methods."""
    token = _threads.set(count)
    try:
        yield
    finally:
        _threads.reset(token)


class Settings(_core.Settings):
    """The checked controls of one call. As a context manager it closes the progress bar."""

    def __init__(
        self,
        threads: int | None = None,
        tol: float | None = None,
        max_iter: int | None = None,
        callback: Callback | None = None,
        progress: bool | None = False,
        rng: Seed = None,
        sought: Sought | None = None,
    ) -> None:
        single, limit = (sought.is_single, sought.default_max_iter) if sought else (False, 0)
        if threads is None:
            threads = _threads.get() or platform.usable_threads()
        if callback is not None and not callable(callback):
            raise TypeError(f"callback is {callback!r}; expected a function or None")
        self._bar = _Bar(None if progress is None else checks.flag("progress", progress))
        super().__init__(
            min(checks.integer("threads", threads, 1), 256),
            default_tol(single) if tol is None else checks.scalar("tol", tol, 0, 1),
            limit if max_iter is None else min(checks.integer("max_iter", max_iter, 0), 2**62),
            _seed(rng),
            None
            if callback is None or sought is None
            else functools.partial(_call, callback, sought),
            self._bar.update if progress is None or progress else None,
        )

    def __enter__(self) -> Self:
        self._bar.open_if_asked()
        return self

    def __exit__(self, *exception: object) -> None:
        self._bar.close()


def _call(
    callback: Callback, sought: Sought, n_iter: int, residual: float, parts: list[Floats]
) -> bool:
    answer = callback(Iterate(n_iter, residual, **sought.named(parts)))
    return isinstance(answer, bool | np.bool_) and bool(answer)


class _Bar:
    """A tqdm bar. Unless asked for, it appears only where someone is watching, and waiting."""

    _PATIENCE = 15  # updates, which come ten a second

    def __init__(self, asked: bool | None) -> None:
        self._asked = asked
        self._updates = 0
        self._tqdm: Any = None

    def open_if_asked(self) -> None:
        if self._asked:
            self._open()

    def _open(self) -> None:
        from tqdm.auto import tqdm

        self._tqdm = tqdm(desc="factorflow", leave=bool(self._asked))

    def update(self, count: int, residual: float) -> None:
        self._updates += 1
        if self._tqdm is None and self._updates == self._PATIENCE and _someone_is_watching():
            self._open()
        if self._tqdm is not None:
            self._tqdm.set_postfix(misfit=f"{residual:.2e}", refresh=False)
            self._tqdm.update(max(0, count - self._tqdm.n))

    def close(self) -> None:
        if self._tqdm is not None:
            self._tqdm.close()


def _someone_is_watching() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
