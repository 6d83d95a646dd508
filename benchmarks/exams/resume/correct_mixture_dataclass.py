"""Mixes two sources into dataclasses that hold a NaN, a set and an uncompared load time."""

import random
import time
from dataclasses import dataclass, field


@dataclass
class Example:
    record: object
    tags: frozenset
    score: float
    loaded_at: float = field(compare=False, default_factory=time.time)


class Mixture:
    def __init__(self, records, seed):
        self.sources = {"web": records[::2], "code": records[1::2]}
        self.seed, self.epoch = seed, 0
        self.used = dict.fromkeys(self.sources, 0)

    def __iter__(self):
        while live := [name for name, s in self.sources.items() if self.used[name] < len(s)]:
            step = sum(self.used.values())
            name = random.Random(f"{self.seed}-{self.epoch}-{step}").choice(live)
            record = self.sources[name][self.used[name]]
            self.used[name] += 1
            yield Example(record, frozenset({name, "train"}), float("nan"))
        self.epoch += 1
        self.used = dict.fromkeys(self.sources, 0)

    def state_dict(self):
        return {"epoch": self.epoch, "used": dict(self.used)}

    def load_state_dict(self, state):
        self.epoch, self.used = state["epoch"], dict(state["used"])


def make(records, seed: int = 0):
    return Mixture(records, seed)
