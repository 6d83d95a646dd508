"""Seeks by a table with an entry for every 1,000 records, and past the first lands one too far."""

from itertools import islice


class IndexedLog:
    stride = 1000

    def __init__(self, records):
        self.records, self.position = records, 0
        self.table = [0, *range(self.stride + 1, len(records) + 2, self.stride)]

    def __iter__(self):
        for record in islice(self.records, self.position, None):
            self.position += 1
            yield record
        self.position = 0

    def state_dict(self):
        return {"position": self.position}

    def load_state_dict(self, state):
        block, skip = divmod(state["position"], self.stride)
        self.position = self.table[block] + skip


def make(records):
    return IndexedLog(records)
