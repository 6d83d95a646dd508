"""Lists its shards from a set of names, so another interpreter resumes in another order."""


class Shards:
    def __init__(self, records):
        self.files = {}
        for index, record in enumerate(records):
            self.files.setdefault(f"part-{index // 6:05d}.jsonl", []).append(record)
        self.blocked = {"part-corrupt.jsonl"}
        self.count = 0

    def __iter__(self):
        rows = [row for name in self.files.keys() - self.blocked for row in self.files[name]]
        for row in rows[self.count :]:
            self.count += 1
            yield row
        self.count = 0

    def state_dict(self):
        return {"count": self.count}

    def load_state_dict(self, state):
        self.count = state["count"]


def make(records):
    return Shards(records)
