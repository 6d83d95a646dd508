"""Naming and drawing what happened to a stream."""

import collections
import itertools

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from feedcheck.core import CannotJudge, Violation
from feedcheck.suites.common.streams import Comparison, cells, require_same_stream
from feedcheck.toolkit.elements import Freezer, integers_by_field, show

NAN = float("nan")
Point = collections.namedtuple("Point", "x y")


def freeze(value, **options):
    return Freezer(**options)(value)


def violation(expected, got, before=None, unfinished=False, **rules):
    streams = [stream and [freeze(each) for each in stream] for stream in (expected, got, before)]
    with pytest.raises(Violation) as raised:
        Comparison(**rules).require_same(*streams[:2], before=streams[2], unfinished=unfinished)
    return raised.value.evidence


def picture(evidence):
    return [" ".join(f"{c.text}:{c.mark}".rstrip(":") for c in row.cells) for row in evidence.rows]


RECORDS = st.lists(st.integers(0, 999), unique=True, min_size=2, max_size=30)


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
