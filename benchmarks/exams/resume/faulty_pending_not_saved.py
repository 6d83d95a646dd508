"""A loaded state waits for iter(), and a save made before then reports the start instead."""


class Batches:
    def __init__(self, records, size):
        self.records, self.size = records, size
        self.start, self.resume_at = 0, None

    def __iter__(self):
        if self.resume_at is not None:
            self.start, self.resume_at = self.resume_at, None
        return self._batches()

    def _batches(self):
        while batch := self.records[self.start : self.start + self.size]:
            self.start += len(batch)
            yield batch
        self.start = 0

    def state_dict(self):
        return {"start": self.start}

    def load_state_dict(self, state):
        self.resume_at = state["start"]


def make(records, batch_size: int = 2):
    return Batches(records, batch_size)
