"""What each rank read, and the picture of what was lost or doubled."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from feedcheck.core import CannotJudge, Violation
from feedcheck.core.messages import counted
from feedcheck.core.outcomes import Cell, Mark, Row
from feedcheck.suites.common.streams import cells
from feedcheck.suites.partition.cases import Options, Split
from feedcheck.suites.partition.reading import Reading, Step


@dataclass(frozen=True)
class Shares:
    case: Split
    options: Options
    readings: Sequence[Reading]
    # The width of a step with other records, for when no rank takes one with these.
    usual_width: int = 0

    def ids(self, steps: Sequence[Step]) -> list[int]:
        """The records among the integers. Others, such as -1, are padding."""
        records = set(self.case.records)
        return [number for step in steps for number in step if number in records]

    @property
    def by_rank(self) -> list[list[int]]:
        return [self.ids(reading.steps) for reading in self.readings]

    @property
    def counts(self) -> Counter[int]:
        return Counter(record for ids in self.by_rank for record in ids)

    @property
    def step_size(self) -> int:
        """The records that one step takes over all ranks; 0 if no rank took a step."""
        widest = max((len(step) for each in self.readings for step in each.steps), default=0)
        return (widest or self.usual_width) * self.case.world_size

    def require_cover(self) -> None:
        counts = self.counts
        lost = [record for record in self.case.records if record not in counts]
        droppable = self.step_size * self.options.tail - 1
        drops = self.options.remainder == "drop"
        # With no step on any records, there is no telling how many records one would take.
        if not lost or (drops and (len(lost) <= droppable or not self.step_size)):
            return
        integers = {number for each in self.readings for step in each.steps for number in step}
        details = []
        if drops:
            details.append(f"With remainder=drop and tail={self.options.tail}, {droppable} may go.")
        elif counts.total() == len(counts) and len(lost) < max(
            self.step_size, self.case.world_size
        ):
            details.append("If the tail is dropped on purpose, --set remainder=drop.")
        if strangers := sorted(integers - set(self.case.records)):
            details.append(f"These integers came too, but are no records: {strangers[:8]}")
        rows = [*self.rows(), Row("no rank", cells(lost, ["lost"] * len(lost)))]
        raise self._violation("lost", f"lost {counted(len(lost), 'record')}", details, rows)

    def require_disjoint(self) -> None:
        counts = self.counts
        surplus = counts.total() - len(counts)
        padding = -len(self.case.records) % (self.step_size * self.options.tail or 1)
        pads = self.options.remainder == "pad"
        if not surplus or (pads and surplus <= padding):
            return
        details = []
        if pads:
            details.append(f"With remainder=pad, {padding} may repeat to fill the last step.")
        elif surplus <= padding and len(counts) == len(self.case.records):
            details.append("If the last step is padded on purpose, --set remainder=pad.")
        rows = self.rows({record for record, count in counts.items() if count > 1})
        raise self._violation("repeated", f"repeated {counted(surplus, 'record')}", details, rows)

    def rows(self, repeated: Collection[int] = ()) -> list[Row]:
        return [
            _row(f"rank {rank}", ids, repeated, "repeated") for rank, ids in enumerate(self.by_rank)
        ]

    def require_same_after_restart(self) -> None:
        cut = self.case.cut
        expected = [self.ids(each.steps[cut:]) for each in self.readings]
        got = [self.ids(each.restored) for each in self.readings]
        wanted, found = (Counter(n for ids in side for n in ids) for side in (expected, got))
        lost, repeated = wanted - found, found - wanted
        if not lost and not repeated:
            return
        rows = []
        for rank, reading in enumerate(self.readings):
            before = [Cell(str(n), "before") for n in self.ids(reading.steps[:cut])[-3:]]
            lead = [*before, Cell("|", "cut")]
            if Counter(expected[rank]) != Counter(got[rank]):
                rows.append(_row(f"rank {rank} expected", expected[rank], lost, "lost", lead))
                rows.append(_row(f"rank {rank} got", got[rank], repeated, "repeated", lead))
        parts = {"lost": lost.total(), "repeated": repeated.total()}
        summary = " and ".join(f"{kind} {counted(n, 'record')}" for kind, n in parts.items() if n)
        raise self._violation("lost" if lost else "repeated", summary, [], rows)

    def _violation(self, kind: str, summary: str, details: list[str], rows: list[Row]) -> Exception:
        """Labels among the integers would be taken for records, so ask rather than accuse."""
        fields: dict[str, set[int]] = {}
        for path, integers in (item for each in self.readings for item in each.fields.items()):
            fields.setdefault(path, set()).update(integers)
        named = [path for path in fields if not path.replace(".", "").isdigit()]
        # The positions of a tuple may be a batch, but not if one of them has every record.
        whole = len(self.case.records) > 1 and any(
            ids >= {*self.case.records} for ids in fields.values()
        )
        if len(fields) > 1 and not self.options.id_field:
            fix = "Name the one that holds the record with --set id_field=PATH."
            if len(named) > 1 or whole:
                shown = ", ".join(sorted(fields)[:6])
                return CannotJudge(f"elements have integers in several fields ({shown}). {fix}")
            details = [*details, f"Every position of each tuple was taken for a record. {fix}"]
        return Violation(kind, summary, details, rows)


def _row(
    label: str, ids: Sequence[int], marked: Collection[int], mark: Mark, lead: Sequence[Cell] = ()
) -> Row:
    marks: list[Mark] = [mark if record in marked else "" for record in ids]
    return Row(label, [*lead, *cells(ids, marks, marks.index(mark) if mark in marks else 0)])
