"""The limits of nested control groups, read from files laid out as Linux has them."""

import sys

import factorflow as ff
import numpy as np
import pytest
from factorflow._base import platform

GB = 10**9
NO_LIMIT = 2**63 - 4096  # as version 1 writes it

# A job of 1.5 cores and 1 GB, of which it holds 0.4 GB, with the process in a step of that job.
LAYOUTS = {
    "version 2": {
        "proc/self/cgroup": "0::/jobs/job:7/step",
        "cgroup/jobs/cpu.max": "800000 100000",
        "cgroup/jobs/job:7/cpu.max": "150000 100000",
        "cgroup/jobs/job:7/memory.max": GB,
        "cgroup/jobs/job:7/memory.stat": "anon 300000000\nfile 600000000\nshmem 100000000",
        "cgroup/jobs/job:7/step/cpu.max": "max 100000",
        "cgroup/jobs/job:7/step/memory.max": "max",
        "cgroup/jobs/other/memory.max": 1,
    },
    "version 1": {
        "proc/self/cgroup": "4:memory:/job/step\n2:cpu,cpuacct:/job/step\n1:cpuset:/\n0::/",
        "cgroup/cpu/job/cpu.cfs_quota_us": 150000,
        "cgroup/cpu/job/cpu.cfs_period_us": 100000,
        "cgroup/cpu/job/step/cpu.cfs_quota_us": -1,
        "cgroup/cpu/job/step/cpu.cfs_period_us": 100000,
        "cgroup/memory/job/memory.limit_in_bytes": GB,
        "cgroup/memory/job/memory.stat": "shmem 0\ntotal_rss 300000000\ntotal_shmem 100000000",
        "cgroup/memory/job/step/memory.limit_in_bytes": NO_LIMIT,
    },
    "mounted at the container's group": {
        "proc/self/cgroup": "0::/docker/1f/job",
        "cgroup/cpu.max": "150000 100000",
        "cgroup/job/memory.max": GB,
        "cgroup/job/memory.stat": "anon 400000000",
    },
}


@pytest.fixture
def lay_out(tmp_path, monkeypatch):
    def write(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")

    monkeypatch.setattr(platform, "_PROC", tmp_path / "proc")
    monkeypatch.setattr(platform, "_CGROUPS", tmp_path / "cgroup")
    monkeypatch.setattr(platform, "_cpu_quota", platform._cpu_quota.__wrapped__)
    monkeypatch.setattr(ff._core, "available_threads", lambda: 16)
    monkeypatch.setattr(ff._core, "physical_memory", lambda: 64 * GB)
    return write


@pytest.mark.skipif(sys.platform != "linux", reason="the names of the files are Linux's")
@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_tightest_limit_above_the_process_holds(lay_out, layout):
    lay_out(LAYOUTS[layout] | {"proc/meminfo": "MemAvailable:   9000000 kB"})
    assert ff._base.controls.Settings().threads == 2
    assert platform.memory_limit() == GB
    assert platform.free_memory() == 0.6 * GB
    with pytest.raises(MemoryError, match="may use 1 GB"):
        ff.kernels.matvec(np.broadcast_to(1.0, (20_000, 10_000)), np.ones(10_000))


def test_without_control_groups_the_machine_is_the_limit(lay_out):
    assert platform.usable_threads() == 16
    assert platform.memory_limit() == 64 * GB
    assert platform.free_memory() == 32 * GB
    lay_out({"proc/meminfo": "MemTotal: 9 kB\nMemAvailable: 5 kB"})
    assert platform.free_memory() == 5 * 1024
