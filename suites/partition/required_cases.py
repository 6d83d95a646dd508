"""The splits and restarts that a pass needs, whatever the time."""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from msgspec.structs import replace

from feedcheck.core import CannotJudge, Skip, TurnedOff
from feedcheck.suites.partition.cases import MOST_RANKS, Split
from feedcheck.suites.partition.subject import Partitioned, RefusedByOneRank
from feedcheck.suites.resume import required_cases
from feedcheck.toolkit import (
    MOST_RECORDS,
    Refused,
    TooLittle,
    counted,
    enough_records,
    run_of,
)

_REQUIRED_SIZES = (2, 3, 8, 1)
# More ranks than records, and the first pair for which boundaries in floats lose a record.
REQUIRED_PAIRS = [(1, 2), (5, 8), (61, 7)]
_LONG_RUN = 1_031


def world_sizes(subject: Partitioned, most_ranks: int = MOST_RANKS) -> Sequence[int]:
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

    least: int = wanted * world_size
    try:
        if subject.takes_records:
            return enough_records(shortfall, least)
        if complaint := shortfall(0):
            raise TooLittle(complaint)
        return 0
    except TooLittle as little:
        # As in full-batch training, the batches may grow with the records and stay as few.
        steps, width = subject.steps_by_rank(split_of(subject, little.size, params, world_size))
        if not min(steps) or width < wanted:
            raise
        subject.few_steps.append(params)
        with contextlib.suppress(Refused):
            if subject.steps_by_rank(split_of(subject, least, params, world_size))[0] == steps:
                return least
        return little.size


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
            problems.append(
                CannotJudge(f"with {counted(size * subject.options.replicas, 'rank')}, {problem}")
            )
            subject.not_reached(str(problems[-1]).partition("\n")[0])
    if len(problems) >= len([size for size in sizes if size > 1]):
        raise problems[0]


def require_law_to_apply(subject: Partitioned) -> None:
    options = subject.options
    if subject.trial.law != "partition.balance":
        if options.sampling == "replacement":
            raise TurnedOff("option sampling is replacement")
    elif options.balance == "off":
        raise TurnedOff("option balance is off")
    elif options.endless:
        raise Skip("endless streams have no number of steps")


def required_splits(subject: Partitioned, most_ranks: int) -> Iterator[Split]:
    require_law_to_apply(subject)
    allowed, accepted = world_sizes(subject, most_ranks), list[Split]()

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
            found = subject.sized_combinations(
                lambda params: sized(subject, params, size), in_pairs=True
            )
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
    for count, size in REQUIRED_PAIRS:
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


def required_restarts(subject: Partitioned) -> Iterator[Split]:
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
