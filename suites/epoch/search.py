"""Where the cases of the epoch laws come from, and when each law applies."""

import contextlib
import functools
import time
from collections.abc import Callable, Iterable, Iterator

from hypothesis import strategies as st
from msgspec.structs import replace

from feedcheck.core import Cases, SetAside, Skip, TurnedOff
from feedcheck.core.phrases import counted
from feedcheck.suites.epoch.cases import Loading
from feedcheck.suites.epoch.subject import REQUIRED_PASSES, Reiterable
from feedcheck.suites.programs import shrinking
from feedcheck.suites.programs.ladders import HIGHEST_TOP, Ladders, along_every_setting
from feedcheck.suites.programs.sizing import (
    LONG_RUN,
    SWEPT_RECORDS,
    Measurement,
    required_settings,
    sized,
    with_records,
)
from feedcheck.toolkit import MOST_RECORDS, Refused, ids_in, record_lists, run_of
from feedcheck.toolkit.id_checks import widest_step

_ELEMENTS = 5
_TOP_RECORDS, _TOP_PASSES, _TOP_SEED = 4_096, 32, 16
_SWEPT_SETTINGS = 4
# A loader's passes are much alike, so listed and drawn cases get only this share of a law's time.
_SHARE = 0.08

Variants = Callable[[Reiterable, Loading], Iterable[Loading]]


def with_enough_records(subject: Reiterable, case: Loading, least: int = _ELEMENTS) -> Loading:
    """Return the case with so many records that a dropped batch cannot excuse a fault."""
    wanted = max(_ELEMENTS, 2 * subject.options.tail + 1)

    def measure(case: Loading) -> Measurement:
        take, complaint = subject.first_pass(case), ""
        distinct = len({*ids_in(take.elements)})
        if take.count > 1 and distinct < 2:
            complaint = "the loader's elements cannot be told apart"
        elif take.count < (wanted if subject.takes_records else 2):
            complaint = f"a pass has {counted(take.count, 'element')}"
        return Measurement(complaint, take.count, is_usable=distinct >= _ELEMENTS)

    # A lap must be much longer than the overlap, or the overlap would excuse any loss.
    beyond_the_overlap = min(4 * subject.options.overlap, MOST_RECORDS - 2)
    return sized(subject, case, max(least, wanted, beyond_the_overlap), measure)


def required_loaders(subject: Reiterable, least: int = _ELEMENTS) -> Iterator[Loading]:
    """Yield a case with enough records for each pair of listed parameter values."""
    return required_settings(
        subject, _loading(subject, 0, {}), lambda case: with_enough_records(subject, case, least)
    )


def cases_of(
    applies: Callable[[Reiterable], None],
    variants: Variants = lambda _, case: [case],
    *,
    sizes: Callable[[Reiterable], Iterable[Loading]] | None = None,
    records: range | None = None,
    is_main: bool = False,
    uses_the_seed: bool = True,
) -> Cases[Reiterable, Loading]:
    """Return the cases of a law. `applies` raises `Skip` if the law does not apply.

    A law that needs particular numbers of records gives its required cases as `sizes`, and the
    numbers for all other cases as `records`.
    """

    def required(subject: Reiterable) -> Iterator[Loading]:
        applies(subject)
        for index, case in enumerate((sizes or _usual_sizes)(subject)):
            yield from variants(subject, case)
            # Seed 1 is tried too, because 0 is special: it is falsy, and `seed * epoch` is always
            # 0.
            if index == 0 and uses_the_seed and subject.takes_seed:
                yield from variants(subject, replace(case, seed=1))

    def drawn(subject: Reiterable) -> st.SearchStrategy[Loading]:
        scale = len(_first_records(subject)) // _ELEMENTS
        lists = st.sampled_from(records).map(run_of) if records else record_lists(scale)
        return st.builds(
            Loading,
            records=lists.filter(bool) if subject.takes_records else st.none(),
            params=subject.factory.strategy(),
            seed=st.integers(0, 3 if uses_the_seed else 0),
        )

    def boundary(subject: Reiterable) -> Iterator[Loading]:
        dimensions: list[Callable[[Ladders], Iterable[Loading]]] = []
        if not records:
            dimensions.append(
                functools.partial(_more_records, HIGHEST_TOP if is_main else _TOP_RECORDS)
            )
        if is_main:
            dimensions.append(_more_passes)
        if uses_the_seed and subject.takes_seed:
            dimensions.append(_other_seeds)
        settings = subject.factory.combinations_for(subject.trial)
        size = records[len(records) // 3] if records else 13
        yield from (_loading(subject, size, params) for params in settings)
        yield from _along(subject, dimensions, records.start if records else _ELEMENTS)
        if subject.takes_records and not records:
            yield from _every_size(subject)

    def sweep(subject: Reiterable, case: Loading) -> Iterable[Loading]:
        # Every listed setting gets one case, however little time is left.
        is_new = case.params not in subject.settings_tried
        if is_new:
            subject.settings_tried.append(case.params)
        is_due = is_new and case.params in subject.factory.combinations
        return variants(subject, case) if is_due or _has_time(subject, _SHARE) else ()

    def smaller(subject: Reiterable, case: Loading) -> Iterator[Loading]:
        for other in shrinking.smaller(subject, case):
            subject.further_cases_began = None  # Shrinking has a time limit of its own.
            if not (records and other.records and len(other.records) < records.start):
                yield other

    return Cases(drawn, boundary, sweep, smaller, required=required)


def _loading(subject: Reiterable, size: int, params: dict[str, object]) -> Loading:
    return Loading(records=run_of(size) if subject.takes_records else None, params=params)


def _first_records(subject: Reiterable) -> list[int]:
    with contextlib.suppress(SetAside):
        case = _loading(subject, 0, subject.factory.covering()[0])
        return with_enough_records(subject, case).records or []
    return []


def _has_time(subject: Reiterable, share: float) -> bool:
    subject.further_cases_began = subject.further_cases_began or time.monotonic()
    return time.monotonic() - subject.further_cases_began < share * subject.trial.seconds


def _usual_sizes(subject: Reiterable) -> Iterator[Loading]:
    cases = []
    for case in required_loaders(subject):
        cases.append(case)
        # Adding one or two records leaves a short last batch. The last case starts at id 0, which a
        # loader may mishandle because it is falsy.
        count = len(case.records or ())
        yield from (case, with_records(case, count + 1), with_records(case, count + 2, first=0))
    if 0 < len(cases[0].records or ()) < LONG_RUN:
        yield from (with_records(cases[0], size) for size in (1, 2))
        try:
            yield with_enough_records(subject, cases[0], LONG_RUN)
        except Refused as refusal:
            subject.not_reached(f"more than 1,000 records: {refusal}")


def _every_size(subject: Reiterable) -> Iterator[Loading]:
    settings = subject.factory.combinations_for(subject.trial)
    for shift in range(min(len(settings), _SWEPT_SETTINGS)):
        for size in range(1, SWEPT_RECORDS + 1):
            if not _has_time(subject, _SHARE / 2):
                if not shift:
                    subject.not_reached(f"every size from {size} to {SWEPT_RECORDS} records")
                return
            yield _loading(subject, size, settings[(size + shift) % len(settings)])


def _along(
    subject: Reiterable, dimensions: list[Callable[[Ladders], Iterable[Loading]]], least: int
) -> Iterator[Loading]:
    cases = []
    for params in subject.factory.covering() if dimensions else ():
        with contextlib.suppress(SetAside):
            cases.append(with_enough_records(subject, _loading(subject, 0, params), least))
    for case in along_every_setting(Ladders, subject, cases, dimensions, _SHARE / 2):
        subject.further_cases_began = None  # A ladder has a time limit of its own.
        yield case
    subject.further_cases_began = None


def _more_records(top: int, ladders: Ladders) -> Iterable[Loading]:
    sizes = ladders.climb_records("records", top) if ladders.case.records else ()
    return map(ladders.with_records, sizes)


def _more_passes(ladders: Ladders) -> Iterator[Loading]:
    for count in ladders.climb("passes", _TOP_PASSES):
        yield replace(ladders.case, passes=max(count, REQUIRED_PASSES))


def _other_seeds(ladders: Ladders) -> Iterator[Loading]:
    return (replace(ladders.case, seed=seed) for seed in ladders.at_equal_cost("seeds", _TOP_SEED))


def part_way(subject: Reiterable, case: Loading) -> Iterator[Loading]:
    """Yield cases that abandon the pass after its first element, and in its middle.

    A short pass is also abandoned after its last element.
    """
    if take := subject.probe(lambda: subject.first_pass(case)):
        count = take.count
        places = [1, count // 2, count] if count <= _ELEMENTS else [1, count // 2]
        yield from (replace(case, at=place) for place in places if 0 < place <= count)


def bad_records(subject: Reiterable, case: Loading) -> Iterator[Loading]:
    """Make the middle record raise, and in a short list also the first and the last."""
    size = len(case.records or ())
    places = [size // 2, 0, size - 1] if size <= 2 * _ELEMENTS else [size // 2]
    return (replace(case, at=place) for place in places)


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
        if subject.options.endless:  # A lap is cut by counting, and hides a dropped batch.
            size = len(case.records) - len(case.records) % max(widest_step([take]), 1)
        yield replace(case, records=run_of(size + 1))


def needs_each_record_once(subject: Reiterable) -> None:
    if subject.options.sampling == "replacement":
        raise TurnedOff("option sampling is replacement")
