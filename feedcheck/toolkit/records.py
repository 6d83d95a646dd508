"""Records: distinct ids, so that a failure can say which one was lost or repeated."""

import random
import re
from collections.abc import Callable, Iterator, Sequence

from hypothesis import strategies as st

from feedcheck.core.exceptions import Refused

# They fit in an int16, and in a float32 exactly.
LARGEST_RECORD = 2**15 - 1
MOST_RECORDS = LARGEST_RECORD + 1
LONGEST_RUN = 400
# Past 64, the sizes that usual batch sizes and numbers of ranks divide.
_SIZES = {*range(65), *(odd << k for odd in (1, 3, 5, 7, 9, 15, 25, 75, 125) for k in range(16))}


def run_of(size: int, first: int = 1) -> list[int]:
    size = min(size, MOST_RECORDS)
    first = min(first, MOST_RECORDS - size)
    return list(range(first, first + size))


def other_records(than: Sequence[int]) -> list[int]:
    """As many records, with other ids."""
    return run_of(len(than), first=20_000 if min(than) < 10_000 else 1)


def fresh_runs(seed: int, count: int, sizes: range) -> Iterator[list[int]]:
    """Runs from anywhere among the ids, for faults that depend on what a few records hold."""
    draw = random.Random(seed)
    for size in draw.choices(sizes, k=count):
        yield run_of(size, draw.randrange(MOST_RECORDS - size + 1))


class TooLittle(Refused):
    """No number of records gives a stream that can tell. `size` is the last that was taken."""

    def __init__(self, reason: str, size: int = 0) -> None:
        super().__init__(reason)
        self.size = size


def enough_records(shortfall: Callable[[int], str], first: int = 5) -> int:
    """A number of records for which `shortfall` has no complaint, and which is not refused.

    It doubles a size that is too small, and steps on from one that is refused.
    """
    size, sizes = first, set(_SIZES)
    problem: Refused | None = None
    while size <= MOST_RECORDS:
        try:
            if not (complaint := shortfall(size)):
                return size
            problem = TooLittle(f"{complaint}, even with {size:,} records", size)
            size = min(2 * size, MOST_RECORDS) if size < MOST_RECORDS else size + 1
        except Refused as refusal:
            if not isinstance(problem, TooLittle):
                problem = problem or refusal
            elif size > problem.size and " refused" not in str(problem):
                problem = TooLittle(f"{problem}. With {size:,}, {refusal}", problem.size)
            if size == first:  # it may say what it wants, such as a multiple of 97
                sizes |= {int(number) for number in re.findall(r"\b\d{2,5}\b", str(refusal))}
            size = min(each for each in sizes if each > size)
    assert problem is not None
    raise problem


def record_lists(scale: int = 1) -> st.SearchStrategy[list[int]]:
    """Mostly under ten, with 0 (it is falsy) or without (it looks like padding).

    `scale` is about how many go into an element, for a loader with large batches.
    """
    firsts = st.sampled_from([1, 0, 1000])
    short = st.builds(run_of, st.integers(0, 9), firsts)
    scattered = st.lists(st.integers(0, LARGEST_RECORD), unique=True, max_size=9)
    medium = st.builds(run_of, st.integers(0, 40), firsts)
    long = st.builds(run_of, st.integers(0, LONGEST_RUN), firsts)
    # Weighted by an index, since `one_of` would treat repeated branches as one.
    choices = [short] * 12 + [scattered] * 12 + [medium] * 5 + [long]
    if scale > 2:
        choices += [st.builds(run_of, st.integers(scale, min(9 * scale, MOST_RECORDS)))] * 30
    return st.integers(0, len(choices) - 1).flatmap(choices.__getitem__)


def fewer(of: Sequence[int]) -> Iterator[list[int]]:
    """Simpler records, boldest first: each small size, then ever smaller steps down."""
    size = len(of)
    steps = [size >> shift for shift in range(1, size.bit_length())]
    sizes = dict.fromkeys([*range(1, min(size, 6)), *(size - step for step in steps)])
    for smaller in sizes:
        yield run_of(smaller)
        yield list(of[:smaller])
    if list(of) != run_of(size):
        yield run_of(size)
