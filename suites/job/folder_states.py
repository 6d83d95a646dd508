"""Copies of a job's folder, each of which is what a SIGKILL at that moment would leave behind.

The folder is copied while the job is paused: in each batch, and before each file operation that
Python makes. Native code writes files between two copies, and inotify tells in which order.
"""

import contextlib
import hashlib
import os
import shutil
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from feedcheck.suites.job import inotify


class FileEntry(Struct, frozen=True):
    """A file, a folder or a symbolic link in a copy of the folder."""

    kind: Literal["file", "folder", "link"]
    # This is the name of a file's copy in the store, or the target of a link.
    content: str = ""
    # A half-written file is smaller than its copy in the store.
    size: int = 0
    mode: int = 0o644
    modified_ns: int = 0
    inode: int = 0


# The key is the path within the job's folder.
Files = dict[str, FileEntry]


class FolderState(Struct):
    """The content of the job's folder at one moment."""

    files: Files
    # This says where the job was paused. A "between" state is worked out from inotify's reports.
    mark: Literal["log", "batch", "operation", "between", "end"]
    # This file is being written. Its entry has the size that the file will reach.
    writing: str = ""
    # These files have only been appended to since the previous copy.
    appended: list[str] = []


class FolderRecorder:
    """Records the states of a job's folder, and keeps each version of each file in `store`."""

    def __init__(self, folder: Path, store: Path) -> None:
        self._folder, self._store = folder, store
        self._inotify = inotify.Inotify()
        self._inotify.watch(str(folder), "")
        self._files: Files = {}
        # Python last opened each file to "rewrite" it, to "update" it, or to "append" to it.
        self.openings: dict[str, str] = {}
        self.folder_states: list[FolderState] = []
        self.stored_bytes = 0

    def look(self, mark: Literal["log", "batch", "operation", "between", "end"]) -> bool:
        """Copy what has changed, and return whether anything changed besides a growing log."""
        changes, old = self._inotify.changes(), self._files
        new = self._scan({change.path for change in changes})
        appended = [path for path in new if path in old and self._has_grown(path, old, new)]
        self.folder_states += self._between(old, new, changes, appended)
        self._files = old if new == old else new
        self.folder_states.append(FolderState(self._files, mark, appended=appended))
        changed = {path for path, _ in new.items() ^ old.items()}
        return any((new.get(p) or old[p]).kind != "folder" for p in changed.difference(appended))

    def close(self) -> None:
        self._inotify.close()

    def _scan(self, changed: set[str]) -> Files:
        found = {}
        # The job may have removed its folder and made it anew.
        self._inotify.watch(str(self._folder), "")
        for at, folders, names in os.walk(self._folder):
            for path in (os.path.join(at, name) for name in [*folders, *names]):
                name = os.path.relpath(path, self._folder)
                # Another thread of the job may remove a file at any time.
                with contextlib.suppress(FileNotFoundError):
                    if entry := self._entry(path, name, name in changed):
                        found[name] = entry
        return found

    def _entry(self, path: str, name: str, has_changed: bool) -> FileEntry | None:
        status = os.lstat(path)
        facts = {"mode": stat.S_IMODE(status.st_mode), "modified_ns": status.st_mtime_ns}
        entry = replace(FileEntry("file", size=status.st_size, inode=status.st_ino), **facts)
        if stat.S_ISDIR(status.st_mode):
            self._inotify.watch(path, name)
            return replace(entry, kind="folder", size=0)
        if stat.S_ISLNK(status.st_mode):
            return replace(entry, kind="link", content=os.readlink(path))
        if not stat.S_ISREG(status.st_mode):
            return None
        old = self._files.get(name)
        if old and not has_changed and replace(old, content="") == entry:
            return old
        copy = Path(shutil.copyfile(path, self._store / f"copy-{os.getpid()}"))
        with open(copy, "rb") as file:
            digest = hashlib.file_digest(file, "sha1").hexdigest()
        size = copy.stat().st_size
        if not (self._store / digest).exists():
            self.stored_bytes += size
        copy.replace(self._store / digest)
        return replace(entry, content=digest, size=size)

    def _has_grown(self, path: str, old: Files, new: Files) -> bool:
        before, after = old[path], new[path]
        if before.kind != "file" or before.inode != after.inode or before.size >= after.size:
            return False
        with open(self._store / after.content, "rb") as file:
            is_prefix = hashlib.sha1(file.read(before.size)).hexdigest() == before.content
        return is_prefix and self.openings.get(path) != "rewrite"

    def _between(
        self, old: Files, new: Files, changes: list[inotify.FileChange], appended: list[str]
    ) -> Iterator[FolderState]:
        """Yield the states that the folder went through between two copies.

        A file is taken to get its final content at the last change that inotify reported for it.
        """
        files = dict(old)
        last = {change.path: index for index, change in enumerate(changes)}
        # A hard link is created whole, and never written to.
        written = {path for mask, path in changes if mask & inotify.MODIFIED}
        for index, (mask, path) in enumerate(changes):
            if path not in new and mask & (inotify.DELETED | inotify.MOVED_FROM):
                files = {p: each for p, each in files.items() if not _is_within(p, path)}
            elif path not in new:
                files.setdefault(path, FileEntry("file"))
            elif index == last[path]:
                is_moved = bool(mask & inotify.MOVED_TO)
                is_written = path in written and not is_moved and new[path].size
                if is_written and self._starts_empty(path, new, appended):
                    yield FolderState(files | {path: new[path]}, "between", writing=path)
                # A renamed folder arrives with its files, and a new folder gets its files later.
                arriving = (p for p in new if _is_within(p, path)) if is_moved else [path]
                files |= {each: new[each] for each in arriving}
            else:
                continue
            # A rename is reported as two changes, and nothing can come between them.
            if not mask & inotify.MOVED_FROM and files != new:
                yield FolderState(dict(files), "between")
        for path in new:
            if self.openings.get(path) == "rewrite" and path in last:
                del self.openings[path]

    def _starts_empty(self, path: str, new: Files, appended: list[str]) -> bool:
        """Whether the file was truncated first, as `torch.save` does and a database does not."""
        updated = (name for name, how in self.openings.items() if how in ("update", "append"))
        return (
            new[path].kind == "file" and path not in appended and not path.startswith((*updated,))
        )


def _is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder + os.sep)


def restore(files: Files, store: Path, folder: Path) -> None:
    """Fill an empty folder with copies of these files.

    Modification times are restored too, because jobs use them to find their newest checkpoint.
    """
    for name, entry in sorted(files.items(), key=lambda item: item[1].modified_ns):
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if entry.kind == "folder":
            path.mkdir(exist_ok=True)
        elif entry.kind == "link":
            path.symlink_to(entry.content)
        elif entry.size:
            os.truncate(shutil.copyfile(store / entry.content, path), entry.size)
        else:
            path.touch()
    for name, entry in files.items():
        if entry.kind == "file":
            (folder / name).chmod(entry.mode)
        if entry.modified_ns:
            os.utime(folder / name, ns=(entry.modified_ns,) * 2, follow_symlinks=False)
