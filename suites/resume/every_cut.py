"""Trying a law's moves at many cuts of a long stream while reading that stream only once."""

import contextlib
import math
import time
from collections import Counter, deque
from collections.abc import Sequence
from typing import Any, NamedTuple

from msgspec.structs import replace

from feedcheck.core import SetAside, Violation
from feedcheck.suites.programs.interpreter import passed_through
from feedcheck.suites.programs.language import Move, Program, elements_read
from feedcheck.suites.programs.loaders import Loaders
from feedcheck.suites.programs.transcript import Transcript, Uninterrupted
from feedcheck.suites.resume.cases import Cut
from feedcheck.suites.resume.judging import judge
from feedcheck.suites.resume.subject import Resumable
from feedcheck.toolkit import Event, State
from feedcheck.toolkit.frozen_elements import Frozen

# This many elements are compared after each cut.
SCAN_WINDOW = 8
_SUSPECTS_KEPT = 5
# These stores return an exact copy of plain data.
_FAITHFUL_STORES = {"json", "pickle", "torch-save"}


class Scan(NamedTuple):
    # The moves failed at these cuts. The law then judges each of them in a case of its own.
    suspects: list[int]
    elements_read: int
    # These are the texts of the exceptions that saves have raised.
    errors: Sequence[str] = ()


class ScanLimit:
    """A time limit that does not count the time in which other processes had the CPU.

    CPU time alone would undercount a loader that sleeps or waits for workers. So the limit also
    applies to an estimate of wall time, which counts each piece of work at the shortest time that
    its kind has taken. A busy machine hardly changes that minimum.
    """

    def __init__(self, seconds: float, seconds_left: float) -> None:
        self._seconds, self._cpu_at_start = seconds, time.process_time()
        self._last = time.monotonic()
        # The scan must end before the law's own time does, or what it found would be lost.
        self._deadline = self._last + 0.8 * seconds_left
        self._counts, self._shortest = Counter[str](), dict[str, float]()

    def count(self, work: str) -> None:
        """Record that one piece of this kind of work has just ended."""
        now = time.monotonic()
        self._counts[work] += 1
        self._shortest[work] = min(self._shortest.get(work, math.inf), now - self._last)
        self._last = now

    @property
    def is_spent(self) -> bool:
        waited = sum(count * self._shortest[work] for work, count in self._counts.items())
        used = max(waited, time.process_time() - self._cpu_at_start)
        return used > self._seconds or self._last > self._deadline


class _Waiting(NamedTuple):
    """A saved state whose restart runs once the first loader has yielded enough to compare."""

    cut: int
    state: State
    rest: list[Frozen]


def can_scan(subject: Resumable) -> bool:
    """Return whether a few elements after a cut can be compared, on each rank by itself."""
    return not (subject.options.any_order or subject.options.tolerance or subject.in_runtime)


def scan(
    subject: Resumable,
    case: Cut,
    moves: Sequence[Move],
    cuts: Sequence[int],
    limit: int,
    *,
    window: int = SCAN_WINDOW,
    seconds: float = math.inf,
) -> Scan:
    """Try the moves at each of the rising `cuts`, and read no more than `limit` elements."""
    case, program = replace(case, window=window), Program(moves, compares="pass", window=window)

    def on_every_rank(limit: int, seconds: float) -> Scan:
        subject.announce(case)
        ranks = subject.aside(case, _scan, program, cuts, limit, seconds)
        suspects = sorted({cut for rank in ranks for cut in rank.suspects})
        errors = [error for rank in ranks for error in rank.errors]
        return Scan(suspects, max(rank.elements_read for rank in ranks), errors)

    found = on_every_rank(limit, seconds / getattr(case, "world_size", 1))
    # A suspect that later passes by itself makes the loader flaky. If there are many, the scan
    # is the likely cause, as when two loaders that are alive at once use one port or file.
    first = found.suspects[0] if 0 < len(found.suspects) < _SUSPECTS_KEPT else None
    if first is not None and subject.may_be_called_flaky(replace(case, cut=first)):
        summary = f"saving and restarting at cut {first:,} raised, or gave other elements"
        details = [*subject.factory.describe(case.records, case.params), *found.errors[:1]]
        violation = Violation("changed", summary, details)

        def again() -> None:
            if first in on_every_rank(min(first + 1, limit), math.inf).suspects:
                raise violation

        subject.doubt(violation, again)
    return found


def is_plain(value: Any, seen: set[int]) -> bool:
    """Return whether every store gives back this value with nothing that a loader could notice.

    A string does not count, since a loader may compare it by `is`. A list or dict that occurs
    twice does not count either, since JSON makes two of it.
    """
    if value is None or type(value) in (bool, int, float):
        return True
    if type(value) not in (list, dict) or id(value) in seen:
        return False
    seen.add(id(value))
    if type(value) is dict:
        return all(type(key) is str and is_plain(part, seen) for key, part in value.items())
    return all(is_plain(part, seen) for part in value)


def _scan(
    loaders: Loaders, program: Program, cuts: Sequence[int], limit: int, seconds: float
) -> Scan:
    subject, recorder = loaders.subject, loaders.recorder
    to_come, waiting = deque(cut for cut in cuts if cut < limit), deque[_Waiting]()
    suspects, raised, position = list[int](), list[str](), 0
    allowance = ScanLimit(seconds, subject.seconds_left())
    needed = loaders.elements_to_keep = elements_read(program.moves) + program.window
    # resume.exact tries the same cuts with a copy of the state, and that need not be repeated.
    skips_plain = seconds < math.inf and any(m.via in _FAITHFUL_STORES for m in program.moves)
    try:
        loader = loaders.new().open()
        while (waiting or position < limit) and not (loader.ended or allowance.is_spent):
            if len(suspects) >= _SUSPECTS_KEPT:
                to_come.clear()
            if to_come and to_come[0] == position:
                subject.announce(replace(loaders.case, cut=to_come.popleft()))
                with recorder.may_raise() as errors:
                    state = loader.save(copied=False)
                    if not (skips_plain and is_plain(state.value, set())):
                        state = passed_through(loaders, state, program.moves[0].via)
                        waiting.append(_Waiting(position, state, []))
                if errors:
                    suspects.append(position)
                    raised += errors
            del recorder.history.events[:], loader.takes[:]
            if waiting:
                taken = loader.take(1, "next")
            else:
                taken = loader.take((to_come[0] if to_come else limit) - position)
            position += taken.count
            allowance.count("read")
            for each in waiting:
                each.rest.extend(taken.elements)
            while waiting and (loader.ended or len(waiting[0].rest) >= needed):
                if _fails(loaders, program, first := waiting.popleft(), loader.ended):
                    suspects.append(first.cut)
                allowance.count("restart")
    except Violation as violation:
        if violation.kind != "raised":
            raise
        position += sum(event.count for event in recorder.history.events[-1:])
        return Scan([position], position, violation.evidence.details[:1])
    return Scan(sorted(suspects)[:_SUSPECTS_KEPT], min(position, limit), raised)


def _fails(loaders: Loaders, program: Program, waiting: _Waiting, has_ended: bool) -> bool:
    cut, state, rest = waiting
    if len(rest) <= elements_read(program.moves):  # Other cases judge the end of an epoch.
        return False
    loaders.subject.announce(case := replace(loaders.case, cut=cut))
    expected = Event("take", count=len(rest), elements=rest, ended=has_ended)
    start = Transcript(checkpoint=state, reference=Uninterrupted([], [expected]))
    start.keeps_digests = loaders.keeps_digests
    with loaders.aside(case) as others, contextlib.suppress(SetAside):
        # A failure's timeline looks for the loader and the save that the state came from.
        others.recorder.note("", "build")
        others.recorder.note("", "save", name=state.name)
        try:
            judge(others, program, start)
        except Violation:
            return True
    return False
