"""All that the package asks of the operating system: the cores and memory that it may use.

A container or a batch job is limited through Linux's control groups. These nest, and the tightest
limit between the process's own group and the root holds. Other systems lack the files read here.
"""

import functools
import math
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from .. import _core

_PROC = Path("/proc")
_CGROUPS = Path("/sys/fs/cgroup")


def usable_threads() -> int:
    """The cores that this process may use, within its CPU quota and OpenMP's limits."""
    return int(min(_core.available_threads(), _cpu_quota()))


def memory_limit() -> float:
    """The most bytes that this process could ever hold."""
    limits = (_memory_limit_of(group) for group in _groups("memory"))
    return min([_core.physical_memory(), *limits])


def free_memory() -> float:
    """Bytes that can be had without swapping, file caches included."""
    machine = 1024 * _fields(_PROC / "meminfo").get("MemAvailable:", _core.physical_memory() / 2048)
    unused = (_memory_limit_of(group) - _memory_held_by(group) for group in _groups("memory"))
    return min([machine, *unused])


@functools.cache
def _cpu_quota() -> float:
    return min(map(_cpu_quota_of, _groups("cpu")), default=math.inf)


def _groups(controller: str) -> Iterator[Path]:
    """The folders of this process's control group and of those above it, in version 1 and 2.

    In a container the mount may start at its own group, so the deeper ones need not exist.
    """
    for line in _read(_PROC / "self/cgroup").splitlines():
        _, controllers, name = line.split(":", 2)
        if controllers == "":
            mount = _CGROUPS
        elif controller in controllers.split(","):
            mount = _CGROUPS / controller
        else:
            continue
        # Whatever part of the name the mount has taken up, one of its tails lies below.
        parts = PurePosixPath(name).parts[1:]
        tails = (parts[first:] for first in range(len(parts) + 1))
        own = next((tail for tail in tails if mount.joinpath(*tail).is_dir()), ())
        yield from (mount.joinpath(*own[:depth]) for depth in range(len(own) + 1))


def _cpu_quota_of(group: Path) -> float:
    words = _read(group / "cpu.max").split() or [
        _read(group / "cpu.cfs_quota_us"),
        _read(group / "cpu.cfs_period_us"),
    ]
    quota, period = words
    return math.ceil(int(quota) / int(period)) if quota.isdigit() else math.inf


def _memory_limit_of(group: Path) -> float:
    limit = _read(group / "memory.max") or _read(group / "memory.limit_in_bytes")
    return int(limit) if limit.isdigit() else math.inf


def _memory_held_by(group: Path) -> float:
    """What it could not give back: its file cache does not count."""
    fields = _fields(group / "memory.stat")
    return sum(fields.get(name, 0) for name in _HELD[1 if "total_rss" in fields else 2])


_HELD = {1: ("total_rss", "total_shmem"), 2: ("anon", "shmem")}  # by the version of cgroups


def _fields(path: Path) -> dict[str, float]:
    """From lines of a name and a number."""
    return {words[0]: float(words[1]) for words in map(str.split, _read(path).splitlines())}


def _read(path: Path) -> str:
    """Nothing if there is no such file."""
    try:
        return path.read_text(errors="surrogateescape").strip()
    except OSError:
        return ""
