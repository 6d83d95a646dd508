"""Applies a loaded state at the first next(), and stamps each state with the time and the pid."""

import os
import random
import time


class Loader:
    def __init__(self, records, seed):
        self.records, self.seed = records, seed
        self.epoch = self.done = 0
        self.pending = None

    def __iter__(self):
        if self.pending is not None:
            (self.epoch, self.done), self.pending = self.pending, None
        order = list(range(len(self.records)))
        random.Random(f"{self.seed}/{self.epoch}").shuffle(order)
        for index in order[self.done :]:
            self.done += 1
            yield self.records[index]
        self.epoch, self.done = self.epoch + 1, 0

    def state_dict(self):
        at = self.pending or (self.epoch, self.done)
        return {"at": at, "saved": time.time(), "pid": os.getpid()}

    def load_state_dict(self, state):
        self.pending = tuple(state["at"])


def make(records, seed: int = 0):
    return Loader(records, seed)
