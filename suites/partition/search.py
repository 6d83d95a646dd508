"""The cases of the partition laws beyond the required ones: larger, listed and drawn."""

import contextlib
import functools
import itertools
import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from hypothesis import strategies as st
from msgspec.structs import replace

from feedcheck.core import Cases, SetAside
from feedcheck.suites.partition.cases import MOST_RANKS, Split
from feedcheck.suites.partition.required_splits import (
    AWKWARD_PAIRS,
    required_restarts,
    required_splits,
    with_enough_records,
)
from feedcheck.suites.partition.subject import INTERPRETERS, Partitioned
from feedcheck.suites.programs import shrinking
from feedcheck.suites.programs.ladders import HIGHEST_TOP, SHARE, Ladders, along_every_setting
from feedcheck.suites.programs.sizing import SWEPT_RECORDS, with_records
from feedcheck.suites.resume.laws import EXACT
from feedcheck.suites.resume.search import cases_of, drawn_loaders
from feedcheck.toolkit import MOST_RECORDS, fresh_runs, record_lists

_SWEPT_SETTINGS, _SWEPT_GROUPS, _FRESH_CASES = 4, 16, 30_000
_TOP_RANKS, _MOST_RANKS, _TOP_EPOCH = 64, 1_024, 16


class SplitLadders(Ladders):
    subject: Partitioned
    case: Split

    def on_ranks(self, world_size: int, times: int = 1) -> Split:
        """Return a case with `times` as many steps on each of these ranks, and one record more."""
        count = len(self.case.records or ()) * times * world_size // self.case.world_size + 1
        return with_records(replace(self.case, world_size=world_size), count)

    def later_epochs(self) -> Iterator[Split]:
        return (replace(self.case, epoch=epoch) for epoch in self.climb("epochs", _TOP_EPOCH))

    def more_records(self, world_sizes: Sequence[int] = (2, 3)) -> Iterator[Split]:
        for count in self.climb_records("records", HIGHEST_TOP) if self.case.records else ():
            for size in [self.subject.fixed_size] if self.subject.fixed_size else world_sizes:
                yield replace(self.with_records(count), world_size=size)

    def more_ranks(self) -> Iterator[Split]:
        if self.case.records and not self.subject.fixed_size:
            yield from map(self.on_ranks, self.climb("ranks", _TOP_RANKS, _MOST_RANKS))


def along(
    subject: Partitioned, *dimensions: Callable[[SplitLadders], Iterable[Any]], share: float = SHARE
) -> Iterator[Any]:
    """Yield the cases of these dimensions, for a few settings that have every listed value."""
    cases = []
    for params in subject.factory.covering():
        with contextlib.suppress(SetAside):
            cases.append(with_enough_records(subject, subject.split_of(0, params)))
    yield from along_every_setting(SplitLadders, subject, cases, dimensions, share)


def drawn_splits(subject: Partitioned, most_ranks: int = MOST_RANKS) -> st.SearchStrategy[Split]:
    scale = 1
    with contextlib.suppress(SetAside):
        first = with_enough_records(subject, subject.split_of(0, subject.factory.covering()[0]))
        scale = len(first.records or ()) // 3
    return st.builds(
        Split,
        records=record_lists(scale).filter(bool) if subject.takes_records else st.none(),
        world_size=st.sampled_from(subject.world_sizes(most_ranks)),
        params=subject.factory.strategy(),
        seed=st.integers(0, 3),
        epoch=st.integers(0, 2),
    )


def smaller(subject: Partitioned, case: Split) -> Iterator[Split]:
    for other in shrinking.smaller(subject, case, ["world_size"] if subject.fixed_size else []):
        yield other
        # Fewer records may show the fault only on fewer ranks.
        if other.records != case.records and not subject.fixed_size:
            sizes = range(2, min(case.world_size, MOST_RANKS))
            yield from (replace(other, world_size=size) for size in sizes)


def _each_setting(subject: Partitioned, most_ranks: int) -> Iterator[Split]:
    """Yield each setting on each world size. The sizes vary fastest, for a slow loader's sake."""
    settings, sizes = (
        subject.factory.combinations_for(subject.trial),
        subject.world_sizes(most_ranks),
    )
    for shift, (index, size) in itertools.product(range(len(settings)), enumerate(sizes)):
        params = settings[(index + shift) % len(settings)]
        # Long and short streams take turns, and each leaves a remainder on several ranks.
        yield subject.split_of(size * (37 if (index + shift) % 2 else 3) + 1, params, size)


def _every_pair(subject: Partitioned, shift: int, settings: Sequence[Any]) -> Iterator[Split]:
    """Yield every pair of small sizes, since a fault of rounding shows only for rare pairs."""
    pairs = itertools.product(range(1, SWEPT_RECORDS + 1), subject.world_sizes())
    for index, (count, size) in enumerate(pairs):
        if not shift:
            subject.note("pairs", f"every pair of sizes was tried up to {count - 1} records")
        yield subject.split_of(count, settings[(index + shift) % len(settings)], size)
    subject.notes.pop("pairs", None)


def _pairs_of_groups(subject: Partitioned, params: dict[str, Any]) -> Iterator[Split]:
    """Yield cases that vary the number of batches or files, if ranks get those whole."""
    if not subject.in_runtime and (group := subject.group_size(params)) > 1:
        pairs = itertools.product(range(1, _SWEPT_GROUPS + 1), subject.world_sizes())
        for count, size in (*AWKWARD_PAIRS[::-1], *pairs):
            if count * group <= MOST_RECORDS:
                yield subject.split_of(count * group, params, size)


def _boundary(subject: Partitioned) -> Iterator[Split]:
    yield from _each_setting(subject, MOST_RANKS)
    settings = subject.factory.combinations_for(subject.trial)
    swept = settings[:_SWEPT_SETTINGS] if subject.takes_records else []
    in_groups = [_pairs_of_groups(subject, params) for params in swept]
    yield from (case for cases in in_groups for case in itertools.islice(cases, 1))
    dimensions = SplitLadders.later_epochs, SplitLadders.more_records, SplitLadders.more_ranks
    yield from along(subject, *dimensions)
    for shift, groups in enumerate(in_groups):
        yield from _every_pair(subject, shift, settings)
        yield from groups


def _boundary_in_processes(subject: Partitioned) -> Iterator[Split]:
    yield from _each_setting(subject, INTERPRETERS)
    # Processes may agree by luck on the order of two files, but not on the order of many.
    yield from along(subject, lambda each: each.more_records([INTERPRETERS]), share=4 * SHARE)


def _fresh(subject: Partitioned) -> Iterator[Split]:
    draw, count = random.Random(subject.trial.seed), _FRESH_CASES if subject.takes_records else 0
    for records in fresh_runs(subject.trial.seed, count, range(1, SWEPT_RECORDS + 1)):
        params, size = draw.choice(subject.factory.combinations), draw.choice(subject.world_sizes())
        yield Split(
            records=records, params=params, world_size=size, epoch=draw.choice([0, 0, 0, 1])
        )


def _drawn_restarts(subject: Partitioned) -> st.SearchStrategy[Any]:
    sizes = st.sampled_from(subject.world_sizes())
    return st.builds(replace, drawn_loaders(subject), world_size=sizes)


SPLITS = Cases(
    drawn_splits,
    _boundary,
    smaller=smaller,
    required=functools.partial(required_splits, MOST_RANKS),
    fresh=_fresh,
)
SPLITS_IN_PROCESSES = Cases(
    functools.partial(drawn_splits, most_ranks=INTERPRETERS),
    _boundary_in_processes,
    smaller=smaller,
    required=functools.partial(required_splits, INTERPRETERS),
)
_EXACT: Cases[Any, Any] = cases_of(EXACT)
RESTARTS = Cases(
    _drawn_restarts, _EXACT.boundary, _EXACT.sweep, _EXACT.smaller, required=required_restarts
)
