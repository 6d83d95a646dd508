"""Counts lines from where a shard was reopened, so a second restart in one shard repeats some."""

LINES_PER_SHARD = 10


class ShardReader:
    def __init__(self, records):
        starts = range(0, len(records), LINES_PER_SHARD)
        self.shards = [records[at : at + LINES_PER_SHARD] for at in starts]
        self.shard = self.line = 0

    def __iter__(self):
        while self.shard < len(self.shards):
            for number, record in enumerate(self.shards[self.shard][self.line :], 1):
                self.line = number
                yield record
            self.shard, self.line = self.shard + 1, 0
        self.shard = 0

    def state_dict(self):
        return {"shard": self.shard, "line": self.line}

    def load_state_dict(self, state):
        self.shard, self.line = state["shard"], state["line"]


def make(records):
    return ShardReader(records)
