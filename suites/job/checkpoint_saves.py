"""When a job saves, and what: worked out from the states that its folder went through."""

import functools
import glob
import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from pathlib import Path, PurePath

from msgspec.structs import replace

from feedcheck.suites.job.cases import Kills
from feedcheck.suites.job.folder_states import Files, FolderState
from feedcheck.suites.job.observed_runs import ObservedRun
from feedcheck.toolkit import shortened

# What a restart can tell of a state of the folder.
Content = frozenset[tuple[str, str, int]]


class Saves:
    """A save is a change to the folder, other than to a log: a file that is only appended to.

    `read` are files that a restart has read. They are no logs however they are written, and
    changes that leave them alone, such as new metrics, are no saves.
    """

    def __init__(self, run: ObservedRun, read: Collection[str] = ()) -> None:
        unit = "log" if run.logged else "batch"
        # For each batch, from 1: the folder_states from that batch until the next. 0 is the start.
        self._after: list[list[FolderState]] = [[]]
        for state in run.folder_states:
            if state.mark == unit:
                self._after.append([])
            self._after[-1].append(state)
        self.logs = self._logs().difference(read)
        self._contents = [self.content(self.in_batch(n)) for n in range(len(self._after))]
        last = len(self._after) - 1
        self._changes = [n for n in range(1, last) if self._contents[n] != self._contents[n + 1]]
        writing = [calls for path in {*map(_like, read)} if (calls := self._calls_that_write(path))]
        self.are_read = bool(writing)
        # The batches that a save and then another batch followed.
        self.calls = min(sorted(writing), key=len, default=self._changes)
        # The same, and the last batch if the folder changed after it.
        self.all_calls = [*self.calls]
        if last and self.content(self._after[last][-1].files) != self._contents[last]:
            self.all_calls.append(last)

    def in_batch(self, call: int) -> Files:
        return self._after[call][0].files if call else {}

    def content(self, files: Files) -> Content:
        kept = ((name, each) for name, each in files.items() if name not in self.logs)
        # A folder that holds only logs is no more a save than they are.
        return frozenset(
            (name, each.content, each.size)
            for name, each in kept
            if each.kind != "folder" or not any(log.startswith(f"{name}/") for log in self.logs)
        )

    def files_at(self, case: Kills) -> Files | None:
        """The folder as the case's first kill leaves it, or None if there is no such state."""
        call = case.calls[0]
        if call >= len(self._after):
            return None
        if case.how != "torn":
            return self.in_batch(call)
        for operation, files_done, state in self._places(call):
            is_reached = (operation, files_done) >= (case.operation, case.files_done)
            if is_reached and case.size is None and not state.writing:
                return state.files
            if is_reached and case.size is not None and state.writing:
                entry = state.files[state.writing]
                cut = replace(entry, size=min(case.size, entry.size - 1))
                return state.files | {state.writing: cut}
        return None

    def tears(self, case: Kills) -> Iterator[Kills]:
        """Each different state in the middle of the save that follows the case's batch."""
        call = case.calls[0]
        end = (
            self.in_batch(call + 1) if call + 1 < len(self._after) else self._after[call][-1].files
        )
        seen = {self._contents[call], self.content(end)}
        for operation, files_done, state in self._places(call):
            whole = state.files[state.writing].size if state.writing else 0
            for size in [0, whole // 2] if state.writing else [None]:
                torn = replace(case, operation=operation, files_done=files_done, size=size)
                files = self.files_at(torn)
                if files is not None and (content := self.content(files)) not in seen:
                    seen.add(content)
                    yield torn

    def describe_tear(self, case: Kills) -> str:
        """What the save had done to the folder when it was killed."""
        before, files = self.in_batch(case.calls[0]), self.files_at(case) or {}
        changed = sorted({name for name, *_ in self.content(files) - self.content(before)})
        parts = [
            f"made {name}/"
            if files[name].kind == "folder"
            else f"written {name} ({files[name].size:,} bytes)"
            for name in changed
        ]
        parts += [f"removed {name}" for name in sorted(before.keys() - files.keys())]
        return f"By then the save had {shortened(', '.join(parts), 300) or 'done nothing'}."

    def _places(self, call: int) -> Iterator[tuple[int, int, FolderState]]:
        operation = files_done = 0
        for state in self._after[call][1:]:
            if state.mark == "operation":
                operation, files_done = operation + 1, 0
            elif not state.writing:
                files_done += 1
            yield operation, files_done, state

    def changed_by(self, call: int) -> Files:
        """The files that the save after this batch wrote."""
        changed = {name for name, *_ in self._contents[call + 1] - self._contents[call]}
        files = self.in_batch(call + 1)
        return {name: files[name] for name in changed if files[name].kind != "folder"}

    def _calls_that_write(self, pattern: str) -> list[int]:
        return [n for n in self._changes if pattern in map(_like, self.changed_by(n))]

    @functools.cached_property
    def checkpoint_globs(self) -> list[str]:
        """Names like those that finished saves left. Small files beside them are bookkeeping."""
        alike: dict[frozenset[str], list[int]] = defaultdict(list)
        for call in self._changes:
            alike[frozenset(map(_like, self.changed_by(call)))].append(call)
        # A few saves of each sort stand for all, since a folder may hold thousands of files.
        calls = sorted(call for each in alike.values() for call in each[:3])
        sizes: dict[str, int] = defaultdict(int)
        for call in calls:
            own: dict[str, int] = defaultdict(int)
            for name, entry in self.changed_by(call).items():
                own[_like(self._checkpoint_of(name, calls))] += entry.size
            sizes |= {name: max(size, sizes[name]) for name, size in own.items()}
        return sorted(name for name, size in sizes.items() if 2 * size >= max(sizes.values()))

    def _checkpoint_of(self, name: str, calls: list[int]) -> str:
        """The outermost folder that every save which touches it writes as a whole, or the file."""
        for parent in [*map(str, PurePath(name).parents)][-2::-1]:
            touched = [
                (inside, _within(self.in_batch(call + 1), parent).keys() - self.logs)
                for call in calls
                if (inside := _within(self.changed_by(call), parent))
            ]
            # A file such as config.json is written again with the same content.
            is_whole = all(2 * len(written) > len(files) for written, files in touched)
            is_one_file = len(touched[0][1]) == 1 and _like(parent) == glob.escape(parent)
            has_many = len({_like(each) for each in touched[-1][1]}) < len(touched[-1][1])
            is_numbered = len(touched) == 1 and _like(parent) != glob.escape(parent)
            is_new = not _within(self.in_batch(1), parent)
            if is_new and (is_numbered or (is_whole and not (is_one_file or has_many))):
                return parent
        return name

    def _logs(self) -> set[str]:
        grown: dict[str, set[int]] = defaultdict(set)
        rewritten = set()
        for call, folder_states in enumerate(self._after):
            for state in folder_states:
                for name in state.appended:
                    grown[name].add(call)
                if state.writing in grown:
                    rewritten.add(state.writing)
        first_seen = {
            name: next(n for n, own in enumerate(self._after) if own and name in own[-1].files)
            for name in grown
            if name in self._after[-1][-1].files
        }
        return {name for name, n in first_seen.items() if grown[name] != {n}} - rewritten


def _within(files: Files, folder: str) -> Files:
    inside = ((name, each) for name, each in files.items() if name.startswith(f"{folder}/"))
    return {name: each for name, each in inside if each.kind != "folder"}


def _like(name: str) -> str:
    """A glob for this name with other numbers in it."""
    return re.sub(r"\d+(\.\d+)?", "[0-9]*", glob.escape(name))


def newest(folder: Path, globs: Collection[str], *, are_learnt: bool) -> Path | None:
    """The checkpoint to resume from. In learnt globs, a number stands only for numbers."""
    found = []
    for pattern in globs:
        for path in folder.glob(pattern):
            name = str(path.relative_to(folder))
            if not are_learnt or (_like(name) == pattern):
                found.append(path)

    def age(path: Path) -> tuple[int, list[int]]:
        return path.lstat().st_mtime_ns, [*map(int, re.findall(r"\d+", path.name))]

    return max(found, key=age, default=None)
