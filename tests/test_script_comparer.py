"""A standalone script compares elements exactly as the law does."""

import cmath
import collections
import collections.abc
import copy
import dataclasses
import datetime
import enum
import itertools
import pprint
import sys
import types

import pytest
from hypothesis import given
from hypothesis import strategies as st

from feedcheck.toolkit import Equality, Recorder, arrays
from feedcheck.toolkit.script_helpers import helpers

Pair = collections.namedtuple("Pair", "a")
OtherPair = collections.namedtuple("OtherPair", "a")
Colour = enum.Enum("Colour", "a b")
Level = enum.IntEnum("Level", "a b")


@dataclasses.dataclass
class Example:
    a: object


class Plain:
    def __init__(self, a):
        self.a = a


class OtherPlain(Plain):
    pass


class Row(list):
    pass


class Name(str):
    pass


# The values of a group look alike, so a comparer that forgets a type takes them for equal.
LEAVES = [
    [1, 1.0, True, 1 + 0j, Level.a, "1", 1.0 + 1e-9],
    [0, 0.0, -0.0, False, None],
    [float("nan"), float("inf"), "nan"],
    [b"a", bytearray(b"a"), memoryview(b"a"), "a", Name("a"), Colour.a, "Colour.a"],
    [{1}, frozenset({1}), [1], (1,), {True}, range(1, 2)],
    [len, "len", Plain, "Plain"],
    [datetime.date(2020, 1, 1), datetime.datetime(2020, 1, 1), datetime.date(2020, 1, 2)],
]
CONTAINERS = [
    lambda a: [a],
    lambda a: (a,),
    lambda a: Row([a]),
    lambda a: collections.deque([a]),
    lambda a: {"a": a},
    lambda a: {"a": a, "b": 0},
    lambda a: {"b": 0, "a": a},
    lambda a: {1: a},
    lambda a: {True: a},
    lambda a: collections.OrderedDict(a=a),
    Pair,
    OtherPair,
    Example,
    Plain,
    OtherPlain,
]
MODULES = (cmath, collections, copy, dataclasses, datetime, enum, itertools, pprint, sys, types)


def verdicts(a, b, tolerance=0.0):
    """Whether the law, and then its script, take the two for equal."""
    recorder = Recorder(equality := Equality(tolerance=tolerance))
    by_law = equality.holds([recorder.freeze(a)], [recorder.freeze(b)])
    names = vars(arrays) | {module.__name__: module for module in MODULES}
    names["numpy"], names["torch"] = sys.modules.get("numpy"), sys.modules.get("torch")
    for code in helpers("same(take(", recorder.history.kinds, equality, (), None):
        exec(code, names)
    return by_law, names["same"](names["take"]([a], 1), names["take"]([b], 1))


def alike(choices):
    """Two of these, which are often the same one."""
    one = st.sampled_from(choices)
    return one.map(lambda each: (each, each)) | st.tuples(one, one)


@given(
    st.sampled_from(LEAVES).flatmap(alike),
    st.lists(alike(CONTAINERS), max_size=3),
    st.sampled_from([0.0, 1e-6]),
)
def test_the_two_comparers_agree_on_nested_values(leaves, containers, tolerance):
    a, b = (bytes(each) if isinstance(each, memoryview) else each for each in leaves)
    for wrap_a, wrap_b in containers:
        a, b = wrap_a(a), wrap_b(b)
    by_law, by_script = verdicts(a, b, tolerance)
    assert by_law == by_script


def disagreements(values):
    pairs = itertools.product(values, repeat=2)
    return [(a, b) for a, b in pairs if len({*verdicts(a, b)}) > 1]


@pytest.mark.parametrize("group", [*LEAVES, [wrap(1) for wrap in CONTAINERS]])
def test_they_agree_on_every_pair_of_values_that_look_alike(group):
    assert not disagreements(group)


@pytest.mark.needs("torch")
def test_they_agree_on_arrays():
    import numpy
    import torch

    values = [numpy.array([1]), numpy.array([[1]]), numpy.array([1.0]), numpy.array([1], "int32")]
    values += [numpy.array(1), numpy.int64(1), numpy.float64(1), numpy.array(["1"]), [["1"]]]
    values += [torch.tensor([1]), torch.tensor([2]), torch.tensor([1.0]), torch.tensor(1), [1], 1]
    assert not disagreements(values)
