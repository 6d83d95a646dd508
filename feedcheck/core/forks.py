"""Children that are forked from a parent which has imported the subject, where that is safe."""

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

# pyarrow's allocator, which makes itself ready for a fork.
_HARMLESS_THREADS = {"jemalloc_bg_thd"}


def shared_files() -> set[tuple[int, int]]:
    """The files, pipes and sockets that are open. Forks would share their positions."""
    found = set()
    for entry in Path("/proc/self/fd").glob("*"):
        with contextlib.suppress(OSError):
            status = entry.stat()
            if not (stat.S_ISCHR(status.st_mode) or stat.S_ISDIR(status.st_mode)):
                found.add((status.st_dev, status.st_ino))
    return found


def is_safe(open_before: set[tuple[int, int]]) -> bool:
    """Whether a fork of this process is as good as a new one that has imported the same.

    It is not on macOS, whose system libraries forbid it. Nor is it once an import has opened a
    file, started a process, or started a thread, as OpenMP, CUDA, TensorFlow and JAX do when they
    first compute: a fork has none of those threads, and waits for them for ever.
    """
    if sys.platform != "linux" or shared_files() - open_before or psutil.Process().children():
        return False
    if pid := _fork():  # OpenBLAS ends its threads at a fork, and starts them again when needed
        os.waitpid(pid, 0)
    else:
        os._exit(0)
    threads = [each for each in Path("/proc/self/task").iterdir() if each.name != str(os.getpid())]
    with contextlib.suppress(OSError):
        return all((each / "comm").read_text().strip() in _HARMLESS_THREADS for each in threads)
    return False


def fork_child(variables: Mapping[str, str]) -> int:
    """In the parent. The new child's connection and output follow on the parent's own."""
    with socket.socket(fileno=os.dup(child_main.supervisor_fd())) as channel:
        connection, output = socket.recv_fds(channel, 1, 2)[1]
    generator = random.getstate()
    if pid := _fork():
        os.close(connection)
        os.close(output)
        return pid
    try:
        os.setsid()
        random.setstate(generator)  # which Python reseeds, though the import may have seeded it
        os.environ.update(variables)
        tempfile.tempdir = None
        os.dup2(output, 1)
        os.dup2(output, 2)
        os.close(output)
        child_main.serve(connection)
    finally:
        os._exit(1)


def exit_status(pid: int) -> int:
    """In the parent, of a fork that has ended."""
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


def _fork() -> int:
    with warnings.catch_warnings(action="ignore"):  # JAX warns of any fork, once it is imported
        return os.fork()
