"""Draws the packed row in which a fault shows, for the failure message."""

from collections.abc import Mapping, Sequence
from typing import Any

from feedcheck.suites.pack.packed_rows import EXTENTS, Documents, Row, RowFault
from feedcheck.toolkit import Cell
from feedcheck.toolkit import Row as Line

_COLUMNS = 12


def picture_of(
    fault: RowFault, rows: Sequence[Row], documents: Documents, names: Mapping[str, str]
) -> list[Line]:
    """Return lines that show the faulty row's documents and fields, or else the first rows."""
    if fault.row is None:
        return [Line(f"row {n}", _cells(row["input_ids"], 0)) for n, row in enumerate(rows[:6])]
    row, near = rows[fault.row], max(fault.column - _COLUMNS // 2, 0)
    start = 0 if fault.field in EXTENTS else near
    owner = {token: index for index, document in enumerate(documents) for token in document}
    owners = [owner.get(token, ".") for token in row["input_ids"]]
    lines = [Line(f"row {fault.row}, document", _cells(owners, start))]
    for field, values in row.items():
        label = field if names[field].isdigit() else names[field]
        if field == fault.field:
            lines.append(Line(label, _cells(values, near, fault.column)))
        elif field not in EXTENTS:
            lines.append(Line(label, _cells(values, start)))
    return lines


def _cells(values: list[Any], start: int, wrong: int | None = None) -> list[Cell]:
    cells = [
        Cell(str(value), "changed", "here") if column == wrong else Cell(str(value))
        for column, value in enumerate(values[start : start + _COLUMNS], start)
    ]
    if start:
        cells.insert(0, Cell("...", "gap"))
    if len(values) > start + _COLUMNS:
        cells.append(Cell("...", "gap"))
    return cells
