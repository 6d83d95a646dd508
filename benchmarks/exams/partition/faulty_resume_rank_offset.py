"""Rounds a loaded index up to a whole step, so ranks above 0 lose a record when they resume."""


class Strided:
    def __init__(self, records, rank, world_size):
        self.records, self.rank, self.world_size = records, rank, world_size
        self.index = rank

    def __iter__(self):
        while self.index < len(self.records):
            record = self.records[self.index]
            self.index += self.world_size
            yield record
        self.index = self.rank

    def state_dict(self):
        return {"index": self.index}

    def load_state_dict(self, state):
        steps = -(-state["index"] // self.world_size)
        self.index = steps * self.world_size + self.rank


def make(records, rank, world_size):
    return Strided(records, rank, world_size)
