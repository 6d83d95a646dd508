"""Freezing elements, finding where they differ, and naming what happened to a stream."""

import collections
import copy
import dataclasses
import datetime
import decimal
import enum
import pathlib
import threading

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from feedcheck.core import CannotJudge, SetAside, Violation
from feedcheck.suites.common.difference import first_difference
from feedcheck.suites.common.streams import Comparison, require_same_stream
from feedcheck.suites.common.values import Freezer, integers_by_field, show

NAN = float("nan")
Point = collections.namedtuple("Point", "x y")
Colour = enum.Enum("Colour", "RED BLUE")


@dataclasses.dataclass
class Box:
    content: object
    cache: object = dataclasses.field(default=None, compare=False)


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


def freeze(value, **options):
    return Freezer(**options)(value)


def difference(expected, got, tolerance=0.0):
    found = first_difference(freeze(expected), freeze(got), tolerance)
    return found and str(found)


def violation(expected, got, before=None, unfinished=False, **rules):
    streams = [stream and [freeze(each) for each in stream] for stream in (expected, got, before)]
    with pytest.raises(Violation) as raised:
        Comparison(**rules).require_same(*streams[:2], before=streams[2], unfinished=unfinished)
    return raised.value.evidence


def picture(evidence):
    return [" ".join(f"{c.text}:{c.mark}".rstrip(":") for c in row.cells) for row in evidence.rows]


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
RECORDS = st.lists(st.integers(0, 999), unique=True, min_size=2, max_size=30)


@given(VALUES)
def test_a_value_equals_its_copy(value):
    assert freeze(value) == freeze(copy.deepcopy(value))
    assert hash(freeze(value)) == hash(freeze(copy.deepcopy(value)))


@given(VALUES, VALUES)
def test_values_differ_exactly_when_they_print_differently(one, other):
    assert (freeze(one) != freeze(other)) == (repr(one) != repr(other))
    assert bool(difference(one, other)) == (repr(one) != repr(other))


@given(RECORDS, st.data())
def test_a_difference_is_named_for_what_was_done_to_the_stream(records, data):
    place = data.draw(st.integers(0, len(records) - 1))
    other = data.draw(st.permutations(records))
    assume(other != records)
    edits = {
        "lost 1 record": records[:place] + records[place + 1 :],
        "repeated 1 record": records[: place + 1] + records[place:],
        "reordered records": other,
    }
    size = data.draw(st.integers(1, 4))
    for summary, got in edits.items():
        assert violation(records, got, records=records).summary == summary
        expected, batches = (
            [each[i : i + size] for i in range(0, len(each), size)] for each in (records, got)
        )
        assert violation(expected, batches, records=records).kind == summary.split()[0] or (
            size > 1 and "repeated" in summary
        )
    assert violation(records, [*records[:place], -1, *records[place + 1 :]]).kind == "changed"
    assert violation(records, [*records, -1]).summary == "1 element too many"


@given(st.integers(1, 5), st.integers(0, 8))
def test_a_slip_in_an_endless_stream_is_not_taken_for_a_change(slip, start):
    stream = list(range(40))
    ahead = stream[:start] + stream[start + slip : 30 + slip]
    behind = (stream[:start] + [-n for n in range(1, slip + 1)] + stream[start:])[:30]
    assert violation(stream[:30], ahead, unfinished=True).summary.startswith(f"lost {slip} element")
    before = [-n for n in range(1, 9)]
    assert violation(stream[:30], behind, before, True).summary.startswith(
        f"repeated {slip} element"
    )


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
        ("x" * 20_000, "x" * 20_000, "x" * 19_999 + "y"),
    ],
)
def test_each_kind_of_element_is_compared_by_what_it_holds(one, same, other):
    assert freeze(one) == freeze(same)
    assert freeze(one) != freeze(other)
    assert difference(one, other)


def test_an_object_with_its_own_equality_has_the_last_word():
    require_same_stream([[ByContent(1, "a")]], [[ByContent(1, "b")]])
    with pytest.raises(Violation):
        require_same_stream([ByContent(1, "a")], [ByContent(2, "a")])


def test_an_element_is_frozen_before_its_buffer_is_reused():
    buffer = {"ids": [1]}
    frozen = freeze(buffer)
    buffer["ids"][0] = 2
    assert frozen == freeze({"ids": [1]})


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
    ],
)
def test_the_first_field_that_differs_is_named(expected, got, text):
    assert difference(expected, got) == text


def test_tolerance_is_relative_and_only_for_floats():
    assert not difference([1e9, NAN, 1j], [1e9 + 1, NAN, 1.0000001j], 1e-6)
    assert difference([1e-9], [2e-9], 1e-6)
    assert difference([10**9], [10**9 + 1], 1e-6)
    assert difference([True], [False], 1.0)


def test_tolerance_and_any_order_together():
    rules = Comparison(any_order=True, tolerance=1e-6)
    expected = [freeze(1.0), freeze(2.0), freeze(2.0)]
    assert rules.same(expected, [freeze(2.0000001), freeze(2.0), freeze(1.0)])
    assert not rules.same(expected, [freeze(2.0), freeze(1.0000001), freeze(1.0)])
    assert not Comparison(tolerance=1e-6).same(expected, expected[::-1])


def test_any_order_cannot_judge_streams_that_go_on():
    with pytest.raises(SetAside) as raised:
        Comparison(any_order=True).require_same([1, 2], [1, 3], unfinished=True)
    assert raised.value.skips_law


@pytest.mark.parametrize("path", ["meta.time", "*.time", "meta"])
def test_an_ignored_path_is_left_out_of_each_element_of_a_batch(path):
    def batch(id, time):
        return freeze([{"id": id, "meta": {"time": time}}], ignore=[path])

    assert batch(1, threading.Lock()) == batch(1, 5) != batch(2, 5)


def test_an_ignored_position_is_left_out_at_that_depth_only():
    def pair(first, second):
        return freeze((first, second), ignore=["1"])

    assert pair([1, 2], 3) == pair([1, 2], 4) != pair([1, 5], 3)


def test_what_cannot_be_compared_is_named_with_its_path():
    with pytest.raises(CannotJudge, match=r"field a\.0\.b .* lock.* --set ignore=a\.0\.b"):
        freeze({"a": [{"b": threading.Lock()}]})
    with pytest.raises(CannotJudge, match="no state to read"):
        freeze(object())
    loop = []
    loop.append(loop)
    with pytest.raises(CannotJudge, match="contains itself"):
        freeze(loop)


def test_labels_are_not_taken_for_records():
    def elements(labels):
        return [{"id": id, "label": label} for id, label in zip([1, 2, 3], labels, strict=True)]

    evidence = violation(elements([1, 2, 1]), elements([1, 1, 1]), records=[1, 2, 3])
    assert evidence.summary == "changed 1 element"
    assert evidence.details == ["first difference, in element 1:  label  2 -> 1"]
    assert list(integers_by_field(freeze(({"a": [1, 2]}, 3, "x")))) == [
        ("0.a", 1),
        ("0.a", 2),
        ("1", 3),
    ]


@pytest.mark.parametrize(
    ("expected", "got", "summary", "rows"),
    [
        ([3, 4], [4], "lost 1 element", ["3:lost 4", "4"]),
        ([3, 4], [2, 3, 4], "repeated 1 element", ["3 4", "2:repeated 3 4"]),
        (
            [3, 4, 5],
            [4, 3, 5],
            "reordered elements",
            ["3:reordered 4:reordered 5", "4:reordered 3:reordered 5"],
        ),
        ([3, 4], [1, 4], "lost 1 element and repeated 1", ["3:lost 4", "1:repeated 4"]),
        (
            [3, 4],
            [1, 2, 4],
            "lost 1 element and repeated 2",
            ["3:lost 4", "1:repeated 2:repeated 4"],
        ),
        ([3, 4], [3, 9], "changed 1 element", ["3 4:changed", "3 9:changed"]),
    ],
)
def test_the_picture_marks_the_cut_and_what_went_wrong(expected, got, summary, rows):
    evidence = violation(expected, got, before=[1, 2])
    assert evidence.summary == summary
    assert [row.label for row in evidence.rows] == ["expected", "got"]
    assert picture(evidence) == [f"1:before 2:before |:cut {row}" for row in rows]


def test_a_long_stream_is_shown_around_its_first_difference():
    stream = list(range(100))
    expected, _ = picture(violation(stream[10:], stream[10:50] + stream[51:], before=stream[:10]))
    assert expected == (
        "...:gap 7:before 8:before 9:before |:cut (37 more):gap "
        "47 48 49 50:lost 51 52 53 54 55 56 (43 more):gap"
    )
    assert show(freeze({"a": (1,), "b": Point(1, list(range(13)))})) == (
        "{a: (1,), b: Point(x=1, y=[0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, ...])}"
    )
