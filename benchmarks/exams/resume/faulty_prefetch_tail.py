"""Subtracts the queue's depth, not its fill, so a save while it drains repeats records."""

from collections import deque


class ReadAhead:
    def __init__(self, records, depth):
        self.records, self.depth = records, depth
        self.fetched, self.queue, self.primed = 0, deque(), False

    def __iter__(self):
        while self.queue or self.fetched < len(self.records):
            while len(self.queue) <= self.depth and self.fetched < len(self.records):
                self.queue.append(self.records[self.fetched])
                self.fetched += 1
            self.primed = True
            yield self.queue.popleft()
        self.fetched, self.primed = 0, False

    def state_dict(self):
        return {"position": max(0, self.fetched - (self.depth if self.primed else 0))}

    def load_state_dict(self, state):
        self.fetched, self.queue, self.primed = state["position"], deque(), False


def make(records):
    return ReadAhead(records, depth=2)
