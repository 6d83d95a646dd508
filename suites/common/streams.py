"""Comparing two streams of frozen elements, and naming what went wrong."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from feedcheck.core import CannotJudge, Violation
from feedcheck.core.messages import counted, shortened
from feedcheck.core.outcomes import Cell, Mark, Row
from feedcheck.toolkit.difference import first_difference
from feedcheck.toolkit.elements import Freezer, Frozen, Node, integers_by_field, show

_CELLS_SHOWN = 10
_CELLS_BEFORE = 3
_CELL_WIDTH = 48
# Matching within a tolerance is quadratic, so it looks only this far from an element's place.
_MATCH_DISTANCE = 600


class Verdict(NamedTuple):
    kind: str
    summary: str


@dataclass(frozen=True)
class Comparison:
    """The rules by which streams are compared. `records` are the ids that elements may hold."""

    records: Collection[int] = ()
    any_order: bool = False
    tolerance: float = 0.0

    def same(self, expected: Sequence[Frozen], got: Sequence[Frozen]) -> bool:
        if list(expected) == list(got):
            return True
        if len(expected) != len(got):
            return False
        matched = self._matched(expected, got)
        return (
            Counter(expected) == Counter(matched) if self.any_order else list(expected) == matched
        )

    def require_same(
        self,
        expected: Sequence[Frozen],
        got: Sequence[Frozen],
        *,
        before: Sequence[Frozen] | None = None,
        unfinished: bool = False,
    ) -> None:
        """Raise a violation unless `got` is `expected`.

        `before` is what came ahead of the cut. `unfinished` streams were read only up to a limit.
        """
        if self.same(expected, got):
            return
        got = self._matched(expected, got)
        if unfinished and len(expected) == len(got):
            if self.any_order:
                raise CannotJudge(
                    "with order=any, only streams that end can be compared. Give it one epoch."
                )
            expected, got = _realigned(expected, got)
        verdict = self.classify(expected, got, before or ())
        pairs = enumerate(zip(expected, got, strict=False))
        start = next((i for i, (a, b) in pairs if a != b), min(len(expected), len(got)))
        details = []
        if verdict.kind == "changed":
            difference = first_difference(expected[start], got[start], self.tolerance)
            details.append(
                f"first difference, in element {start + len(before or ())}:  {difference}"
            )
        marks = _marks(expected, got, before or (), verdict.kind)
        rows = [
            Row(label, [*_lead_in(before), *cells(stream, own_marks, start)])
            for label, stream, own_marks in zip(
                ("expected", "got"), (expected, got), marks, strict=True
            )
        ]
        raise Violation(*verdict, details, rows)

    def classify(
        self, expected: Sequence[Frozen], got: Sequence[Frozen], before: Sequence[Frozen] = ()
    ) -> Verdict:
        """Name the difference by whole elements, or else by the records inside them."""
        fields = self._id_fields([*before, *expected])
        ids = [self._ids(stream, fields) for stream in (expected, got, before)]
        by_records = _by_units(ids[0], ids[1], ids[2], "record") if ids[0] != ids[1] else None
        by_elements = _by_units(expected, got, before, "element")
        if by_elements and by_records and by_elements.kind != by_records.kind:
            return by_elements
        if verdict := by_records or by_elements:
            return verdict
        changed = sum(a != b for a, b in zip(expected, got, strict=False))
        return Verdict("changed", f"changed {counted(changed, 'element')}")

    def _id_fields(self, stream: Sequence[Frozen]) -> set[str]:
        """The fields that hold the most records, and nothing else but padding."""
        found: dict[str, set[int]] = {}
        for element in stream if self.records else ():
            for path, number in integers_by_field(element):
                found.setdefault(path, set()).add(number)
        records = set(self.records)
        sizes = {path: len(ids & records) for path, ids in found.items() if len(ids - records) <= 1}
        return {path for path, size in sizes.items() if size == max(sizes.values())}

    def _ids(self, stream: Sequence[Frozen], fields: set[str]) -> list[int]:
        """The records in a stream. One that fills an element several times over counts once."""
        records = set(self.records)
        return [
            number
            for element in (stream if fields else ())
            for number in {n: None for path, n in integers_by_field(element) if path in fields}
            if number in records
        ]

    def _matched(self, expected: Sequence[Frozen], got: Sequence[Frozen]) -> list[Frozen]:
        """`got`, with each element that is close enough to an expected one replaced by it."""
        if not self.tolerance and not any(map(_has_own_equality, got)):
            return list(got)
        unused = dict(enumerate(expected))

        def match(index: int, element: Frozen) -> Frozen:
            nearby = (index + sign * step for step in range(_MATCH_DISTANCE) for sign in (1, -1))
            for place in (place for place in nearby if place in unused):
                if first_difference(unused[place], element, self.tolerance) is None:
                    return unused.pop(place)
            return element

        return [match(index, element) for index, element in enumerate(got)]


def require_same_stream(expected: Iterable[Any], got: Iterable[Any]) -> None:
    """Raise a violation, with a picture, unless two finite streams hold the same elements."""
    freeze = Freezer()
    frozen = [freeze(element) for element in expected]
    records = {number for element in frozen for _, number in integers_by_field(element)}
    Comparison(records).require_same(frozen, [freeze(element) for element in got])


def _by_units(
    expected: Sequence[Frozen], got: Sequence[Frozen], before: Sequence[Frozen], unit: str
) -> Verdict | None:
    """None if new units took the place of expected ones, which is a change."""
    missing, surplus = Counter(expected) - Counter(got), Counter(got) - Counter(expected)
    lost, again = counted(missing.total(), unit), counted(surplus.total(), unit)
    seen = surplus.keys() <= {*expected, *before}
    if not surplus:
        return (
            Verdict("lost", f"lost {lost}")
            if missing
            else Verdict("reordered", f"reordered {unit}s")
        )
    if not missing:
        return (
            Verdict("repeated", f"repeated {again}")
            if seen
            else Verdict("extra", f"{again} too many")
        )
    if not seen:
        return None
    kind = "lost" if missing.total() >= surplus.total() else "repeated"
    return Verdict(kind, f"lost {lost} and repeated {surplus.total():,}")


def _realigned(
    expected: Sequence[Frozen], got: Sequence[Frozen]
) -> tuple[Sequence[Frozen], Sequence[Frozen]]:
    """Drop the tail that one of two equally long windows has only because the other slipped."""
    size = len(expected)
    start = next(index for index in range(size) if expected[index] != got[index])
    for slip in range(1, (size - start) // 2 + 1):
        if expected[start + slip] == got[start] and list(expected[start + slip :]) == list(
            got[start:-slip]
        ):
            return expected, got[:-slip]
        if got[start + slip] == expected[start] and list(got[start + slip :]) == list(
            expected[start:-slip]
        ):
            return expected[:-slip], got
    return expected, got


def _has_own_equality(value: Frozen) -> bool:
    return isinstance(value, Node) and (
        value.original is not None or any(map(_has_own_equality, value.values))
    )


def _marks(
    expected: Sequence[Frozen], got: Sequence[Frozen], before: Sequence[Frozen], kind: str
) -> list[list[Mark]]:
    if Counter(expected) == Counter(got):
        moved: list[Mark] = [
            "" if a == b else "reordered" for a, b in zip(expected, got, strict=True)
        ]
        return [moved, moved]
    seen = {*before, *expected} if kind != "changed" else set()
    # An element that is new stands in for one that is missing: the two make a change.
    missing: Mark = "lost" if seen.issuperset(got) else "changed"
    surplus: list[Mark] = ["repeated" if element in seen else "changed" for element in got]
    return [
        [missing if unmatched else "" for unmatched in _unmatched(expected, got)],
        [
            mark if unmatched else ""
            for mark, unmatched in zip(surplus, _unmatched(got, expected), strict=True)
        ],
    ]


def _unmatched(stream: Sequence[Frozen], other: Sequence[Frozen]) -> Iterator[bool]:
    available = Counter(other)
    for element in stream:
        available[element] -= 1
        yield available[element] < 0


def _cell(element: Frozen, mark: Mark) -> Cell:
    return Cell(shortened(show(element), _CELL_WIDTH), mark)


def _lead_in(before: Sequence[Frozen] | None) -> list[Cell]:
    if before is None:
        return []
    gap = [Cell("...", "gap")] if len(before) > _CELLS_BEFORE else []
    return [*gap, *(_cell(each, "before") for each in before[-_CELLS_BEFORE:]), Cell("|", "cut")]


def cells(stream: Sequence[Frozen], marks: Sequence[Mark], focus: int = 0) -> list[Cell]:
    """The part of a stream around position `focus`, for a picture."""
    wide = any(len(show(element)) > 16 for element in stream[:1])
    room = _CELLS_SHOWN // 3 if wide else _CELLS_SHOWN
    first = 0 if focus < room - 1 else focus - room // 3
    shown = [
        _cell(*pair) for pair in zip(stream[first : first + room], marks[first:], strict=False)
    ]
    hidden = len(stream) - first - room
    lead = [Cell(f"({first} more)", "gap")] if first else []
    return [*lead, *shown, *([Cell(f"({hidden} more)", "gap")] if hidden > 0 else [])]
