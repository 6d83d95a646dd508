"""Finds the ranks and steps that are missing from a log. A gap is not evidence of lost data."""

import itertools
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from feedcheck.core.phrases import shortened
from feedcheck.suites.audit.attempts import Attempt
from feedcheck.suites.audit.loading import File
from feedcheck.suites.audit.run import LoggedRun

# When a job is killed, some ranks may be this many steps ahead of others.
_RAGGED_STEPS = 2
_MISSING_STEPS = """
WITH steps AS (
    SELECT attempt, step, lead(first_epoch) OVER (ORDER BY step) > last_epoch ends_epoch
    FROM timeline
), short AS (
    SELECT file, attempt FROM done
    JOIN (SELECT attempt, count(*) steps FROM timeline GROUP BY attempt)
    USING (attempt) WHERE is_kept GROUP BY file, attempt HAVING count(*) < any_value(steps)
)
SELECT attempt, file, min(step), max(step), count(*), count(*) FILTER (ends_epoch)
FROM short JOIN steps USING (attempt) ANTI JOIN done USING (file, step) GROUP BY attempt, file
"""


@dataclass(frozen=True)
class Gap:
    """A range of steps that some ranks did not log."""

    ranks: list[int]
    first: int
    # This is infinite if the log does not show how far the job went on.
    last: float
    # This many steps between `first` and `last` are missing.
    steps: float
    cause: str = ""
    # This is true if a complete log can have such a gap, as when a rank has one batch fewer per
    # epoch.
    is_ordinary: bool = False

    def __str__(self) -> str:
        ranks = f"rank {self.ranks[0]}" if len(self.ranks) == 1 else f"ranks {_runs(self.ranks)}"
        if self.last == math.inf:
            steps = f"from step {self.first:,} on"
        elif self.last == self.first:
            steps = f"step {self.first:,}"
        else:
            steps = f"steps {self.first:,} to {int(self.last):,}"
        return f"{ranks}, {steps}: {self.cause}"


def gaps_in(run: LoggedRun) -> list[Gap]:
    """Return the gaps in the steps that the final model was trained on."""
    gaps = [*_short_files(run)]
    for attempt in run.chain:
        gaps += _missing_ranks(run, attempt)
    for attempt, following in itertools.pairwise(run.chain):
        if following.first > attempt.last + run.stride:
            first, last = attempt.last + run.stride, following.first - 1
            cause = _stop_in(attempt.files.values()) or "no file has these steps"
            steps = math.ceil((following.first - first) / run.stride)
            gaps.append(Gap([*range(attempt.size)], first, last, steps, cause))
    head = run.chain[-1]
    ended = [f for f in head.files.values() if f.stopped and f.last_step + head.shift == head.last]
    if ended:
        ranks = [file.header.rank for file in ended]
        gaps.append(Gap(ranks, head.last + run.stride, math.inf, math.inf, _stop_in(ended)))
    return sorted(gaps, key=lambda gap: (gap.first, gap.ranks))


def _missing_ranks(run: LoggedRun, attempt: Attempt) -> Iterator[Gap]:
    size, cause = attempt.size, "the folder has no file from there"
    if not attempt.leader.header.world_size:
        size = max(other.size for other in run.chain if other.number <= attempt.number)
        cause += ". If the job was restarted on fewer ranks, it must set WORLD_SIZE"
    if ranks := [rank for rank in range(size) if rank not in attempt.files]:
        last = int(min(attempt.last, attempt.void_from - 1))
        has_just_begun = (
            attempt is run.chain[-1] and attempt.number > 0 and attempt.last == attempt.first
        )
        yield Gap(
            ranks, attempt.first, last, run.steps_in(attempt.first, last), cause, has_just_begun
        )


def _short_files(run: LoggedRun) -> Iterator[Gap]:
    files = {file.number: file for file in run.log.files}
    alike: dict[tuple[int, int, int, str, bool], list[int]] = {}
    for number, file_number, first, last, steps, epoch_ends in run.db.run(_MISSING_STEPS):
        attempt, file = run.attempts[number], files[file_number]
        ragged = 0
        if attempt is run.chain[-1] and not file.stopped:
            behind = math.ceil((attempt.last - file.last_step - attempt.shift) / run.stride)
            if behind <= _RAGGED_STEPS or _has_grown(file):
                ragged = behind
        is_ordinary = steps <= epoch_ends + ragged
        cause = _stop_in([file]) or "other ranks have these steps"
        alike.setdefault((first, last, steps, cause, is_ordinary), []).append(file.header.rank)
    for (first, last, steps, cause, is_ordinary), ranks in alike.items():
        yield Gap(sorted(ranks), first, last, steps, cause, is_ordinary)


def _has_grown(file: File) -> bool:
    """Return whether a file has grown since it was read, as the files of a running job do."""
    try:
        return file.path.stat().st_size > file.bytes
    except OSError:
        return False


def _stop_in(files: Iterable[File]) -> str:
    causes = (f"the log stopped while training went on ({f.stopped})" for f in files if f.stopped)
    return next(causes, "")


def _runs(numbers: list[int]) -> str:
    """Format sorted numbers as ranges, such as "0-3, 7"."""
    runs = []
    for _, pairs in itertools.groupby(enumerate(numbers), lambda pair: pair[1] - pair[0]):
        first, *others = (number for _, number in pairs)
        runs.append(f"{first}-{others[-1]}" if others else str(first))
    return shortened(", ".join(runs), 200)
