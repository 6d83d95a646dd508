"""Noticing that a subject writes to a file that all of its processes share."""

import os
import sys
import tempfile
from typing import Any

from feedcheck.core import data_folders

# The first such file that this process has written. The list stays empty until `watch` is called.
seen: list[str] = []


def watch() -> None:
    """Look for such writes until this process ends. Writes by native code are not seen."""
    own_folders = (tempfile.gettempdir(), data_folders.root(), "/dev", "/proc")
    private = tuple(os.path.abspath(folder) + os.sep for folder in own_folders)

    def on_event(event: str, arguments: tuple[Any, ...]) -> None:
        target = None if seen else _file_written(event, arguments)
        if isinstance(target, str | bytes | os.PathLike):
            path = os.path.abspath(os.fsdecode(target))
            if not path.startswith(private) and "__pycache__" not in path:
                seen.append(path)

    sys.addaudithook(on_event)


def _file_written(event: str, arguments: tuple[Any, ...]) -> object:
    """Return the file that an audit event overwrites. Appending, as to a log, does not count."""
    if event == "open":
        path, _, flags = arguments
        return path if flags & (os.O_WRONLY | os.O_RDWR) and not flags & os.O_APPEND else None
    if event == "os.rename":
        return arguments[1]
    if event == "sqlite3.connect" and arguments[0] not in ("", ":memory:"):
        return arguments[0]
    return None
