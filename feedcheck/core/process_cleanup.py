"""Ends a child process together with every process that it has started."""

import contextlib
import ctypes
import os
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

import psutil

# This variable holds a child's folder. Every descendant inherits it, so it identifies even those
# that are orphaned or have left the process group.
MARKER = "FEEDCHECK_CHILD"
_GRACE_SECONDS = 1.0
# A process may start another just before it is killed.
_ROUNDS = 10
_SET_CHILD_SUBREAPER = 36


def marked(folder: Path) -> dict[str, str]:
    """Return the environment variable that lets `kill_processes` find a process later."""
    return {MARKER: os.environ.get(MARKER, "") + str(folder)}


def end_processes(group: int, marker: str) -> None:
    """Send SIGTERM to a child and its descendants so that they can clean up, and then SIGKILL."""
    _signal_and_wait(_members([group], marker), signal.SIGTERM)
    _kill([group], marker)


def kill_processes(leaders: Sequence[int], folder: Path, older: Collection[int] = ()) -> None:
    """Send SIGKILL to `leaders`, to processes `marked` with `folder`, and to their descendants.

    `older` holds the ids of processes that existed earlier, which are not examined.
    """
    _kill(leaders, marked(folder)[MARKER], older)


@contextlib.contextmanager
def adopting_orphans() -> Iterator[None]:
    """Kill every process that was started in this block and is still running when it ends.

    This catches a daemon with its own session and environment, which has no marker. On Linux, such
    a process becomes our child when its parent ends.
    """
    if sys.platform != "linux":
        yield
        return
    libc, own = ctypes.CDLL(None), psutil.Process()
    older = {*psutil.pids()}
    libc.prctl(_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    try:
        yield
    finally:
        for _ in range(_ROUNDS):
            if not (orphans := _new_children(own, older)):
                break
            _signal_and_wait(orphans, signal.SIGKILL)
            for orphan in orphans:
                with contextlib.suppress(ChildProcessError):
                    os.waitpid(orphan.pid, os.WNOHANG)
        libc.prctl(_SET_CHILD_SUBREAPER, 0, 0, 0, 0)


def _new_children(parent: psutil.Process, older: set[int]) -> list[psutil.Process]:
    found = []
    for pid in {*psutil.pids()} - older:
        with contextlib.suppress(psutil.Error):
            if (process := psutil.Process(pid)).ppid() == parent.pid:
                found.append(process)
    return found


def start_janitor(group: int, folders: Sequence[Path]) -> "subprocess.Popen[bytes]":
    """Start a shell that cleans up after a child if this process is killed.

    The shell acts when its pipe closes, so kill the shell to cancel it. A thread in the child could
    not do this job while the subject holds the GIL.
    """
    cleanup = [sys.executable, "-P", "-m", __name__, str(group), *map(str, folders)]
    return subprocess.Popen(
        ["/bin/sh", "-c", 'read -r line; exec "$@"', "feedcheck", *cleanup],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )


def _kill(leaders: Sequence[int], marker: str, older: Collection[int] = ()) -> None:
    for _ in range(_ROUNDS):
        if not (members := _members(leaders, marker, older)):
            return
        # multiprocessing's tracker goes last, once it has freed the others' shared memory.
        if others := [each for each in members if not _is_tracker(each)]:
            _signal_and_wait(others, signal.SIGKILL)
        else:
            _signal_and_wait(members, signal.SIGCONT)
            _signal_and_wait(members, signal.SIGKILL)


def _signal_and_wait(members: Sequence[psutil.Process], ending: signal.Signals) -> None:
    for process in members:
        with contextlib.suppress(psutil.Error):
            process.send_signal(ending)
    patience = time.monotonic() + _GRACE_SECONDS
    while any(map(_running, members)) and time.monotonic() < patience:
        time.sleep(0.001)


def _members(
    leaders: Collection[int], marker: str, older: Collection[int] = ()
) -> list[psutil.Process]:
    """Find the processes that belong to a child, by process group, marker or ancestor.

    The marker alone is not enough, because the system shows a fork with its parent's environment.
    """
    members, parents = {}, {}
    for pid in {*psutil.pids()}.difference(older, [os.getpid()]) | {*leaders} - {os.getpid()}:
        with contextlib.suppress(psutil.Error, OSError):
            if (process := psutil.Process(pid)).status() == psutil.STATUS_ZOMBIE:
                continue
            parents[process] = process.ppid()
            is_led = process.pid in leaders or os.getpgid(process.pid) in leaders
            if is_led or _is_marked(process, marker):
                members[process.pid] = process
    while below := {
        p.pid: p for p, up in parents.items() if up in members and p.pid not in members
    }:
        members |= below
    return [*members.values()]


def _is_tracker(process: psutil.Process) -> bool:
    with contextlib.suppress(psutil.Error):
        return "multiprocessing.resource_tracker" in " ".join(process.cmdline())
    return False


def _is_marked(process: psutil.Process, marker: str) -> bool:
    # A child's own children have their folders inside its folder.
    return (process.environ().get(MARKER, "") + "/").startswith(marker + "/")


def _running(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


if __name__ == "__main__":
    end_processes(int(sys.argv[1]), sys.argv[2])
    for folder in sys.argv[2:]:
        shutil.rmtree(folder, ignore_errors=True)
