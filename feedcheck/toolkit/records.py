"""Records: distinct ids, so that a failure can say which one was lost or repeated."""

from collections.abc import Iterator, Sequence

from hypothesis import strategies as st

# They fit in an int16, and in a float32 exactly.
LARGEST_RECORD = 2**15 - 1
LONGEST_RUN = 400


def run_of(size: int, first: int = 1) -> list[int]:
    return list(range(first, first + size))


def records() -> st.SearchStrategy[list[int]]:
    """Mostly under ten, with 0 (it is falsy) or without (it looks like padding)."""
    firsts = st.sampled_from([1, 0, 1000])
    short = st.builds(run_of, st.integers(0, 9), firsts)
    scattered = st.lists(st.integers(0, LARGEST_RECORD), unique=True, max_size=9)
    medium = st.builds(run_of, st.integers(0, 40), firsts)
    long = st.builds(run_of, st.integers(0, LONGEST_RUN), firsts)
    # Weighted by an index, since `one_of` would treat repeated branches as one.
    choices = [short] * 12 + [scattered] * 12 + [medium] * 5 + [long]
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
