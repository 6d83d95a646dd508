"""Deals records in snake order, then shuffles each rank's own share with an unseeded generator."""

import random


def make(records, rank, world_size):
    share = []
    for index, record in enumerate(records):
        lap, seat = divmod(index, world_size)
        if rank == (world_size - 1 - seat if lap % 2 else seat):
            share.append(record)
    random.Random().shuffle(share)
    return iter(share)
