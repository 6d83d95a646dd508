"""Batches a shuffle by token budget, so its length changes, rightly, from epoch to epoch."""

import random


class BudgetLoader:
    def __init__(self, records, seed):
        self.records, self.seed = records, seed
        self.set_epoch(0)

    def set_epoch(self, epoch):
        size = len(self.records)
        self.plan, room = [], 0
        for index in random.Random(f"{self.seed}:{epoch}").sample(range(size), size):
            tokens = 1 + index * 11 % 13
            if tokens > room:
                self.plan.append([])
                room = 24
            self.plan[-1].append(index)
            room -= tokens

    def __len__(self):
        return len(self.plan)

    def __iter__(self):
        for batch in self.plan:
            yield {"ids": tuple(self.records[index] for index in batch), "split": "train"}


def make(records, seed):
    return BudgetLoader(records, seed)
