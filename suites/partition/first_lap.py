"""Finding records that two endless streams both yield in their first lap. Scripts copy this."""

from collections import Counter
from collections.abc import Hashable, Sequence
from typing import TypeVar

T = TypeVar("T", bound=Hashable)


def shared_in_first_lap(streams: Sequence[Sequence[T]], slack: int) -> list[T]:
    """Return the records that reach two ranks, wherever the ranks' first laps are taken to end.

    No stream says where its lap ends, and the next lap may be split differently. So the function
    looks for ends at which no record has reached two ranks, and at most `slack` have reached none.
    """
    streams = [stream for stream in streams if stream]
    firsts = [list(dict.fromkeys(stream)) for stream in streams]
    # Each rank's lap has at least `least` records, and at most the records in `room`.
    least, before = [1] * len(firsts), list[int]()
    while least != before:
        owners = Counter(each for own, n in zip(firsts, least, strict=True) for each in own[:n])
        if shared := [record for record, ranks in owners.items() if ranks > 1]:
            return shared
        ends = [
            next((i for i in range(n, len(own)) if own[i] in owners), len(own))
            for own, n in zip(firsts, least, strict=True)
        ]
        room = Counter(each for own, end in zip(firsts, ends, strict=True) for each in own[:end])
        if len({each for own in firsts for each in own}) - len(room) > slack:
            return [own[end] for own, end in zip(firsts, ends, strict=True) if end < len(own)]
        before, least = least, []
        for own, n, end in zip(firsts, before, ends, strict=True):
            alone = [i for i in range(end) if room[own[i]] == 1]
            least.append(max(n, alone[-slack - 1] + 1) if len(alone) > slack else n)
    return in_more_shares_than_others(streams)


def in_more_shares_than_others(streams: Sequence[Sequence[T]]) -> list[T]:
    """If each rank repeats one fixed share, return the records that too many shares have."""
    shares = [set(stream) for stream in streams]
    for stream, share in zip(streams, shares, strict=True):
        laps = range(0, len(stream) - len(share) + 1, len(share))
        if len(laps) < 3 or any(set(stream[i : i + len(share)]) != share for i in laps):
            return []
    ranks = Counter(record for stream in streams for record in dict.fromkeys(stream))
    fewest = min(ranks.values(), default=0)
    return [record for record, count in ranks.items() if count > fewest]
