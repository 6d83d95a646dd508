"""Counting the records of a mixture. Standalone scripts copy these functions."""

import itertools
from collections import Counter
from collections.abc import Collection, Sequence


def in_training_order(streams: Sequence[Sequence[int]]) -> list[int]:
    """Merge the streams of all ranks, taking one record from each in turn."""
    return [n for step in itertools.zip_longest(*streams) for n in step if n is not None]


def uneven(drawn: Sequence[int], records: Collection[int]) -> list[tuple[int, dict[int, int]]]:
    """Return the first lap that goes wrong, with how often each record at fault had come by then.

    In the middle of lap k, each record has come k or k + 1 times. That still holds where
    workers or a shuffle buffer blur the edges of the laps. The list is empty if all laps hold.
    """
    counts, start, lap = Counter[int](), 0, 0
    while start < len(drawn):
        middle = lap * len(records) + len(records) // 2
        counts.update(drawn[start:middle])
        least = lap if len(drawn) >= middle else 0
        if wrong := {n: counts[n] for n in records if not least <= counts[n] <= lap + 1}:
            return [(lap, wrong)]
        start, lap = middle, lap + 1
    return []


def uneven_on_ranks(
    streams: Sequence[Sequence[int]], source: Collection[int]
) -> list[tuple[int, dict[int, int]]]:
    """Apply `uneven` to each rank if each keeps to its own share, and else to all together."""
    drawn = [[n for n in stream if n in source] for stream in streams]
    shares = [set(own) for own in drawn]
    if len(streams) == 1 or sum(map(len, shares)) > len(set().union(*shares)):
        return uneven(in_training_order(drawn), source)
    return [each for own, share in zip(drawn, shares, strict=True) for each in uneven(own, share)]


def workers_in_step(choices: Sequence[object]) -> int:
    """Return W if each W batches in a row are mixed alike, as when W workers share a generator."""
    for workers in range(16, 1, -1):
        turns = [choices[at : at + workers] for at in range(0, len(choices), workers)]
        if all(each == turn[0] for turn in turns for each in turn):
            return workers
    return 0
