"""With merge_tail and batches of 8, len() still counts the short batch that was merged away."""

from typing import Literal


class Batches:
    def __init__(self, records, batch_size, merge_tail):
        self.records, self.batch_size, self.merge_tail = records, batch_size, merge_tail

    def __len__(self):
        return -(-len(self.records) // self.batch_size)

    def __iter__(self):
        size = len(self.records)
        starts = list(range(0, size, self.batch_size))
        if self.merge_tail and len(starts) > 1 and size - starts[-1] <= self.batch_size // 8:
            starts.pop()
        for start, stop in zip(starts, [*starts[1:], size], strict=False):
            yield [self.records[index] for index in range(start, stop)]


def make(records, batch_size: Literal[2, 4, 8] = 4, merge_tail: bool = False):
    return Batches(records, batch_size, merge_tail)
