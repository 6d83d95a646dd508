"""Drawing the runs of a job as a timeline, with a row for each run and a column for each batch."""

from collections import Counter
from collections.abc import Sequence

from feedcheck.core.phrases import shortened
from feedcheck.suites.job.observed_runs import ObservedBatch, ObservedRun
from feedcheck.toolkit import Cell, Row

_WIDTH = 72
_ENDS = {
    "finished": Cell("(end)", "gap"),
    "stopped": Cell("(and so on)", "gap"),
    "overran": Cell("(and so on)", "gap"),
    "killed": Cell("| killed", "cut"),
    "failed": Cell("| failed", "cut"),
    "silent": Cell("| hung", "cut"),
}
_GAP = Cell("...", "gap")
# A column is known by its step, and by its place among the batches of that step.
_Place = tuple[int, int]


def timeline(
    runs: Sequence[ObservedRun],
    batches: Sequence[Sequence[ObservedBatch]],
    rank: int,
    culprit: ObservedBatch | None,
    note: str = "",
) -> list[Row]:
    """Return the rows for one rank's `batches` of each run. The first run is the uninterrupted one.

    The columns are those around `culprit`, which gets the `note`, or else around the last kill.
    """
    restarts = ["restarted"] if len(runs) == 3 else [f"restart {n}" for n in range(1, len(runs))]
    labels = ["uninterrupted", "first run", *restarts]
    placed = [_placed(each) for each in batches]
    places = sorted({place for each in placed for place in each})
    marked = [place for each in placed for place, batch in each.items() if batch is culprit]
    last_killed = [*placed[-2]][-1:] if len(runs) > 1 else []
    focus = next(map(places.index, [*marked, *last_killed]), 0)
    widest = max((len(_text(batch)) for each in placed for batch in each.values()), default=1)
    room = max(_WIDTH // (widest + 1), 4)
    first = max(min(focus - room // 2, len(places) - room), 0)
    shown, margin = places[first : first + room], [_GAP] if first else []
    heading = "step" if runs[0].logged else "update"
    if len(runs[0].batches) > 1:
        heading += f" of rank {rank}"
    rows = [Row(heading, [*margin, *(Cell(str(step), "gap") for step, _ in shown)])]
    last = 0
    for label, run, own in zip(labels, runs, placed, strict=False):
        columns = [index for index, place in enumerate(shown) if place in own]
        is_over = not own or max(own) <= shown[-1]
        # A run with no batch in view is drawn where the previous run ended, or at the right edge.
        start = columns[0] if columns else last if is_over else len(shown)
        last = columns[-1] if columns else start
        cells = [_cell(own.get(each), culprit, note) for each in shown[start : last + 1] if columns]
        # The first run shares its batches with the uninterrupted one.
        if any(batch is culprit for batch in own.values()):
            culprit = None
        if label.startswith("restart") and run.read and own and min(own) in shown:
            save = Cell(f"| {shortened(_checkpoint(run.read), 40)}", "cut")
            rows.append(Row("checkpoint", [save], start + len(margin)))
        ending = _ENDS[run.ending] if is_over else _GAP
        rows.append(Row(label, [*cells, ending], start + len(margin)))
    return rows


def _checkpoint(read: Sequence[str]) -> str:
    """Return the last file that a restart read, or its folder if it read several files there."""
    folder = read[-1].rpartition("/")[0]
    siblings = {each for each in read if each.rpartition("/")[0] == folder}
    return folder if folder and len(siblings) > 1 else read[-1]


def _placed(batches: Sequence[ObservedBatch]) -> dict[_Place, ObservedBatch]:
    seen: Counter[int] = Counter()
    placed = {}
    for batch in (each for each in batches if each.ids):
        placed[batch.step, seen[batch.step]] = batch
        seen[batch.step] += 1
    return placed


def _cell(batch: ObservedBatch | None, culprit: ObservedBatch | None, note: str) -> Cell:
    if batch is None:
        return Cell("-", "gap")
    return Cell(_text(batch), "changed", note) if batch is culprit else Cell(_text(batch))


def _text(batch: ObservedBatch) -> str:
    ids = [shortened(str(id), 10) for id in batch.ids[:4]]
    if len(ids) == 1:
        return ids[0]
    return f"[{' '.join(ids)}]" if len(batch.ids) <= 4 else f"[{ids[0]} {ids[1]} ...]"
