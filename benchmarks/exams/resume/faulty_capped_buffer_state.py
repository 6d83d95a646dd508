"""Keeps checkpoints small by saving at most 256 buffered records, so a fuller buffer loses some."""

import random

MAX_SAVED = 256


class ShuffleBuffer:
    def __init__(self, records, seed, capacity=512):
        self.records, self.seed, self.capacity = records, seed, capacity
        self.read, self.draws, self.held = 0, 0, []

    def __iter__(self):
        while self.held or self.read < len(self.records):
            stop = min(len(self.records), self.read + self.capacity - len(self.held))
            self.held.extend(range(self.read, stop))
            self.read = stop
            slot = random.Random(f"{self.seed}:{self.draws}").randrange(len(self.held))
            self.draws += 1
            yield self.records[self.held.pop(slot)]
        self.read = 0

    def state_dict(self):
        return {"read": self.read, "draws": self.draws, "held": self.held[:MAX_SAVED]}

    def load_state_dict(self, state):
        self.read, self.draws, self.held = state["read"], state["draws"], list(state["held"])


def make(records, seed: int = 0):
    return ShuffleBuffer(records, seed)
