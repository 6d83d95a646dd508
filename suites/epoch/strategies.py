"""Where the cases of the epoch laws come from."""

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from hypothesis import strategies as st
from msgspec.structs import replace

from feedcheck.core import Cases, SetAside, Skip, TurnedOff
from feedcheck.suites.epoch.cases import Loading
from feedcheck.suites.epoch.subject import Reiterable
from feedcheck.toolkit import (
    MOST_RECORDS,
    Refused,
    TooLittle,
    climb,
    counted,
    enough_records,
    fewer,
    ids_in,
    lower,
    record_lists,
    run_of,
    widest_step,
)

SWEPT_RECORDS = 128
_ELEMENTS, _LONG_RUN = 5, 1_100
# The tops of the ladders, and how far the loader's own numbers may take the passes.
_TOP_RECORDS, _TOP_PASSES, _MOST_PASSES = 4_096, 32, 2_048
# Of a law's time, for the cases beyond the required ones.
_SHARE = 0.08

Variants = Callable[[Reiterable, Loading], Iterable[Loading]]
# Raises Skip if the law does not apply.
Applies = Callable[[Reiterable], None]


def loading(subject: Reiterable, size: int, params: dict[str, Any]) -> Loading:
    return Loading(records=run_of(size) if subject.takes_records else None, params=params)


def sized(subject: Reiterable, params: dict[str, Any], first: int = _ELEMENTS) -> int:
    """A number of records that gives a few elements, so that a dropped one cannot excuse all."""
    wanted = max(_ELEMENTS, 2 * subject.options.tail + 1)

    def shortfall(size: int) -> str:
        subject.announce(case := loading(subject, size, params))
        if (take := subject.probe(lambda: subject.first_pass(case))) is None:
            return ""
        if take.count > 1 and len({*ids_in(take.elements)}) < 2:
            return "its elements cannot be told apart"
        is_enough = take.count >= (wanted if subject.takes_records else 2)
        return "" if is_enough else f"a pass has {counted(take.count, 'element')}"

    # A lap must be much longer than the overlap, or the overlap would excuse any loss.
    least = max(first, wanted, min(4 * subject.options.overlap, MOST_RECORDS - 2))
    try:
        if subject.takes_records:
            return enough_records(shortfall, least)
        if complaint := shortfall(0):
            raise TooLittle(complaint)
        return 0
    except TooLittle as little:
        # As in full-batch training, the batches may grow with the records and stay as few.
        take = subject.first_pass(loading(subject, little.size, params))
        if len({*ids_in(take.elements)}) < _ELEMENTS:
            raise
        with contextlib.suppress(Refused):
            if subject.first_pass(loading(subject, least, params)).count == take.count:
                return least
        return little.size


def each_value(subject: Reiterable, first: int = _ELEMENTS) -> Iterator[Loading]:
    """Each pair of listed values, with enough records."""
    for params, size in subject.sized_combinations(
        lambda params: sized(subject, params, first), in_pairs=True
    ):
        yield loading(subject, size, params)


def _usual_sizes(subject: Reiterable) -> Iterator[Loading]:
    cases = []
    for case in each_value(subject):
        cases.append(case)
        yield case
        if size := len(case.records or ()):
            yield from (replace(case, records=run_of(size + n, first=n % 2)) for n in (1, 2))
    if cases[0].records is None or len(cases[0].records) >= _LONG_RUN:
        return
    yield from (replace(cases[0], records=run_of(size)) for size in (1, 2))
    try:
        yield loading(subject, sized(subject, cases[0].params, _LONG_RUN), cases[0].params)
    except Refused as refusal:
        subject.not_reached(f"more than 1,000 records: {refusal}")


def _every_size(subject: Reiterable) -> Iterator[Loading]:
    subject.extras_since = None
    combinations = subject.factory.combinations_for(subject.trial)
    yield from (loading(subject, 13, params) for params in combinations)
    for shift in range(min(len(combinations), 4) if subject.takes_records else 0):
        for size in range(1, SWEPT_RECORDS + 1):
            if not subject.has_time_for_more(_SHARE / 2):
                if not shift:
                    subject.not_reached(f"every size from {size} to {SWEPT_RECORDS} records")
                return
            yield loading(subject, size, combinations[(size + shift) % len(combinations)])


def _larger(subject: Reiterable, many_passes: bool) -> Iterator[Loading]:
    """The ladders of records and of passes, with the loader's own numbers."""
    settings = subject.factory.covering()
    for params in settings:
        with contextlib.suppress(SetAside):
            case = loading(subject, sized(subject, params), params)
            share = _SHARE / 2 / len(settings)
            sizes = functools.partial(climb, subject, numbers=subject.numbers(case), share=share)
            subject.extras_since = None  # a ladder keeps to its own time
            if subject.takes_records:
                counts = sizes("records", top=_TOP_RECORDS, most=MOST_RECORDS)
                yield from (loading(subject, count, params) for count in counts)
            if many_passes:
                counts = sizes("passes", top=_TOP_PASSES, most=_MOST_PASSES)
                yield from (replace(case, passes=max(count, 3)) for count in counts)


def _smaller(subject: Reiterable, case: Loading, least: int) -> Iterator[Loading]:
    for records in fewer(case.records or []):
        if len(records) >= least:
            yield replace(case, records=records)
    yield from (replace(case, params=each) for each in subject.factory.simpler(case.params))
    yield from (replace(case, passes=count) for count in lower(case.passes, 3))


def loadings(
    variants: Variants = lambda _, case: [case],
    applies: Applies = lambda _: None,
    *,
    sizes: Callable[[Reiterable], Iterable[Loading]] | None = None,
    records: range | None = None,
    many_passes: bool = False,
) -> Cases[Reiterable, Loading]:
    """`sizes` gives the required cases in place of the usual ones, and `records` all others'."""

    def required(subject: Reiterable) -> Iterator[Loading]:
        applies(subject)
        for case in (sizes or _usual_sizes)(subject):
            yield from variants(subject, case)

    def strategy(subject: Reiterable) -> st.SearchStrategy[Loading]:
        scale = 1
        with contextlib.suppress(SetAside):
            scale = sized(subject, subject.factory.covering()[0]) // _ELEMENTS
        lists = st.sampled_from(records).map(run_of) if records else record_lists(scale)
        return st.builds(
            Loading,
            records=lists.filter(bool) if subject.takes_records else st.none(),
            params=subject.factory.strategy(),
            seed=st.just(0) if records else st.integers(0, 3),
        )

    def boundary(subject: Reiterable) -> Iterable[Loading]:
        if not records:
            return itertools.chain(_larger(subject, many_passes), _every_size(subject))
        combinations = subject.factory.combinations_for(subject.trial)
        return (loading(subject, records[len(records) // 3], params) for params in combinations)

    def sweep(subject: Reiterable, case: Loading) -> Iterable[Loading]:
        # Every combination of parameters gets a case before time is short.
        is_a_first = case.params not in subject.combinations_tried
        subject.combinations_tried.append(case.params)
        is_listed = is_a_first and case.params in subject.factory.combinations
        return variants(subject, case) if is_listed or subject.has_time_for_more(_SHARE) else ()

    def smaller(subject: Reiterable, case: Loading) -> Iterator[Loading]:
        return _smaller(subject, case, records.start if records else 1)

    return Cases(strategy, boundary, sweep, smaller, required=required)


def part_way(subject: Reiterable, case: Loading) -> Iterator[Loading]:
    """After the first element and in the middle. In a short pass, also after the last."""
    if take := subject.probe(lambda: subject.first_pass(case)):
        count = take.count
        places = dict.fromkeys([1, count // 2, count] if count <= _ELEMENTS else [1, count // 2])
        yield from (replace(case, at=place) for place in places if 0 < place <= count)


def bad_records(subject: Reiterable, case: Loading) -> Iterator[Loading]:
    size = len(case.records or ())
    places = [size // 2, 0, size - 1] if size <= 2 * _ELEMENTS else [size // 2]
    return (replace(case, at=place) for place in dict.fromkeys(places))


def needs_records(subject: Reiterable) -> None:
    if not subject.takes_records:
        raise Skip("the factory takes no records, so none of them can be made to raise")


def needs_passes(subject: Reiterable) -> None:
    if subject.options.endless:
        raise TurnedOff("option endless is true, so the stream has one pass")


def needs_whole_passes(subject: Reiterable) -> None:
    needs_passes(subject)
    needs_each_record_once(subject)


def with_one_left_over(subject: Reiterable, case: Loading) -> Iterator[Loading]:
    """Yield the case with one record more than its whole batches hold."""
    if case.records is None:
        yield case
    elif take := subject.probe(lambda: subject.first_pass(case)):
        size = len({*subject.without_padding(ids_in(take.elements), case)})
        if subject.options.endless:  # a lap is cut by counting, so its end shows no dropped batch
            size = len(case.records) - len(case.records) % max(widest_step([take]), 1)
        yield replace(case, records=run_of(size + 1))


def needs_each_record_once(subject: Reiterable) -> None:
    if subject.options.sampling == "replacement":
        raise TurnedOff("option sampling is replacement")
