"""Subjects as a user of the first release wrote them."""

from typing import Literal


class Loader:
    def __init__(self, records, width: Literal[1, 2] = 1):
        self.batches = [records[i : i + width] for i in range(0, len(records), width)]
        self.epoch = self.position = 0

    def __iter__(self):
        rows = self.batches[:: -1 if self.epoch % 2 else 1]
        while self.position < len(rows):
            self.position += 1
            yield rows[self.position - 1]
        self.epoch, self.position = self.epoch + 1, 0

    def state_dict(self):
        return {"epoch": self.epoch, "position": self.position}

    def load_state_dict(self, state):
        self.epoch, self.position = state["epoch"], state["position"]


class PopsItsState(Loader):
    def load_state_dict(self, state):
        self.epoch, self.position = state["epoch"], state.pop("position", 0)


class ForgetsItsEpoch(Loader):
    def load_state_dict(self, state):
        self.epoch, self.position = 0, state["position"]


def shard(records, rank, world_size):
    return Loader(records[rank::world_size])


def loses_the_tail(records, rank, world_size):
    size = len(records) // world_size
    return records[rank * size : (rank + 1) * size]
