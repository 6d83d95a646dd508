"""The statistics of `mix.shares`, on plain data. docs/contracts/mix.md derives the numbers.

A sample is a bytes object that holds the index of each record's source, in training order.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

# By Chernoff's bound, n independent draws give n * divergence > x with a chance below exp(-x).
# Above _WRONG, the measured share is a failure. Above _RULED_OUT, a supposed true share is ruled
# out.
_WRONG, _RULED_OUT = 35.0, math.log(10_000)
# Both are relative errors in a share. An error within TOLERANCE never fails, because schedules
# round their weights. The law reads on until it can rule out an error of NOTICED.
TOLERANCE, NOTICED = 0.02, 0.2
_CHUNKS, _FEWEST_CHUNKS = 128, 48
# A chunk must hold several blocks. A longer run of one source is no block, but a lack of mixing.
_BLOCKS_IN_A_CHUNK, LONGEST_BLOCK = 4, 512
# The estimate of `lumps` is noisy, so a value below this counts as 1.
_LUMPY = 1.5


def divergence(seen: float, share: float) -> float:
    """Return the Kullback-Leibler divergence between two coins."""
    pairs = ((seen, share), (1 - seen, 1 - share))
    return sum(a * math.log(a / b) for a, b in pairs if a > 0)


def _furthest(share: float, end: float, evidence: float) -> float:
    """Return the value between `share` and `end` whose divergence from `share` is `evidence`."""
    near, far = share, end
    for _ in range(50):
        middle = (near + far) / 2
        if divergence(middle, share) < evidence:
            near = middle
        else:
            far = middle
    return far


def limits(share: float, draws: float) -> tuple[float, float]:
    """Return the lowest and the highest share that a correct mixer can show in so many draws."""
    low, high = share * (1 - TOLERANCE), min(share * (1 + TOLERANCE), (1 + share) / 2)
    return _furthest(low, 0, _WRONG / draws), _furthest(high, 1, _WRONG / draws)


def is_within_a_fifth(seen: float, share: float, draws: float) -> bool:
    """Return whether the draws rule out that the true share is off by a fifth."""
    low, high = share * (1 - NOTICED), share * (1 + NOTICED)
    edges = [low, high] if high < 1 else [low]
    return low < seen < high and all(draws * divergence(seen, e) > _RULED_OUT for e in edges)


def block_length(sample: bytes, shares: Sequence[float]) -> float:
    """Estimate how many records in a row come from one choice of a source."""
    longest = 1.0
    for source, share in enumerate(shares):
        marks = sample.translate(bytes(each == source for each in range(256)))
        if runs := marks.count(b"\0\1") + marks[:1].count(1):
            # With independent draws, a run has 1 / (1 - share) records on average.
            longest = max(longest, marks.count(1) / runs * (1 - share))
    return longest


def lumps(samples: Sequence[bytes], sources: int, block: float) -> list[float] | None:
    """For each source, estimate how many records vary as much as one independent draw.

    That is 32 for batches of 32 from one source, and 2 for two workers that choose alike. The
    estimate compares neighbouring chunks, so a slow drift does not raise it. Return None if the
    samples have too few chunks.
    """
    squares, records, pairs = [0] * sources, [0] * sources, 0
    compared = 0
    for sample in samples:
        size = max(len(sample) // _CHUNKS, math.ceil(_BLOCKS_IN_A_CHUNK * block))
        starts = range(0, len(sample) - size + 1, size)
        chunks = [[sample.count(s, at, at + size) for s in range(sources)] for at in starts]
        for one, other in itertools.pairwise(chunks):
            pairs, compared = pairs + 1, compared + 2 * size
            for source in range(sources):
                squares[source] += (one[source] - other[source]) ** 2
                records[source] += one[source] + other[source]
    if pairs < _FEWEST_CHUNKS:
        return None
    expected = [count * (1 - count / compared) for count in records]
    ratios = [seen / due if due else 1.0 for seen, due in zip(squares, expected, strict=True)]
    return [ratio if ratio >= _LUMPY else 1.0 for ratio in ratios]


@dataclass(frozen=True)
class Part:
    """The whole of the samples, or one quarter of each."""

    # This is 0 for the whole, and 1 to 4 for a quarter.
    quarter: int
    records: int
    # For each source: the share that it had, and the limits of what chance explains.
    seen: list[float]
    limits: list[tuple[float, float]]

    @property
    def wrong(self) -> list[int]:
        """The sources whose shares lie outside their limits."""
        pairs = enumerate(zip(self.seen, self.limits, strict=True))
        return [source for source, (seen, (low, high)) in pairs if not low <= seen <= high]


@dataclass(frozen=True)
class ShareCounts:
    shares: Sequence[float]
    lumps: list[float]
    # The whole comes first, and then the four quarters.
    parts: list[Part]

    @property
    def wrong_part(self) -> Part | None:
        return next((part for part in self.parts if part.wrong), None)

    def is_precise(self, quarters_from: float) -> bool:
        """Return whether an error of a fifth is ruled out, also in the large weights' quarters."""
        return all(
            is_within_a_fifth(part.seen[source], share, part.records / self.lumps[source])
            for part in self.parts
            for source, share in enumerate(self.shares)
            if part.quarter == 0 or share >= quarters_from
        )


def measure(samples: Sequence[bytes], shares: Sequence[float], block: float) -> ShareCounts | None:
    """Count independent samples together. Return None if they are too short to say anything."""
    by_source = lumps(samples, len(shares), block)
    if by_source is None:
        return None
    # A rare source has too few records for an estimate of its own, so a failure uses the
    # largest estimate. That is doubled, in case it came out low.
    lump = 2 * max(by_source) if max(by_source) > 1 else 1.0
    parts = []
    for quarter, (start, stop) in enumerate([(0, 4), (0, 1), (1, 2), (2, 3), (3, 4)]):
        pieces = [each[len(each) * start // 4 : len(each) * stop // 4] for each in samples]
        records = sum(map(len, pieces))
        seen = [sum(each.count(s) for each in pieces) / records for s in range(len(shares))]
        parts.append(Part(quarter, records, seen, [limits(p, records / lump) for p in shares]))
    return ShareCounts(shares, by_source, parts)
