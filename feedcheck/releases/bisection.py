"""Finds the release in which a bug appeared or was fixed, even if some releases cannot run."""

import itertools
from collections.abc import Callable, Iterator, Sequence

# A release is an index into a list, oldest first. Its verdict is None if it cannot be tried.
Verdicts = dict[int, bool | None]


def find_change(
    count: int, shows: Callable[[int], bool | None], first: Sequence[int], *, bounded: bool = False
) -> tuple[int, int] | None:
    """Return two releases that differ in whether the bug `shows`, with no usable one between.

    The releases in `first` are tried first. Unless `bounded` is set, the search then moves outwards
    in doubling steps, so it can miss a bug that appeared and was fixed within one step.
    """
    verdicts: Verdicts = {}
    outwards = () if bounded else _outwards(count, first[0] if first else count - 1, verdicts)
    for position in itertools.chain(first, outwards):
        if position not in verdicts:
            verdicts[position] = shows(position)
        if _disagreement(verdicts):
            break
    while pair := _disagreement(verdicts):
        untried = [each for each in range(pair[0] + 1, pair[1]) if each not in verdicts]
        if not untried:
            return pair
        middle = untried[len(untried) // 2]
        verdicts[middle] = shows(middle)
    return None


def _disagreement(verdicts: Verdicts) -> tuple[int, int] | None:
    """Return the newest pair of neighbouring tried releases that have different verdicts."""
    judged = sorted(position for position, verdict in verdicts.items() if verdict is not None)
    pairs = reversed(list(itertools.pairwise(judged)))
    return next((pair for pair in pairs if verdicts[pair[0]] != verdicts[pair[1]]), None)


def _outwards(count: int, start: int, verdicts: Verdicts) -> Iterator[int]:
    yield count - 1
    for distance in (2**power for power in range(count.bit_length())):
        yield from (each for each in (start - distance, start + distance) if 0 <= each < count)
    yield 0
    # A change may hide between a release that can be tried and one that cannot.
    while edges := [
        (older + newer) // 2
        for older, newer in itertools.pairwise(sorted(verdicts))
        if newer - older > 1 and (verdicts[older] is None) != (verdicts[newer] is None)
    ]:
        yield edges[-1]
