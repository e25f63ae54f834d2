"""How many cores this process may use, and leaving them to others while it waits."""

import math
import os
from contextlib import suppress
from pathlib import Path

CGROUPS = Path("/sys/fs/cgroup")
SHORT_WAITS = {"GOMP_SPINCOUNT": "1000", "KMP_BLOCKTIME": "0"}  # for GNU's OpenMP, and for LLVM's and Intel's


def share_cores() -> None:
    """Set OpenMP's defaults, which it reads once, as PyTorch loads. Whatever the user has set stands.

    Left alone, a thread spins for milliseconds after each operator. Beside another busy process, it then holds the
    core that the thread it waits for needs. PyTorch also starts a thread for each core, whatever the CPU quota.
    """
    if "OMP_WAIT_POLICY" not in os.environ:
        for name, value in SHORT_WAITS.items():
            os.environ.setdefault(name, value)
    if (cores := usable_cores()) < _allowed_cores():
        os.environ.setdefault("OMP_NUM_THREADS", str(cores))


def usable_cores() -> int:
    """The cores that this process may run on, or fewer if its container's quota pays for fewer."""
    return math.ceil(min(_allowed_cores(), _quota()))


def _allowed_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _quota() -> float:
    """In cores, by version 2 of control groups or version 1. They write "max" and -1 for no limit."""
    for files in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        with suppress(OSError):
            quota, period = " ".join((CGROUPS / file).read_text() for file in files).split()
            return int(quota) / int(period) if quota.isdigit() else math.inf
    return math.inf
