"""Freezing elements, and finding where two of them differ."""

import collections
import copy
import dataclasses
import datetime
import decimal
import enum
import pathlib
import threading
import types

import pytest
from hypothesis import given
from hypothesis import strategies as st

from feedcheck.core import CannotJudge, Violation
from feedcheck.toolkit import require_same_stream
from feedcheck.toolkit.frozen_elements import KEPT_WHOLE_BYTES, Freezer, show
from feedcheck.toolkit.value_diff import differences, first_difference

NAN = float("nan")
Point = collections.namedtuple("Point", "x y")
Colour = enum.Enum("Colour", "RED BLUE")


@dataclasses.dataclass
class Box:
    content: object
    cache: object = dataclasses.field(default=None, compare=False)


@dataclasses.dataclass
class Lazy:
    content: object
    never_set: object = dataclasses.field(init=False, compare=False)


class Bare:
    def __init__(self, content):
        self.content = content


class Slotted:
    __slots__ = ("content",)

    def __init__(self, content):
        self.content = content


class ByContent(Bare):
    def __init__(self, content, noise):
        self.content, self.noise = content, noise

    def __eq__(self, other):
        return self.content == other.content


class Mixed(Slotted):
    """Has both slots and a dict."""

    def __init__(self, content, more):
        self.content, self.more = content, more


class OwnState(Bare):
    def __getstate__(self):
        return self.content


class Touchy(Bare):
    def __eq__(self, other):
        raise ValueError("ambiguous")


class Declares(Bare):
    """Not a named tuple, although it has `_fields`."""

    _fields = ("__class__",)


class Bag(list):
    """Pickle takes its items beside its state."""


class Pairs(Bare):
    def __reduce__(self):
        return Pairs, (), None, None, iter(self.content)


def freeze(value, **options):
    return Freezer(**options)(value)


def difference(expected, got, tolerance=0.0):
    found = first_difference(freeze(expected), freeze(got), tolerance)
    return found and str(found)


LEAVES = st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.binary()
VALUES = st.recursive(
    LEAVES,
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.tuples(inner, inner)
        | st.dictionaries(st.text(max_size=1), inner, max_size=1)
        | st.builds(Box, inner)
        | st.builds(Point, inner, inner)
    ),
    max_leaves=5,
)


@given(VALUES)
def test_a_value_equals_its_copy(value):
    assert freeze(value) == freeze(copy.deepcopy(value))
    assert hash(freeze(value)) == hash(freeze(copy.deepcopy(value)))


@given(VALUES, VALUES)
def test_values_differ_exactly_when_they_print_differently(one, other):
    assert (freeze(one) != freeze(other)) == (repr(one) != repr(other))
    assert bool(difference(one, other)) == (repr(one) != repr(other))


@pytest.mark.parametrize(
    ("one", "same", "other"),
    [
        ({"a": 1, "b": 2}, collections.OrderedDict(b=2, a=1), {"a": 2, "b": 1}),
        ({1: 1, "b": 2}, {"b": 2, 1: 1}, {"1": 1, "b": 2}),
        ({"a", "b", 3}, {3, "b", "a"}, frozenset({"a", "b", 3})),
        (NAN, -NAN, 0.0),
        (0.0, 0.0, -0.0),
        (1, 1, True),
        (Box(1, cache=1), Box(1, cache=2), Box(2)),
        (Box(1, cache=[1]), Box(1, cache=[1]), Box(1, cache=[2])),
        (Lazy(1), Lazy(1), Lazy(2)),
        (Bare([1]), Bare([1]), Bare([2])),
        (Slotted(1), Slotted(1), Slotted(2)),
        (Point(1, 2), Point(1, 2), (1, 2)),
        (Colour.RED, Colour.RED, Colour.BLUE),
        (bytearray(b"a"), bytearray(b"a"), bytearray(b"b")),
        (collections.deque([1]), collections.deque([1]), collections.deque([2])),
        (datetime.date(2000, 1, 1), datetime.date(2000, 1, 1), datetime.date(2000, 1, 2)),
        (decimal.Decimal("1.5"), decimal.Decimal("1.5"), decimal.Decimal("1.6")),
        (pathlib.Path("a"), pathlib.Path("a"), pathlib.Path("b")),
        (len, len, max),
        (Bare.__init__, Bare.__init__, Slotted.__init__),
        (copy, copy, enum),
        ({"a", "b"}, {"b", "a"}, {"a", "c"}),
        (bytearray(b"a"), bytearray(b"a"), memoryview(b"a")),
        (Bare(1), Bare(1), Slotted(1)),
        (Mixed(1, 2), Mixed(1, 2), Mixed(1, 3)),
        (OwnState(1), OwnState(1), OwnState(2)),
        (Touchy(1), Touchy(1), Touchy(2)),
        (Declares(1), Declares(1), Declares(2)),
        (b"x" * 20_000, b"x" * 20_000, "x" * 20_000),
        ("\ud800" * 20_000, "\ud800" * 20_000, "\ud801" * 20_000),
        ("x" * 20_000, "x" * 20_000, "x" * 19_999 + "y"),
    ],
)
def test_each_kind_of_element_is_compared_by_what_it_holds(one, same, other):
    assert freeze(one) == freeze(same)
    assert freeze(one) != freeze(other)
    assert difference(one, other)


def test_an_object_with_its_own_equality_has_the_last_word():
    require_same_stream([ByContent(1, "a")], [ByContent(1, "b")])
    require_same_stream([[ByContent(1, "a")]], [[ByContent(1, "b")]])
    with pytest.raises(Violation):
        require_same_stream([ByContent(1, "a")], [ByContent(2, "a")])


def test_an_element_is_frozen_before_its_buffer_is_reused():
    buffer = {"ids": [1]}
    frozen, with_equality = freeze(buffer), freeze(ByContent(buffer, "a"))
    buffer["ids"][0] = 2
    assert frozen == freeze({"ids": [1]})
    assert first_difference(with_equality, freeze(ByContent(buffer, "a")))


@pytest.mark.parametrize(
    ("value", "text"),
    [
        ([1.5, True, 1j, None], "[1.5, True, 1j, None]"),
        (list(range(12)), str(list(range(12)))),
        ({(1, 2): {3}}, "{(1, 2): set(3)}"),
        (Mixed(1, 2), "Mixed(content=1, more=2)"),
        (Slotted(1), "Slotted(content=1)"),
        (OwnState((1, 2)), "OwnState((state)=(1, 2))"),
        (decimal.Decimal(1), "Decimal((arguments)=['1'])"),
        (Bag([1]), "Bag((items)=[1])"),
        (type("Size", (tuple,), {})([1]), "Size((arguments)=[(1,)])"),
        (Pairs([("a", 1)]), "Pairs((pairs)={a: 1})"),
    ],
)
def test_each_kind_of_element_is_shown_by_what_it_holds(value, text):
    assert show(freeze(value)) == text


def test_fields_past_the_twelfth_are_left_out():
    assert show(freeze(dict.fromkeys("abcdefghijklmn", 0))).endswith("l: 0, m: ...}")


def test_only_a_text_over_the_limit_is_kept_as_a_digest():
    text = "x" * KEPT_WHOLE_BYTES
    assert freeze(text) == text
    assert show(freeze(text + "x")).startswith("<16385 long, digest ")


@pytest.mark.parametrize(
    "value", [[1] * 100, [None] * 100, dict.fromkeys(range(100)), "x" * 4000], ids=range(4)
)
def test_the_weight_adds_up_roughly_the_bytes_kept(value):
    freezer = Freezer()
    for _ in range(10):
        freezer(value)
    assert 30_000 < freezer.weight < 60_000


@pytest.mark.parametrize(
    ("expected", "got", "text"),
    [
        ({"a": [0, Box(1)]}, {"a": [0, Box(2)]}, "a[1].content  1 -> 2"),
        ({3: "a"}, {3: "b"}, "[3]  'a' -> 'b'"),
        ({"a": (1, 2)}, {"a": [1, 2]}, "a  (1, 2) -> [1, 2]"),
        ({"a": [1]}, {"a": [1, 2]}, "a  [1] -> [1, 2]"),
        ({"a": 1, "c": 1}, {"b": 1, "c": 1}, "keys 'a' -> 'b'"),
        ({"a": 1}, {}, "keys 'a' -> absent"),
        ({}, {"a": 1}, "keys absent -> 'a'"),
        ([{1: 0, 2: 0}], [{3: 0, 4: 0}], "[0]  keys 1, 2 -> 3, 4"),
        ({"X": 1}, {"X": 2}, "X  1 -> 2"),
        (1, 1.0, "1 (int) -> 1.0 (float)"),
        ("a" * 99, "b" * 99, f"'{'a' * 76}... -> '{'b' * 76}..."),
        (Colour.RED, type("Colour.RED", (), {}), "Colour.RED (Colour) -> Colour.RED (type)"),
        (1, type("1", (), {}), "1 (int) -> 1 (type)"),
        # Two classes may share a name.
        (Bare(1), type("Bare", (Touchy,), {})(2), "content  1 -> 2"),
        (1, type("int", (Bare,), {})(1), "1 -> int(content=1)"),
        (Point(1, 2), type("Point", (set,), {})([1, 2]), "Point(x=1, y=2) -> Point(1, 2)"),
    ],
)
def test_the_first_field_that_differs_is_named(expected, got, text):
    assert difference(expected, got) == text


def test_tolerance_is_relative_and_only_for_floats():
    assert not difference([1e9, NAN, 1j], [1e9 + 1, NAN, 1.0000001j], 1e-6)
    assert difference([1e-9], [2e-9], 1e-6)
    assert difference([10**9], [10**9 + 1], 1e-6)
    assert difference([True], [False], 1.0)
    assert difference("a", "a" * 20_000, 1.0) and difference("a" * 20_000, "a", 1.0)
    assert list(differences(freeze(1.0), freeze(1.0000001)))


@pytest.mark.parametrize("path", ["meta.time", "*.time", "meta"])
def test_an_ignored_path_is_left_out_of_each_element_of_a_batch(path):
    def batch(id, time):
        return freeze([{"id": id, "meta": {"time": time}}], ignore=[path])

    assert batch(1, threading.Lock()) == batch(1, 5) != batch(2, 5)


@pytest.mark.parametrize(
    ("make", "path", "text"),
    [
        (lambda time: Point(1, time), "y", "Point(x=1)"),
        (lambda time: Mixed(1, time), "more", "Mixed(content=1)"),
        (lambda time: types.MappingProxyType({"id": 1, "time": time}), "time", "{id: 1}"),
        (lambda time: {Point(1, time)}, "y", "set(Point(x=1))"),
        (lambda time: (1, time), "1", "(1, _)"),
    ],
)
def test_a_path_is_ignored_in_each_kind_of_container(make, path, text):
    assert freeze(make(5), ignore=[path]) == freeze(make(6), ignore=[path])
    assert show(freeze(make(5), ignore=[path])) == text


def test_an_ignored_position_is_left_out_at_that_depth_only():
    def pair(first, second):
        return freeze((first, second), ignore=["1"])

    assert pair([1, 2], 3) == pair([1, 2], 4) != pair([1, 5], 3)


def test_what_cannot_be_compared_is_named_with_its_path():
    for ignore in ([], ["a.c"]):
        with pytest.raises(CannotJudge, match=r"field a\.0\.b .* lock \(TypeError.*=a\.0\.b"):
            freeze({"a": [{"b": threading.Lock()}]}, ignore=ignore)
    with pytest.raises(CannotJudge, match="no state to read"):
        freeze(object())
    loop = []
    loop.append(loop)
    with pytest.raises(CannotJudge) as raised:
        freeze(loop)
    assert str(raised.value) == (
        "an element cannot be compared: it contains itself. Yield data in its place."
    )
