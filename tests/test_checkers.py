"""The checkers and the timeline, on histories that no subject made."""

import collections
import itertools

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from feedcheck.core import CannotJudge, Violation
from feedcheck.reports.timelines import as_text
from feedcheck.toolkit import require_same_stream
from feedcheck.toolkit.checkers import Equality, each_record_once, same_steps, same_stream
from feedcheck.toolkit.frozen_elements import Freezer, show
from feedcheck.toolkit.history import Event, History
from feedcheck.toolkit.record_ids import integers_by_field
from feedcheck.toolkit.timeline import timeline

NAN = float("nan")
Point = collections.namedtuple("Point", "x y")


def freeze(value, **options):
    return Freezer(**options)(value)


def take(name, elements, ended=True, **who):
    frozen = [freeze(each) for each in elements]
    return Event("take", name=name, elements=frozen, count=len(frozen), ended=ended, **who)


def violation(expected, got, before=None, unfinished=False, **rules):
    sides = [[take(name, each, not unfinished)] for name, each in (("a", expected), ("b", got))]
    return same_stream(*sides, Equality(**rules), [take("before", before or [])])


def picture(before, expected, got):
    """Of one save and one restart."""
    takes = [take("before", before, False), take("expected", expected), take("got", got, life=1)]
    events = [
        Event("build", words="uninterrupted"),
        takes[0],
        Event("save", name="state"),
        takes[1],
        Event("build", life=1),
        Event("load", source="state", life=1),
        takes[2],
    ]
    return as_text(timeline(events, same_stream(takes[1:2], takes[2:], Equality(), takes[:1])))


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
    assert not violation([1, 2], [2, 1], any_order=True)
    assert violation([1, 2], [1, 3], any_order=True).kind == "changed"


def test_tolerance_and_any_order_together():
    rules = Equality(any_order=True, tolerance=1e-6)
    expected = [freeze(1.0), freeze(2.0), freeze(2.0)]
    assert rules.holds(expected, [freeze(2.0000001), freeze(2.0), freeze(1.0)])
    assert not rules.holds(expected, [freeze(2.0), freeze(1.0000001), freeze(1.0)])
    assert not Equality(tolerance=1e-6).holds(expected, expected[::-1])
    for order in itertools.permutations([1.0000001, 2.0000001, 3.0000001]):
        assert rules.holds([freeze(1.0), freeze(2.0), freeze(3.0)], list(map(freeze, order)))


def test_any_order_cannot_judge_streams_that_go_on():
    with pytest.raises(CannotJudge, match=r"^with order=any, only streams that end"):
        violation([1, 2], [1, 3], unfinished=True, any_order=True)


def test_labels_are_not_taken_for_records():
    def elements(labels):
        return [{"id": id, "label": label} for id, label in zip([1, 2, 3], labels, strict=True)]

    evidence = violation(elements([1, 2, 1]), elements([1, 1, 1]), records=[1, 2, 3])
    assert evidence.summary == "changed 1 element"
    assert evidence.details == ["first difference, in element 1:  label  2 -> 1"]
    assert list(integers_by_field(freeze(({"a": [1, 2]}, 3, "x")))) == [
        ("0.a", (1, 2)),
        ("1", (3,)),
    ]
    assert list(integers_by_field(freeze({"X": 1}))) == [("X", (1,))]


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


def test_positions_beside_the_records_do_not_make_a_loss_look_like_another_order():
    expected, got = {"x": [1, 2], "place": [0, 1]}, {"x": [2, 0], "place": [1, 0]}
    assert violation([expected], [got], records=[1, 2]).kind != "reordered"


def test_what_has_not_come_within_the_window_is_not_called_lost():
    expected, got = take("a", [9]), take("b", [4, 5, 6], ended=False)
    found = same_stream([expected], [got], Equality(), [take("before", range(9))])
    assert (found.kind, found.summary) == ("repeated", "repeated 2 elements or more")


def test_going_back_further_than_the_window_is_a_repeat():
    expected, got = take("a", [7, 8], ended=False), take("b", [0, 1], ended=False)
    found = same_stream([expected], [got], Equality(), [take("before", range(7))])
    assert (found.kind, found.summary) == ("repeated", "repeated 2 elements or more")


def test_a_row_of_nothing_but_padding_has_lost_its_record():
    assert violation([{"x": [1, 0]}], [{"x": [0, 0]}], records=[1]).summary == "lost 1 record"


def test_an_element_that_has_changed_its_type_has_not_lost_its_record():
    found = violation([1], [1.0], records=[1])
    assert (found.kind, found.details[0][-24:]) == ("changed", "  1 (int) -> 1.0 (float)")


@given(RECORDS, st.lists(st.integers(0, 30), max_size=4))
def test_it_does_not_matter_how_a_stream_is_split_into_takes(records, places):
    edges = [0, *sorted(places), len(records) + 30]
    parts = [take(f"t{a}", records[a:b]) for a, b in itertools.pairwise(edges)]
    assert same_stream([take("whole", records)], parts, Equality(records)) is None
    assert same_stream([take("whole", records[1:])], parts, Equality(records))


@st.composite
def shares(draw):
    """Records, and a take for each rank in which each comes once."""
    records, size, batch = draw(RECORDS), draw(st.integers(2, 5)), draw(st.integers(1, 3))
    order = draw(st.permutations(records))
    own = [order[rank::size] for rank in range(size)]
    batches = [[ids[i : i + batch] for i in range(0, len(ids), batch)] for ids in own]
    return records, [take(f"r{rank}", each, rank=rank) for rank, each in enumerate(batches)]


@given(shares())
def test_each_record_once_names_the_very_records_and_keeps_to_its_allowance(found):
    records, takes = found
    assert each_record_once(takes, records) is None
    first = {n for element in takes[0].elements for n in element.values}
    lost, again = (
        each_record_once(takes[1:], records),
        each_record_once([*takes, takes[0]], records),
    )
    assert (lost.kind, set(lost.records)) == ("lost", first)
    assert (again.kind, set(again.records)) == ("repeated", first)
    for allowed in (len(first) - 1, len(first)):
        excused = allowed == len(first)
        assert (each_record_once(takes[1:], records, may_lose=allowed) is None) == excused
        assert (each_record_once([*takes, takes[0]], records, 0, allowed) is None) == excused
    padded = [*takes, take("padding", [[-1, -1]], rank=0)]
    assert each_record_once(padded, records) is None


@given(st.lists(st.lists(st.integers(0, 4), min_size=1, max_size=3), min_size=1), st.integers(0, 1))
def test_same_steps_adds_up_the_takes_of_each_rank(counts, slack):
    takes = [Event("take", count=n, rank=rank) for rank, own in enumerate(counts) for n in own]
    totals = [sum(own) for own in counts]
    assert (same_steps(takes, slack) is None) == (max(totals) - min(totals) <= slack)


@given(shares())
def test_a_history_from_several_processes_gets_the_same_verdict(found):
    (records, takes), merged = found, History()
    for each in takes:
        merged.merge(History([each]), {"RANK": str(each.rank)})
    assert [event.process for event in merged.events] == list(range(len(takes)))
    assert each_record_once(merged.events, records) is None


def test_a_timeline_has_a_column_for_each_position():
    assert picture([1, 2, 3], [4, 5, 6], [3, 4, 5, 6]) == [
        "uninterrupted  1 2 3 4 5 6 (end)",
        "first run      1 2 3 | saved",
        "restarted            3 4 5 6 (end)",
        "                     ^ record 3 is repeated",
    ]
    assert picture([1], [2, 3], [3])[:2] == [
        "uninterrupted  1 2 3 (end)",
        "                 ^ record 2 is lost",
    ]


def test_a_long_stream_is_shown_around_its_first_difference():
    stream = list(range(100))
    assert picture(stream[:10], stream[10:], stream[10:50] + stream[51:]) == [
        "uninterrupted  ... 47 48 49 50 51 52 53 54 55 56 (43 more)",
        "                            ^ record 50 is lost",
        "first run      ... | saved",
        "restarted      ... 47 48 49 51 52 53 54 55 56 57 (42 more)",
    ]
    assert show(freeze({"a": (1,), "b": Point(1, list(range(13)))})) == (
        "{a: (1,), b: Point(x=1, y=[0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, ...])}"
    )


def test_a_large_batch_is_shown_by_its_ends():
    assert picture([], [list(range(512))], [])[0] == "uninterrupted  [0, ..., 511] (end)"
