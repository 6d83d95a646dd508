"""The records that a factory is given: distinct ids, so a failure can name the one at fault."""

import random
import re
from collections.abc import Callable, Iterator, Sequence

from hypothesis import strategies as st

from feedcheck.core.exceptions import FactoryRefused, Refused

# These ids fit in an int16, and a float32 holds them exactly.
LARGEST_RECORD = 2**15 - 1
MOST_RECORDS = LARGEST_RECORD + 1
LONGEST_RUN = 400
# Above 64, only sizes that usual batch sizes and world sizes divide are worth offering.
_SIZES = {*range(65), *(odd << k for odd in (1, 3, 5, 7, 9, 15, 25, 75, 125) for k in range(16))}


def run_of(size: int, first: int = 1) -> list[int]:
    """Return `size` consecutive ids, or as many as there are up to `LARGEST_RECORD`."""
    size = min(size, MOST_RECORDS)
    first = min(first, MOST_RECORDS - size)
    return list(range(first, first + size))


def other_records(than: Sequence[int]) -> list[int]:
    """Return the same number of records, with different ids."""
    return run_of(len(than), first=20_000 if min(than) < 10_000 else 1)


def fresh_runs(seed: int, count: int, sizes: range) -> Iterator[list[int]]:
    """Yield runs of ids that start anywhere, to find faults that only a few records show."""
    draw = random.Random(seed)
    for size in draw.choices(sizes, k=count):
        yield run_of(size, draw.randrange(MOST_RECORDS - size + 1))


class TooLittle(Refused):
    """No number of records gives a stream that is long enough to show a fault.

    `size` is the largest number of records that the factory accepted.
    """

    def __init__(self, reason: str, size: int = 0) -> None:
        super().__init__(reason)
        self.size = size


def enough_records(shortfall: Callable[[int], str], first: int = 5) -> int:
    """Return a number of records that the factory accepts and that `shortfall` finds enough.

    `shortfall` returns what is wrong with a size, or "". A size that is too small is doubled.
    After a size that is refused, the next larger usual size is tried.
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
            elif size > problem.size and problem.__cause__ is None:
                problem = TooLittle(f"{problem}. With {size:,}, {refusal}", problem.size)
                problem.__cause__ = refusal
            if size == first:  # The message may name a size that fits, such as a multiple of 97.
                sizes |= {int(number) for number in re.findall(r"\b\d{2,5}\b", str(refusal))}
            size = min(each for each in sizes if each > size)
    assert problem is not None
    raise problem


def is_the_factorys_refusal(error: BaseException | None) -> bool:
    """Return whether the factory's refusal of its arguments is this error, or has caused it."""
    while error and not isinstance(error, FactoryRefused):
        error = error.__cause__
    return error is not None


def record_lists(scale: int = 1) -> st.SearchStrategy[list[int]]:
    """Draw lists of records, most of them shorter than ten.

    Some lists have the id 0, which is falsy and looks like padding. For a loader with large
    batches, `scale` is about how many records go into one batch.
    """
    firsts = st.sampled_from([1, 0, 1000])
    short = st.builds(run_of, st.integers(0, 9), firsts)
    scattered = st.lists(st.integers(0, LARGEST_RECORD), unique=True, max_size=9)
    medium = st.builds(run_of, st.integers(0, 40), firsts)
    long = st.builds(run_of, st.integers(0, LONGEST_RUN), firsts)
    # An index chooses the branch, since `one_of` would treat repeated branches as one.
    choices = [short] * 12 + [scattered] * 12 + [medium] * 5 + [long]
    if scale > 2:
        choices += [st.builds(run_of, st.integers(scale, min(9 * scale, MOST_RECORDS)))] * 30
    return st.integers(0, len(choices) - 1).flatmap(choices.__getitem__)


def fewer(of: Sequence[int]) -> Iterator[list[int]]:
    """Yield simpler lists of records for a shrinker, with the shortest lists first."""
    size = len(of)
    steps = [size >> shift for shift in range(1, size.bit_length())]
    sizes = dict.fromkeys([*range(1, min(size, 6)), *(size - step for step in steps)])
    for smaller in sizes:
        yield run_of(smaller)
        yield list(of[:smaller])
    if list(of) != run_of(size):
        yield run_of(size)
