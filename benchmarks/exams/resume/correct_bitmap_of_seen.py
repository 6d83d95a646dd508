"""Saves no position, only a hexadecimal bitmap of the records that this epoch has yielded."""

import hashlib


class Ledger:
    def __init__(self, records, shuffle):
        self.records, self.shuffle = records, shuffle
        self.epoch = self.seen = 0

    def _key(self, index):
        return hashlib.sha256(f"{self.epoch}:{index}".encode()).digest()

    def __iter__(self):
        for index in sorted(range(len(self.records)), key=self._key if self.shuffle else None):
            if not self.seen >> index & 1:
                self.seen |= 1 << index
                yield self.records[index]
        self.epoch, self.seen = self.epoch + 1, 0

    def state_dict(self):
        return {"epoch": self.epoch, "seen": hex(self.seen)}

    def load_state_dict(self, state):
        self.epoch, self.seen = state["epoch"], int(state["seen"], 16)


def make(records, shuffle: bool = True):
    return Ledger(records, shuffle)
