"""An endless mixture of sources, for one rank of a job.

    for record in mixture([web, code], [0.7, 0.3], seed=0, rank=rank, world_size=world_size): ...

In a DataLoader with workers, count each worker as a rank: pass `rank * workers + worker_id` and
`world_size * workers`.
"""

import itertools
import random
from collections.abc import Iterator, Sequence
from typing import TypeVar

T = TypeVar("T")


def mixture(
    sources: Sequence[Sequence[T]],
    weights: Sequence[float],
    seed: int,
    rank: int = 0,
    world_size: int = 1,
) -> Iterator[T]:
    """Choose a source for each record by its weight, and yield that source's next record."""
    if any(len(source) < world_size for source in sources):
        raise ValueError("each source needs a record for every rank")
    streams = [laps(each, f"{seed} {n}", rank, world_size) for n, each in enumerate(sources)]
    # Each rank chooses for itself, so that a step does not hold a rare source on all ranks at once.
    chooser = random.Random(f"{seed} rank {rank}")
    while True:
        for stream in chooser.choices(streams, weights, k=1024):
            yield next(stream)


def laps(source: Sequence[T], seed: str, rank: int, world_size: int) -> Iterator[T]:
    """Yield this rank's share of the source for ever, in a new order in each lap."""
    for lap in itertools.count():
        # All ranks shuffle alike before they take their shares, so the shares do not overlap.
        order = list(range(len(source)))
        random.Random(f"{seed} lap {lap}").shuffle(order)
        for index in order[rank::world_size]:
            yield source[index]
