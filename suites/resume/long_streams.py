"""The dimensions of `resume` in which sizes grow: cuts, records and epochs."""

import contextlib
import random
import time
from collections.abc import Callable, Iterable, Iterator, Sequence

from msgspec.structs import replace

from feedcheck.core import SetAside
from feedcheck.suites.programs.ladders import SHARE, Ladders, along_every_setting
from feedcheck.suites.programs.language import RESTART, SAVE, STEP, Move, Program
from feedcheck.suites.resume.cases import Cut
from feedcheck.suites.resume.every_cut import can_scan, scan
from feedcheck.suites.resume.features import Features
from feedcheck.suites.resume.short_streams import required_loaders
from feedcheck.suites.resume.state_changes import cuts_at_changes
from feedcheck.suites.resume.stream_length import FURTHEST, OWN_DATA_LIMIT, WHOLE_REST_UP_TO, WINDOW
from feedcheck.suites.resume.subject import Resumable

# These are the tops of the ladders of restarts or saves, and of the steps between two of them.
SOME_REPEATS, MANY_STEPS = 64, 256
_TOPS = {"cuts": 1_024, "records": 256, "epochs": 16}
# The state is watched for this many steps, which is past the usual size of a shard or a buffer.
_WATCHED = 4_100
# Settings other than the first are scanned for this fraction of the cuts.
_OTHER_SETTINGS_GET = 1 / 8


class CutLadders(Ladders):
    subject: Resumable
    case: Cut
    top_for_other_settings = 64
    # The scan tries the cuts in between, and resume.exact tries the numbers of records.
    is_dense = False

    def __init__(self, subject: Resumable, case: Cut, share: float, is_first: bool) -> None:
        super().__init__(subject, case, share, is_first)
        self.stream = subject.stream(case)
        self._records_per_element = len(case.records or ()) / max(self.stream.length, 1)
        # More records make no difference to the length of an endless stream.
        self._grows = bool(case.records) and self.stream.ends

    @property
    def seconds(self) -> float:
        """The time that one dimension may take."""
        return min(self.share * self.subject.trial.seconds, self.subject.seconds_left() / 2)

    def first_steps(self) -> Program:
        return Program([STEP, SAVE, RESTART], compares="stream", window=WINDOW)

    def with_elements(self, count: int) -> Cut:
        """Return the case with enough records for about `count` elements, if it can have more."""
        size = max(count * self._records_per_element, len(self.case.records or ()))
        case: Cut = self.with_records(size) if self._grows else self.case
        return case

    def later_epochs(self, top: int) -> Iterator[Cut]:
        if self.stream.ends and self.stream.has_epochs:
            yield from (replace(self.case, cut=1, epoch=n) for n in self.climb("epochs", top))

    def more_records(self, top: int) -> Iterator[Cut]:
        """Cut each stream after its first element, and before and after its last."""
        top = top if self._grows else min(top, _TOPS["records"])
        for size in self.climb_records("records", top) if self.case.records else ():
            yield replace(case := self.with_records(size), cut=1)
            with contextlib.suppress(SetAside):
                last = self.subject.announced_stream(case).last_cut
                yield from (replace(case, cut=cut) for cut in (last - 1, last) if cut > 0)

    def around_powers_of_two(self) -> Iterator[Cut]:
        """Try the numbers of records that fill a usual buffer or shard exactly, or nearly."""
        self.is_dense = self.is_first
        return self.more_records(_TOPS["records"])

    def later_cuts(self, top: int) -> Iterator[Cut]:
        """Cut each stream in its middle, or near its end if the rest would be slow to compare."""
        scale = self._records_per_element
        if self._grows:  # A threshold in the loader's code may count records, and not elements.
            in_elements = [round(number / scale) for number in self.numbers]
            cuts = self.climb_records("cuts", top, scale, in_elements)
        else:
            cuts = self.climb(
                "cuts", top, max(self.stream.length, 1) if self.stream.ends else 2 * FURTHEST
            )
        for cut in cuts:
            is_far = cut > WHOLE_REST_UP_TO and not self.subject.options.any_order
            case = self.with_elements(cut + cut // 8 if is_far else 2 * cut + 1)
            yield replace(case, cut=cut, window=WINDOW if is_far else None)

    def every_cut(self, moves: Sequence[Move], count: int) -> list[Cut]:
        """Return the cuts among the first `count` at which the moves failed in a scan."""
        if not (count and can_scan(self.subject)):
            return []
        count = count if self.is_first else int(count * _OTHER_SETTINGS_GET)
        case = self.with_elements(count + count // 8)
        count = max(count, self.stream.length) if case.records is None else count
        seconds = self.share * self.subject.trial.seconds
        suspects, read, _ = scan(self.subject, case, moves, range(count), count, seconds=seconds)
        furthest = self.subject.coverage.furthest
        furthest["cuts in a row"] = max(furthest.get("cuts in a row", 0), read)
        return [replace(case, cut=cut, window=WINDOW) for cut in suspects]

    def at_state_changes(self) -> Iterator[Cut]:
        """Cut where the state first looks different. All laws share one look at the states."""
        subject, seconds = self.subject, self.seconds
        if subject.in_runtime:
            return
        case = self.with_elements(min(_WATCHED, self._affordable))
        if case.records and not self.is_first:
            case = self.with_records(min(len(case.records), _WATCHED // 4))

        def look() -> tuple[Cut, list[int]]:
            subject.announce(case)
            ranks = subject.aside(case, cuts_at_changes, _WATCHED, seconds)
            return case, sorted({cut for cuts in ranks for cut in cuts})

        watched, cuts = subject.remember(("changes", self.case), look)
        until = time.monotonic() + 2 * seconds
        for cut in cuts:
            if time.monotonic() < until:
                yield replace(watched, cut=cut, window=WINDOW if can_scan(subject) else None)

    def to_the_end_of_own_data(self) -> Iterator[Cut]:
        """Follow a factory's own data to its end, if it has one and is quick to read."""
        subject, case, reach = self.subject, self.case, min(2 * self._affordable, FURTHEST)
        if self.stream.ends or case.records is not None or reach < 2 * OWN_DATA_LIMIT:
            return
        far = subject.remember(("far", case.params), lambda: subject.count(case, reach))
        if far.ends:
            last = far.length
            yield from (replace(case, cut=cut, window=WINDOW) for cut in (last - 1, last))
            yield replace(case, cut=1, epoch=1, window=last + WINDOW)

    @property
    def _affordable(self) -> int:
        """The number of elements that can be read in the time for one dimension."""
        return int(self.seconds / (self.stream.seconds_per_element or 1e-9))


def along(
    subject: Resumable,
    dimensions: Sequence[Callable[[CutLadders], Iterable[Cut]]],
    share: float = SHARE,
    *,
    every_setting: bool = False,
) -> Iterator[Cut]:
    """Yield the cases of these dimensions for the first required setting, and for another."""
    # Cuts that the user names replace the search. If no required case could show a fault, larger
    # cases cannot either.
    if subject.options.named_cuts or not subject.coverage.telling:
        return
    cases = [case for case in required_loaders(subject) if not subject.stream(case).violation]
    if len(cases) > 2 and not every_setting:
        # Each law takes a different second setting, so that the laws share the work.
        cases[1:] = [random.Random(f"{subject.trial.seed} {subject.trial.law}").choice(cases[1:])]
    yield from along_every_setting(CutLadders, subject, cases, dimensions, share)


def long_cases(subject: Resumable, features: Features) -> Iterator[Cut]:
    tops = {**_TOPS, **features.tops}
    dimensions: list[Callable[[CutLadders], Iterable[Cut]]] = [
        lambda ladders: ladders.every_cut(features.moves, features.scanned_cuts),
        *features.dimensions,
        lambda ladders: ladders.later_epochs(tops["epochs"]),
        CutLadders.at_state_changes,
        lambda ladders: ladders.later_cuts(tops["cuts"]),
        lambda ladders: ladders.more_records(tops["records"]),
        CutLadders.to_the_end_of_own_data,
    ]
    if features.is_main:
        dimensions.append(CutLadders.around_powers_of_two)
    share = 2 * SHARE if features.is_main else SHARE
    return along(subject, dimensions, share, every_setting=features.is_main)
