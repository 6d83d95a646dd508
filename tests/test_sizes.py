"""The ladder, and the numbers that are read from a subject."""

import dataclasses
import time

from hypothesis import given
from hypothesis import strategies as st

from feedcheck.core import Subject
from feedcheck.toolkit import Trial
from feedcheck.toolkit.own_numbers import OwnNumbers
from feedcheck.toolkit.sizes import climb, lower

SHARD = 701


def subject_with(seconds):
    return Subject(None, None, Trial(seconds=seconds))


@given(st.integers(3, 5_000))
def test_a_number_is_tried_with_its_neighbours_and_its_double(number):
    subject = subject_with(1e9)
    sizes = list(climb(subject, "rows", [number, 10**6], top=64, most=10_000))
    assert {number - 1, number, number + 1, 2 * number, 1, 7, 8, 9, 65} <= {*sizes}
    assert len(sizes) == len({*sizes})
    assert subject.coverage.furthest == {"rows": max(sizes)} and max(sizes) <= 10_000


def test_a_size_that_would_take_too_long_is_not_begun(monkeypatch):
    clock = [0.0]
    monkeypatch.setattr(time, "monotonic", lambda: clock[0])
    subject = subject_with(100)
    for size in climb(subject, "rows", [5_000], top=2**20, most=2**20, share=1):
        clock[0] += size
    assert clock[0] <= 100 and subject.coverage.furthest == {"rows": 33}


@given(st.integers(0, 10**6), st.integers(0, 3))
def test_lower_numbers_go_from_the_least_to_the_one_before(number, least):
    numbers = lower(number, least)
    assert numbers == sorted({*numbers})
    assert numbers[:1] + numbers[-1:] == ([least, number - 1] if number > least else [])


def test_constants_and_attributes_are_read_and_no_code_is_run_for_that():
    @dataclasses.dataclass(slots=True)
    class Settings:
        buffer: int

    class Base:
        block = 303

    class Loader(Base):
        def __init__(self):
            self.records = list(range(2_000, 3_000))
            self.parts = [{"settings": Settings(int("404"))}]

        def read(self, size=505):
            return SHARD if size > 606 else closed_over

        @property
        def __dict__(self):
            raise AssertionError

        def __getattribute__(self, name):
            assert name == "read"
            return super().__getattribute__(name)

    closed_over, loader = 808, Loader()
    with OwnNumbers() as numbers:
        loader.read()
    numbers.read_attributes(loader)
    assert sorted(numbers.found()) == [303, 404, 505, 606, 701, 808]
