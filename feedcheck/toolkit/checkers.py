"""Pure checks of recorded elements: the same stream, each record once, and equal steps."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import cast

from feedcheck.core import CannotJudge
from feedcheck.core.exceptions import Mark
from feedcheck.core.phrases import counted
from feedcheck.toolkit.frozen_elements import Frozen, Id, has_own_equality
from feedcheck.toolkit.history import Event, elements_of
from feedcheck.toolkit.record_ids import (
    fields_in,
    ids_in,
    integers_in,
    likely_id_fields,
    records_in,
)
from feedcheck.toolkit.stream_windows import beyond_the_loss, slip_between
from feedcheck.toolkit.value_diff import first_difference

# Matching within a tolerance is quadratic, so it looks only this far from an element's place.
_MATCH_DISTANCE = 600


@dataclass
class Anomaly:
    """A fault that a checker found, with the elements or records that show it."""

    kind: str
    summary: str
    details: list[str] = field(default_factory=list)
    # These elements are at fault. A key is the name of a take and an index into it.
    marks: dict[tuple[str, int], Mark] = field(default_factory=dict)
    # A checker that counts records lists the records at fault here instead.
    records: dict[Id, Mark] = field(default_factory=dict)
    # Those records were counted in the takes that have these names.
    takes: Sequence[str] = ()
    # This names the table in the contract's advice.toml, where the kind is not exact enough.
    cause: str = ""


@dataclass(frozen=True)
class Equality:
    """The rule for when two streams count as equal. `records` are the ids that may occur."""

    records: Collection[int] = ()
    any_order: bool = False
    tolerance: float = 0.0
    # Each restart may lose this many records. Only ids are then compared, in any order.
    may_lose: int = 0

    def holds(self, expected: Sequence[Frozen], got: Sequence[Frozen]) -> bool:
        if self.may_lose:
            return Counter(ids_in(expected)) == Counter(ids_in(got))
        if list(expected) == list(got):
            return True
        if len(expected) != len(got):
            return False
        matched = self.matched(expected, got)
        return Counter(expected) == Counter(matched) if self.any_order else [*expected] == matched

    def matched(self, expected: Sequence[Frozen], got: Sequence[Frozen]) -> list[Frozen]:
        """Return `got`, with an expected element in place of each that is within the tolerance."""
        if not self.tolerance and not any(map(has_own_equality, got)):
            return list(got)
        unused = dict(enumerate(expected))

        def match(index: int, element: Frozen) -> Frozen:
            nearby = (index + sign * step for step in range(_MATCH_DISTANCE) for sign in (1, -1))
            for place in (place for place in nearby if place in unused):
                if first_difference(unused[place], element, self.tolerance) is None:
                    return unused.pop(place)
            return element

        return [match(index, element) for index, element in enumerate(got)]


def same_stream(
    expected: Sequence[Event],
    got: Sequence[Event],
    equality: Equality,
    before: Sequence[Event] = (),
    restarts: int = 0,
) -> Anomaly | None:
    """Return how `got` differs from `expected`, or None. Both follow the takes in `before`."""
    wanted, found, earlier = elements_of(expected), elements_of(got), elements_of(before)
    if equality.may_lose and goes_on(expected):
        return _window_within_the_loss(expected, got, earlier, equality.may_lose * restarts)
    if equality.holds(wanted, found):
        return None
    if equality.may_lose:
        return _within_the_loss(expected, got, earlier, equality.may_lose * restarts)
    found = equality.matched(wanted, found)
    if len(wanted) == len(found) and not (expected[-1].ended or got[-1].ended):
        if equality.any_order:
            raise CannotJudge(
                "with order=any, only streams that end can be compared. Give it one epoch.",
                topic="ending",
            )
        if anomaly := _jump(expected, got, found, earlier, set(equality.records)):
            return anomaly
    anomaly = _classified(wanted, found, earlier, set(equality.records))
    if expected and not got[-1].ended and anomaly.kind in ("lost", "repeated"):
        # The stream was cut off, so the missing elements might still have come.
        surplus = max(len(found) - len(wanted), 0) if expected[-1].ended else 0
        if again := surplus or _old_in_place_of_new(wanted, found, earlier):
            anomaly = Anomaly("repeated", f"repeated {counted(again, 'element')} or more")
    if anomaly.kind == "changed":
        start = next(i for i, (a, b) in enumerate(zip(wanted, found, strict=False)) if a != b)
        difference = first_difference(wanted[start], found[start], equality.tolerance)
        position = start + sum(take.count for take in before)
        anomaly.details.append(f"first difference, in element {position}:  {difference}")
    for takes, marks in zip((expected, got), _marks(wanted, found, earlier, anomaly), strict=True):
        pairs = zip(_places(takes), marks, strict=False)
        anomaly.marks |= {place: mark for place, mark in pairs if mark}
    if goes_on(expected):
        _mark_first_difference(anomaly, expected, got, found)
    return anomaly


def goes_on(takes: Sequence[Event]) -> bool:
    """Return whether these takes stop before the end of their stream."""
    return bool(takes) and not takes[-1].ended


def each_record_once(
    takes: Sequence[Event], records: Sequence[Id], may_lose: float = 0, may_repeat: float = 0
) -> Anomaly | None:
    """Return an anomaly if more records are lost or repeated in these takes than is allowed."""
    wanted = Counter(records)
    counts = Counter(each for each in ids_in(elements_of(takes)) if each in wanted)
    names = [take.name for take in takes]
    if (lost := wanted - counts).total() > may_lose:
        summary = f"lost {counted(lost.total(), 'record')}"
        return Anomaly("lost", summary, records=dict.fromkeys(lost, "lost"), takes=names)
    if (again := counts - wanted).total() > may_repeat:
        summary = f"repeated {counted(again.total(), 'record')}"
        return Anomaly("repeated", summary, records=dict.fromkeys(again, "repeated"), takes=names)
    return None


def same_steps(takes: Sequence[Event], slack: int = 0) -> Anomaly | None:
    """Return an anomaly if the ranks' numbers of steps differ by more than `slack`."""
    by_rank: Counter[int | None] = Counter()
    for take in takes:
        by_rank[take.rank] += take.count
    steps = list(by_rank.values())
    if max(steps) - min(steps) <= slack:
        return None
    summary = f"ranks take from {min(steps)} to {max(steps)} steps"
    return Anomaly("unbalanced", summary, [f"steps by rank: {steps}"])


def _within_the_loss(
    expected: Sequence[Event], got: Sequence[Event], before: list[Frozen], allowed: int
) -> Anomaly | None:
    wanted, found = (Counter(ids_in(elements_of(side))) for side in (expected, got))
    if surplus := found - wanted:
        is_old = surplus.keys() <= {*wanted, *ids_in(before)}
        words = counted(len(surplus), "record")
        anomaly = Anomaly(
            *("repeated", f"repeated {words}") if is_old else ("extra", f"{words} too many")
        )
        takes, culprits, mark = got, surplus, "repeated" if is_old else "changed"
    elif len(lost := wanted - found) > allowed:
        anomaly = Anomaly("lost", f"lost {counted(len(lost), 'record')}")
        anomaly.details.append(f"Option may_lose allows {allowed:,} lost records here.")
        takes, culprits, mark = expected, lost, "lost"
    else:
        return None
    anomaly.marks = {
        (take.name, index): cast(Mark, mark)
        for take in takes
        for index, element in enumerate(take.elements)
        if not culprits.keys().isdisjoint(ids_in([element]))
    }
    return anomaly


def _window_within_the_loss(
    expected: Sequence[Event], got: Sequence[Event], before: list[Frozen], allowed: int
) -> Anomaly | None:
    wanted, found = elements_of(expected), elements_of(got)
    problem = beyond_the_loss(ids_in(before), ids_in(wanted), ids_in(found), allowed)
    if not problem and len(wanted) - len(found) > allowed:  # The restarted stream has ended.
        problem = "lost", [*dict.fromkeys(ids_in(wanted[len(found) :]))]
    if not problem:
        return None
    kind, records = problem
    anomaly = Anomaly(kind, f"{kind} {counted(len(records), 'record')} or more")
    if kind == "lost":  # Some of the marked records may only be waiting in a buffer.
        anomaly.summary = f"lost more than {counted(allowed, 'record')}"
        anomaly.details.append(f"Option may_lose allows {allowed:,} lost records here.")
    takes, unmarked = expected if kind == "lost" else got, {*records}
    for place, element in zip(_places(takes), elements_of(takes), strict=True):
        if own := unmarked.intersection(ids_in([element])):
            anomaly.marks[place] = cast(Mark, kind)
            unmarked -= own  # A later lap has these records too.
    return anomaly


def _jump(
    expected: Sequence[Event],
    got: Sequence[Event],
    found: list[Frozen],
    before: list[Frozen],
    records: set[int],
) -> Anomaly | None:
    """Return an anomaly if one jump over elements or records explains the whole difference."""
    wanted = elements_of(expected)
    fields = likely_id_fields([*before, *wanted], records)
    in_records = slip_between(*(records_in(side, fields, records) for side in (wanted, found)))
    if slip := slip_between(wanted, found):
        start, length = slip
        jumped = slice(start, start + abs(length))
        takes, elements = (expected, wanted[jumped]) if length > 0 else (got, found[jumped])
        # In a stream with laps, a jump of one record can also look like one of several batches.
        if not in_records or len(records_in(elements, fields, records)) <= abs(in_records[1]):
            sides = (elements, []) if length > 0 else ([], elements)
            anomaly = _classified(*sides, before + wanted, records)
            mark = cast(Mark, "changed" if anomaly.kind == "extra" else anomaly.kind)
            anomaly.marks = dict.fromkeys(_places(takes)[jumped], mark)
            return anomaly
    if not in_records:
        return None
    kind = "lost" if in_records[1] > 0 else "repeated"
    anomaly = Anomaly(kind, f"{kind} {counted(abs(in_records[1]), 'record')}")
    _mark_first_difference(anomaly, expected, got, found)
    return anomaly


def _mark_first_difference(
    anomaly: Anomaly, expected: Sequence[Event], got: Sequence[Event], found: list[Frozen]
) -> None:
    """Mark where the streams first differ. If they cycle, counting marks only the last lap."""
    columns = zip(elements_of(expected), found, _places(expected), _places(got), strict=False)
    for due, came, *places in columns:
        if due != came:
            if not any(place in anomaly.marks for place in places):
                anomaly.marks[places[1]] = "changed"
            return


def _places(takes: Sequence[Event]) -> list[tuple[str, int]]:
    return [(take.name, index) for take in takes for index in range(len(take.elements))]


def _classified(
    expected: list[Frozen], got: list[Frozen], before: list[Frozen], records: set[int]
) -> Anomaly:
    """Describe the difference in terms of whole elements, or else of the records in them."""
    fields = likely_id_fields([*before, *expected], records)
    ids = [records_in(stream, fields, records) for stream in (expected, got, before)]
    by_elements = _by_units(expected, got, before, "element")
    # An element that has lost its ids, by becoming a float say, has not lost its record.
    readable = by_elements or all(fields & fields_in([each]).keys() for each in got)
    by_records = readable and ids[0] != ids[1] and _by_units(ids[0], ids[1], ids[2], "record")
    if by_records and by_records.kind == "reordered" and not by_elements:
        # Another field, such as the positions, may happen to hold a missing record's id. So the
        # records count as reordered only if both streams hold the same integers overall.
        numbers = [Counter(n for e in stream for n in integers_in(e)) for stream in (expected, got)]
        by_records = by_records if numbers[0] == numbers[1] else None
    if by_records and not (by_elements and by_elements.kind != by_records.kind):
        return by_records
    changed = sum(a != b for a, b in zip(expected, got, strict=False))
    return by_elements or Anomaly("changed", f"changed {counted(changed, 'element')}")


def _by_units(
    expected: Sequence[Frozen], got: Sequence[Frozen], before: Sequence[Frozen], unit: str
) -> Anomaly | None:
    """Describe what was lost or repeated. Return None if unknown values replaced expected ones."""
    missing, surplus = Counter(expected) - Counter(got), Counter(got) - Counter(expected)
    lost, again = counted(missing.total(), unit), counted(surplus.total(), unit)
    seen = surplus.keys() <= {*expected, *before}
    if not surplus:
        return Anomaly(
            *("lost", f"lost {lost}") if missing else ("reordered", f"reordered {unit}s")
        )
    if not missing:
        return Anomaly(
            *("repeated", f"repeated {again}") if seen else ("extra", f"{again} too many")
        )
    if not seen:
        return None
    kind = "lost" if missing.total() >= surplus.total() else "repeated"
    return Anomaly(kind, f"lost {lost} and repeated {surplus.total():,}")


def _old_in_place_of_new(expected: list[Frozen], got: list[Frozen], before: list[Frozen]) -> int:
    """Return how many unexpected elements `got` has if it went back in the stream, or else 0.

    It went back if its first wrong element was seen earlier, and the expected element was not.
    """
    seen = set(before)
    for due, came in zip(expected, got, strict=False):
        if due != came:
            went_back = came in seen and due not in seen
            return (Counter(got) - Counter(expected)).total() if went_back else 0
        seen.add(due)
    return 0


def _marks(
    expected: list[Frozen], got: list[Frozen], before: list[Frozen], anomaly: Anomaly
) -> list[list[Mark]]:
    if Counter(expected) == Counter(got):
        pairs = zip(expected, got, strict=True)
        return [["" if a == b else "reordered" for a, b in pairs]] * 2
    seen = {*before, *expected} if anomaly.kind != "changed" else set()
    # If `got` has an element never seen before, missing elements are marked as changed, not lost.
    missing: Mark = "lost" if seen.issuperset(got) else "changed"
    surplus = zip(got, _unmatched(got, expected), strict=True)
    return [
        [missing if unmatched else "" for unmatched in _unmatched(expected, got)],
        [("repeated" if each in seen else "changed") if extra else "" for each, extra in surplus],
    ]


def _unmatched(stream: Sequence[Frozen], other: Sequence[Frozen]) -> Iterator[bool]:
    available = Counter(other)
    for element in stream:
        available[element] -= 1
        yield available[element] < 0
