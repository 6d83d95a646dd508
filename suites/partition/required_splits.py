"""The cases that a pass needs. They are the same on every machine, however slow it is."""

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from msgspec.structs import replace

from feedcheck.core import CannotJudge, Skip, TurnedOff
from feedcheck.core.phrases import counted
from feedcheck.suites.partition.cases import MOST_RANKS, Split
from feedcheck.suites.partition.subject import Partitioned, RefusedByOneRank
from feedcheck.suites.programs.language import LAST_REQUIRED_EPOCH
from feedcheck.suites.programs.sizing import (
    LONG_RUN,
    Measurement,
    required_settings,
    sized,
    with_records,
)
from feedcheck.suites.resume import short_streams
from feedcheck.suites.resume.laws import EXACT
from feedcheck.toolkit import Refused, TooLittle, enough_records
from feedcheck.toolkit.records import is_the_factorys_refusal

_WORLD_SIZES = (2, 3, 8, 1)
# On two nodes, a rank and a local rank differ.
_TWO_NODES = 2 * MOST_RANKS
# These are numbers of records and ranks: more ranks than records, and then the smallest pair for
# which boundaries that are worked out in floats lose a record.
AWKWARD_PAIRS = [(1, 2), (5, 8), (61, 7)]


def with_enough_records(subject: Partitioned, case: Split) -> Split:
    """Return the case with so many records that a dropped or padded step cannot excuse a fault."""
    wanted = 2 * subject.options.tail + 1

    def measure(case: Split) -> Measurement:
        steps, width = subject.steps_by_rank(case)
        # A rank may get little for a good reason, as when there are fewer files than ranks.
        if min(steps) >= wanted or max(steps) >= 4 * wanted:
            return Measurement("", steps)
        complaint = f"one of its {case.world_size} ranks takes {counted(min(steps), 'step')}"
        return Measurement(complaint, steps, is_usable=min(steps) > 0 and width >= wanted)

    return sized(subject, case, wanted * case.world_size, measure)


def required_loaders(subject: Partitioned, world_size: int) -> Iterator[Split]:
    """Yield a case with enough records for each pair of listed parameter values."""
    blank = subject.split_of(0, {}, world_size)
    return required_settings(subject, blank, functools.partial(with_enough_records, subject))


def require_law_to_apply(subject: Partitioned) -> None:
    options = subject.options
    if subject.trial.law != "partition.balance":
        if options.sampling == "replacement":
            raise TurnedOff("option sampling is replacement")
    elif options.balance == "off":
        raise TurnedOff("option balance is off")
    elif options.endless:
        raise Skip("endless streams have no number of steps")


def required_splits(most_ranks: int, subject: Partitioned) -> Iterator[Split]:
    require_law_to_apply(subject)
    allowed, accepted = subject.world_sizes(most_ranks), list[Split]()

    def with_first_setting(world_size: int) -> Iterator[Split]:
        case = replace(accepted[0], world_size=world_size)
        try:
            yield with_enough_records(subject, case)
        except TooLittle as little:
            subject.not_reached(str(little))
            yield with_records(case, little.size)

    def cases_for(size: int) -> Iterator[Split]:
        for case in with_first_setting(size) if accepted else required_loaders(subject, size):
            accepted.append(case)
            count = len(case.records or ())
            step = count // (2 * subject.options.tail + 1)
            # The last step is full, has one record, or lacks one. Id 0 is falsy, so it comes once.
            yield from (
                case,
                with_records(case, count + 1),
                with_records(case, count + step - 1, 0),
            )
            yield with_records(replace(case, epoch=1), count + 1)

    sizes = allowed if subject.fixed_size else [size for size in _WORLD_SIZES if size in allowed]
    yield from _for_each_world_size(subject, sizes, cases_for)
    first, count = accepted[0], len(accepted[0].records or ())
    yield from (replace(first, epoch=epoch) for epoch in (2, LAST_REQUIRED_EPOCH))
    # A schedule may change a size in a late epoch, and with it what is left over.
    yield with_records(replace(first, epoch=LAST_REQUIRED_EPOCH), count + 1)
    if most_ranks == MOST_RANKS and not subject.fixed_size:
        on_two_nodes = replace(first, world_size=_TWO_NODES)
        yield with_records(on_two_nodes, count * _TWO_NODES // first.world_size)
    if first.records is None:
        yield from (replace(first, world_size=size) for size in allowed if size not in sizes)
        return
    for records, size in AWKWARD_PAIRS:
        yield subject.split_of(records, first.params, subject.fixed_size or min(size, most_ranks))
    if count < LONG_RUN:
        yield from _long_split(subject, first)


def required_restarts(subject: Partitioned) -> Iterator[Any]:
    """Yield the required cases of resume.exact for one world size, and two cuts for each other."""
    accepted: list[Any] = []

    def cases_for(size: int) -> Iterator[Any]:
        if not accepted:
            subject.usual_size = size
            yield from short_streams.required_cuts(subject, EXACT)
            accepted.append(next(short_streams.required_loaders(subject)))
            return
        case = replace(accepted[0], world_size=size)
        case = short_streams.with_enough_records(subject, case, least=5 * size)
        last = subject.stream(case).last_cut
        yield from (short_streams.cut_at(subject, case, min(cut, last)) for cut in (2, 32))

    sizes = [subject.fixed_size] if subject.fixed_size else _WORLD_SIZES
    return _for_each_world_size(subject, sizes, cases_for)


def _for_each_world_size(
    subject: Partitioned, sizes: Sequence[int], cases_for: Callable[[int], Iterable[Split]]
) -> Iterator[Split]:
    """Yield the cases for each world size that the factory accepts.

    It is an error if the factory refuses only some ranks of a job, or every size above 1.
    """
    problems: list[CannotJudge] = []
    for size in sizes:
        if size == 1 and len(problems) == len(sizes) - 1:
            break
        try:
            yield from cases_for(size)
        except RefusedByOneRank as refusal:
            raise CannotJudge(f"{refusal}\nOther ranks of that job were built.") from None
        except (Refused, CannotJudge) as problem:
            if not (isinstance(problem, Refused) or is_the_factorys_refusal(problem)):
                raise
            ranks = counted(size * subject.options.replicas, "rank")
            problems.append(CannotJudge(f"with {ranks}, {problem}"))
            subject.not_reached(f"{ranks}, because {str(problem).splitlines()[0]}")
    if len(problems) >= len([size for size in sizes if size > 1]):
        raise problems[0]


def _long_split(subject: Partitioned, first: Split) -> Iterator[Split]:
    def is_built(size: int) -> str:
        subject.require_a_loader(with_records(first, size))
        return ""

    try:
        # An odd number of records leaves a remainder on two ranks.
        yield with_records(first, enough_records(is_built, LONG_RUN + 1))
    except Refused as refusal:
        subject.not_reached(f"more than 1,000 records: {refusal}")
