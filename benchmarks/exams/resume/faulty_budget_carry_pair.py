"""With sort_window and a strict budget together, the record carried over is left out of a save."""


def cost(index):
    return 1 + index * 5 % 7


class TokenBatcher:
    budget = 12

    def __init__(self, records, sort_window, strict):
        self.records, self.sort_window, self.strict = records, sort_window, strict
        self.order = list(range(len(records)))
        if sort_window:
            self.order.sort(key=lambda index: (index // 8, cost(index)))
        self.read, self.carry = 0, []

    def __iter__(self):
        while self.carry or self.read < len(self.order):
            batch, self.carry = self.carry, []
            while self.read < len(self.order) and sum(map(cost, batch)) < self.budget:
                batch.append(self.order[self.read])
                self.read += 1
            if self.strict and sum(map(cost, batch)) > self.budget:
                if self.sort_window:
                    self.carry = [batch.pop()]
                else:
                    batch.pop()
                    self.read -= 1
            yield [self.records[index] for index in batch]
        self.read = 0

    def state_dict(self):
        return {"read": self.read}

    def load_state_dict(self, state):
        self.read, self.carry = state["read"], []


def make(records, sort_window: bool = False, strict: bool = False):
    return TokenBatcher(records, sort_window, strict)
