"""A small binding for Linux's inotify, which reports in order how any process changes a folder."""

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
    """One inotify instance. On other systems than Linux it reports no changes."""

    def __init__(self) -> None:
        self._libc = ctypes.CDLL(None, use_errno=True)
        self._folders: dict[int, str] = {}
        self._file = self._libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC) if IS_AVAILABLE else 0
        if self._file < 0:
            raise CannotJudge(
                f"feedcheck cannot watch the job's folder: {os.strerror(ctypes.get_errno())}. "
                "Raise fs.inotify.max_user_instances with sysctl."
            )

    def watch(self, folder: str, name: str) -> None:
        """Report changes to the entries of `folder`, with `name` as the start of their paths."""
        if IS_AVAILABLE:
            mask = MODIFIED | MOVED_FROM | MOVED_TO | CREATED | DELETED
            watch = self._libc.inotify_add_watch(self._file, os.fsencode(folder), mask)
            self._folders[watch] = name

    def changes(self) -> list[FileChange]:
        """Return the changes since the last call, oldest first."""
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
