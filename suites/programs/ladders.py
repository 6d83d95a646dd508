"""Trying larger sizes in each dimension, such as records, epochs or ranks, while time allows."""

import contextlib
import math
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

from msgspec.structs import replace

from feedcheck.core import CannotJudge, SetAside, Violation
from feedcheck.suites.programs.interpreter import execute
from feedcheck.suites.programs.language import Move, Program, Setup
from feedcheck.suites.programs.loaders import Loaders
from feedcheck.suites.programs.sizing import with_records
from feedcheck.suites.programs.subject import LoaderSubject
from feedcheck.toolkit import MOST_RECORDS, ids_in
from feedcheck.toolkit.own_numbers import OwnNumbers
from feedcheck.toolkit.sizes import climb, near

# One dimension may take this share of a law's time, for the first setting of the parameters.
SHARE = 0.1
# Whatever the loader's own numbers are, no count of epochs, saves or restarts goes beyond this.
MOST_REPEATS = 2_048
# A ladder with this top gets past a 16-bit counter.
HIGHEST_TOP = 2**16
# A loader is given up to this many records if it takes large ids and is cheap, which means that
# its ladder reached MOST_RECORDS within this share of the law's time.
_MOST_RECORDS_IF_CHEAP, _CHEAP_SHARE = 2**17, 0.03
_SIZES_BEYOND_THE_USUAL = 5


class Ladders:
    """Chooses the sizes for one setting of the factory's parameters."""

    # No ladder goes higher than this, except under the first setting.
    top_for_other_settings = 4_096
    # If this is False, sizes grow fourfold, and the sizes beside them are not tried.
    is_dense = True

    def __init__(self, subject: LoaderSubject, case: Any, share: float, is_first: bool) -> None:
        self.subject, self.case, self.share, self.is_first = subject, case, share, is_first
        self._most_records = MOST_RECORDS
        self.numbers = subject.remember(("numbers", type(self), case), self._find_numbers)

    def climb(
        self, dimension: str, top: int, most: int = MOST_REPEATS, numbers: Sequence[int] = ()
    ) -> Iterator[int]:
        """Yield sizes that double up to `top`, and sizes near the loader's numbers up to `most`."""
        top = top if self.is_first else min(top, self.top_for_other_settings)
        numbers = [*self.numbers, *numbers]
        return climb(
            self.subject,
            dimension,
            numbers,
            top=top,
            most=most,
            share=self.share,
            is_dense=self.is_dense,
        )

    def at_equal_cost(self, dimension: str, top: int) -> Iterator[int]:
        """Yield the sizes that `climb` would, for a dimension in which all sizes cost the same."""
        furthest = self.subject.coverage.furthest
        until = time.monotonic() + self.share * self.subject.trial.seconds
        powers = [2**k for k in range(top.bit_length())]
        for size in dict.fromkeys([*self.numbers, *sorted(near([*self.numbers, *powers]))]):
            if time.monotonic() < until:
                yield size
                furthest[dimension] = max(furthest.get(dimension, 0), size)

    def climb_records(
        self, dimension: str, top: int, records_each: float = 1, numbers: Sequence[int] = ()
    ) -> Iterator[int]:
        """Climb a dimension in which each unit needs `records_each` records.

        Only a cheap loader that takes large ids gets sizes that need more than MOST_RECORDS.
        """
        subject, started = self.subject, time.monotonic()
        most = max(int(MOST_RECORDS / records_each) - 1, 1)
        yield from self.climb(dimension, top, most, numbers)
        is_cheap = time.monotonic() - started < _CHEAP_SHARE * subject.trial.seconds
        if not (self.is_first and is_cheap and subject.coverage.furthest.get(dimension, 0) >= most):
            return
        further = near([*self.numbers, *numbers]) | {top + 1}
        sizes = sorted(n for n in further if most < n < _MOST_RECORDS_IF_CHEAP / records_each)
        if sizes and self._takes_large_ids():
            self._most_records = _MOST_RECORDS_IF_CHEAP
            for size in dict.fromkeys([*sizes[: _SIZES_BEYOND_THE_USUAL - 1], sizes[-1]]):
                yield size
                subject.coverage.furthest[dimension] = size

    def with_records(self, size: float) -> Any:
        """Return the case with `size` records, or with as many as this loader may be given."""
        count = min(math.ceil(size), self._most_records)
        if count > MOST_RECORDS:
            return replace(self.case, records=list(range(1, count + 1)))
        return with_records(self.case, count)

    def first_steps(self) -> Program:
        """Return a short program that runs the code in which the loader's numbers are sought."""
        reads = Move("take", len(self.case.records or ()) + 1, name="ids")
        return Program([reads], Setup(is_resumable=False, keeps_ids_only=True))

    def _find_numbers(self) -> list[int]:
        subject, case = self.subject, self.case
        subject.announce(case)
        ranks = subject.probe(lambda: subject.aside(case, _own_numbers, self.first_steps()))
        return list(ranks[0]) if ranks else []

    def _takes_large_ids(self) -> bool:
        """Return whether a short list of large ids comes through as whole as small ids do.

        A factory may rely on ids that fit in an int16, so whatever happens here is no fault.
        """
        subject, small = self.subject, self.case.records
        large = [_MOST_RECORDS_IF_CHEAP - record for record in small]
        program = Ladders.first_steps(self)

        def records_seen(records: list[int]) -> int:
            ranks = subject.execute_aside(replace(self.case, records=records), program)
            return len({n for each in ranks for n in ids_in(each.takes[0].elements)} & {*records})

        subject.announce(self.case)
        with contextlib.suppress(SetAside, CannotJudge, Violation):
            return 0 < records_seen(small) == records_seen(large)
        return False


L = TypeVar("L", bound=Ladders)


def along_every_setting(
    kind: type[L],
    subject: LoaderSubject,
    cases: Sequence[Any],
    dimensions: Iterable[Callable[[L], Iterable[Any]]],
    share: float = SHARE,
) -> Iterator[Any]:
    """Yield the cases of each dimension for the first of `cases`, and then for the others.

    The others together get half as much time as the first.
    """
    for index, case in enumerate(cases):
        own_share = share if index == 0 else share / 2 / (len(cases) - 1)
        for dimension in dimensions:
            try:
                with contextlib.suppress(SetAside):
                    yield from dimension(kind(subject, case, own_share, index == 0))
            except Violation as violation:  # No case shows this fault, but the law must not pass.
                subject.doubt(violation, lambda: None)


def _own_numbers(loaders: Loaders, program: Program) -> list[int]:
    with OwnNumbers() as numbers:
        numbers.read_attributes(loaders.new(program.setup).open().built)
        loaders.close()
        execute(loaders, program)
    return numbers.found()
