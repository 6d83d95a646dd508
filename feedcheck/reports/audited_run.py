"""The table of restarts and the chart for a training run that was audited."""

import math
from collections import Counter
from typing import NamedTuple

from feedcheck.core.phrases import counted
from feedcheck.training_log.outline import RunOutline

HEADINGS = ("restart", "at step", "ranks", "steps thrown away", "verdict", "evidence")
# These are in the chart's own units. The steps run from _LEFT to _RIGHT.
_WIDTH, _LEFT, _RIGHT, _TOP = 1000, 84, 975, 28
_BARS_HEIGHT, _TALLEST_ROW, _SOURCES_HEIGHT = 480, 26, 110


def summary(run: RunOutline) -> str:
    head, restarts = run.lives[-1], run.lives[1:]
    first = min(attempt.first_step for attempt in run.lives)
    line = f"steps {first:,} to {head.last_step:,}"
    if first == 0:
        line += " (counted from 0)"
    line += f" on {counted(head.ranks, 'rank')}, with {counted(len(restarts), 'restart')}"
    verdicts = Counter(attempt.verdict for attempt in restarts if attempt.verdict)
    if verdicts:
        line += ": " + ", ".join(f"{number:,} {verdict}" for verdict, number in verdicts.items())
    return line


def table(run: RunOutline) -> list[tuple[str, ...]]:
    """Return a row for each restart, with the columns of HEADINGS."""
    rows: list[tuple[str, ...]] = []
    for number, attempt in enumerate(run.lives[1:], 1):
        numbers = (
            f"{each:,}" for each in (number, attempt.first_step, attempt.ranks, attempt.thrown_away)
        )
        rows.append((*numbers, attempt.verdict, attempt.why))
    return rows


def as_text(run: RunOutline) -> list[str]:
    if not (rows := table(run)):
        return [summary(run)]
    widths = [max(map(len, column)) for column in zip(HEADINGS, *rows, strict=True)]
    lines = [summary(run)]
    for *numbers, verdict, why in (HEADINGS, *rows):
        cells = [cell.rjust(width) for cell, width in zip(numbers, widths, strict=False)]
        lines.append("  ".join(["", *cells, verdict.ljust(widths[-2]), why]).rstrip())
    return lines


class Box(NamedTuple):
    x: float
    y: float
    width: float
    height: float
    # The box's CSS class, and its tooltip.
    kind: str
    title: str


class Label(NamedTuple):
    x: float
    y: float
    text: str


def style_of(verdict: str) -> str:
    """Return the CSS class that colours a restart's verdict."""
    return {"": "skipped", "confirmed": "pass", "not judged": "error"}.get(verdict, "fail")


class Picture:
    """A chart with one bar for each attempt of the job, above each data source's share."""

    def __init__(self, run: RunOutline) -> None:
        self._run, self.width, self.top = run, _WIDTH, _TOP
        self._first = min(attempt.first_step for attempt in run.lives)
        self._end = max(attempt.last_step for attempt in run.lives) + run.stride
        self.row = min(_TALLEST_ROW, _BARS_HEIGHT / len(run.lives))
        self._sources_top = _TOP + self.row * len(run.lives) + 16
        self.height = self._sources_top + (_SOURCES_HEIGHT + 8 if run.sources else 0)
        totals: Counter[str] = Counter()
        for part in run.sources:
            for source, share in part.shares.items():
                totals[source] += round(share * 10_000)
        self.sources = [source for source, _ in totals.most_common()]

    def ticks(self) -> list[Label]:
        every = _round_number((self._end - self._first) / 7)
        steps = range(math.ceil(self._first / every) * every, self._end + 1, every)
        return [Label(self._x(step), _TOP - 12, _short(step)) for step in steps]

    def names(self) -> list[Label]:
        """Return the labels of the left margin. If there are many attempts, only some get one."""
        every = _round_number(16 / self.row)
        numbers = [n for n in range(1, len(self._run.lives) + 1) if n == 1 or not n % every]
        labels = [Label(_LEFT - 10, self._y(n - 0.5) + 4, f"attempt {n}") for n in numbers]
        if self.sources:
            labels.append(Label(_LEFT - 10, self._sources_top + 10, "100%"))
            labels.append(Label(_LEFT - 10, self._sources_top + _SOURCES_HEIGHT, "0%"))
        return labels

    def boxes(self) -> list[Box]:
        return [*self._gaps(), *self._bars(), *self._shares()]

    def restarts(self) -> list[Box]:
        """Return a mark for each restart. Marks that are not green come last, to be on top."""
        marks = []
        for n, attempt in enumerate(self._run.lives[1:], 1):
            kind = style_of(attempt.verdict)
            size = max(min(self.row * 0.5, 12), 3 if kind == "pass" else 9)
            title = f"restart {n} at step {attempt.first_step:,}: {attempt.verdict}. {attempt.why}"
            marks.append(
                Box(self._x(attempt.first_step), self._y(n + 0.5), size, size, kind, title)
            )
        return sorted(marks, key=lambda mark: mark.kind != "pass")

    def _gaps(self) -> list[Box]:
        height = self.row * len(self._run.lives)
        return [
            self._box(first, last + 1, _TOP, height, "missing", "missing from the log")
            for first, last in self._run.gaps
        ]

    def _bars(self) -> list[Box]:
        boxes = []
        for n, attempt in enumerate(self._run.lives):
            end, margin = (
                attempt.last_step + self._run.stride,
                self.row * 0.15 if self.row > 6 else 0,
            )
            void_from = end if attempt.void_from is None else attempt.void_from
            place = self._y(n) + margin, self.row - 2 * margin
            if void_from > attempt.first_step:
                boxes.append(
                    self._box(attempt.first_step, void_from, *place, "kept", f"attempt {n + 1}")
                )
            if void_from < end:
                boxes.append(
                    self._box(void_from, end, *place, "void", f"attempt {n + 1}, thrown away")
                )
        return boxes

    def _shares(self) -> list[Box]:
        boxes = []
        for part in self._run.sources:
            y, end = self._sources_top + _SOURCES_HEIGHT, part.last_step + self._run.stride
            for index, source in enumerate(self.sources):
                if share := part.shares.get(source):
                    y -= share * _SOURCES_HEIGHT
                    kind, title = f"source-{index}", f"{source}, {share:.0%}"
                    boxes.append(
                        self._box(part.first_step, end, y, share * _SOURCES_HEIGHT, kind, title)
                    )
        return boxes

    def _box(self, first: int, end: int, y: float, height: float, kind: str, title: str) -> Box:
        width = max(self._x(end) - self._x(first), 1.5)
        title += f": steps {first:,} to {end - 1:,}"
        return Box(self._x(first), round(y, 2), round(width, 2), round(height, 2), kind, title)

    def _x(self, step: int) -> float:
        part = (step - self._first) / max(self._end - self._first, 1)
        return round(_LEFT + part * (_RIGHT - _LEFT), 2)

    def _y(self, row: float) -> float:
        return round(_TOP + row * self.row, 2)


def _round_number(least: float) -> int:
    """Return the first of 1, 2, 5, 10, 20, 50 and so on that is at least `least`."""
    power = 10 ** len(str(int(least))) // 10
    return int(next(power * factor for factor in (1, 2, 5, 10) if power * factor >= least))


def _short(step: int) -> str:
    for size, letter in ((10**12, "T"), (10**9, "G"), (10**6, "M")):
        if step >= size and not step % (size // 100):
            return f"{step / size:g}{letter}"
    return f"{step:,}"
