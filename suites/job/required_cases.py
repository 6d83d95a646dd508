"""The cases that a job must pass: how many records a function gets, and which parameters."""

import itertools
import math
from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from feedcheck.core import CannotJudge, Skip
from feedcheck.core.phrases import counted
from feedcheck.suites.job import kill_points
from feedcheck.suites.job.cases import Kills
from feedcheck.suites.job.comparisons import epoch_starts
from feedcheck.suites.job.kill_points import MOST_RECORDS, NeverSaves, Places
from feedcheck.suites.job.observed_runs import ids_of
from feedcheck.suites.job.subject import TrainingJob
from feedcheck.toolkit import Refused, run_of

FIRST_SIZE = 6
# A job that is a function gets more records until a restart resumes. The search gives up at
# _BATCHES_TO_RESUME batches if the job has written something that looks like a checkpoint, and
# otherwise at _BATCHES_TO_SAVE.
_BATCHES_TO_RESUME, _BATCHES_TO_SAVE = 128, 1_000
# With fewer records than this, a shuffled order can look regular.
_RECORDS_TO_SHUFFLE = 32


def job_of(subject: TrainingJob, size: int, params: dict[str, Any]) -> Kills:
    """Return the uninterrupted job with these parameters, on `size` records if it takes any."""
    return Kills(records=run_of(size, 0) if subject.takes_records else None, params=params)


def first_job(subject: TrainingJob) -> Kills:
    """Return the first job of the required cases, which has the simplest parameters."""
    params, size = next(_sizes(subject, in_pairs=False))
    return job_of(subject, size, params)


def required_cases(places: Places, subject: TrainingJob) -> Iterator[Kills]:
    """Yield the cases that a pass needs. Only the first parameters are killed everywhere."""
    # The laws with these places share their runs, which makes every pair of values affordable.
    in_pairs = places in (kill_points.whole_run, kill_points.single_kills)
    cache = subject.run_cache
    for index, (params, size) in enumerate(_sizes(subject, in_pairs=in_pairs)):
        for number, job in enumerate(_jobs(places, subject, params, size, index)):
            everywhere = index == 0 and number < (1 if cache.is_cold else 2)
            try:
                found = [*places(subject, job, everywhere)]
            except NeverSaves as refusal:
                if not number:
                    raise CannotJudge(str(refusal)) from None
                continue
            for done, case in enumerate(found):
                if not cache.has_run(case):
                    cache.run_side_by_side(found[done:])
                yield case
    batches = subject.reference(first_job(subject)).leading
    if len({tuple(each.ids) for each in batches}) < 2:
        raise CannotJudge(
            f"the job made {counted(len(batches), 'step')}, all on the same records, so a lost "
            "batch could not be seen. Give it several different batches. If it calls "
            "feedcheck.log, pass each record's id in the dataset, not its place in the batch."
        )
    if subject.has_held and not subject.could_show_a_fault:
        raise Skip("no restart resumed from a checkpoint, so there was nothing to compare")


def _sizes(subject: TrainingJob, *, in_pairs: bool) -> Iterator[tuple[dict[str, Any], int]]:
    """Yield each required setting of the parameters, with the number of records that it needs."""

    def size_for(params: dict[str, Any]) -> int:
        return subject.remember(("size", params), lambda: _size_for(subject, params))

    return subject.sized_combinations(size_for, in_pairs=in_pairs)


def _jobs(
    places: Places, subject: TrainingJob, params: dict[str, Any], size: int, index: int
) -> Iterator[Kills]:
    """Yield the jobs for one setting. A size with one more record has a short last batch."""
    if not subject.takes_records:
        yield job_of(subject, 0, params)
        return
    if places is kill_points.whole_run:
        sizes = [size, size + 1, max(size, _RECORDS_TO_SHUFFLE * subject.options.ranks)]
    else:
        sizes = [size + index % 2] if index else [size, size + 1]
    if places is kill_points.single_kills:
        sizes += _size_with_a_save_at_an_epochs_end(subject, job_of(subject, size, params))
    jobs = {}
    for each in sizes:
        subject.announce(job := job_of(subject, each, params))
        try:
            subject.reference(job)
        except Refused:
            job = job_of(subject, size, params)
        if repr(job) not in jobs:
            jobs[repr(job)] = job
            yield job


def _size_with_a_save_at_an_epochs_end(subject: TrainingJob, job: Kills) -> list[int]:
    """Return a number of records that puts a save on an epoch's last batch, if `job` has none."""
    run, saves = subject.reference(job), subject.run_cache.saves(job).calls
    starts = epoch_starts(run.leading)
    if not saves or not {*saves}.isdisjoint(starts):
        return []
    batches = saves[0] * math.ceil(3 / saves[0])
    width = sum(max(len(each.ids) for each in own) for own in run.batches.values())
    return [min(batches * width // subject.options.replicas, MOST_RECORDS)]


def _size_for(subject: TrainingJob, params: dict[str, Any]) -> int:
    """Return enough records for three batches in an epoch, and for a restart that resumes."""
    enough, saving, refusal = 0, 0, None
    for size in _growing(FIRST_SIZE * subject.options.ranks):
        subject.announce(job := job_of(subject, size, params))
        try:
            run = subject.reference(job)
        except Refused as refused:
            if not subject.takes_records:
                raise
            refusal = refusal or refused
            continue
        if not subject.takes_records or len({*ids_of(run.batches)}) < 2:
            return size
        batch = max(len(each.ids) for each in run.leading) * len(run.batches)
        if size < 3 * batch and size * 2 <= MOST_RECORDS:
            continue
        enough, length = enough or size, len(run.leading)
        if run.steps > subject.options.checkpoint_every and subject.run_cache.saves(job).calls:
            saving = saving or size
            if _resumes(subject, replace(job, calls=[length])):
                return size
        if length > (_BATCHES_TO_RESUME if saving else _BATCHES_TO_SAVE) or run.ending == "stopped":
            break
    if not enough and refusal:
        raise refusal
    return saving or enough or FIRST_SIZE


def _growing(size: int) -> Iterator[int]:
    """Yield `size` and then powers of two, which are multiples of most batch sizes."""
    powers = (1 << n for n in itertools.count(size.bit_length()))
    return itertools.takewhile(lambda each: each <= MOST_RECORDS, itertools.chain([size], powers))


def _resumes(subject: TrainingJob, last_kill: Kills) -> bool:
    """Whether the restart does less than the whole job, which shows that it loaded something."""
    outcome = subject.outcome(last_kill)
    return len(outcome.runs[-1].leading) < len(outcome.reference.leading)
