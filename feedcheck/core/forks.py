"""Forks children from a process that has imported the subject, which saves the import time."""

import contextlib
import os
import random
import socket
import stat
import sys
import tempfile
import warnings
from collections.abc import Mapping
from pathlib import Path

import psutil

from feedcheck.core import child_main

# This thread belongs to pyarrow's allocator, which handles forks correctly.
_HARMLESS_THREADS = {"jemalloc_bg_thd"}


def shared_files() -> set[tuple[int, int]]:
    """Return the open files, pipes and sockets. A fork would share their read positions."""
    found = set()
    for entry in Path("/proc/self/fd").glob("*"):
        with contextlib.suppress(OSError):
            status = entry.stat()
            if not (stat.S_ISCHR(status.st_mode) or stat.S_ISDIR(status.st_mode)):
                found.add((status.st_dev, status.st_ino))
    return found


def is_safe(open_before: set[tuple[int, int]]) -> bool:
    """Return whether a fork of this process would behave like a newly started one.

    Forking is unsafe on macOS, and after an import has opened a file or started a process or a
    thread. OpenMP, CUDA, TensorFlow and JAX start threads when they first compute. A fork has none
    of those threads, and would wait for them for ever.
    """
    if sys.platform != "linux" or shared_files() - open_before or psutil.Process().children():
        return False
    # A trial fork makes OpenBLAS stop its threads, which it restarts when it needs them.
    if pid := _fork():
        os.waitpid(pid, 0)
    else:
        os._exit(0)
    threads = [each for each in Path("/proc/self/task").iterdir() if each.name != str(os.getpid())]
    with contextlib.suppress(OSError):
        return all((each / "comm").read_text().strip() in _HARMLESS_THREADS for each in threads)
    return False


def fork_child(variables: Mapping[str, str]) -> int:
    """Fork a child, and return its pid. This runs in the parent.

    The supervisor sends the descriptors of the child's connection and output file right after it
    asks for this call.
    """
    with socket.socket(fileno=os.dup(child_main.supervisor_fd())) as channel:
        connection, output = socket.recv_fds(channel, 1, 2)[1]
    generator = random.getstate()
    if pid := _fork():
        os.close(connection)
        os.close(output)
        return pid
    try:
        os.setsid()
        # Python reseeds `random` in a fork, but the subject's import may have seeded it.
        random.setstate(generator)
        os.environ.update(variables)
        tempfile.tempdir = None
        os.dup2(output, 1)
        os.dup2(output, 2)
        os.close(output)
        child_main.serve(connection)
    finally:
        os._exit(1)


def exit_status(pid: int) -> int:
    """Return the exit status of a fork that has ended. This runs in the parent."""
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


def _fork() -> int:
    # Once JAX is imported, it warns about every fork.
    with warnings.catch_warnings(action="ignore"):
        return os.fork()
