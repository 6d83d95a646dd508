"""The order in which a job law gets its cases: required ones, further ones, then smaller ones."""

import random
from collections.abc import Callable, Iterator

from hypothesis import strategies as st
from msgspec.structs import replace

from feedcheck.core import Cases
from feedcheck.suites.job import kill_points
from feedcheck.suites.job.cases import Kills
from feedcheck.suites.job.kill_points import Places
from feedcheck.suites.job.required_cases import FIRST_SIZE, first_job, job_of, required_cases
from feedcheck.suites.job.subject import TrainingJob
from feedcheck.toolkit import fewer
from feedcheck.toolkit.sizes import lower

# A ladder turns the first required job into cases of growing size.
Ladder = Callable[[TrainingJob, Kills], Iterator[Kills]]

_SECONDS_FOR_EACH_SETTING = 1.5
_SMALL_SIZES = range(2, 18)


def cases(places: Places, share: float, ladder: Ladder | None = None) -> Cases[TrainingJob, Kills]:
    """Return the cases for a law that kills a job at these `places`.

    Further settings of the job's parameters get one `share` of a law's time. All laws with the
    same places use the same runs, so they spend that time only once between them.
    """

    def further_cases(subject: TrainingJob) -> Iterator[Kills]:
        subject.is_beyond_required = True
        if ladder:
            yield from _climbed_once(ladder, subject)
        yield from _other_settings(subject)

    def kills_of(subject: TrainingJob, job: Kills) -> Iterator[Kills]:
        subject.is_beyond_required = True
        if job.calls:
            yield job
            return
        spent, cache = subject.shared.extra_seconds, subject.run_cache

        def is_affordable(case: Kills) -> bool:
            is_paid_for = subject.is_shrinking or cache.has_run(case)
            return is_paid_for or spent[places.__name__] < share * subject.trial.seconds

        if not is_affordable(job):
            return
        before = cache.seconds
        for case in places(subject, job, subject.is_shrinking):
            if is_affordable(case):
                yield case
            spent[places.__name__] += cache.seconds - before
            before = cache.seconds

    return Cases(
        lambda subject: st.just(job_of(subject, FIRST_SIZE, subject.factory.combinations[0])),
        further_cases,
        kills_of,
        _smaller,
        _single_kills_behind,
        required=lambda subject: required_cases(places, subject),
    )


def _climbed_once(ladder: Ladder, subject: TrainingJob) -> Iterator[Kills]:
    """Yield a ladder's cases. Later laws get the same ones, whose runs have been made by then."""
    climbed = subject.shared.ladder_cases
    if ladder.__name__ in climbed:
        yield from climbed[ladder.__name__]
        return
    found = []
    for case in ladder(subject, first_job(subject)):
        found.append(case)
        yield case
    climbed[ladder.__name__] = found


def _other_settings(subject: TrainingJob) -> Iterator[Kills]:
    """Yield small jobs with other parameters. Every law gets the same, so they share their runs."""
    draw, factory = random.Random(subject.trial.seed), subject.factory
    settings = [*factory.combinations[1:], *factory.spare_combinations()[-48:]]
    draw.shuffle(settings)
    for params in settings[: round(subject.trial.seconds / _SECONDS_FOR_EACH_SETTING)]:
        yield job_of(subject, draw.choice(_SMALL_SIZES) * subject.options.ranks, params)


def _smaller(subject: TrainingJob, case: Kills) -> Iterator[Kills]:
    """Yield simpler versions of a failing case: fewer restarts, fewer records, simpler values."""
    job, subject.is_shrinking = case.uninterrupted(), True
    yield from (replace(case, calls=case.calls[:count]) for count in lower(len(case.calls), 3))
    records = case.records or []
    for size in dict.fromkeys(map(len, fewer(records))):
        if size < len(records):
            yield replace(job_of(subject, size, case.params), follow=case.follow)
    yield from (replace(job, params=params) for params in subject.factory.simpler(case.params))


def _single_kills_behind(subject: TrainingJob, case: Kills) -> Iterator[Kills]:
    """Yield the single SIGKILLs that a job must survive before this case can be blamed."""
    job = case.uninterrupted()
    if len(case.calls) > 1:
        yield from (each for each in kill_points.single_kills(subject, job, True) if not each.cold)
    elif case.how != "kill" or case.ranks:
        yield from (replace(job, calls=[case.calls[0] + later]) for later in (0, 1))
    else:
        yield case
