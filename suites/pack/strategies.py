"""Where the cases of the pack laws come from."""

import contextlib
import itertools
from collections.abc import Callable, Iterator
from typing import Any

from hypothesis import strategies as st
from msgspec.structs import replace

from feedcheck.core import CannotJudge, Cases, SetAside
from feedcheck.suites.pack.cases import Packing
from feedcheck.suites.pack.subject import Packer
from feedcheck.toolkit import OwnNumbers, climb, enough_records

_FIRST_LENGTH = 8
# Past the 1,000 documents in which libraries tend to work.
_MANY = 1_003
# The top of each ladder, and how far the packer's own numbers may take a size.
_TOP, _MOST = 1_024, 16_384
# The share of a law's time that each ladder may take.
_SHARE = 0.02
# For each dimension: the documents and the row length that give it a size, from a usual length.
_DIMENSIONS: dict[str, Callable[[int, int], tuple[list[int], int]]] = {
    "pieces in a row": lambda n, usual: ([3] * (2 * n + 1), max(5 * n, usual)),
    "row length": lambda n, usual: ([n + 1, 2, n, n // 2 + 1, 3], max(n, usual)),
    "document length": lambda n, usual: ([2, n, 3, n], usual),
    "documents": lambda n, usual: ([2 + index % 3 for index in range(n)], usual),
}


def _length(subject: Packer, params: dict[str, Any]) -> int:
    """One that the packer takes, and for which it gives rows."""

    def shortfall(length: int) -> str:
        subject.announce(case := Packing(sizes=[2, 3] * length, length=length, params=params))
        return "it yields no row" if subject.probe(lambda: subject.pack(case)) == [] else ""

    return enough_records(shortfall, _FIRST_LENGTH)


def _required(subject: Packer) -> Iterator[Packing]:
    found = subject.sized_combinations(lambda params: _length(subject, params))
    for index, (params, n) in enumerate(found):
        half = n // 2
        kinds = [
            [2, 3] * n,
            [n, n, 1],
            [1, n + 1, 2],
            [3, 3 * n + 2, 1, 2 * n, n],
            [half, n - half, n - 1, 1, n - 2, 2, n - 1, 2],
            [1] * (2 * n + 1),
            # Documents of one size in each place of a row, for a fault that goes by the place.
            [3] * n,
        ]
        yield from (Packing(sizes=sizes, length=n, params=params) for sizes in kinds)
        if index == 0:
            for length, sizes in itertools.product((3, 4), ([1], [1, 2], [4, 3], [2, 9, 1, 1])):
                yield Packing(sizes=sizes, length=length, params=params)
            # Each thousand leaves a row nearly full, so that to drop each one's tail shows.
            thousand = [1] * 999 + [-1_000 % n or n]
            yield Packing(sizes=[*thousand, *thousand, 1], length=n, params=params)
            yield Packing(sizes=[1] * _MANY, length=n, params=params)
            yield Packing(sizes=[300, 5, 700, 260, 1, 255], length=max(n, 512), params=params)
            yield Packing(sizes=[4] * 40, length=max(n, 64), params=params)


def _larger(subject: Packer, params: dict[str, Any], share: float) -> Iterator[Packing]:
    """A ladder in each dimension, with the packer's own numbers."""
    usual = _length(subject, params)
    with OwnNumbers() as numbers:
        _accepts(subject, Packing(sizes=[2, 3] * usual, length=usual, params=params))
    for dimension, shape in _DIMENSIONS.items():
        for size in climb(subject, dimension, numbers.found(), top=_TOP, most=_MOST, share=share):
            sizes, length = shape(size, usual)
            case = Packing(sizes=sizes, length=length, params=params)
            if length > usual and not _accepts(subject, case):
                break
            yield case


def _accepts(subject: Packer, case: Packing) -> bool:
    """A packer may have a longest row, and need not refuse a longer one with ValueError."""
    subject.announce(case)
    with contextlib.suppress(CannotJudge, SetAside):
        return subject.probe(lambda: subject.pack(case)) is not None
    return False


def _boundary(subject: Packer) -> Iterator[Packing]:
    """The ladders, and then every combination of up to three documents in short rows."""
    settings = subject.factory.covering()
    for params in settings:
        with contextlib.suppress(SetAside):
            yield from _larger(subject, params, _SHARE / len(settings))
    combinations = subject.factory.combinations_for(subject.trial)
    yield from (Packing(sizes=[3, 9, 1, 4], length=4, params=params) for params in combinations)
    small = (
        (list(sizes), length)
        for count in (1, 2, 3)
        for length in (2, 3, 4, 1)
        for sizes in itertools.product(range(1, 2 * length + 2), repeat=count)
    )
    for (sizes, length), params in zip(small, itertools.cycle(combinations)):
        yield Packing(sizes=sizes, length=length, params=params)


def _strategy(subject: Packer) -> st.SearchStrategy[Packing]:
    sizes = st.lists(st.integers(1, 6) | st.integers(1, 50), min_size=1, max_size=12)
    params = subject.factory.strategy()
    return st.builds(Packing, sizes=sizes, length=st.integers(1, 16), params=params)


def _smaller(subject: Packer, case: Packing) -> Iterator[Packing]:
    sizes, count = case.sizes, len(case.sizes)
    for cut in (count >> shift for shift in range(1, count.bit_length())):
        yield from (replace(case, sizes=rest) for rest in (sizes[:-cut], sizes[cut:]))
    for length in (n for n in (2, 3, 4, case.length // 2) if 0 < n < case.length):
        scaled = [-(-size * length // case.length) for size in sizes]
        yield from (replace(case, length=length, sizes=each) for each in (scaled, sizes))
    if max(sizes, default=0) > 1:
        yield replace(case, sizes=[1] * count)
    for index, size in enumerate(sizes[:12]):
        smaller = [[n] for n in (1, size // 2, size - 1) if 0 < n < size]
        for instead in [[], *smaller] if count > 1 else smaller:
            yield replace(case, sizes=[*sizes[:index], *instead, *sizes[index + 1 :]])
    yield from (replace(case, params=each) for each in subject.factory.simpler(case.params))


PACKINGS = Cases(_strategy, _boundary, smaller=_smaller, required=_required)
