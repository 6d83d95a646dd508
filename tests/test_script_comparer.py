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
import random
import sys
import types

import pytest
from hypothesis import given
from hypothesis import strategies as st

from feedcheck.toolkit import Equality, Recorder, arrays
from feedcheck.toolkit.script_helpers import helpers
from feedcheck.toolkit.seeds import seed_globals
from feedcheck.toolkit.tidy_source import import_block, tidied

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
    """Return whether the law takes two values for equal, and whether its script does."""
    recorder = Recorder(equality := Equality(tolerance=tolerance))
    frozen = [recorder.freeze(a), recorder.freeze(b)]
    names = vars(arrays) | {module.__name__: module for module in MODULES}
    names["numpy"], names["torch"] = sys.modules.get("numpy"), sys.modules.get("torch")
    by_script = set()
    # Without the elements, the script gets its general helpers. With them, it may get short ones.
    for elements in ([], frozen):
        for code in helpers("compare(take(", recorder.history.kinds, equality, (), None, elements):
            exec(code, names)
        try:
            names["compare"](names["take"]([a], 1), names["take"]([b], 1))
            by_script.add(True)
        except SystemExit:
            by_script.add(False)
    return equality.holds(frozen[:1], frozen[1:]), *by_script


def alike(choices):
    """Draw two of these choices, which are often the same."""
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
    assert len({*verdicts(a, b, tolerance)}) == 1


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
    values += [
        torch.zeros(0),
        torch.zeros(0, 2),
        torch.tensor([float("nan")]),
        torch.ones(1).bfloat16(),
    ]
    assert not disagreements([*values, *({"x": (each,)} for each in values)])


@pytest.mark.parametrize(
    ("a", "b", "is_plain"),
    [(1, 2, True), ({"x": [1.5]}, {"x": None}, True), (1, 1.0, False), (Plain(1), Plain(2), False)],
)
def test_a_script_uses_a_plain_comparison_where_that_is_enough(a, b, is_plain):
    recorder = Recorder()
    frozen = [recorder.freeze(a), recorder.freeze(b)]
    code = helpers("compare(take(", recorder.history.kinds, Equality(), (), None, frozen)
    assert (len(code) == 2 and "expected != got" in code[1]) == is_plain


@pytest.mark.needs("torch")
def test_a_script_seeds_the_global_generators_as_the_laws_do():
    import numpy
    import torch

    names = {"random": random, "numpy": numpy, "torch": torch}
    exec(*helpers("seed_globals(", (), Equality(), (), None), names)
    draws = []
    for seed in (seed_globals, names["seed_globals"]):
        seed(2**32 + 5)
        draws.append((random.random(), numpy.random.rand(), torch.rand(()).item()))
    assert draws[0] == draws[1]


def test_copied_code_loses_only_its_annotations_and_refusals():
    source = """
def größe(a: "é", *b: int, c: dict[str, int] = {}, d=1) -> (int | None):  # It stays.
    if not a:
        raise ValueError("refused")
    if b:
        raise KeyError("a: int")
"""
    short = """
def größe(a, *b, c={}, d=1):  # It stays.
    if b:
        raise KeyError("a: int")
"""
    assert tidied(source, drop_refusals=True) == short
    assert "refused" in tidied(source)
    lines = ["from a import c", "import z", "from a import b as d", "import z"]
    assert import_block(lines) == "import z\nfrom a import b as d, c"
