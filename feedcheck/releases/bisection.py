"""Finding two neighbouring releases with different verdicts, when some releases give none."""

import itertools
from collections.abc import Callable, Iterator, Sequence

# Releases are positions in a list, oldest first. None is the verdict of one that cannot be tried.
Verdicts = dict[int, bool | None]


def find_change(
    count: int, shows: Callable[[int], bool | None], first: Sequence[int], *, bounded: bool = False
) -> tuple[int, int] | None:
    """Two releases that disagree, with none between them that can be tried.

    The releases in `first` are tried first. Unless those are `bounded`, the search then goes
    outwards in growing steps, so it can miss a fault that came and went within one step.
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
    """The newest pair."""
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
