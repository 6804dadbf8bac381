"""Timing a call beside its rivals, and measuring its memory."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

Call = Callable[[], object]


@dataclass
class Case:
    """`error` scores the result of any of the calls; a call that returns None has no answer."""

    name: str
    ours: Call
    rivals: dict[str, Call]
    error: Callable[[object], float]


@dataclass
class Comparison:
    case: str
    rival: str
    seconds: tuple[float, float]
    errors: tuple[float, float]

    @property
    def ratio(self) -> float:
        return self.seconds[1] / self.seconds[0]

    def __str__(self) -> str:
        sides = (
            f"{1e3 * t:9.2f} ms {e:8.2g}" for t, e in zip(self.seconds, self.errors, strict=True)
        )
        return f"{self.ratio:7.1f}x  {self.case:46}{next(sides)}  | {self.rival:20}{next(sides)}"


def timed(call: Call, budget: float) -> tuple[float, object]:
    """The median over as many calls as fit in the budget, and the last result."""
    time.sleep(0.12)  # until the other side's idle threads have stopped spinning
    times = []
    while len(times) < 25 and sum(times) < budget:
        start = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - start)
    return float(np.median(times)), result


def compare(case: Case, budget: float) -> list[Comparison]:
    def run(call: Call) -> tuple[float, float]:
        seconds, result = timed(call, budget)
        try:
            return seconds, np.nan if result is None else case.error(result)
        except ValueError:  # The answer is not finite.
            return seconds, np.inf

    case.ours()  # Plans and imports are made once for a process.
    ours = run(case.ours)
    return [
        Comparison(case.name, name, *zip(ours, run(rival), strict=True))
        for name, rival in case.rivals.items()
    ]


def with_memory(call: Call) -> tuple[float, float, object]:
    """Seconds, the peak of the extra resident bytes, and the result. Linux only."""

    def status(key: str) -> float:
        return 1024 * float(Path("/proc/self/status").read_text().split(f"{key}:")[1].split()[0])

    Path("/proc/self/clear_refs").write_text("5")
    before, start = status("VmRSS"), time.perf_counter()
    result = call()
    return time.perf_counter() - start, status("VmHWM") - before, result
