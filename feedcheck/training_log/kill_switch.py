"""Inside a job that is being checked: watching its saves, and stopping it where the case says."""

import contextlib
import json
import os
import resource
import signal
import sys
from typing import Any

FOLDER_VARIABLE = "FEEDCHECK_FOLDER"
STOP_VARIABLE = "FEEDCHECK_STOP"
# In the folder of the log, each followed by a rank. One that has stopped waits to be killed.
STOPPED, WENT_ON, FILE_OPERATIONS = "stopped-", "went-on-", "operations-"
_CHANGES = frozenset({"open", "os.rename", "os.remove", "os.rmdir", "os.mkdir", "os.symlink"})


def files_in(folder: str) -> dict[str, tuple[int, int]]:
    """The size and the time of each."""
    found = {}
    for path in (os.path.join(at, name) for at, _, names in os.walk(folder) for name in names):
        with contextlib.suppress(OSError):
            status = os.stat(path)
            found[path] = status.st_size, status.st_mtime_ns
    return found


class KillSwitch:
    """`stop` has the `row`, counted from 1, and `how`. A torn save has `operation` and `size`."""

    def __init__(self, log_folder: str, rank: int, stop: dict[str, Any]) -> None:
        self._log_folder, self._rank = log_folder, rank
        self._stop, self._process = stop, os.getpid()
        self._folder = os.environ[FOLDER_VARIABLE]
        self._files = files_in(self._folder)
        self._row = self._operations = 0
        self._limits = resource.getrlimit(resource.RLIMIT_FSIZE)
        if stop.get("how") in (None, "torn"):
            sys.addaudithook(self._on_event)

    @classmethod
    def from_environment(cls, log_folder: str, rank: int) -> "KillSwitch | None":
        stop = os.environ.get(STOP_VARIABLE)
        return cls(log_folder, rank, json.loads(stop)) if stop else None

    def before_row(self) -> dict[str, Any]:
        """What the row says of the files that were written since the last."""
        if self._is_tearing():  # the save went through
            self._halt()
        before, self._files = self._files, files_in(self._folder)
        sizes = {found[0] for path, found in self._files.items() if before.get(path) != found}
        return {"saved": sorted(sizes)} if sizes else {}

    def after_row(self) -> None:
        self._row, self._operations = self._row + 1, 0
        if self._row != self._stop.get("row"):
            return
        if self._stop["how"] == "kill":
            self._halt()
        if self._stop["how"] == "preempt":
            self._mark(STOPPED)
            os.kill(os.getpid(), signal.SIGTERM)
        self._mark(WENT_ON)
        if self._is_tearing() and not self._stop["operation"]:
            self._tear()

    def _is_tearing(self) -> bool:
        return self._stop.get("how") == "torn" and self._row == self._stop["row"]

    def _on_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event in _CHANGES and os.getpid() == self._process and self._is_ours(event, arguments):
            self._operations += 1
            if not self._stop:
                self._mark(FILE_OPERATIONS, f"{self._row}\n")
            elif self._is_tearing() and self._operations == self._stop["operation"]:
                self._tear()

    def _is_ours(self, event: str, arguments: tuple[Any, ...]) -> bool:
        if event == "open" and not arguments[2] & (os.O_WRONLY | os.O_RDWR):
            return False
        # rmtree names files by their folder's descriptor.
        if event in ("os.remove", "os.rmdir") and arguments[1] not in (None, -1):
            return True
        paths = (each for each in arguments[:2] if isinstance(each, str | bytes | os.PathLike))
        return any(os.path.abspath(os.fsdecode(each)).startswith(self._folder) for each in paths)

    def _tear(self) -> None:
        """At once, or when a file reaches a size: that stops writers that are not Python too."""
        if self._stop["size"] is None:
            self._halt()
        import ctypes  # `signal.signal` works only on the main thread, and a save may not be there

        ctypes.CDLL(None).signal(int(signal.SIGXFSZ), ctypes.c_void_p(int(signal.SIG_DFL)))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (self._stop["size"], self._limits[1]))

    def _halt(self) -> None:
        """All its threads stand still until the other ranks have too, and then SIGKILL comes."""
        self._mark(STOPPED)
        while True:
            os.kill(os.getpid(), signal.SIGSTOP)

    def _mark(self, what: str, text: str = "") -> None:
        with open(os.path.join(self._log_folder, f"{what}{self._rank}"), "a") as file:
            file.write(text)
