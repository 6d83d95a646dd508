"""Keeps its shuffle buffer on the loader, so an abandoned pass leaks records into the next."""

import random


class Loader:
    def __init__(self, records, seed):
        self.records, self.rng, self.buffer = records, random.Random(seed), []

    def _draw(self):
        return self.buffer.pop(self.rng.randrange(len(self.buffer)))

    def __iter__(self):
        for index in range(len(self.records)):
            self.buffer.append(self.records[index])
            if len(self.buffer) >= 8:
                yield self._draw()
        while self.buffer:
            yield self._draw()


def make(records, seed):
    return Loader(records, seed)
