"""Finding out when a job saves and what it saves, from the copies of its folder."""

import functools
import glob
import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from pathlib import Path, PurePath

from msgspec.structs import replace

from feedcheck.core.phrases import shortened
from feedcheck.suites.job.cases import Kills
from feedcheck.suites.job.folder_states import Files, FolderState
from feedcheck.suites.job.observed_runs import ObservedRun

# Two states of the folder with the same names, digests and sizes give the same restart.
Content = frozenset[tuple[str, str, int]]


class Saves:
    """The saves of one uninterrupted run.

    A save is any change to the folder, except to a log, which is a file that is only appended to.
    `read` lists the files that a restart has read. Such a file is never a log, and a change that
    touches none of them, such as a new metrics file, is not a save.
    """

    def __init__(self, run: ObservedRun, read: Collection[str] = ()) -> None:
        unit = "log" if run.logged else "batch"
        # Item n has the states from batch n up to the next batch. Item 0 is before the first batch.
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
        # The job saved after each of these batches, and then trained on.
        self.calls = min(sorted(writing), key=len, default=self._changes)
        # This list also has the last batch, if the job saved after it.
        self.all_calls = [*self.calls]
        if last and self.content(self._after[last][-1].files) != self._contents[last]:
            self.all_calls.append(last)

    def in_batch(self, call: int) -> Files:
        """Return the files that the folder had during this batch, counted from 1."""
        return self._after[call][0].files if call else {}

    def content(self, files: Files) -> Content:
        """Return what a restart could depend on in these files, which leaves out the logs."""
        kept = ((name, each) for name, each in files.items() if name not in self.logs)
        # Making a folder for the logs is not a save either.
        return frozenset(
            (name, each.content, each.size)
            for name, each in kept
            if each.kind != "folder" or not any(log.startswith(f"{name}/") for log in self.logs)
        )

    def files_at(self, case: Kills) -> Files | None:
        """Return the files that the case's first kill leaves, or None if the kill never comes."""
        if case.calls[0] >= len(self._after):
            return None
        if case.how != "torn":
            return self.in_batch(case.calls[0])
        if not (state := self._torn_state(case)):
            return None
        if case.size is None:
            return state.files
        entry = state.files[state.writing]
        return state.files | {state.writing: replace(entry, size=min(case.size, entry.size - 1))}

    def _torn_state(self, case: Kills) -> FolderState | None:
        for operation, files_done, state in self._places(case.calls[0]):
            is_reached = (operation, files_done) >= (case.operation, case.files_done)
            if is_reached and bool(state.writing) == (case.size is not None):
                return state
        return None

    def tears(self, case: Kills) -> Iterator[Kills]:
        """Yield a case for each different state inside the save after the case's batch."""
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
        """Return a sentence on what the save had done to the folder when the job was killed."""
        before, files = self.in_batch(case.calls[0]), self.files_at(case) or {}
        state, parts = self._torn_state(case), []
        for name in sorted({name for name, *_ in self.content(files) - self.content(before)}):
            if files[name].kind == "folder":
                parts.append(f"made {name}/")
            elif state and name == state.writing:
                whole = state.files[name].size
                parts.append(f"written {files[name].size:,} of the {whole:,} bytes of {name}")
            else:
                parts.append(f"written {name}")
        parts += [f"removed {name}" for name in sorted(before.keys() - files.keys())]
        done = shortened(", ".join(parts), 300) or "done nothing"
        return f"When the job was killed, the save had {done}."

    def cause_of_tear(self, case: Kills) -> str:
        """Return the name of the advice that fits the state in which the kill left the save."""
        before, files = self.in_batch(case.calls[0]), self.files_at(case) or {}
        changed = {name for name, *_ in self.content(files) - self.content(before)}
        replaced = {name for name in changed if name in before}
        state = self._torn_state(case)
        if state and state.writing in replaced:
            return "written-in-place"
        if before.keys() - files.keys() and not replaced:
            return "removed-first"
        return "files-one-by-one" if replaced else "unfinished-checkpoint"

    def _places(self, call: int) -> Iterator[tuple[int, int, FolderState]]:
        """Yield each state of the folder during the save that follows batch `call`.

        Each state comes after two numbers: that of its file operation, and that of the files which
        have been completed since that operation.
        """
        operation = files_done = 0
        for state in self._after[call][1:]:
            if state.mark == "operation":
                operation, files_done = operation + 1, 0
            elif not state.writing:
                files_done += 1
            yield operation, files_done, state

    def changed_by(self, call: int) -> Files:
        """Return the files that the save after this batch wrote."""
        changed = {name for name, *_ in self._contents[call + 1] - self._contents[call]}
        files = self.in_batch(call + 1)
        return {name: files[name] for name in changed if files[name].kind != "folder"}

    def _calls_that_write(self, pattern: str) -> list[int]:
        return [n for n in self._changes if pattern in map(_like, self.changed_by(n))]

    @functools.cached_property
    def checkpoint_globs(self) -> list[str]:
        """Globs for the checkpoints that finished saves left, without small files beside them."""
        alike: dict[frozenset[str], list[int]] = defaultdict(list)
        for call in self._changes:
            alike[frozenset(map(_like, self.changed_by(call)))].append(call)
        # Three saves of each sort are enough, and a folder may hold thousands of files.
        calls = sorted(call for each in alike.values() for call in each[:3])
        sizes: dict[str, int] = defaultdict(int)
        for call in calls:
            own: dict[str, int] = defaultdict(int)
            for name, entry in self.changed_by(call).items():
                own[_like(self._checkpoint_of(name, calls))] += entry.size
            sizes |= {name: max(size, sizes[name]) for name, size in own.items()}
        return sorted(name for name, size in sizes.items() if 2 * size >= max(sizes.values()))

    def _checkpoint_of(self, name: str, calls: list[int]) -> str:
        """Return the outermost folder around this file that saves write whole, or the file."""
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
        """Return the files that the job appends to in later batches, and never rewrites."""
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
    """Return a glob that matches this name with any numbers in place of its own."""
    return re.sub(r"\d+(\.\d+)?", "[0-9]*", glob.escape(name))


def newest(folder: Path, globs: Collection[str], *, are_learnt: bool) -> Path | None:
    """Return the newest match of these globs in the folder, which is the checkpoint to resume from.

    Globs that feedcheck made itself `are_learnt`. Their wildcards match only digits.
    """
    found = []
    for pattern in globs:
        for path in folder.glob(pattern):
            name = str(path.relative_to(folder))
            if not are_learnt or (_like(name) == pattern):
                found.append(path)

    def age(path: Path) -> tuple[int, list[int]]:
        return path.lstat().st_mtime_ns, [*map(int, re.findall(r"\d+", path.name))]

    return max(found, key=age, default=None)
