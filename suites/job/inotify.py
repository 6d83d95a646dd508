"""Linux's reports of what any process does to the files of a folder, in order."""

import contextlib
import ctypes
import os
import struct
import sys
from typing import NamedTuple

from feedcheck.core import CannotJudge

MODIFIED, MOVED_FROM, MOVED_TO, CREATED, DELETED = 0x2, 0x40, 0x80, 0x100, 0x200
IS_AVAILABLE = sys.platform == "linux"
_HEADER = struct.Struct("iIII")


class FileChange(NamedTuple):
    mask: int
    path: str


class Inotify:
    """It reports nothing where it is not available."""

    def __init__(self) -> None:
        self._libc = ctypes.CDLL(None, use_errno=True)
        self._folders: dict[int, str] = {}
        self._file = self._libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC) if IS_AVAILABLE else 0
        if self._file < 0:
            raise CannotJudge(
                f"the job's folder cannot be watched: {os.strerror(ctypes.get_errno())}. "
                "Raise fs.inotify.max_user_instances with sysctl."
            )

    def watch(self, folder: str, name: str) -> None:
        """Changes directly in `folder` are reported below `name`, which a later call may change."""
        if IS_AVAILABLE:
            mask = MODIFIED | MOVED_FROM | MOVED_TO | CREATED | DELETED
            self._folders[self._libc.inotify_add_watch(self._file, os.fsencode(folder), mask)] = (
                name
            )

    def changes(self) -> list[FileChange]:
        """Those since the last call."""
        data, found = b"", []
        with contextlib.suppress(BlockingIOError):
            while IS_AVAILABLE:
                data += os.read(self._file, 1 << 16)
        at = 0
        while at < len(data):
            watch, mask, _, length = _HEADER.unpack_from(data, at)
            at += _HEADER.size + length
            if name := os.fsdecode(data[at - length : at].rstrip(b"\0")):
                found.append(FileChange(mask, os.path.join(self._folders[watch], name)))
        return found

    def close(self) -> None:
        if IS_AVAILABLE:
            os.close(self._file)
