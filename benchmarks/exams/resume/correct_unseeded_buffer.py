"""An unseeded shuffle buffer whose state holds its generator, its buffer and its read position."""

import random
from typing import Literal


class Shuffled:
    def __init__(self, records, capacity):
        self.records, self.capacity = records, capacity
        self.rng = random.Random()
        self.read, self.buffer = 0, []

    def __iter__(self):
        while True:
            while len(self.buffer) < self.capacity and self.read < len(self.records):
                self.buffer.append(self.read)
                self.read += 1
            if not self.buffer:
                self.read = 0
                return
            yield self.records[self.buffer.pop(self.rng.randrange(len(self.buffer)))]

    def state_dict(self):
        return {"read": self.read, "buffer": self.buffer[:], "rng": self.rng.getstate()}

    def load_state_dict(self, state):
        self.read, self.buffer = state["read"], list(state["buffer"])
        version, words, gauss = state["rng"]
        self.rng.setstate((version, tuple(words), gauss))


def make(records, capacity: Literal[1, 5, 64] = 5):
    return Shuffled(records, capacity)
