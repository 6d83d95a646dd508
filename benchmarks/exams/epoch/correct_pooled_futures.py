"""Reads shuffled batches ahead on a thread, whose errors reach the consumer through futures."""

import random
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from typing import Literal


class Loader:
    def __init__(self, records, seed, batch_size):
        self.records, self.seed, self.batch_size = records, seed, batch_size
        self.epoch = 0

    def set_epoch(self, epoch):
        self.epoch = epoch

    def __len__(self):
        return -(-len(self.records) // self.batch_size)

    def _read(self, indices):
        return [self.records[index] for index in indices]

    def __iter__(self):
        order = list(range(len(self.records)))
        random.Random(f"{self.seed}:{self.epoch}").shuffle(order)
        ahead = deque()
        with ThreadPoolExecutor(1) as pool:
            for at in range(0, len(order), self.batch_size):
                ahead.append(pool.submit(self._read, order[at : at + self.batch_size]))
                if len(ahead) > 2:
                    yield ahead.popleft().result()
            while ahead:
                yield ahead.popleft().result()


def make(records, seed, batch_size: Literal[1, 4, 7] = 4):
    return Loader(records, seed, batch_size)
