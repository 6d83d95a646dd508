"""Measures how much of each step's data was seen before, and whether that jumps at a restart.

A corpus has duplicates, so a single repeated row or window of tokens is not a fault.
"""

import bisect
from collections.abc import Sequence
from typing import NamedTuple

from feedcheck.suites.audit.attempts import Attempt
from feedcheck.suites.audit.logged_epochs import LoggedEpochs
from feedcheck.suites.audit.run import LoggedRun
from feedcheck.suites.audit.statistics import SURPRISING, surprise

# This share of repeats is suspicious. It is under a half, because repeated text keeps only the
# windows that both packings leave whole.
_MUCH = 0.3
# A jump must exceed the highest share before the restart by this much.
_MARGIN = 0.2
_STEPS_BEFORE = 512
_SHARES = """
WITH own AS (SELECT DISTINCT step, epoch, id FROM {table}), again AS (
    SELECT epoch, id, min(step) first_step, count(*) times FROM own GROUP BY ALL HAVING times > 1
)
SELECT step, any_value(size), count(*), count(*) FILTER (step > first_step)
FROM own LEFT JOIN again USING (epoch, id) JOIN timeline USING (step)
WHERE coalesce(times, 1) <= {boilerplate} GROUP BY step ORDER BY step
"""


class StepRepeats(NamedTuple):
    step: int
    rows: int
    # These count the step's ids or windows, and those that an earlier step of the epoch had.
    keys: int
    seen: int


class Jump(NamedTuple):
    """The first `steps` steps after a restart, of which `share` is data that was seen before."""

    steps: int
    share: float
    share_before: float


class Repeats:
    def __init__(self, run: LoggedRun, epochs: LoggedEpochs) -> None:
        self._run = run
        run.db.doing("looking for data that came again")
        # Each restart can repeat a text once. Text that appears more often than that is
        # boilerplate.
        boilerplate = len(run.chain) + 1 if run.log.has_tokens else 2**62
        tables = [epochs.table]
        if run.log.has_tokens and not epochs.are_inferred:
            tables.insert(0, "windows")
        self._series = [
            [
                *map(
                    StepRepeats._make,
                    run.db.run(_SHARES.format(table=table, boilerplate=boilerplate)),
                )
            ]
            for table in tables
        ]

    def jumps(self) -> dict[Attempt, Jump]:
        found: dict[Attempt, Jump] = {}
        for series in self._series:
            undisturbed: list[StepRepeats] = []
            for attempt in self._run.chain:
                own = _between(series, attempt.first, attempt.void_from)
                jump = self._jump(undisturbed[-_STEPS_BEFORE:], own) if attempt.parent else None
                if jump:
                    found.setdefault(attempt, jump)
                undisturbed += own[jump.steps :] if jump else own
        return found

    def has_much_seen_before(self, step: int) -> bool:
        return any(_share(_between(each, step, step + 1)) >= _MUCH for each in self._series)

    def _jump(self, before: Sequence[StepRepeats], after: Sequence[StepRepeats]) -> Jump | None:
        if not self._run.log.has_tokens:
            is_jump = _share(after[:1]) > 0.5
        else:
            is_jump, steps = False, 1
            while steps <= min(len(before), len(after)) and _share(after[:steps]) >= _MUCH:
                is_jump = is_jump or _stands_out(before, after[:steps])
                steps *= 2
        if not is_jump:
            return None
        # The repeats have ended when two consecutive steps have little data that was seen before.
        ends = (n for n in range(1, len(after)) if _share(after[n : n + 2]) < _MUCH)
        steps = next(ends, len(after))
        return Jump(steps, _share(after[:steps]), _share(before))


def _between(series: list[StepRepeats], first: int, end: float) -> list[StepRepeats]:
    start, stop = (bisect.bisect_left(series, at, key=lambda s: s.step) for at in (first, end))
    return series[start:stop]


def _share(steps: Sequence[StepRepeats]) -> float:
    return sum(step.seen for step in steps) / max(sum(step.keys for step in steps), 1)


def _stands_out(before: Sequence[StepRepeats], after: Sequence[StepRepeats]) -> bool:
    """Return whether the share of repeats is higher after a restart than chance could explain.

    The windows of one row repeat together, so each row counts as one sample.
    """
    size, share = len(after), _share(after)
    peak = max(_share(before[n : n + size]) for n in range(len(before) - size + 1))
    if share < peak + _MARGIN:
        return False
    sides = [(_share(side), sum(min(s.rows, s.keys) for s in side)) for side in (before, after)]
    together = sum(part * samples for part, samples in sides) / sum(n for _, n in sides)
    return sum(surprise(part, together, samples) for part, samples in sides) > SURPRISING
