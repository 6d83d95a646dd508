"""The cases of partition.rescale: between which world sizes a job changes, and when."""

import contextlib
import itertools
import random
from collections.abc import Iterator, Sequence

from hypothesis import strategies as st
from msgspec.structs import replace

from feedcheck.core import CannotJudge, Cases, SetAside, Skip
from feedcheck.core.phrases import unknown
from feedcheck.suites.partition.cases import Rescaling, Resize, Split
from feedcheck.suites.partition.required_splits import require_law_to_apply, required_loaders
from feedcheck.suites.partition.search import SplitLadders, along, drawn_splits
from feedcheck.suites.partition.subject import Partitioned
from feedcheck.suites.programs.shrinking import smaller
from feedcheck.suites.programs.sizing import LONG_RUN, with_records
from feedcheck.toolkit import MOST_RECORDS
from feedcheck.toolkit.torchrun import led_job_size

# A job grows and shrinks: by a factor, by less, from and to one rank, and between larger sizes.
_PAIRS = [(2, 4), (4, 2), (2, 3), (3, 2), (1, 2), (2, 1), (3, 5), (8, 7)]
_CHAINS = [(2, 3, 2), (3, 1, 4), (2, 4, 1, 2)]
_SWEPT_RECORDS, _SWEPT_STEPS = 64, 8
_TOP_CHANGES, _TOP_STEPS, _TOP_RANKS = 16, 256, 16


def _case(
    subject: Partitioned, base: Split, sizes: Sequence[int], steps: Sequence[int], draw: int = 0
) -> Rescaling:
    """Return a case whose jobs have these world sizes, and save after these numbers of steps.

    `draw` seeds the choice of the parameters that option `redraw` names. With 0, they are kept.
    """
    sizes = [min(size, subject.fixed_size or size) for size in sizes]
    if len({*sizes}) == 1 and sizes[0] > 1:
        sizes[0] -= 1
    choose, settings = random.Random(draw).choice, subject.factory.combinations
    redrawn = subject.options.redraw if draw else ()
    changes = [
        Resize(count, size, {name: choose(settings)[name] for name in redrawn})
        for count, size in zip(itertools.cycle(steps), sizes[1:])
    ]
    return base.to(Rescaling, world_size=sizes[0], changes=changes)


def _required(subject: Partitioned) -> Iterator[Rescaling]:
    require_law_to_apply(subject)
    for name in (name for name in subject.options.redraw if name not in subject.factory.drawn):
        raise CannotJudge(f"option redraw: {unknown('parameter', name, subject.factory.drawn)}")
    if subject.in_runtime and led_job_size():
        raise Skip("torchrun has started a fixed number of ranks", unavailable=True)
    for index, case in enumerate(required_loaders(subject, subject.fixed_size or 4)):
        count = 2 * len(case.records or ())
        even, odd = with_records(case, count), with_records(case, count + 1)
        for number, pair in enumerate([_PAIRS[0], _PAIRS[3]] if index else _PAIRS):
            base = odd if number % 2 else even
            places = [1, 2, _last_step(subject, base, pair[0])]
            for steps in places if number else [*places, 0]:
                yield _case(subject, base, pair, [steps], number)
        for draw, chain in enumerate(_CHAINS[:1] if index else _CHAINS):
            yield _case(subject, even, chain, [1, 2, 0], draw)
        if index == 0:
            yield _case(subject, replace(odd, epoch=1), _PAIRS[0], [2])
            yield _case(subject, replace(even, epoch=2), _CHAINS[0], [1])
        if index == 0 and 0 < count < LONG_RUN:
            long = with_records(odd, LONG_RUN + 1)
            yield _case(subject, long, _PAIRS[2], [LONG_RUN // (count + 1) * 3])


def _last_step(subject: Partitioned, base: Split, world_size: int) -> int:
    """Return the last step after which every rank still has something to read."""
    case = replace(base, world_size=min(world_size, subject.fixed_size or world_size))
    with contextlib.suppress(SetAside):
        steps = subject.probe(lambda: subject.steps_by_rank(case)[0])
        return max(min(steps or [0]) - 1, 1)
    return 1


def _larger(ladders: SplitLadders) -> Iterator[Rescaling]:
    """Yield cases with more changes in one epoch, more steps before a change, and more ranks."""
    subject = ladders.subject
    for count in ladders.climb("rescales", _TOP_CHANGES, 4 * _TOP_CHANGES):
        sizes = [2 + number % 2 for number in range(count + 1)]
        yield _case(subject, ladders.on_ranks(3, count // 2 + 1), sizes, [1])
    if not subject.takes_records:
        return
    for steps in ladders.climb("steps before a rescale", _TOP_STEPS, MOST_RECORDS // 4):
        yield _case(subject, ladders.on_ranks(3, steps // 2 + 1), _PAIRS[2], [steps])
    for size in () if subject.fixed_size else ladders.climb("ranks", _TOP_RANKS, 8 * _TOP_RANKS):
        for pair in [(size, 2), (2, size)]:
            yield _case(subject, ladders.on_ranks(size + 2), pair, [1])


def _boundary(subject: Partitioned) -> Iterator[Rescaling]:
    yield from along(subject, _larger)
    # A fault of rounding shows only at rare sizes, so every small size is tried.
    settings = subject.factory.combinations_for(subject.trial)
    sizes = range(2, _SWEPT_RECORDS + 1) if subject.takes_records else [0]
    grid = [
        (count, steps, pair)
        for count, steps, pair in itertools.product(sizes, range(1, _SWEPT_STEPS + 1), _PAIRS[:4])
        if not count or steps * pair[0] < count
    ]
    random.Random(0).shuffle(grid)  # A slow loader then still meets cases of every kind.
    for index, (count, steps, pair) in enumerate(grid):
        base = subject.split_of(count, settings[index % len(settings)])
        yield _case(subject, base, pair, [steps], index % 3)


def _drawn(subject: Partitioned) -> st.SearchStrategy[Rescaling]:
    sizes = st.lists(st.integers(1, 8), min_size=2, max_size=4).filter(lambda s: len({*s}) > 1)
    steps = st.lists(st.integers(0, _SWEPT_STEPS), min_size=1, max_size=3)
    return st.builds(
        _case, st.just(subject), drawn_splits(subject), sizes, steps, st.integers(0, 3)
    )


def _smaller(subject: Partitioned, case: Rescaling) -> Iterator[Rescaling]:
    """Yield smaller cases with the same world sizes. Equal sizes would give a plain restart."""
    return smaller(subject, case, fixed=["world_size"])


CASES = Cases(_drawn, _boundary, smaller=_smaller, premises=lambda *_: (), required=_required)
