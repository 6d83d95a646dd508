"""The lives of a job as rows of a timeline, with a column for each batch."""

from collections import Counter
from collections.abc import Sequence

from feedcheck.suites.job.lives import Life
from feedcheck.toolkit import Cell, Row, shortened
from feedcheck.training_log.reader import LoggedRow

_WIDTH = 72
_ENDS = {
    "finished": Cell("(end)", "gap"),
    "killed": Cell("| killed", "cut"),
    "failed": Cell("| failed", "cut"),
    "silent": Cell("| hung", "cut"),
}
_GAP = Cell("...", "gap")
# A row's step, and its place among those of that step.
_Place = tuple[int, int]


def timeline(
    reference: Life, lives: Sequence[Life], rank: int, culprit: LoggedRow | None, note: str = ""
) -> list[Row]:
    """Of one rank, around the `culprit` row or else the last kill."""
    labels = ["first run", *(f"restart {n}" for n in range(1, len(lives)))]
    labels = ["first run", "restarted"] if len(lives) == 2 else labels
    runs = [("uninterrupted", reference), *zip(labels, lives, strict=False)]
    placed = [_placed(life.rows.get(rank, [])) for _, life in runs]
    places = sorted({place for each in placed for place in each})
    marked = [place for each in placed for place, row in each.items() if row is culprit]
    last_killed = [*placed[-2]][-1:] if lives else []
    focus = next(map(places.index, [*marked, *last_killed]), 0)
    widest = max((len(_text(row)) for each in placed for row in each.values()), default=1)
    room = max(_WIDTH // (widest + 1), 4)
    first = max(min(focus - room // 2, len(places) - room), 0)
    shown, margin = places[first : first + room], [_GAP] * bool(first)
    heading = "step" + f" of rank {rank}" * (len(reference.rows) > 1)
    rows = [Row(heading, [*margin, *(Cell(str(step), "gap") for step, _ in shown)])]
    last = 0
    for (label, life), own in zip(runs, placed, strict=True):
        columns = [index for index, place in enumerate(shown) if place in own]
        is_over = not own or max(own) <= shown[-1]
        # A life with no row here stands where the one before it ended, or else beyond the edge.
        start = columns[0] if columns else last if is_over else len(shown)
        last = columns[-1] if columns else start
        cells = [
            _cell(own.get(place), culprit, note) for place in shown[start : last + 1] if columns
        ]
        ending = _ENDS[life.ending] if is_over else _GAP
        rows.append(Row(label, [*cells, ending], start + len(margin)))
    return rows


def _placed(rows: Sequence[LoggedRow]) -> dict[_Place, LoggedRow]:
    seen: Counter[int] = Counter()
    placed = {}
    for row in rows:
        placed[row.step, seen[row.step]] = row
        seen[row.step] += 1
    return placed


def _cell(row: LoggedRow | None, culprit: LoggedRow | None, note: str) -> Cell:
    if row is None:
        return Cell("-", "gap")
    return Cell(_text(row), "changed", note) if row is culprit else Cell(_text(row))


def _text(row: LoggedRow) -> str:
    ids = [shortened(str(id), 10) for id in row.ids[:4]]
    if len(ids) == 1:
        return ids[0]
    return f"[{' '.join(ids)}]" if len(row.ids) <= 4 else f"[{ids[0]} {ids[1]} ...]"
