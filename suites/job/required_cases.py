"""Which jobs are run: how many records a function gets, and with which parameters."""

import itertools
import math
import random
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from hypothesis import strategies as st
from msgspec.structs import replace

from feedcheck.core import CannotJudge, Cases, Skip
from feedcheck.suites.job import kill_points
from feedcheck.suites.job.cases import Kills
from feedcheck.suites.job.comparisons import epoch_starts
from feedcheck.suites.job.kill_points import NeverSaves
from feedcheck.suites.job.observed_runs import ids_of
from feedcheck.suites.job.subject import TrainingJob
from feedcheck.toolkit import Refused, counted, fewer, run_of

# The cases of a job, given whether to try all its places or only the likeliest.
Places = Callable[[TrainingJob, Kills, bool], Iterable[Kills]]

_FIRST_SIZE, _MOST_RECORDS = 6, 4_096
# A job is given more records until it resumes, or has this many batches and something like a save.
_BATCHES_TO_RESUME, _MOST_BATCHES = 128, 1_000
# With fewer records, a shuffled order can look regular.
_RECORDS_TO_SHUFFLE = 32
_SECONDS_FOR_EACH_EXTRA_JOB = 1.5


def cases(places: Places, share: float) -> Cases[TrainingJob, Kills]:
    """Beyond the required ones, all laws with these places get one `share` of a law's time."""

    def sweep(subject: TrainingJob, job: Kills) -> Iterator[Kills]:
        spent, cache = subject.shared.extra_seconds, subject.run_cache

        def is_affordable(case: Kills) -> bool:
            is_paid_for = subject.is_shrinking or cache.has_run(case)
            return is_paid_for or spent[places.__name__] < share * subject.trial.seconds

        subject.is_beyond_required, before = True, cache.seconds
        for case in places(subject, job, subject.is_shrinking) if is_affordable(job) else ():
            if is_affordable(case):
                yield case
            spent[places.__name__] += cache.seconds - before
            before = cache.seconds

    return Cases(
        lambda subject: st.just(_job(subject, _FIRST_SIZE, subject.factory.combinations[0])),
        _extra_jobs,
        sweep,
        _smaller,
        _nearby_kills,
        required=lambda subject: _required(places, subject),
    )


def _job(subject: TrainingJob, size: int, params: dict[str, Any]) -> Kills:
    return Kills(records=run_of(size, 0) if subject.takes_records else None, params=params)


def _required(places: Places, subject: TrainingJob) -> Iterator[Kills]:
    first = None
    for index, (params, size) in enumerate(_sizes(subject)):
        for number, job in enumerate(_jobs(places, subject, params, size, index)):
            first = first or job
            is_cheap = not (number and subject.run_cache.is_cold)
            try:
                found = [*places(subject, job, not index and number < 2 and is_cheap)]
            except NeverSaves as refusal:
                if not number:
                    raise CannotJudge(str(refusal)) from None
                continue
            for done, case in enumerate(found):
                if not subject.run_cache.has_run(case):
                    subject.run_cache.run_side_by_side(found[done:])
                yield case
    batches = subject.reference(first).leading if first else []
    if len({tuple(each.ids) for each in batches}) < 2:
        raise CannotJudge(
            f"the job's {counted(len(batches), 'step')} cannot be told apart by their records. "
            "Give it several batches. If it logs, log the records' ids, not their places."
        )
    if subject.has_held and not subject.has_told:
        raise Skip("no restart went on from a checkpoint, so there is nothing to compare")


def _sizes(subject: TrainingJob) -> Iterator[tuple[dict[str, Any], int]]:
    def size_for(params: dict[str, Any]) -> int:
        return subject.remember(("size", params), lambda: _size_for(subject, params))

    return subject.sized_combinations(size_for)


def _jobs(
    places: Places, subject: TrainingJob, params: dict[str, Any], size: int, index: int
) -> Iterator[Kills]:
    """The sizes that one setting runs on. One more record leaves a short last batch."""
    if not subject.takes_records:
        yield _job(subject, 0, params)
        return
    if places is kill_points.whole_run:
        sizes = [size, size + 1, max(size, _RECORDS_TO_SHUFFLE * subject.options.ranks)]
    else:
        sizes = [size + index % 2] if index else [size, size + 1]
    if places is kill_points.single_kills:
        sizes += _size_with_a_save_at_an_epochs_end(subject, _job(subject, size, params))
    jobs = {}
    for each in sizes:
        subject.announce(job := _job(subject, each, params))
        try:
            subject.reference(job)
        except Refused:
            job = _job(subject, size, params)
        if repr(job) not in jobs:
            jobs[repr(job)] = job
            yield job


def _size_with_a_save_at_an_epochs_end(subject: TrainingJob, job: Kills) -> list[int]:
    run, saves = subject.reference(job), subject.run_cache.saves(job).calls
    starts = epoch_starts(run.leading)
    if not saves or not {*saves}.isdisjoint(starts):
        return []
    batches = saves[0] * math.ceil(3 / saves[0])
    width = sum(max(len(each.ids) for each in own) for own in run.batches.values())
    return [min(batches * width // subject.options.replicas, _MOST_RECORDS)]


def _size_for(subject: TrainingJob, params: dict[str, Any]) -> int:
    """Enough records for three batches an epoch, and for a checkpoint before the last batch."""
    enough, saving, refusal = 0, 0, None
    for size in _growing(_FIRST_SIZE * subject.options.ranks):
        subject.announce(job := _job(subject, size, params))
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
        if size < 3 * batch and size * 2 <= _MOST_RECORDS:
            continue
        enough, length = enough or size, len(run.leading)
        steps = len({each.step for each in run.leading})
        if steps > subject.options.checkpoint_every and subject.run_cache.saves(job).calls:
            saving = saving or size
            if _resumes(subject, replace(job, calls=[length])):
                return size
        if length > (_BATCHES_TO_RESUME if saving else _MOST_BATCHES) or run.ending == "stopped":
            break
    if not enough and refusal:
        raise refusal
    return saving or enough or _FIRST_SIZE


def _growing(size: int) -> Iterator[int]:
    """A job may want a multiple of its batch size, which is mostly a power of two."""
    powers = (1 << n for n in itertools.count(size.bit_length()))
    return itertools.takewhile(lambda each: each <= _MOST_RECORDS, itertools.chain([size], powers))


def _resumes(subject: TrainingJob, last_kill: Kills) -> bool:
    """A job may write its metrics in every step, long before its first checkpoint."""
    outcome = subject.outcome(last_kill)
    return len(outcome.runs[-1].leading) < len(outcome.reference.leading)


def _extra_jobs(subject: TrainingJob) -> Iterator[Kills]:
    """The same for every law, so that they share their cache."""
    draw, factory = random.Random(subject.trial.seed), subject.factory
    settings = [*factory.combinations[1:], *factory.spare_combinations()[-48:]]
    draw.shuffle(settings)
    for params in settings[: round(subject.trial.seconds / _SECONDS_FOR_EACH_EXTRA_JOB)]:
        yield _job(subject, draw.choice([2, 3, 4, 5, 8, 9, 12, 17]) * subject.options.ranks, params)


def _smaller(subject: TrainingJob, case: Kills) -> Iterator[Kills]:
    job, subject.is_shrinking = case.uninterrupted(), True
    sizes = dict.fromkeys(map(len, fewer(case.records or [])))
    yield from (_job(subject, size, case.params) for size in sizes if size < len(job.records or ()))
    yield from (replace(job, params=params) for params in subject.factory.simpler(case.params))


def _nearby_kills(subject: TrainingJob, case: Kills) -> Iterator[Kills]:
    """The plain kills that a case relies on."""
    job = case.uninterrupted()
    if len(case.calls) > 1:
        yield from (each for each in kill_points.single_kills(subject, job, True) if not each.cold)
    elif case.how != "kill" or case.ranks:
        yield from (replace(job, calls=[case.calls[0] + later]) for later in (0, 1))
    else:
        yield case
