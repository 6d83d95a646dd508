"""An endless Grain-style stream, reshuffled each lap, whose state is a bare integer from 0."""

import random


class Cursor:
    def __init__(self, records, seed):
        self.records, self.seed = records, seed
        self.step, self.lap, self.order = 0, None, []

    def __iter__(self):
        return self

    def __next__(self):
        size = len(self.records)
        if not size:
            raise StopIteration
        lap, offset = divmod(self.step, size)
        if lap != self.lap:
            self.lap = lap
            self.order = random.Random(f"{self.seed}:{lap}").sample(range(size), size)
        self.step += 1
        return self.records[self.order[offset]]

    def get_state(self):
        return self.step

    def set_state(self, state):
        self.step = state


class Dataset:
    def __init__(self, records, seed):
        self.records, self.seed = records, seed

    def __iter__(self):
        return Cursor(self.records, self.seed)


def make(records, seed: int = 3):
    return Dataset(records, seed)
