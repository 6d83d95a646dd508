"""Turning a history into rows of cells, which the reports draw as text or as a picture."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from feedcheck.core.exceptions import Cell, Mark, Row
from feedcheck.toolkit.checkers import Anomaly
from feedcheck.toolkit.element_labels import labeller, text_of
from feedcheck.toolkit.frozen_elements import Frozen, Id
from feedcheck.toolkit.history import Event
from feedcheck.toolkit.record_ids import ids_in

_COLUMNS = 10
# With these widths in characters, a row with its label fits a terminal of 100 columns.
_ROW_WIDTH, _CELL_WIDTH = 66, 21
_END, _SAVED, _RAISED = Cell("(end)", "gap"), Cell("| saved", "cut"), Cell("raised", "changed")
_VERBS = {"reordered": "is out of order", "changed": "differs"}
_LOADED_AGAIN = Cell("(then loaded again)", "gap")


@dataclass
class _Stretch:
    """The elements that one loader yielded after it was built, or after a state was loaded."""

    label: str
    start: int = 0
    items: list[tuple[Frozen, Mark] | Cell] = field(default_factory=list)
    # This many items came before the save whose state another loader was given.
    saved_at: int | None = None
    loaded: bool = False


def timeline(events: Sequence[Event], anomaly: Anomaly | None = None) -> list[Row]:
    """Return a row for each loader, with a column for each position in the stream.

    Without an anomaly, the last event is drawn as the call that raised.
    """
    if anomaly and not anomaly.marks:
        return _by_rank(events, anomaly)
    stretches = _stretches(events, anomaly.marks if anomaly else {}, raised=anomaly is None)
    marked = [
        (each.start + index, -number, each, index)
        for number, each in enumerate(stretches)
        for index, item in enumerate(each.items)
        if item is _RAISED or (isinstance(item, tuple) and item[1])
    ]
    if len(stretches) < 2 or not marked:
        return []
    focus, _, culprit, index = min(marked, key=lambda each: each[:2])
    nearby = [
        item[0]
        for each in stretches
        for item in each.items[max(focus - each.start - _COLUMNS, 0) :][: 2 * _COLUMNS]
        if isinstance(item, tuple)
    ]
    label = labeller(nearby, _CELL_WIDTH)
    widest = max((len(label(each)) for each in nearby), default=0)
    room = max(min(_ROW_WIDTH // (widest + 1), _COLUMNS), 3)
    first = 0 if focus < room - 1 else focus - room // 3
    if isinstance(item := culprit.items[index], tuple):
        what = f"record {item[0]}" if isinstance(item[0], int) else "this element"
        how = _VERBS.get(item[1], f"is {item[1]}")
        culprit.items[index] = replace(_cell(item, label), note=f"{what} {how}")
    return [_row(each, first, room, label) for each in stretches]


def _stretches(
    events: Sequence[Event], marks: Mapping[tuple[str, int], Mark], *, raised: bool
) -> list[_Stretch]:
    found: list[_Stretch] = []
    current: dict[tuple[int | None, int], _Stretch] = {}
    saves: dict[str, tuple[_Stretch, int]] = {}
    for event in events:
        life, rank = (event.rank, event.life), "" if event.rank is None else f"rank {event.rank} "
        if event.do == "build":
            found.append(current.setdefault(life, _Stretch((rank + event.words).strip())))
        elif event.do == "load":
            origin, position = saves[event.source]
            origin.saved_at = position
            if current[life].loaded and not current[life].items:
                current[life].items.append(_LOADED_AGAIN)
            current[life] = _Stretch(f"{rank}restarted", origin.start + position, loaded=True)
            found.append(current[life])
        elif event.do == "save":
            saves[event.name] = (current[life], len(current[life].items))
        elif event.do == "transport":
            saves[event.name] = saves[event.source]
        elif event.do == "take" and len(event.elements) == event.count and event.name:
            items = [(e, marks.get((event.name, i), "")) for i, e in enumerate(event.elements)]
            current[life].items += [*items, _END] if event.ended else items
    if raised and (last := current.get((events[-1].rank, events[-1].life))):
        last.items.append(_RAISED)
    rows = []
    for each in (each for each in found if each.items or each.loaded or each.saved_at is not None):
        up_to_save = [*each.items[: each.saved_at], _SAVED]
        if each.saved_at is None:
            rows.append(each)
        elif each.loaded:
            rows.append(_Stretch(each.label, each.start, up_to_save))
        else:  # This loader was read past its save, to show what a restart should yield.
            rows += [
                each,
                _Stretch(each.label.replace("uninterrupted", "first run"), 0, up_to_save),
            ]
    return rows


def _cell(item: tuple[Frozen, Mark] | Cell, label: Callable[[Frozen], str]) -> Cell:
    return item if isinstance(item, Cell) else Cell(label(item[0]), item[1])


def _row(stretch: _Stretch, first: int, room: int, label: Callable[[Frozen], str] = text_of) -> Row:
    """Return the row's cells from column `first` on, with a note of how many are left out."""
    items, skipped = stretch.items, max(first - stretch.start, 0)
    indent = 1 if first else 0  # The first column then holds an ellipsis.
    if stretch.start >= first + room:
        return Row(stretch.label, [Cell("...", "gap")], room + indent)
    stop = first + room - stretch.start
    if len(items) == stop + 1 and isinstance(items[-1], Cell):
        stop += 1
    last_start = len(items) - 1 if items[-1:] == [_SAVED] else len(items)
    shown = items[min(skipped, last_start) : stop]
    cells = [_cell(item, label) for item in shown]
    if hidden := sum(not isinstance(item, Cell) for item in items[stop:]):
        cells.append(Cell(f"({hidden:,} more)", "gap"))
    if skipped:
        return Row(stretch.label, [Cell("...", "gap"), *cells])
    return Row(stretch.label, cells, stretch.start - first + indent)


def _by_rank(events: Sequence[Event], anomaly: Anomaly) -> list[Row]:
    """Return a row of ids for each rank or epoch, showing the row's first id that is at fault."""
    ids: dict[str, list[Id]] = {}
    marks = anomaly.records
    takes = [each for each in events if each.do == "take" and each.name]
    has_ranks = any(take.rank is not None for take in takes)
    if has_ranks:
        takes = [take for take in takes if take.name in anomaly.takes] or takes
    for take in takes if marks or has_ranks else ():
        label = f"rank {take.rank}" if has_ranks else f"epoch {take.epoch}"
        ids.setdefault(f"{take.words} {label}".strip(), []).extend(ids_in(take.elements))
    if lost := [record for record, mark in marks.items() if mark == "lost"]:
        ids["no rank" if has_ranks else "lost"] = lost
    rows = []
    # Without colour, nothing else would tell which of a row's records is meant.
    last = [label for label, own in ids.items() if "repeated" in map(marks.get, own)][-1:]
    for label, own in ids.items():
        focus = next((index for index, number in enumerate(own) if number in marks), 0)
        stretch = _Stretch(label, 0, [(number, marks.get(number, "")) for number in own])
        if label in last and marks[record := own[focus]] == "repeated":
            note = f"record {text_of(record)} is repeated"
            stretch.items[focus] = Cell(text_of(record), "repeated", note)
        rows.append(_row(stretch, 0 if focus < _COLUMNS - 1 else focus - 3, _COLUMNS))
    return rows
