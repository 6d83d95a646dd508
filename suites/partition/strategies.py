"""Where the cases of the partition laws come from."""

import contextlib
import itertools
import random
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from hypothesis import strategies as st
from msgspec.structs import replace

from feedcheck.core import CannotJudge, Cases, SetAside, Skip
from feedcheck.suites.partition.cases import MOST_RANKS, Split
from feedcheck.suites.partition.subject import Partitioned, RefusedByOneRank
from feedcheck.suites.resume import required_cases
from feedcheck.suites.resume.strategies import EXACT_CUTS
from feedcheck.toolkit import (
    MOST_RECORDS,
    Refused,
    TooLittle,
    counted,
    enough_records,
    fewer,
    fresh_runs,
    record_lists,
    run_of,
)

# Some faults show only for rare pairs of sizes, so every pair up to here is tried.
SWEPT_RECORDS = 128
_SWEEPS, _SWEPT_GROUPS, _FRESH_CASES = 4, 16, 30_000
_FIRST_PAIRS = [(3, 2), (2, 2), (8, 3), (1, 2), (12, 2), (300, 8), (5, 8), (301, 3), (4, 1)]
_REQUIRED_SIZES = (2, 3, 8, 1)
# More ranks than records, and the first pair for which boundaries in floats lose a record.
_REQUIRED_PAIRS = [(1, 2), (5, 8), (61, 7)]
_LONG_RUN = 1_031
_MANY_RANKS = (9, 12, 17, 24, 64)
# Beside 6,000 and 4,096, which most sizes of a shard divide.
_NEAR_ROUND_NUMBERS = [(6_001, 2), (4_097, 3), (5_999, 3)]


def _sizes(subject: Partitioned, most_ranks: int = MOST_RANKS) -> Sequence[int]:
    return [subject.fixed_size] if subject.fixed_size else [*range(2, most_ranks + 1), 1]


def sized(subject: Partitioned, params: dict[str, Any], world_size: int) -> int:
    """A number of records with which a dropped or padded step cannot excuse everything."""
    wanted = 2 * subject.options.tail + 1

    def shortfall(size: int) -> str:
        subject.announce(case := split_of(subject, size, params, world_size))
        if (steps := subject.probed_steps(case)) is None:
            return ""
        # A rank may get little for good reason, as when there are fewer files than ranks.
        is_enough = min(steps) >= wanted or max(steps) >= 4 * wanted
        return (
            ""
            if is_enough
            else f"one of its {world_size} ranks takes {counted(min(steps), 'step')}"
        )

    if subject.takes_records:
        return enough_records(shortfall, wanted * world_size)
    if complaint := shortfall(0):
        raise TooLittle(complaint)
    return 0


def split_of(subject: Partitioned, count: int, params: dict[str, Any], world_size: int) -> Split:
    records = run_of(count) if subject.takes_records else None
    return Split(records=records, params=params, world_size=world_size)


def _each_size(
    subject: Partitioned, sizes: Sequence[int], cases_for: Callable[[int], Iterator[Split]]
) -> Iterator[Split]:
    """A factory may refuse a number of ranks, but on all of them, and not every number."""
    problems: list[CannotJudge] = []
    for size in sizes:
        if size == 1 and len(problems) == len(sizes) - 1:
            break
        try:
            yield from cases_for(size)
        except RefusedByOneRank as refusal:
            raise CannotJudge(f"{refusal}\nOther ranks of that job were built.") from None
        except (Refused, CannotJudge) as problem:
            if not (isinstance(problem, Refused) or "the factory refused" in str(problem)):
                raise
            problems.append(CannotJudge(f"with {counted(size, 'rank')}, {problem}"))
            subject.not_reached(str(problems[-1]).partition("\n")[0])
    if len(problems) >= len([size for size in sizes if size > 1]):
        raise problems[0]


def _required(subject: Partitioned, most_ranks: int) -> Iterator[Split]:
    if subject.trial.law == "partition.balance" and subject.options.balance == "off":
        remainder = subject.options.remainder
        hint = f", though remainder={remainder} is there to give equal steps: --set balance=equal"
        raise Skip("option balance is off" + hint * (remainder != "keep"))
    allowed, accepted = _sizes(subject, most_ranks), list[Split]()

    def cases_for(size: int) -> Iterator[Split]:
        found: Iterable[tuple[dict[str, Any], int]]
        if accepted:
            params = accepted[0].params
            try:
                found = [(params, sized(subject, params, size))]
            except TooLittle as little:
                subject.not_reached(str(little))
                found = [(params, little.size)]
        else:
            found = subject.sized_combinations(lambda params: sized(subject, params, size))
        for params, count in found:
            accepted.append(case := split_of(subject, count, params, size))
            yield case
            if case.records is None:
                yield replace(case, epoch=1)
                continue
            # One too many, and a last step that is nearly full.
            for more in dict.fromkeys([1, count // (2 * subject.options.tail + 1) - 1 or 1]):
                yield replace(
                    case, records=run_of(count + more, first=more % 2), epoch=int(more == 1)
                )
            yield replace(case, records=run_of(count + 1))

    sizes = (
        [subject.fixed_size] if subject.fixed_size else [s for s in _REQUIRED_SIZES if s in allowed]
    )
    yield from _each_size(subject, sizes, cases_for)
    first = accepted[0]
    yield from (replace(first, epoch=epoch) for epoch in (2, 10))
    if first.records is None:
        more = [*allowed, 16] if most_ranks == MOST_RANKS and not subject.fixed_size else allowed
        yield from (replace(first, world_size=size) for size in more if size not in sizes)
        return
    # A schedule may change a size in a late epoch, and with it what is left over.
    yield replace(first, records=run_of(len(first.records) + 1), epoch=10)
    if most_ranks == MOST_RANKS and not subject.fixed_size:
        # Two nodes, on which a rank and a local rank differ.
        count = min(len(first.records) * 16 // first.world_size, MOST_RECORDS)
        yield replace(first, records=run_of(count), world_size=16)
    for count, size in _REQUIRED_PAIRS:
        size = subject.fixed_size or min(size, most_ranks)
        yield replace(first, records=run_of(count), world_size=size)
    if len(first.records) < _LONG_RUN:
        yield from _long_split(subject, first)


def _long_split(subject: Partitioned, first: Split) -> Iterator[Split]:
    def is_built(size: int) -> str:
        subject.aside(replace(first, records=run_of(size)), _build)
        return ""

    try:
        yield replace(first, records=run_of(enough_records(is_built, _LONG_RUN)))
    except Refused as refusal:
        subject.not_reached(f"more than 1,000 records: {refusal}")


def _build(run: Any) -> None:
    run.build("", 0)


def _far_pairs(subject: Partitioned, combinations: list[dict[str, Any]]) -> Iterator[Split]:
    """For a quick subject: a last node, shard or pool that is almost empty, or almost full."""
    for size, params in zip(_MANY_RANKS, itertools.cycle(combinations)):
        yield split_of(subject, 5 * size + 1, params, size)
    for params in combinations[:_SWEEPS]:
        yield from (split_of(subject, count, params, size) for count, size in _NEAR_ROUND_NUMBERS)


def _pairs_of_groups(subject: Partitioned, params: dict[str, Any]) -> Iterator[Split]:
    """Where batches or row groups are shared out whole, their number is what can be unlucky."""
    if not subject.in_runtime and (group := subject.group_size(params)) > 1:
        pairs = itertools.product(range(1, _SWEPT_GROUPS + 1), _sizes(subject))
        for count, size in (*_REQUIRED_PAIRS[::-1], *pairs):
            if count * group <= MOST_RECORDS:
                yield split_of(subject, count * group, params, size)


def _many_shards(subject: Partitioned, params: dict[str, Any], most_ranks: int) -> Iterator[Split]:
    """Processes agree by luck on the order of two files, but not on that of many."""
    for count in (MOST_RECORDS // 4**k for k in (3, 2, 1, 0)):
        started = time.monotonic()
        yield split_of(subject, count, params, subject.fixed_size or most_ranks)
        # The clock cannot end a case in other processes, so one that would overrun is not begun.
        if 8 * (time.monotonic() - started) > subject.seconds_left():
            return


def _fresh(subject: Partitioned) -> Iterator[Split]:
    draw, seed = random.Random(subject.trial.seed), subject.trial.seed
    for run in fresh_runs(seed, _FRESH_CASES * subject.takes_records, range(1, SWEPT_RECORDS + 1)):
        params, size = draw.choice(subject.factory.combinations), draw.choice(_sizes(subject))
        yield Split(records=run, params=params, world_size=size, epoch=draw.choice([0, 0, 0, 1]))


def splits(*, most_ranks: int = MOST_RANKS, every_pair: bool = True) -> Cases[Partitioned, Split]:
    def strategy(subject: Partitioned) -> st.SearchStrategy[Split]:
        scale = 1
        with contextlib.suppress(SetAside):
            scale = sized(subject, subject.factory.covering()[0], subject.usual_size) // 3
        return st.builds(
            Split,
            records=record_lists(scale).filter(bool) if subject.takes_records else st.none(),
            world_size=st.sampled_from(_sizes(subject, most_ranks)),
            params=subject.factory.strategy(),
            seed=st.integers(0, 3),
            epoch=st.integers(0, 2),
        )

    def boundary(subject: Partitioned) -> Iterator[Split]:
        combinations = subject.factory.combinations_for(subject.trial)
        if not subject.takes_records:
            for params, size in itertools.product(combinations, _sizes(subject, most_ranks)):
                yield split_of(subject, 0, params, size)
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
            yield from _many_shards(subject, combinations[0], most_ranks)
            return
        in_groups = [_pairs_of_groups(subject, params) for params in combinations[:_SWEEPS]]
        yield from (case for cases in in_groups for case in itertools.islice(cases, 1))
        pairs = list(itertools.product(range(1, SWEPT_RECORDS + 1), _sizes(subject, most_ranks)))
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
        return _required(subject, most_ranks)

    fresh = _fresh if every_pair else lambda _: ()
    return Cases(strategy, boundary, smaller=_smaller, required=required, fresh=fresh)


def _smaller(subject: Partitioned, case: Split) -> Iterator[Split]:
    sizes = _sizes(subject, max(case.world_size, 2))
    ranks = [size for size in sizes if 1 < size <= case.world_size] or [1]
    case = replace(case, window=None, opened=True)
    for run in fewer(case.records or []):
        yield from (replace(case, records=run, world_size=size) for size in ranks)
    yield from (replace(case, world_size=size) for size in ranks[:-1])
    yield from (replace(case, params=each) for each in subject.factory.simpler(case.params))
    yield from [replace(case, epoch=0)] * bool(case.epoch)


def _required_restarts(subject: Partitioned) -> Iterator[Split]:
    """Those of `resume.exact` for one number of ranks, and a few cuts for each other."""
    accepted: list[Any] = []

    def cases_for(size: int) -> Iterator[Any]:
        if not accepted:
            subject.usual_size = size
            yield from required_cases.required_for_exact(subject)
            accepted.append(next(required_cases.required_pipelines(subject)))
            return
        case = replace(accepted[0], world_size=size)
        case = required_cases.with_records(
            case, required_cases.sized(subject, case, first=5 * size)
        )
        last = subject.stream(case).last_cut
        yield from (
            required_cases.cut_at(subject, case, cut) for cut in {min(2, last), min(last, 32)}
        )

    sizes = [subject.fixed_size] if subject.fixed_size else _REQUIRED_SIZES
    return _each_size(subject, sizes, cases_for)


def _any_restart(subject: Partitioned) -> st.SearchStrategy[Any]:
    sizes = st.sampled_from(_sizes(subject))
    return st.builds(replace, EXACT_CUTS.strategy(subject), world_size=sizes)


RESTARTS: Cases[Partitioned, Any] = Cases(
    _any_restart, EXACT_CUTS.boundary, EXACT_CUTS.sweep, _smaller, required=_required_restarts
)
