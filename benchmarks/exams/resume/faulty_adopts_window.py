"""Copies its window on save but not on load, so a state is used up by the pipeline it restores."""

import random


class Windows:
    def __init__(self, records, seed):
        self.records, self.seed = records, seed
        self.next_start, self.window = 0, []

    def __iter__(self):
        while self.window or self.next_start < len(self.records):
            if not self.window:
                stop = min(self.next_start + 5, len(self.records))
                self.window = list(range(self.next_start, stop))
                random.Random(self.seed + stop).shuffle(self.window)
                self.next_start = stop
            yield self.records[self.window.pop()]
        self.next_start = 0

    def state_dict(self):
        return {"next_start": self.next_start, "window": list(self.window)}

    def load_state_dict(self, state):
        self.next_start, self.window = state["next_start"], state["window"]


def make(records, seed: int = 0):
    return Windows(records, seed)
