"""Lays out a failure's timeline in columns, for the terminal and for the HTML picture."""

from collections.abc import Sequence
from typing import NamedTuple

from feedcheck.core.exceptions import Cell, Row


class Placed(NamedTuple):
    """A cell, with its left edge and the width of its column, in characters."""

    cell: Cell
    left: int
    width: int


class Layout(NamedTuple):
    # Each row's label and cells.
    rows: list[tuple[str, list[Placed]]]
    width: int


def layout(rows: Sequence[Row], gap: int = 1) -> Layout:
    """Place the cells so that batches at the same position of the stream share a column."""
    filled = [(row, row.cells or [Cell("(nothing)", "gap")]) for row in rows]
    widths = [1] * max((row.start + len(cells) for row, cells in filled), default=0)
    for row, cells in filled:
        # A closing remark such as "| saved" may overflow, so it does not widen its column.
        for column, cell in enumerate(cells[:-1] if cells[-1].mark in ("cut", "gap") else cells):
            widths[row.start + column] = max(widths[row.start + column], len(cell.text))
    margin = max((len(row.label) for row in rows), default=0) + 2
    lefts = [margin + sum(widths[:column]) + gap * column for column in range(len(widths))]
    placed = [
        (row.label, [Placed(c, lefts[i], widths[i]) for i, c in enumerate(cells, row.start)])
        for row, cells in filled
    ]
    ends = (
        each.left + max(each.width, len(each.cell.text), len(each.cell.note) + 2)
        for _, cells in placed
        for each in cells
    )
    return Layout(placed, max(ends, default=0))


def as_text(rows: Sequence[Row]) -> list[str]:
    lines = []
    for line, cells in layout(rows).rows:
        for each in cells:
            line = line.ljust(each.left) + each.cell.text
        lines += [
            line,
            *(f"{' ' * each.left}^ {each.cell.note}" for each in cells if each.cell.note),
        ]
    return lines
