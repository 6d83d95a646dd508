"""Chooses the items and the steps on which the count laws are tried."""

import functools
import itertools
import sys
import typing
from collections.abc import Iterator
from typing import Any

from hypothesis import strategies as st
from msgspec.structs import replace

from feedcheck.core import Cases
from feedcheck.core.phrases import counted
from feedcheck.suites.count.cases import Error, Reading
from feedcheck.suites.count.subject import Counted
from feedcheck.toolkit import TooLittle, enough_records, run_of

_ERRORS = typing.get_args(Error)
# A careless pipe mistakes None or a falsy item for the end, or equal items for no progress.
_AWKWARD: list[Any] = [None, 0, "", [], False, 7, 7, [1, 2], "<array>"]
_LONG = list(range(1, 301))


def passes(*, raising: bool = False) -> Cases[Counted, Reading]:
    def strategy(subject: Counted) -> st.SearchStrategy[Reading]:
        short = st.lists(st.integers(1, 9) | st.sampled_from(_AWKWARD), max_size=8)
        return st.builds(
            Reading,
            items=short | st.integers(0, 40).map(lambda size: _LONG[:size]),
            params=subject.factory.strategy(),
            take=st.integers(0, 4) | st.integers(0, 40),
            then=st.integers(0, 4),
            error=st.sampled_from(_ERRORS) if raising else st.none(),
            profiled=st.sampled_from([False] * 7 + [_has_profiler(subject)]),
        )

    def boundary(subject: Counted) -> Iterator[Reading]:
        combinations = subject.factory.combinations
        error = _ERRORS[0] if raising else None
        steps = [(1, 1), (0, 1), (3, 2), (4, 0), (2, 0)]
        short = [Reading(items=[1, 2, 3], params={}, take=t, then=n, error=error) for t, n in steps]
        special = [
            *(replace(short[0], items=_AWKWARD, take=take) for take in (1, 6)),
            replace(short[0], items=[], take=0),
            replace(short[0], profiled=_has_profiler(subject)),
            replace(short[0], items=_LONG, take=270),
            *(replace(short[0], error=each) for each in _ERRORS[1:] if raising),
        ]
        yield from (replace(case, params=combinations[0]) for case in short + special)
        for cases in (short[:1], short[2:3], special[:1], special[3:4]):
            yield from (replace(cases[0], params=params) for params in combinations[1:])

    def required(subject: Counted) -> Iterator[Reading]:
        error = _ERRORS[0] if raising else None
        found = subject.sized_combinations(lambda params: _sized(subject, params), in_pairs=True)
        for params, size in found:
            case = Reading(items=run_of(size), params=params, take=1, then=1, error=error)
            yield from (case, replace(case, take=size // 2 if raising else 3, then=2))
        first = subject.factory.combinations[0]
        yield from itertools.takewhile(lambda case: case.params == first, boundary(subject))

    return Cases(strategy, boundary, smaller=_smaller, premises=_premises, required=required)


def _sized(subject: Counted, params: dict[str, Any]) -> int:
    """Return how many items the pipe needs to yield five elements, or as many as it ever does."""
    lengths = [0]

    def shortfall(size: int) -> str:
        subject.announce(case := Reading(items=run_of(size), params=params))
        read = functools.partial(subject.remember, case, lambda: subject.first_elements(case, 5))
        if (elements := subject.probe(read)) is None:
            return ""
        lengths.append(len(elements))
        return "" if lengths[-1] == 5 else f"the pipe yields {counted(lengths[-1], 'element')}"

    try:
        return enough_records(shortfall)
    except TooLittle as little:
        if not lengths[-1]:
            raise
        return min(little.size, 5 << lengths.index(lengths[-1]) - 1)


def _has_profiler(subject: Counted) -> bool:
    subject.import_what_the_factory_needs()
    return "torch" in sys.modules


def _smaller(subject: Counted, case: Reading) -> Iterator[Reading]:
    size = len(case.items)
    for fewer in sorted({*range(min(size, 4)), size // 2, size * 7 // 8, size - 1} - {size, -1}):
        for items in (_LONG[:fewer], case.items[:fewer]):
            yield replace(case, items=items, take=min(case.take, fewer))
    yield from (replace(case, params=params) for params in subject.factory.simpler(case.params))
    yield from (replace(case, take=take) for take in range(min(case.take, 3)))
    yield from (replace(case, then=then) for then in range(case.then))
    if case.profiled:
        yield replace(case, profiled=False)


def _premises(subject: Counted, case: Reading) -> list[Reading]:
    return [replace(case, error=None)]
