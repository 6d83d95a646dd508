"""Ending a child together with every process that descends from it."""

import contextlib
import os
import signal
import time

import psutil

# Holds a child's folder. Descendants inherit it, also those that are orphaned or leave the group.
MARKER = "FEEDCHECK_CHILD"
_GRACE_SECONDS = 1.0


def end_processes(group: int, marker: str) -> None:
    """Terminate first: multiprocessing's tracker survives that, and frees shared memory."""
    for ending in (signal.SIGTERM, signal.SIGKILL):
        members = _members(group, marker)
        for process in members:
            with contextlib.suppress(psutil.Error):
                process.send_signal(ending)
        patience = time.monotonic() + _GRACE_SECONDS
        while any(map(_running, members)) and time.monotonic() < patience:
            time.sleep(0.005)


def _members(group: int, marker: str) -> list[psutil.Process]:
    members = []
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error, OSError):
            if process.pid == os.getpid() or not _running(process):
                continue
            if os.getpgid(process.pid) == group or _is_marked(process, marker):
                members.append(process)
    return members


def _is_marked(process: psutil.Process, marker: str) -> bool:
    # A child's own children have their folders inside its folder.
    return (process.environ().get(MARKER, "") + "/").startswith(marker + "/")


def _running(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False
