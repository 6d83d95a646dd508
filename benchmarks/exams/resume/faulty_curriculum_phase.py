"""Switches to shuffling after three warm-up epochs, but a load does not restore that switch."""

import random


class Curriculum:
    warmup_epochs = 3

    def __init__(self, records, seed):
        self.records, self.seed = records, seed
        self.epoch, self.offset, self.mixed = 0, 0, False

    def __iter__(self):
        order = list(self.records)
        if self.mixed:
            random.Random(self.seed + self.epoch).shuffle(order)
        for record in order[self.offset :]:
            self.offset += 1
            yield record
        self.epoch, self.offset = self.epoch + 1, 0
        self.mixed = self.epoch >= self.warmup_epochs

    def state_dict(self):
        return {"epoch": self.epoch, "offset": self.offset}

    def load_state_dict(self, state):
        self.epoch, self.offset = state["epoch"], state["offset"]


def make(records, seed: int = 0):
    return Curriculum(records, seed)
