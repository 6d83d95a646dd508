"""Finding how many records a loader needs before its stream is long enough to show a fault."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from feedcheck.suites.programs.subject import LoaderSubject
from feedcheck.toolkit import Refused, TooLittle, enough_records, run_of

# The required long stream is just past 1,000 and 1,024, the most usual sizes of a buffer or shard.
LONG_RUN = 1_030
# A factory's own data is never read further than this many steps.
FURTHEST = 100_000
# While time allows, every number of records up to this is tried.
SWEPT_RECORDS = 128

C = TypeVar("C", bound=Struct)


class Measurement(NamedTuple):
    """What one pass over a case's records showed."""

    # This says why the pass is too short to show a fault. It is empty if the pass is long enough.
    complaint: str = ""
    steps: Any = None
    # If this is True, the pass will do in case no number of records gives a longer pass.
    is_usable: bool = False


def with_records(case: C, size: int, first: int = 1) -> C:
    """Return the case with `size` records. A case on the factory's own data stays as it is."""
    return (
        case
        if getattr(case, "records", None) is None
        else replace(case, records=run_of(size, first))
    )


def sized(subject: LoaderSubject, case: C, least: int, measure: Callable[[C], Measurement]) -> C:
    """Return the case with `least` records, or with more if `measure` complains about those.

    Raise `TooLittle` if no number of records is usable.
    """

    def measured(size: int) -> Measurement:
        subject.announce(other := with_records(case, size))
        # If the loader raises here, the case goes on to the law, which shows the exception.
        return subject.probe(lambda: measure(other)) or Measurement()

    try:
        if subject.takes_records:
            return with_records(case, enough_records(lambda n: measured(n).complaint, least))
        if complaint := measured(0).complaint:
            raise TooLittle(complaint)
        return case
    except TooLittle as little:
        largest = measured(little.size)
        if not largest.is_usable:
            raise
        subject.full_batch_settings.append(getattr(case, "params", {}))
        with contextlib.suppress(Refused):
            if measured(least).steps == largest.steps:
                return with_records(case, least)
        return with_records(case, little.size)


def required_settings(
    subject: LoaderSubject, blank: C, sized_case: Callable[[C], C]
) -> Iterator[C]:
    """Yield a case with enough records for each pair of listed parameter values."""

    def size_for(params: dict[str, Any]) -> int:
        return len(getattr(sized_case(replace(blank, params=params)), "records", None) or ())

    for params, size in subject.sized_combinations(size_for, in_pairs=True):
        yield with_records(replace(blank, params=params), size)


def longest_pass(case: Any, times: int = 1) -> int:
    """Return the number of steps after which a pass that should end is taken to be endless."""
    return FURTHEST if case.records is None else 4 * times * len(case.records) + 1_000
