"""Cases beyond the required ones: longer jobs, later kills, and more restarts in a row.

Their sizes double for as long as the job is cheap. The job's own numbers, such as the 500 of
`--warmup-steps 500`, say how far the sizes go and where the job is killed.
"""

import bisect
import math
import random
from collections.abc import Iterator
from typing import Any

import hypothesis
from hypothesis.errors import NoSuchExample
from msgspec.structs import replace

from feedcheck.core import CannotJudge, SetAside
from feedcheck.core.hypothesis_settings import hypothesis_settings
from feedcheck.suites.job.cases import Kills
from feedcheck.suites.job.comparisons import epoch_starts, widest_step
from feedcheck.suites.job.follower import MOST_BATCHES
from feedcheck.suites.job.kill_points import MOST_RECORDS
from feedcheck.suites.job.subject import BATCHES_BEFORE_A_KILL, RESTARTS_IN_A_ROW, TrainingJob
from feedcheck.toolkit import run_of
from feedcheck.toolkit.sizes import SHARE, climb, near

# A job is made this long even if none of its own numbers is as large.
_STEPS_FOR_ANY_JOB = 256
_MOST_RESTARTS = 64
# Longer jobs and later kills may each take this share of a law's time.
_LENGTH_SHARE = 0.1
_DRAWS_FOR_A_RUNG = 50


def longer_jobs(subject: TrainingJob, job: Kills) -> Iterator[Kills]:
    """Yield the job at greater lengths: followed further, or with more records or steps."""
    run = subject.reference(job)
    steps = max(_STEPS_FOR_ANY_JOB, 2 * max(subject.own_numbers(job), default=0))
    if run.ending == "stopped":
        top = min(steps * len(run.leading) // run.steps, MOST_BATCHES)
        for batches in _rungs(subject, "batches", len(run.leading), top, _LENGTH_SHARE):
            if not _is_longer(subject, longer := replace(job, follow=batches), job):
                return
            yield longer
            if subject.reference(longer).ending != "stopped":
                return
        return
    whole = replace(job, follow=MOST_BATCHES)
    if job.records:
        top = min(steps * widest_step(run.batches), MOST_RECORDS)
        for size in _rungs(subject, "records", len(job.records), top, _LENGTH_SHARE):
            if not _is_longer(subject, longer := replace(whole, records=run_of(size, 0)), job):
                break
            yield longer
    for name, value in job.params.items():
        if type(value) is int and value > 0 and not subject.factory.drawn[name].listed:
            yield from _with_larger_values(subject, whole, name, steps)


def _with_larger_values(subject: TrainingJob, job: Kills, name: str, top: int) -> Iterator[Kills]:
    """Yield the job with larger values of a drawn integer, if those make it longer."""
    shortest = replace(job, follow=0)
    for rung in _rungs(subject, f"values of {name}", 2 * job.params[name], top, _LENGTH_SHARE):
        if (value := _smallest_from(subject.factory.drawn[name].strategy, rung)) is None:
            return
        longer = replace(job, params=job.params | {name: value})
        if not _is_longer(subject, longer, shortest):
            return
        yield longer


def _smallest_from(strategy: Any, least: int) -> int | None:
    """Return the smallest integer of at least `least` that the strategy can draw, if it has one."""
    try:
        found: int = hypothesis.find(
            strategy,
            lambda value: type(value) is int and value >= least,
            settings=hypothesis_settings(_DRAWS_FOR_A_RUNG),
            random=random.Random(0),
        )
    except NoSuchExample:
        return None
    return found


def _is_longer(subject: TrainingJob, job: Kills, shortest: Kills) -> bool:
    """Run `job`, and return whether it works and has more batches than `shortest`.

    A job may be unfit for a size that its author never meant, which is no fault of its restarts.
    """
    subject.announce(job)
    try:
        return len(subject.reference(job).leading) > len(subject.reference(shortest).leading)
    except SetAside:
        return False
    except CannotJudge:
        subject.not_reached("longer runs of the job, because one failed even without a kill")
        return False


def later_kills(subject: TrainingJob, job: Kills) -> Iterator[Kills]:
    """Yield kills at the job's own numbers and further into it, and then in longer jobs."""
    saves, cache = subject.run_cache.saves(job).calls, subject.run_cache
    is_covered = all(cache.has_run(replace(job, calls=[save + 1])) for save in saves)
    if not is_covered and cache.typical_seconds < _LENGTH_SHARE * subject.trial.seconds:
        numbers, last = _batches_at_own_numbers(subject, job), saves[-1]
        dimension = BATCHES_BEFORE_A_KILL
        for batch in climb(subject, dimension, numbers, top=last, most=last, share=_LENGTH_SHARE):
            yield replace(job, calls=[saves[bisect.bisect_left(saves, batch)] + 1])
    shorter = job
    for longer in longer_jobs(subject, job):
        yield from _kills_past(subject, longer, len(subject.reference(shorter).leading))
        shorter = longer


def _kills_past(subject: TrainingJob, job: Kills, covered: int) -> Iterator[Kills]:
    """Yield kills after the job's last save, and after the last save inside its first epoch.

    Further kills follow the saves near the job's own numbers, such as its warm-up steps. Numbers
    below `covered` batches are left out, because a shorter job has tested them.
    """
    batches, saves = subject.reference(job).leading, subject.run_cache.saves(job).calls
    first_epoch = [*epoch_starts(batches), len(batches)][0]
    chosen = {*saves[-1:], *[save for save in saves if save < first_epoch][-1:]}
    for batch in near(_batches_at_own_numbers(subject, job)):
        if saves and covered <= batch <= saves[-1]:
            chosen.add(saves[bisect.bisect_left(saves, batch)])
    yield from (replace(job, calls=[save + 1]) for save in sorted(chosen))


def _batches_at_own_numbers(subject: TrainingJob, job: Kills) -> list[int]:
    """Return how many batches the job has made after each of its own numbers of steps."""
    run = subject.reference(job)
    per_step = round(len(run.leading) / run.steps)
    return [number * per_step for number in subject.own_numbers(job)]


def more_restarts(subject: TrainingJob, job: Kills) -> Iterator[Kills]:
    """Yield ever longer chains of kills.

    A chain contains every shorter chain, so the job's own numbers would add nothing here.
    """
    cache = subject.run_cache
    for count in _rungs(subject, RESTARTS_IN_A_ROW, 3, _MOST_RESTARTS, SHARE):
        chosen, times = job, math.ceil(count / len(cache.saves(job).calls))
        if job.records and times > 1:
            size = min(len(job.records) * times, MOST_RECORDS)
            longer = replace(job, records=run_of(size, 0))
            if _is_longer(subject, longer, job) and cache.saves(longer).calls:
                chosen = longer
        # Each run gets as far as one more save. When no save is left, it is killed at once.
        saves = cache.saves(chosen).calls[:count]
        calls = [save - before + 1 for before, save in zip([0, *saves], saves, strict=False)]
        yield replace(chosen, calls=calls + [1] * (count - len(calls)))


def _rungs(
    subject: TrainingJob, dimension: str, start: int, top: int, share: float
) -> Iterator[int]:
    """Yield doubling sizes above `start`, until one would take too long to check.

    The estimate assumes that size `start` costs three typical runs, and that cost grows linearly.
    """
    seconds_per_unit, last = 3 * subject.run_cache.typical_seconds / start, 0
    for size in climb(subject, dimension, (), top=top, most=top, share=share):
        # After the ladder, `climb` goes back for the sizes next to each rung, which cost too much.
        if size < last:
            return
        last = size
        if size > start:
            if size * seconds_per_unit > share * subject.trial.seconds:
                return
            yield size
