"""Where the cases of the partition laws come from."""

import itertools
from collections.abc import Iterator, Sequence

from hypothesis import strategies as st
from msgspec.structs import replace

from feedcheck.core import Cases
from feedcheck.suites.partition.cases import MOST_RANKS, Split
from feedcheck.suites.partition.subject import Partitioned
from feedcheck.toolkit.records import fewer, records, run_of

# Some faults show only for rare pairs of sizes, so every pair up to here is tried.
SWEPT_RECORDS = 128
_SWEEPS = 4
_FIRST_PAIRS = [(3, 2), (2, 2), (8, 3), (1, 2), (12, 2), (300, 8), (5, 8), (301, 3), (4, 1)]


def splits(
    *, most_ranks: int = MOST_RANKS, every_pair: bool = True, cuts: bool = False
) -> Cases[Partitioned, Split]:
    def sizes(subject: Partitioned) -> Sequence[int]:
        return [subject.fixed_size] if subject.fixed_size else [*range(2, most_ranks + 1), 1]

    def strategy(subject: Partitioned) -> st.SearchStrategy[Split]:
        return st.builds(
            Split,
            records=records().filter(bool),
            world_size=st.sampled_from(sizes(subject)),
            params=subject.factory.strategy(),
            seed=st.integers(0, 3),
            epoch=st.integers(0, 2),
        )

    def boundary(subject: Partitioned) -> Iterator[Split]:
        combinations = subject.factory.combinations_for(subject.trial)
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
        pairs = list(itertools.product(range(1, SWEPT_RECORDS + 1), sizes(subject)))
        if not every_pair:
            return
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

    def smaller(subject: Partitioned, case: Split) -> Iterator[Split]:
        ranks = [size for size in sizes(subject) if 1 < size <= case.world_size]
        for run in fewer(case.records):
            yield from (replace(case, records=run, world_size=size, cut=0) for size in ranks)
        yield from (replace(case, world_size=size, cut=0) for size in ranks[:-1])
        yield from (
            replace(case, params=each, cut=0) for each in subject.factory.simpler(case.params)
        )
        yield from [replace(case, epoch=0, cut=0)] * bool(case.epoch)

    return Cases(strategy, boundary, _at_cuts if cuts else lambda _, case: [case], smaller)


def _at_cuts(subject: Partitioned, case: Split) -> Iterator[Split]:
    steps = [len(reading.steps) for reading in subject.shares(case).readings]
    cuts = dict.fromkeys([1, 0, min(steps), max(steps) - 1, max(steps) // 2, 2])
    return (replace(case, cut=cut) for cut in cuts if 0 <= cut <= max(steps))
