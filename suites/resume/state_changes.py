"""Cuts at which a long stream's state first looks different, as when a buffer fills.

A fault at one rare position usually sits at such a change. States only choose cuts here: they are
still never judged.
"""

import contextlib
import itertools
import math
import time
from collections import deque
from collections.abc import Hashable, Iterator, Mapping
from typing import Any

from feedcheck.core import Violation
from feedcheck.suites.resume.training_run import Run

# Of changes in structure, and in the size of a number.
_MOST_CHANGES = {"structure": 16, "size": 6}
# A state is looked at only in part, so that a large one costs no more than a small one.
_ITEMS, _FIELDS, _DEPTH = 3, 32, 8


def cuts_at_changes(run: Run, limit: int, seconds: float) -> list[int]:
    """Just before and after each change, but for those at the ends, which all streams have."""
    changes, position, shapes = dict[int, str](), 0, Shapes()
    until = time.monotonic() + seconds
    try:
        for state in _states(run):
            if (change := shapes.change_in(state)) and position > 2:
                changes[position] = change
            position += 1
            if position >= limit or time.monotonic() > until:
                break
        else:
            changes = {at: change for at, change in changes.items() if at < position - 2}
    except Violation as violation:
        if violation.kind != "raised":
            raise
        changes[position] = "structure"
        subject, case = run.subject, run.case
        if subject.may_doubt(case):
            subject.doubt(violation, lambda: subject.aside(case, _save_at_each, position + 1))
    cuts: set[int] = set()
    for kind, most in _MOST_CHANGES.items():
        places = [at for at, change in changes.items() if change == kind]
        spread = places[:: -math.ceil(len(places) / most) or 1]
        cuts.update(max(at - back, 0) for at in spread for back in (1, 0))
    return sorted(cuts)


def _states(run: Run) -> Iterator[Any]:
    """At each cut, from 0 to after the last element."""
    saved = run.start().open()
    while True:
        yield saved.save(copied=False).value
        if not saved.take(1).count:
            return
        run.recorder.history.events.clear()


def _save_at_each(run: Run, cuts: int) -> None:
    deque(itertools.islice(_states(run), cuts), maxlen=0)


class Shapes:
    """Remembers what the states of one run have looked like."""

    def __init__(self) -> None:
        self._seen: set[Hashable] = set()
        self._numbers: dict[Hashable, float] = {}
        # The numbers that have fallen, such as an offset in a shard.
        self._cyclic: set[Hashable] = set()
        self._sizes: set[Hashable] = set()

    def change_in(self, state: Any) -> str:
        """What is new in it, if anything."""
        known, sizes = len(self._seen), len(self._sizes)
        with contextlib.suppress(Exception):  # a thread of the pipeline may be changing it
            self._seen.update(self._traits(state, ()))
        if len(self._seen) > known:
            return "structure"
        return "size" if len(self._sizes) > sizes else ""

    def _traits(self, value: Any, path: tuple[Hashable, ...]) -> Iterator[Any]:
        if type(value) in (int, float):
            if value < self._numbers.get(path, value):
                self._cyclic.add(path)
            self._numbers[path] = value
            if (is_cyclic := path in self._cyclic) and type(value) is int:
                self._sizes.add((path, value.bit_length()))
            yield path, type(value), value > 0, value < 0, is_cyclic
        elif isinstance(value, Mapping | list | tuple | deque | set | str | bytes):
            yield path, type(value), len(value).bit_length()
            for key, part in _parts(value) if len(path) < _DEPTH else ():
                yield from self._traits(part, (*path, key))
        else:
            yield path, value if type(value) is bool else type(value)


def _parts(value: Any) -> Iterator[tuple[Hashable, Any]]:
    if isinstance(value, Mapping):
        # Keys that count shards differ only by their digits, which decide how they sort as text.
        items = itertools.islice(value.items(), _FIELDS)
        yield from ((len(str(k)) if str(k).isdigit() else str(k), part) for k, part in items)
    elif not isinstance(value, set | str | bytes):
        yield from zip(range(_ITEMS), value, strict=False)
