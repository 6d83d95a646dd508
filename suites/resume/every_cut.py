"""Running a program at many cuts of a long stream in one pass, where each case would start over."""

import contextlib
import math
import time
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from feedcheck.core import SetAside, Violation
from feedcheck.suites.resume.cases import Cut
from feedcheck.suites.resume.checker import Reference
from feedcheck.suites.resume.interpreter import Interpreter
from feedcheck.suites.resume.programs import Program
from feedcheck.suites.resume.subject import Resumable
from feedcheck.suites.resume.training_run import Run
from feedcheck.suites.resume.uninterrupted import Saved, save
from feedcheck.toolkit import Event, Frozen, State

# How many elements are compared after each cut.
SCAN_WINDOW = 8
_SUSPECTS_KEPT = 5


class _Waiting(NamedTuple):
    """A cut whose restart runs once the saved loader has yielded enough to compare it with."""

    cut: int
    state: State
    rest: list[Frozen]


def can_scan(subject: Resumable) -> bool:
    """Whether a few elements after a cut can be compared, and each rank can be read by itself."""
    return not (subject.options.any_order or subject.options.tolerance or subject.in_runtime)


def suspects(
    subject: Resumable,
    case: Cut,
    program: Program,
    cuts: Sequence[int],
    limit: int,
    seconds: float = math.inf,
) -> tuple[list[int], int]:
    """Some `cuts` at which the program fails, for the law to judge, and how far it has read.

    `cuts` must rise. It reads up to `limit` elements, and compares the case's window after a cut.
    """

    def scan(limit: int, seconds: float) -> tuple[list[int], int]:
        subject.announce(case)
        ranks = subject.aside(case, _scan, program, cuts, limit, seconds)
        return sorted({cut for each, _ in ranks for cut in each}), max(read for _, read in ranks)

    found, length = scan(limit, seconds / getattr(case, "world_size", 1))
    # Many suspects that all hold alone are the doing of the one pass, as when two builds collide.
    if 0 < len(found) < _SUSPECTS_KEPT and subject.may_doubt(replace(case, cut=found[0])):
        summary = f"saving and restarting at cut {found[0]:,} raised, or gave other elements"
        details = subject.factory.describe(case.records, case.params)
        violation = Violation("changed", summary, details)

        def again() -> None:
            if found[0] in scan(min(found[0] + 1, limit), math.inf)[0]:
                raise violation

        subject.doubt(violation, again)
    return found, length


def _scan(
    run: Run, program: Program, cuts: Sequence[int], limit: int, seconds: float
) -> tuple[list[int], int]:
    to_come, waiting = deque(cut for cut in cuts if cut < limit), deque[_Waiting]()
    found, position, until = list[int](), 0, time.monotonic() + seconds
    try:
        saved = run.start().open()
        while (waiting or position < limit) and not saved.ended and time.monotonic() < until:
            if len(found) >= _SUSPECTS_KEPT:
                to_come.clear()
            if to_come and to_come[0] == position:
                run.subject.announce_cut(run.case, to_come.popleft())
                with run.recorder.may_raise() as errors:
                    waiting.append(_Waiting(position, save(run, saved, program.moves[0]), []))
                if errors:
                    found.append(position)
            del run.recorder.history.events[:], saved.takes[:]
            if waiting:
                taken = saved.take(1, "next")
            else:
                taken = saved.take((to_come[0] if to_come else limit) - position)
            position += taken.count
            for each in waiting:
                each.rest.extend(taken.elements)
            while waiting and (saved.ended or len(waiting[0].rest) >= program.length + run.window):
                if _fails(run, program, first := waiting.popleft(), saved.ended):
                    found.append(first.cut)
    except Violation as violation:
        if violation.kind != "raised":
            raise
        events = run.recorder.history.events
        position += events[-1].count if events else 0
        return [position], position
    return sorted(found)[:_SUSPECTS_KEPT], min(position, limit)


def _fails(run: Run, program: Program, waiting: _Waiting, ended: bool) -> bool:
    cut, state, rest = waiting
    if len(rest) <= program.length:  # at the end of an epoch, conventions decide
        return False
    run.subject.announce_cut(run.case, cut)
    with run.aside(replace(run.case, cut=cut)) as other, contextlib.suppress(SetAside):
        other.recorder.note("", "build")
        other.recorder.note("", "save", name=state.name)
        expected = Event("take", count=len(rest), elements=rest, ended=ended)
        saved = Saved(state, Reference(Event("take"), [expected]), run.keeps_digests)
        try:
            Interpreter(other, program).resume(saved)
        except Violation:
            return True
    return False
