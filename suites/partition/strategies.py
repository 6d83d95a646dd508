"""The cases of the partition laws beyond the required ones: listed, drawn, and shrunk."""

import contextlib
import itertools
import random
from collections.abc import Iterator
from typing import Any

from hypothesis import strategies as st
from msgspec.structs import replace

from feedcheck.core import Cases, SetAside
from feedcheck.suites.partition.cases import MOST_RANKS, Split
from feedcheck.suites.partition.dimensions import larger_splits, longer_streams
from feedcheck.suites.partition.required_cases import (
    REQUIRED_PAIRS,
    required_restarts,
    required_splits,
    sized,
    split_of,
    world_sizes,
)
from feedcheck.suites.partition.subject import Partitioned
from feedcheck.suites.resume.search import EXACT_CUTS
from feedcheck.toolkit import (
    MOST_RECORDS,
    fewer,
    fresh_runs,
    record_lists,
    run_of,
)

# Some faults show only for rare pairs of sizes, so every pair up to here is tried.
SWEPT_RECORDS = 128
_SWEEPS, _SWEPT_GROUPS, _FRESH_CASES = 4, 16, 30_000
_FIRST_PAIRS = [(3, 2), (2, 2), (8, 3), (1, 2), (12, 2), (300, 8), (5, 8), (301, 3), (4, 1)]
# Beside 6,000 and 4,096, which most sizes of a shard divide.
_NEAR_ROUND_NUMBERS = [(6_001, 2), (4_097, 3), (5_999, 3)]


def _far_pairs(subject: Partitioned, combinations: list[dict[str, Any]]) -> Iterator[Split]:
    """For a quick subject: a last shard or pool that is almost empty, or almost full."""
    for params in combinations[:_SWEEPS]:
        yield from (split_of(subject, count, params, size) for count, size in _NEAR_ROUND_NUMBERS)


def _pairs_of_groups(subject: Partitioned, params: dict[str, Any]) -> Iterator[Split]:
    """Where batches or row groups are shared out whole, their number is what can be unlucky."""
    if not subject.in_runtime and (group := subject.group_size(params)) > 1:
        pairs = itertools.product(range(1, _SWEPT_GROUPS + 1), world_sizes(subject))
        for count, size in (*REQUIRED_PAIRS[::-1], *pairs):
            if count * group <= MOST_RECORDS:
                yield split_of(subject, count * group, params, size)


def _fresh(subject: Partitioned) -> Iterator[Split]:
    draw, seed = random.Random(subject.trial.seed), subject.trial.seed
    for run in fresh_runs(
        seed, _FRESH_CASES if subject.takes_records else 0, range(1, SWEPT_RECORDS + 1)
    ):
        params, size = draw.choice(subject.factory.combinations), draw.choice(world_sizes(subject))
        yield Split(records=run, params=params, world_size=size, epoch=draw.choice([0, 0, 0, 1]))


def splits(*, most_ranks: int = MOST_RANKS, every_pair: bool = True) -> Cases[Partitioned, Split]:
    def strategy(subject: Partitioned) -> st.SearchStrategy[Split]:
        scale = 1
        with contextlib.suppress(SetAside):
            scale = sized(subject, subject.factory.covering()[0], subject.usual_size) // 3
        return st.builds(
            Split,
            records=record_lists(scale).filter(bool) if subject.takes_records else st.none(),
            world_size=st.sampled_from(world_sizes(subject, most_ranks)),
            params=subject.factory.strategy(),
            seed=st.integers(0, 3),
            epoch=st.integers(0, 2),
        )

    def boundary(subject: Partitioned) -> Iterator[Split]:
        combinations = subject.factory.combinations_for(subject.trial)
        if not subject.takes_records:
            for params, size in itertools.product(combinations, world_sizes(subject, most_ranks)):
                yield split_of(subject, 0, params, size)
            if every_pair:
                yield from larger_splits(subject)
            return
        # Sizes vary fastest, so that a slow subject, which gets few cases, still meets several.
        for shift, (index, (count, ranks)) in itertools.product(
            range(len(combinations)), enumerate(_FIRST_PAIRS)
        ):
            yield Split(
                records=run_of(count, first=0 if index == 2 else 1),
                world_size=subject.fixed_size or min(ranks, most_ranks),
                params=combinations[(index + shift) % len(combinations)],
                epoch=index // 4 % 2,
            )
        if not every_pair:
            yield from longer_streams(subject, subject.fixed_size or most_ranks)
            return
        in_groups = [_pairs_of_groups(subject, params) for params in combinations[:_SWEEPS]]
        yield from (case for cases in in_groups for case in itertools.islice(cases, 1))
        yield from larger_splits(subject)
        pairs = list(
            itertools.product(range(1, SWEPT_RECORDS + 1), world_sizes(subject, most_ranks))
        )
        # Each sweep shifts the parameters, so that a few of them all meet every pair.
        for sweep in range(min(len(combinations), _SWEEPS)):
            for index, (count, size) in enumerate(pairs):
                if sweep == 0:
                    subject.note(
                        "pairs", f"every pair of sizes was tried up to {count - 1} records"
                    )
                params = combinations[(index + sweep) % len(combinations)]
                yield Split(records=run_of(count), world_size=size, params=params)
            subject.notes.pop("pairs", None)
            if sweep == 0 and not subject.fixed_size:
                yield from _far_pairs(subject, combinations)
            yield from in_groups[sweep]

    def required(subject: Partitioned) -> Iterator[Split]:
        return required_splits(subject, most_ranks)

    fresh = _fresh if every_pair else lambda _: ()
    return Cases(strategy, boundary, smaller=_smaller, required=required, fresh=fresh)


def _smaller(subject: Partitioned, case: Split) -> Iterator[Split]:
    sizes = world_sizes(subject, max(case.world_size, 2))
    ranks = [size for size in sizes if 1 < size <= case.world_size] or [1]
    case = replace(case, window=None, opened=True)
    for run in fewer(case.records or []):
        yield from (replace(case, records=run, world_size=size) for size in ranks)
    yield from (replace(case, world_size=size) for size in ranks[:-1])
    yield from (replace(case, params=each) for each in subject.factory.simpler(case.params))
    if case.epoch:
        yield replace(case, epoch=0)


def _any_restart(subject: Partitioned) -> st.SearchStrategy[Any]:
    sizes = st.sampled_from(world_sizes(subject))
    return st.builds(replace, EXACT_CUTS.strategy(subject), world_size=sizes)


def _smaller_restart(subject: Partitioned, case: Split) -> Iterator[Any]:
    fewer_ranks = [size for size in world_sizes(subject) if 1 < size < case.world_size]
    yield from (replace(case, world_size=size) for size in fewer_ranks)
    yield from EXACT_CUTS.smaller(subject, case)


RESTARTS: Cases[Partitioned, Any] = Cases(
    _any_restart,
    EXACT_CUTS.boundary,
    EXACT_CUTS.sweep,
    _smaller_restart,
    required=required_restarts,
)
