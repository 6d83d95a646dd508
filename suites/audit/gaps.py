"""What is missing from the log. A gap in the log is not a loss of data."""

import itertools
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from feedcheck.suites.audit.lineage import Life
from feedcheck.suites.audit.loading import File
from feedcheck.suites.audit.run import Run
from feedcheck.toolkit import shortened

# When a job is killed, some ranks are this many steps ahead of others.
_RAGGED_STEPS = 2
_MISSING_STEPS = """
WITH steps AS (
    SELECT life, step, lead(first_epoch) OVER (ORDER BY step) > last_epoch ends_epoch FROM timeline
), short AS (
    SELECT file, life FROM done JOIN (SELECT life, count(*) steps FROM timeline GROUP BY life)
    USING (life) WHERE is_kept GROUP BY file, life HAVING count(*) < any_value(steps)
)
SELECT life, file, min(step), max(step), count(*), count(*) FILTER (ends_epoch)
FROM short JOIN steps USING (life) ANTI JOIN done USING (file, step) GROUP BY life, file
"""


@dataclass(frozen=True)
class Gap:
    ranks: list[int]
    first: int
    # Infinite if nothing says how far the job went on.
    last: float
    # How many of the steps in between are missing.
    steps: float
    cause: str = ""
    # Whether a whole log may look like this, as when a rank has one batch fewer in each epoch.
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


def gaps_in(run: Run) -> list[Gap]:
    """Only those in steps that the final model has learnt from."""
    gaps = [*_short_files(run)]
    for life in run.chain:
        gaps += _missing_ranks(run, life)
    for life, following in itertools.pairwise(run.chain):
        if following.first > life.last + run.stride:
            first, last = life.last + run.stride, following.first - 1
            cause = _stop_in(life.files.values()) or "no file has these steps"
            steps = math.ceil((following.first - first) / run.stride)
            gaps.append(Gap([*range(life.size)], first, last, steps, cause))
    head = run.chain[-1]
    ended = [f for f in head.files.values() if f.stopped and f.last_step + head.shift == head.last]
    if ended:
        ranks = [file.header.rank for file in ended]
        gaps.append(Gap(ranks, head.last + run.stride, math.inf, math.inf, _stop_in(ended)))
    return sorted(gaps, key=lambda gap: (gap.first, gap.ranks))


def _missing_ranks(run: Run, life: Life) -> Iterator[Gap]:
    size, cause = life.size, "no file of theirs is in the folder"
    if not life.leader.header.world_size:
        size = max(other.size for other in run.chain if other.number <= life.number)
        cause += ". If the job was made smaller, it must set WORLD_SIZE"
    if ranks := [rank for rank in range(size) if rank not in life.files]:
        last = int(min(life.last, life.void_from - 1))
        has_just_begun = life is run.chain[-1] and life.number > 0 and life.last == life.first
        yield Gap(ranks, life.first, last, run.steps_in(life.first, last), cause, has_just_begun)


def _short_files(run: Run) -> Iterator[Gap]:
    files = {file.number: file for file in run.log.files}
    alike: dict[tuple[int, int, int, str, bool], list[int]] = {}
    for number, file_number, first, last, steps, epoch_ends in run.db.run(_MISSING_STEPS):
        life, file = run.lives[number], files[file_number]
        ragged = 0
        if life is run.chain[-1] and not file.stopped:
            behind = math.ceil((life.last - file.last_step - life.shift) / run.stride)
            if behind <= _RAGGED_STEPS or _has_grown(file):
                ragged = behind
        is_ordinary = steps <= epoch_ends + ragged
        cause = _stop_in([file]) or "other ranks have these steps"
        alike.setdefault((first, last, steps, cause, is_ordinary), []).append(file.header.rank)
    for (first, last, steps, cause, is_ordinary), ranks in alike.items():
        yield Gap(sorted(ranks), first, last, steps, cause, is_ordinary)


def _has_grown(file: File) -> bool:
    """The files of a running job are read one after another, so those read first end sooner."""
    try:
        return file.path.stat().st_size > file.bytes
    except OSError:
        return False


def _stop_in(files: Iterable[File]) -> str:
    causes = (f"the log stopped while training went on ({f.stopped})" for f in files if f.stopped)
    return next(causes, "")


def _runs(numbers: list[int]) -> str:
    """As in 0-3, 7."""
    runs = []
    for _, pairs in itertools.groupby(enumerate(numbers), lambda pair: pair[1] - pair[0]):
        first, *others = (number for _, number in pairs)
        runs.append(f"{first}-{others[-1]}" if others else str(first))
    return shortened(", ".join(runs), 200)
