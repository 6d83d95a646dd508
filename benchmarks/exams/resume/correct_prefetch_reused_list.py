"""Prefetches batches, hands them out in one reused list, and saves only what was delivered."""

from collections import deque
from typing import Literal


class Prefetcher:
    def __init__(self, records, batch_size, depth):
        self.records, self.batch_size, self.depth = records, batch_size, depth
        self.delivered = 0

    def __iter__(self):
        ahead, out, fetched = deque(), [], self.delivered
        while True:
            while len(ahead) < self.depth and fetched < len(self.records):
                stop = min(fetched + self.batch_size, len(self.records))
                ahead.append([self.records[i] for i in range(fetched, stop)])
                fetched = stop
            if not ahead:
                break
            out[:] = ahead.popleft()
            self.delivered += len(out)
            yield out
        self.delivered = 0

    def state_dict(self):
        return {"delivered": self.delivered} if self.delivered else {}

    def load_state_dict(self, state):
        self.delivered = state.get("delivered", 0)


def make(records, batch_size: Literal[1, 3, 8] = 3, depth: Literal[1, 4] = 4):
    return Prefetcher(records, batch_size, depth)
