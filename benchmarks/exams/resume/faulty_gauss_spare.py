"""Saves its generator without the spare Gaussian, so the noise differs after an odd cut."""

import random


class Jitter:
    def __init__(self, records, seed):
        self.records, self.rng, self.at = records, random.Random(seed), 0

    def __iter__(self):
        for record in self.records[self.at :]:
            self.at += 1
            yield {"record": record, "jitter": self.rng.gauss(0, 0.1)}
        self.at = 0

    def state_dict(self):
        return {"at": self.at, "words": list(self.rng.getstate()[1])}

    def load_state_dict(self, state):
        self.at = state["at"]
        self.rng.setstate((self.rng.VERSION, tuple(state["words"]), None))


def make(records, seed: int = 0):
    return Jitter(records, seed)
