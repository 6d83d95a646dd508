"""Freezing elements, finding where they differ, and naming what happened to a stream."""

import collections
import copy
import dataclasses
import datetime
import decimal
import enum
import itertools
import pathlib
import threading
import types

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from feedcheck.core import CannotJudge, Violation
from feedcheck.suites.common.difference import differences, first_difference
from feedcheck.suites.common.streams import Comparison, cells, require_same_stream
from feedcheck.suites.common.values import KEPT_WHOLE_BYTES, Freezer, integers_by_field, show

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
        (1, 1.0, "1 -> 1.0"),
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


def test_what_is_within_tolerance_is_not_named_as_the_difference():
    evidence = violation([[1.0, "a"]], [[1.0000001, "b"]], before=[0, 0], tolerance=1e-6)
    assert evidence.details == ["first difference, in element 2:  [1]  'a' -> 'b'"]


def test_equal_streams_pass():
    require_same_stream([1, {"a": NAN}], iter([1, {"a": NAN}]))
    Comparison(any_order=True).require_same([1, 2], [2, 1])
    assert violation([1, 2], [1, 3], any_order=True).kind == "changed"


def test_tolerance_and_any_order_together():
    rules = Comparison(any_order=True, tolerance=1e-6)
    expected = [freeze(1.0), freeze(2.0), freeze(2.0)]
    assert rules.same(expected, [freeze(2.0000001), freeze(2.0), freeze(1.0)])
    assert not rules.same(expected, [freeze(2.0), freeze(1.0000001), freeze(1.0)])
    assert not Comparison(tolerance=1e-6).same(expected, expected[::-1])
    for order in itertools.permutations([1.0000001, 2.0000001, 3.0000001]):
        assert rules.same([freeze(1.0), freeze(2.0), freeze(3.0)], list(map(freeze, order)))


def test_any_order_cannot_judge_streams_that_go_on():
    with pytest.raises(CannotJudge, match=r"^with order=any, only streams that end"):
        Comparison(any_order=True).require_same([1, 2], [1, 3], unfinished=True)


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
    assert list(integers_by_field(freeze({"X": 1}))) == [("X", 1)]


@pytest.mark.parametrize(
    ("expected", "got", "kind", "summary"),
    [
        ([[1, 2], [3, 4]], [[1, 2], [4]], "lost", "lost 1 record"),
        ([[1, 2], [3, 4]], [[1, 2]], "lost", "lost 2 records"),
        ([[1, 2], [3, 4]], [[2, 1], [3, 4]], "reordered", "reordered records"),
        ([[1, 2], [3, 4]], [[1, 2], [2, 3], [4]], "repeated", "repeated 1 record"),
        ([[1, 2]], [[1, 2], [4, 4]], "extra", "1 record too many"),
        ([[1, 2]], [[1, 2], [2, 1]], "extra", "1 element too many"),
        ([[1, 2]], [[3, 4]], "changed", "changed 1 element"),
        ([[1, 2], [3]], [[4]], "changed", "changed 1 element"),
        ([[1, 2], [3]], [[1, 2], [3], [1, 2]], "repeated", "repeated 2 records"),
        ([[1, 2]], [[5], [1, 2]], "repeated", "repeated 1 record"),
        ([1, 2], [1, 1], "lost", "lost 1 record and repeated 1"),
        ([1, 2], [1, 1, 1], "repeated", "lost 1 record and repeated 2"),
        # One other number is padding; with two, the field holds no records.
        ([[1, 2], [3, 0]], [[1, 0], [3, 0]], "lost", "lost 1 record"),
        ([[1, 2], [9, 0]], [[1, 0], [9, 0]], "changed", "changed 1 element"),
    ],
)
def test_a_difference_is_named_by_the_records_inside_elements(expected, got, kind, summary):
    before = [[5]] if [5] in got else None
    evidence = violation(expected, got, before, records=range(1, 6))
    assert (evidence.kind, evidence.summary) == (kind, summary)
    assert bool(evidence.details) == (kind == "changed")


def test_a_plain_comparison_takes_every_integer_for_a_record():
    with pytest.raises(Violation, match="repeated 1 record"):
        require_same_stream([[1]], [[1], [1]])


def test_a_plain_comparison_takes_the_streams_to_have_ended():
    with pytest.raises(Violation, match="changed 3 elements"):
        require_same_stream("abc", "bcd")


@pytest.mark.parametrize(
    ("expected", "got", "summary"),
    [
        ("abcdefgh", "abdefghi", "lost 1 element"),
        ("abcdefgh", "abfghijk", "lost 3 elements"),
        ("abcdefgh", "abxyzcde", "3 elements too many"),
        # A slip needs an overlap as long as itself, and all of the overlap must agree.
        ("abcdefgh", "abghijkl", "changed 6 elements"),
        ("abcdefgh", "abdxyzuv", "changed 6 elements"),
        ("abcdefgh", "abxcyzuv", "changed 6 elements"),
    ],
)
def test_only_a_true_slip_realigns_streams_that_go_on(expected, got, summary):
    assert violation(expected, got, unfinished=True).summary == summary
    assert violation(expected, got).kind == "changed"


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
        ([3, 4], [1, 9], "changed 2 elements", ["3:changed 4:changed", "1:changed 9:changed"]),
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


@pytest.mark.parametrize(
    ("stream", "focus", "shown"),
    [
        (range(10), [], "0 1 2 3 4 5 6 7 8 9"),
        (range(11), [8], "0 1 2 3 4 5 6 7 8 9 (1 more)"),
        (range(11), [9], "(6 more) 6 7 8 9 10"),
        ([10**16, 1, 2, 3], [], f"{10**16} 1 2 (1 more)"),
        ([10**15, 10**16, 2, 3], [], f"{10**15} {10**16} 2 3"),
    ],
)
def test_a_row_has_room_for_ten_cells_or_three_wide_ones(stream, focus, shown):
    assert " ".join(cell.text for cell in cells(stream, [""] * len(stream), *focus)) == shown


def test_no_gap_is_drawn_where_all_that_came_before_is_shown():
    assert picture(violation([4], [], [1, 2, 3]))[1] == "1:before 2:before 3:before |:cut"
