"""Finding the cuts at which a loader's state first looks different, as when a buffer fills.

A fault that shows at only one position is usually at such a change. The states only choose the
cuts here, and are never judged themselves.
"""

import contextlib
import itertools
import math
import time
from collections import deque
from collections.abc import Hashable, Iterator, Mapping
from typing import Any, cast

from feedcheck.core import Violation
from feedcheck.suites.programs.loaders import Loaders
from feedcheck.suites.resume.subject import Resumable

# At most this many changes in a state's structure, and in the size of a number, are cut.
_MOST_CHANGES = {"structure": 16, "size": 6}
# A state is looked at only in part, so that a large one costs no more than a small one.
_ITEMS, _FIELDS, _DEPTH = 3, 32, 8


def cuts_at_changes(loaders: Loaders, limit: int, seconds: float) -> list[int]:
    """Return the cuts before and after each change, except at the two ends of the stream."""
    changes, position, shapes = dict[int, str](), 0, Shapes()
    until = time.monotonic() + seconds
    try:
        for state in _states(loaders):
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
        subject, case = cast(Resumable, loaders.subject), loaders.case
        if subject.may_be_called_flaky(case):
            subject.doubt(violation, lambda: subject.aside(case, _save_at_each, position + 1))
    cuts: set[int] = set()
    for kind, most in _MOST_CHANGES.items():
        places = [at for at, change in changes.items() if change == kind]
        spread = places[:: -math.ceil(len(places) / most) or 1]
        cuts.update(max(at - back, 0) for at in spread for back in (1, 0))
    return sorted(cuts)


def _states(loaders: Loaders) -> Iterator[Any]:
    """Yield the state at each cut, from before the first element to after the last."""
    saved = loaders.new().open()
    while True:
        yield saved.save(copied=False).value
        if not saved.take(1).count:
            return
        loaders.recorder.history.events.clear()


def _save_at_each(loaders: Loaders, cuts: int) -> None:
    deque(itertools.islice(_states(loaders), cuts), maxlen=0)


class Shapes:
    """Remembers what the states of one run have looked like."""

    def __init__(self) -> None:
        self._seen: set[Hashable] = set()
        self._numbers: dict[Hashable, float] = {}
        # The numbers at these paths have gone down at least once, as an offset in a shard does.
        self._cyclic: set[Hashable] = set()
        self._sizes: set[Hashable] = set()

    def change_in(self, state: Any) -> str:
        """Return "structure" or "size" if that is new in this state, or else ""."""
        known, sizes = len(self._seen), len(self._sizes)
        with contextlib.suppress(Exception):  # A loader's thread may be changing the state.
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
