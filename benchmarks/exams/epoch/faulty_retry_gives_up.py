"""Retries a failed read three times and then moves on without raising."""


class Retrying:
    def __init__(self, records, attempts):
        self.records, self.attempts = records, attempts

    def __iter__(self):
        for index in range(len(self.records)):
            for _ in range(self.attempts):
                try:
                    record = self.records[index]
                except OSError:
                    continue
                yield record
                break


def make(records):
    return Retrying(records, attempts=3)
