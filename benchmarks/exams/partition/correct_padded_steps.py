"""Splits each global batch across ranks and fills the last with -1, so all take equal steps."""

from typing import Literal


def make(records, rank, world_size, batch_size: Literal[1, 2, 5] = 2):
    step = batch_size * world_size
    for start in range(0, len(records), step):
        mine = list(records[start : start + step][rank::world_size])
        yield mine + [-1] * (batch_size - len(mine))
