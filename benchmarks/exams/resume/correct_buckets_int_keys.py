"""Fills length buckets up to a token budget, and converts its integer keys back on load."""

from typing import Literal


class Bucketer:
    def __init__(self, records, budget):
        self.records, self.budget = records, budget
        self.read, self.buckets = 0, {}

    def _drain(self, width):
        return {"width": width, "rows": [self.records[i] for i in self.buckets.pop(width)]}

    def __iter__(self):
        while self.read < len(self.records):
            width = 4 << (self.read * 7 % 3)
            self.buckets.setdefault(width, []).append(self.read)
            self.read += 1
            if (len(self.buckets[width]) + 1) * width > self.budget:
                yield self._drain(width)
        while self.buckets:
            yield self._drain(min(self.buckets))
        self.read = 0

    def state_dict(self):
        return {"read": self.read, "buckets": {k: v[:] for k, v in self.buckets.items()}}

    def load_state_dict(self, state):
        self.read = state["read"]
        self.buckets = {int(k): list(v) for k, v in state["buckets"].items()}


def make(records, budget: Literal[16, 40, 96] = 40):
    return Bucketer(records, budget)
