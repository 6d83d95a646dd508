"""The search in each dimension: more records, more ranks and later epochs, while they are cheap."""

import contextlib
from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from feedcheck.core import SetAside
from feedcheck.suites.partition.cases import Split
from feedcheck.suites.partition.required_cases import sized, split_of
from feedcheck.suites.partition.subject import Partitioned
from feedcheck.suites.resume.long_streams import MOST_REPEATS
from feedcheck.suites.resume.training_run import Run
from feedcheck.toolkit import MOST_RECORDS, OwnNumbers, climb, run_of

_SHARE = 0.1
# The tops of the ladders. The subject's own numbers may go further.
_RECORDS, _RANKS, _EPOCHS = 4_096, 64, 16
_MOST_RANKS = 1_024


class Ladders(NamedTuple):
    """The sizes for one setting of the parameters."""

    subject: Partitioned
    # It has enough records for a few steps on every rank.
    case: Split
    numbers: list[int]
    share: float

    def climb(self, dimension: str, top: int, most: int) -> Iterator[int]:
        return climb(self.subject, dimension, self.numbers, top=top, most=most, share=self.share)

    def on_ranks(self, world_size: int, times: int = 1) -> Split:
        """With `times` as many steps on each of so many ranks, and a record left over."""
        count = len(self.case.records or ()) * times * world_size // self.case.world_size + 1
        return split_of(self.subject, count, self.case.params, world_size)


def ladders_of(subject: Partitioned, share: float = _SHARE) -> Iterator[Ladders]:
    """For each setting that covers the listed values."""
    settings, size = subject.factory.covering(), subject.usual_size
    for params in settings:
        with contextlib.suppress(SetAside):
            case = split_of(subject, sized(subject, params, size), params, size)
            yield Ladders(subject, case, _numbers(subject, case), share / len(settings))


def larger_splits(subject: Partitioned) -> Iterator[Split]:
    for ladders in ladders_of(subject):
        case = ladders.case
        yield from (replace(case, epoch=n) for n in ladders.climb("epoch", _EPOCHS, MOST_REPEATS))
        if case.records is None:
            continue
        for count in ladders.climb("records", _RECORDS, MOST_RECORDS):
            for size in [subject.fixed_size] if subject.fixed_size else [2, 3]:
                yield split_of(subject, count, case.params, size)
        if not subject.fixed_size:
            yield from map(ladders.on_ranks, ladders.climb("ranks", _RANKS, _MOST_RANKS))


def longer_streams(subject: Partitioned, world_size: int) -> Iterator[Split]:
    """Processes agree by luck on the order of two files, but not on that of many."""
    for ladders in ladders_of(subject, 4 * _SHARE):
        for count in ladders.climb("records", MOST_RECORDS, MOST_RECORDS):
            yield replace(ladders.case, records=run_of(count), world_size=world_size)


def _numbers(subject: Partitioned, case: Split) -> list[int]:
    def find() -> list[int]:
        subject.announce(case)
        ranks = subject.probe(lambda: subject.aside(case, _own_numbers))
        return ranks[0] if ranks else []

    return subject.remember(("numbers of a rank", case), find)


def _own_numbers(run: Run) -> list[int]:
    with OwnNumbers() as numbers:
        pipeline = run.build("", 0)
        numbers.read_attributes(pipeline.built)
        pipeline.take(len(run.case.records or ()) + 1)
    return numbers.found()
