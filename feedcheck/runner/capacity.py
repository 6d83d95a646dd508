"""How many child processes this machine has room for."""

import contextlib
import math
import os
from pathlib import Path

import psutil

_BYTES_FOR_EACH = 1 << 30
# The first entry is for cgroup v2 and the second for v1. A CPU limit is a quota and a period.
_CPU_FILES = (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"])
_MEMORY_FILES = (["memory.max"], ["memory/memory.limit_in_bytes"])


def default_jobs(cgroup: Path = Path("/sys/fs/cgroup")) -> int:
    """Return the number of usable CPUs, or of free GiB if that is less. Containers count too."""
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    room = [cpus or 1, psutil.virtual_memory().available // _BYTES_FOR_EACH]
    for names in (*_CPU_FILES, *_MEMORY_FILES):
        # The file may be missing, or may say "max" for no limit.
        with contextlib.suppress(OSError, ValueError):
            words = " ".join((cgroup / name).read_text() for name in names).split()
            limit, unit = [*map(int, words), _BYTES_FOR_EACH][:2]
            rounded = math.ceil(limit / unit) if names in _CPU_FILES else limit // unit
            if limit > 0:
                room.append(rounded)
    return max(min(room), 1)
