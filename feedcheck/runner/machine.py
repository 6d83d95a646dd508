"""How many children this process has room for."""

import contextlib
import math
import os
from pathlib import Path

import psutil

_BYTES_FOR_EACH = 1 << 30
# For cgroup v2, and then v1. A CPU limit is a quota and its period.
_CPU_FILES = (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"])
_MEMORY_FILES = (["memory.max"], ["memory/memory.limit_in_bytes"])


def default_jobs(cgroup: Path = Path("/sys/fs/cgroup")) -> int:
    """One for each CPU and each GiB that it may use, within the limits of its container."""
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    room = [cpus or 1, psutil.virtual_memory().available // _BYTES_FOR_EACH]
    for names in (*_CPU_FILES, *_MEMORY_FILES):
        with contextlib.suppress(OSError, ValueError):  # no such file, or "max"
            words = " ".join((cgroup / name).read_text() for name in names).split()
            limit, unit = [*map(int, words), _BYTES_FOR_EACH][:2]
            rounded = math.ceil(limit / unit) if names in _CPU_FILES else limit // unit
            if limit > 0:
                room.append(rounded)
    return max(min(room), 1)
