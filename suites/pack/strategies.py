"""Chooses the documents and row lengths on which the pack laws are tried."""

import contextlib
import itertools
from collections.abc import Callable, Iterator
from typing import Any

from hypothesis import strategies as st
from msgspec.structs import replace

from feedcheck.core import CannotJudge, Cases, SetAside
from feedcheck.suites.pack.cases import Packing
from feedcheck.suites.pack.subject import PackerSubject
from feedcheck.toolkit import enough_records
from feedcheck.toolkit.own_numbers import OwnNumbers
from feedcheck.toolkit.sizes import climb

_FIRST_LENGTH = 8
# This is more than the 1,000 documents that libraries often process at a time.
_MANY = 1_003
# Sizes double up to _TOP. Constants in the packer's code are tried up to _MOST.
_TOP, _MOST = 1_024, 16_384
# Each dimension may use this share of a law's time.
_SHARE = 0.02
# Each function takes a size and the packer's usual row length. It returns the sizes of the
# documents and the row length of a case that is that large in this dimension.
_DIMENSIONS: dict[str, Callable[[int, int], tuple[list[int], int]]] = {
    "pieces in a row": lambda n, usual: ([3] * (2 * n + 1), max(5 * n, usual)),
    "tokens in a row": lambda n, usual: ([n + 1, 2, n, n // 2 + 1, 3], max(n, usual)),
    "tokens in a document": lambda n, usual: ([2, n, 3, n], usual),
    "documents": lambda n, usual: ([2 + index % 3 for index in range(n)], usual),
}


def _length(subject: PackerSubject, params: dict[str, Any]) -> int:
    """Return a row length that the packer accepts, and for which it yields rows."""

    def shortfall(length: int) -> str:
        subject.announce(case := Packing(sizes=[2, 3] * length, length=length, params=params))
        return "it yields no row" if subject.probe(lambda: subject.pack(case)) == [] else ""

    return enough_records(shortfall, _FIRST_LENGTH)


def _required(subject: PackerSubject) -> Iterator[Packing]:
    found = subject.sized_combinations(lambda params: _length(subject, params), in_pairs=True)
    for index, (params, n) in enumerate(found):
        half = n // 2
        kinds = [
            [2, 3] * n,
            [n, n, 1],
            [1, n + 1, 2],
            [3, 3 * n + 2, 1, 2 * n, n],
            [half, n - half, n - 1, 1, n - 2, 2, n - 1, 2],
            [1] * (2 * n + 1),
            # Equal documents fall at every offset in a row, for a fault that depends on the offset.
            [3] * n,
        ]
        yield from (Packing(sizes=sizes, length=n, params=params) for sizes in kinds)
        if index == 0:
            for length, sizes in itertools.product((3, 4), ([1], [1, 2], [4, 3], [2, 9, 1, 1])):
                yield Packing(sizes=sizes, length=length, params=params)
            # Each thousand documents leaves a row nearly full, so dropping those rows shows.
            thousand = [1] * 999 + [-1_000 % n or n]
            yield Packing(sizes=[*thousand, *thousand, 1], length=n, params=params)
            yield Packing(sizes=[1] * _MANY, length=n, params=params)
            yield Packing(sizes=[300, 5, 700, 260, 1, 255], length=max(n, 512), params=params)
            yield Packing(sizes=[4] * 40, length=max(n, 64), params=params)


def _larger(subject: PackerSubject, params: dict[str, Any], share: float) -> Iterator[Packing]:
    """Yield cases that double in each dimension, and cases at the constants in the packer."""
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


def _accepts(subject: PackerSubject, case: Packing) -> bool:
    """Return whether the packer handles this case. Any exception may mean a row is too long."""
    subject.announce(case)
    with contextlib.suppress(CannotJudge, SetAside):
        return subject.probe(lambda: subject.pack(case)) is not None
    return False


def _boundary(subject: PackerSubject) -> Iterator[Packing]:
    """Yield the large cases, and then every combination of up to three documents in short rows."""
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


def _strategy(subject: PackerSubject) -> st.SearchStrategy[Packing]:
    sizes = st.lists(st.integers(1, 6) | st.integers(1, 50), min_size=1, max_size=12)
    params = subject.factory.strategy()
    return st.builds(Packing, sizes=sizes, length=st.integers(1, 16), params=params)


def _smaller(subject: PackerSubject, case: Packing) -> Iterator[Packing]:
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
