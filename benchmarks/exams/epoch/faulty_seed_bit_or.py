"""Combines seed and epoch with a bitwise or, so most seeds repeat an order within four epochs."""

import random


class Shuffler:
    def __init__(self, records, seed):
        self.records, self.seed, self.epoch = records, seed, 0

    def set_epoch(self, epoch):
        self.epoch = epoch

    def __iter__(self):
        order = list(range(len(self.records)))
        random.Random(self.seed | self.epoch).shuffle(order)
        return (self.records[index] for index in order)


def make(records, seed=0):
    return Shuffler(records, seed)
