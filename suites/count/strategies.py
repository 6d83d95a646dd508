"""Where the cases of the count laws come from."""

import sys
import typing
from collections.abc import Iterator
from typing import Any

from hypothesis import strategies as st
from msgspec.structs import replace

from feedcheck.core import Cases
from feedcheck.suites.count.cases import Error, Pass
from feedcheck.suites.count.subject import Counted

_ERRORS = typing.get_args(Error)
# Falsy items and None look like the end of a stream; equal ones, like no progress.
_AWKWARD: list[Any] = [None, 0, "", [], False, 7, 7, [1, 2], "<array>"]
_LONG = list(range(1, 301))


def passes(*, raising: bool = False) -> Cases[Counted, Pass]:
    def strategy(subject: Counted) -> st.SearchStrategy[Pass]:
        short = st.lists(st.integers(1, 9) | st.sampled_from(_AWKWARD), max_size=8)
        return st.builds(
            Pass,
            items=short | st.integers(0, 40).map(lambda size: _LONG[:size]),
            params=subject.factory.strategy(),
            take=st.integers(0, 4) | st.integers(0, 40),
            then=st.integers(0, 4),
            error=st.sampled_from(_ERRORS) if raising else st.none(),
            profiled=st.sampled_from([False] * 7 + [_has_profiler(subject)]),
        )

    def boundary(subject: Counted) -> Iterator[Pass]:
        combinations = subject.factory.combinations
        error = _ERRORS[0] if raising else None
        steps = [(1, 1), (0, 1), (3, 2), (4, 0), (2, 0)]
        short = [Pass(items=[1, 2, 3], params={}, take=t, then=n, error=error) for t, n in steps]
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

    return Cases(strategy, boundary, smaller=_smaller, premises=_premises)


def _has_profiler(subject: Counted) -> bool:
    subject.import_what_the_factory_needs()
    return "torch" in sys.modules


def _smaller(subject: Counted, case: Pass) -> Iterator[Pass]:
    size = len(case.items)
    for fewer in sorted({*range(min(size, 4)), size // 2, size * 7 // 8, size - 1} - {size, -1}):
        for items in (_LONG[:fewer], case.items[:fewer]):
            yield replace(case, items=items, take=min(case.take, fewer))
    yield from (replace(case, params=params) for params in subject.factory.simpler(case.params))
    yield from (replace(case, take=take) for take in range(min(case.take, 3)))
    yield from (replace(case, then=then) for then in range(case.then))
    yield from [replace(case, profiled=False)] * case.profiled


def _premises(subject: Counted, case: Pass) -> list[Pass]:
    return [replace(case, error=None)]
