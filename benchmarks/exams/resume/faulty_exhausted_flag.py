"""set_state leaves the exhausted flag set, so an iterator that has ended cannot be rewound."""


class Reader:
    def __init__(self, records):
        self.records, self.index, self.exhausted = records, 0, False

    def __iter__(self):
        return self

    def __next__(self):
        if self.exhausted or self.index >= len(self.records):
            self.exhausted = True
            raise StopIteration
        self.index += 1
        return self.records[self.index - 1]

    def get_state(self):
        return {"index": self.index}

    def set_state(self, state):
        self.index = state["index"]


class Source:
    def __init__(self, records):
        self.records = records

    def __iter__(self):
        return Reader(self.records)


def make(records):
    return Source(records)
