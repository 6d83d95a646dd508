"""The search in each dimension: more records, later cuts and later epochs, while they are cheap."""

import contextlib
import math
import random
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

from msgspec.structs import replace

from feedcheck.core import SetAside, Violation
from feedcheck.suites.resume.cases import Cut
from feedcheck.suites.resume.every_cut import SCAN_WINDOW, can_scan, suspects
from feedcheck.suites.resume.programs import Program
from feedcheck.suites.resume.required_cases import (
    WINDOW,
    required_pipelines,
    stream_of,
    with_records,
)
from feedcheck.suites.resume.state_changes import cuts_at_changes
from feedcheck.suites.resume.stream_length import FURTHEST, OWN_DATA_LIMIT
from feedcheck.suites.resume.subject import Resumable
from feedcheck.suites.resume.training_run import Run
from feedcheck.toolkit import MOST_RECORDS, OwnNumbers, climb

# The share of a law's time for one dimension, over all its pipelines.
SHARE = 0.1
_WATCHED = 4_100
_ON_EVERY_PIPELINE = ("resume.exact", "partition.resume")
# The top of every ladder but the first pipeline's.
_LOW_TOP = 256
# No count of epochs, saves or restarts goes beyond this, whatever the subject's numbers are.
MOST_REPEATS = 2_048


class Reach(NamedTuple):
    """How far a law's ladders go. The subject's own numbers may go further."""

    cut: int = 1_024
    records: int = 256
    epochs: int = 16
    every_cut: int = 0
    share: float = SHARE


class Ladders:
    """The sizes for one pipeline."""

    def __init__(self, subject: Resumable, case: Cut, share: float, is_first: bool) -> None:
        self.subject, self.case, self.stream = subject, case, subject.stream(case)
        self._share, self.is_first = share, is_first
        # About how many records go into an element. An endless stream needs no more records.
        self._scale = len(case.records or ()) / max(self.stream.length, 1)
        self._grows = case.records is not None and self.stream.ends
        self._numbers: list[int] = subject.remember(("numbers", case), self._find_numbers)

    def climb(self, dimension: str, top: int, most: int = MOST_REPEATS) -> Iterator[int]:
        numbers = [*self._numbers]
        if dimension == "cut" and self._grows:  # a threshold may count records, and not elements
            numbers += [round(n / self._scale) for n in self._numbers]
        top = top if self.is_first else min(top // 4, _LOW_TOP)
        return climb(self.subject, dimension, numbers, top=top, most=most, share=self._share)

    def with_elements(self, count: int) -> Cut:
        """The pipeline with enough records for about so many elements, if it can have more."""
        size = max(math.ceil(count * self._scale), len(self.case.records or ()))
        return with_records(self.case, size) if self._grows else self.case

    def more_records(self, top: int) -> Iterator[Cut]:
        """Each is cut after its first element, and before and after its last."""
        if self.case.records is None:
            return
        top = top if self._grows else min(top, _LOW_TOP)
        for size in self.climb("records", top, MOST_RECORDS):
            with contextlib.suppress(SetAside):
                last = stream_of(self.subject, case := with_records(self.case, size)).last_cut
                yield from (replace(case, cut=cut) for cut in (1, last - 1, last) if cut > 0)

    def later_cuts(self, top: int) -> Iterator[Cut]:
        """Each is in the middle of its stream, unless so long a rest would be slow to compare."""
        most = 2 * FURTHEST
        if self.stream.ends:
            most = int(MOST_RECORDS / self._scale) - 1 if self._grows else self.stream.length
        for cut in self.climb("cut", top, max(most, 1)):
            if cut > OWN_DATA_LIMIT and not self.subject.options.any_order:
                yield replace(self.with_elements(cut + cut // 8), cut=cut, window=WINDOW)
            else:
                yield replace(self.with_elements(2 * cut + 1), cut=cut)

    def later_epochs(self, top: int) -> Iterator[Cut]:
        if self.stream.ends and self.stream.has_epochs:
            yield from (replace(self.case, cut=1, epoch=n) for n in self.climb("epoch", top))

    def at_state_changes(self) -> Iterator[Cut]:
        """They are looked for once, whichever law asks."""
        subject, seconds = self.subject, self.seconds
        case = self.with_elements(min(_WATCHED, self._affordable))
        if case.records and not self.is_first:
            case = with_records(case, min(len(case.records), _WATCHED))

        def look() -> tuple[Cut, list[int]]:
            subject.announce(case)
            ranks = subject.aside(case, cuts_at_changes, _WATCHED, seconds)
            return case, sorted({cut for cuts in ranks for cut in cuts})

        watched, cuts = subject.remember(("changes", self.case), look)
        until = time.monotonic() + 2 * seconds
        for cut in cuts:
            if time.monotonic() < until:
                yield replace(watched, cut=cut, window=WINDOW)

    def suspects(self, program: Program, count: int) -> list[Cut]:
        """Among the first `count` cuts of a stream that is so long, or all cuts of own data."""
        count = count if self.is_first else count // 8
        case = replace(self.with_elements(count + count // 8), window=SCAN_WINDOW)
        count = max(count, self.stream.length) if case.records is None else count
        found, read = suspects(self.subject, case, program, range(count), count, self.seconds)
        furthest = self.subject.coverage.furthest
        furthest["every cut"] = max(furthest.get("every cut", 0), read)
        return [replace(case, cut=cut, window=WINDOW) for cut in found]

    def to_the_end_of_own_data(self) -> Iterator[Cut]:
        """Own data that is quick to read is followed further, to its end if it has one."""
        subject, case, reach = self.subject, self.case, min(2 * self._affordable, FURTHEST)
        if self.stream.ends or case.records is not None or reach < 2 * OWN_DATA_LIMIT:
            return
        far = subject.remember(("far", case.params), lambda: subject.count(case, reach))
        if far.ends:
            last = far.length
            yield from (replace(case, cut=cut, window=WINDOW) for cut in (last - 1, last))
            yield replace(case, cut=1, epoch=1, window=last + WINDOW)

    @property
    def seconds(self) -> float:
        """The time for one dimension."""
        return min(self._share * self.subject.trial.seconds, self.subject.seconds_left() / 2)

    @property
    def _affordable(self) -> int:
        """How many elements can be read in the time for one dimension."""
        return int(self.seconds / (self.stream.seconds_per_element or 1e-9))

    def _find_numbers(self) -> list[int]:
        self.subject.announce(self.case)
        ranks = self.subject.probe(lambda: self.subject.aside(self.case, _own_numbers))
        return ranks[0] if ranks else []


def along_every_pipeline(
    subject: Resumable, share: float, *dimensions: Callable[[Ladders], Iterator[Cut]]
) -> Iterator[Cut]:
    """Each dimension of the first required pipeline, and with less time and reach, of others."""
    # Cuts that the user names take the place of the search, which could not tell anything either
    # where no required case could.
    if subject.options.named_cuts or not subject.coverage.telling:
        return
    cases = [case for case in required_pipelines(subject) if not subject.stream(case).violation]
    if subject.trial.law not in _ON_EVERY_PIPELINE and len(cases) > 2:
        # Each law takes another of them, so that the laws share the work.
        cases[1:] = [random.Random(f"{subject.trial.seed} {subject.trial.law}").choice(cases[1:])]
    for index, case in enumerate(cases):
        is_first = index == 0
        part = 1 if is_first else 1 / 2 / (len(cases) - 1)
        for dimension in dimensions:
            try:
                with contextlib.suppress(SetAside):
                    yield from dimension(Ladders(subject, case, share * part, is_first))
            except Violation as violation:  # outside any case, so the law must not pass on it
                subject.doubt(violation, lambda: None)


def long_cases(subject: Resumable, reach: Reach, program: Program | None) -> Iterator[Cut]:
    def scanned(ladders: Ladders) -> Iterator[Cut]:
        if program and reach.every_cut and can_scan(subject):
            yield from ladders.suspects(program, reach.every_cut)

    def watched(ladders: Ladders) -> Iterator[Cut]:
        if not subject.in_runtime:
            for case in ladders.at_state_changes():
                yield case if can_scan(subject) else replace(case, window=None)

    return along_every_pipeline(
        subject,
        reach.share,
        lambda ladders: ladders.later_epochs(reach.epochs),
        watched,
        scanned,
        lambda ladders: ladders.later_cuts(reach.cut),
        lambda ladders: ladders.more_records(reach.records),
        Ladders.to_the_end_of_own_data,
    )


def _own_numbers(run: Run) -> list[int]:
    """Those of a loader that is built, read, saved and loaded."""
    with OwnNumbers() as numbers:
        first = run.start().open()
        numbers.read_attributes(first.built)
        first.take(1)
        state = first.save()
        first.take(WINDOW)
        run.restart().load(state).take(WINDOW)
    return numbers.found()
