"""Gives whole files to ranks once there are four for each, so their steps are unequal."""

FILE_ROWS = 16


def make(records, rank, world_size):
    files = [records[at : at + FILE_ROWS] for at in range(0, len(records), FILE_ROWS)]
    if len(files) < 4 * world_size:
        yield from records[rank::world_size]
        return
    for rows in files[rank::world_size]:
        yield from rows
