"""Looks its cursors up by integer key with a default, so after JSON every source starts again."""


class RoundRobin:
    def __init__(self, records):
        self.sources = [records[i::3] for i in range(3)]
        self.cursors = {0: 0, 1: 0, 2: 0}

    def __iter__(self):
        while live := [i for i, at in self.cursors.items() if at < len(self.sources[i])]:
            source = min(live, key=self.cursors.get)
            self.cursors[source] += 1
            yield self.sources[source][self.cursors[source] - 1]
        self.cursors = dict.fromkeys(self.cursors, 0)

    def state_dict(self):
        return {"cursors": dict(self.cursors)}

    def load_state_dict(self, state):
        self.cursors = {i: state["cursors"].get(i, 0) for i in range(3)}


def make(records):
    return RoundRobin(records)
