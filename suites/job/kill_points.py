"""Where a job is killed. An uninterrupted run of it shows the places."""

import random
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from hypothesis import strategies as st
from msgspec.structs import replace

from feedcheck.core import CannotJudge, Cases, Skip
from feedcheck.suites.job.cases import Kills
from feedcheck.suites.job.lives import Life, epoch_starts, ids_of
from feedcheck.suites.job.subject import TrainingJob
from feedcheck.toolkit import Refused, counted, fewer, run_of

# Of a job, given whether to try all its places or only the likeliest.
Places = Callable[[TrainingJob, Kills, bool], Iterable[Kills]]

_FIRST_SIZE, _MOST_RECORDS = 6, 4_096
# A job with up to so many rows is killed in each. A cold start costs more.
_SHORT, _SHORT_WHEN_COLD = 32, 12
_MOST_OPERATIONS = 24
_SECONDS_FOR_EACH_EXTRA_JOB = 1.5


def whole_run(subject: TrainingJob, job: Kills, everywhere: bool) -> list[Kills]:
    return [job]


def single_kills(subject: TrainingJob, job: Kills, everywhere: bool) -> Iterator[Kills]:
    life, limit = subject.reference(job), _SHORT_WHEN_COLD if subject.memory.cold else _SHORT
    is_short = everywhere and len(life.leading) <= limit
    calls = range(1, len(life.leading) + 1) if is_short else _likeliest(life)
    yield from (replace(job, calls=[call]) for call in calls)
    is_first = job == subject.remember("first job", lambda: job)
    if is_first and subject.trial.address and not subject.memory.cold:
        yield replace(job, calls=[_just_after_a_save(life)], cold=True)


def three_kills(subject: TrainingJob, job: Kills, everywhere: bool) -> Iterator[Kills]:
    life = subject.reference(job)
    saved, epoch = _just_after_a_save(life), [*epoch_starts(life.leading), 2][0]
    chains = [[saved] * 3, [epoch + 1, 1, saved]]
    chains += [[saved + 1, 2, 3], [epoch, saved, epoch]] * (everywhere and not subject.memory.cold)
    for calls in dict.fromkeys(map(tuple, chains)):
        if calls[0] <= len(life.leading):
            yield replace(job, calls=[*calls])


def torn_saves(subject: TrainingJob, job: Kills, everywhere: bool) -> Iterator[Kills]:
    """In the first save, in one that follows another, and in the last."""
    life = subject.reference(job)
    sizes = {call: row.saved for call, row in enumerate(life.leading) if call and row.saved}
    saves = [*sizes][:2] if everywhere else [*sizes][:2][-1:]
    for call in [*saves, *[len(life.leading)] * (everywhere or not saves)]:
        count = life.operations.count(call)
        if count > _MOST_OPERATIONS:
            subject.not_reached(f"a save's file operations beyond the first {_MOST_OPERATIONS}")
        operations = range(1, min(count, _MOST_OPERATIONS) + 1)
        halves = sorted({size // 2 for size in sizes.get(call, life.left) if size > 3})[-6:]
        places = [*((n, size) for n in operations for size in (None, 1)), (0, 1)]
        for operation, size in [*places, *((0, half) for half in halves)]:
            yield replace(job, calls=[call], how="torn", operation=operation, size=size)


def preemptions(subject: TrainingJob, job: Kills, everywhere: bool) -> Iterator[Kills]:
    kills = single_kills(subject, job, everywhere)
    return (replace(case, how="preempt") for case in kills if not case.cold)


def other_sizes(subject: TrainingJob, job: Kills, everywhere: bool) -> Iterator[Kills]:
    if (ranks := subject.options.ranks) < 2:
        raise Skip("it needs several ranks to start from: --set ranks=2")
    for call in _likeliest(subject.reference(job)):
        for size in (ranks - 1, ranks + 1, *[2 * ranks] * everywhere):
            yield replace(job, calls=[call], ranks=size)


def _likeliest(life: Life) -> list[int]:
    """Around an epoch's end and a save, in the second epoch, in a window, and in the last row."""
    rows, saved = life.leading, _just_after_a_save(life)
    second, third = [*epoch_starts(rows), len(rows), len(rows)][:2]
    calls = {saved, saved + 1, second, second + 1, (second + third) // 2 + 1, len(rows)}
    later_saves = (n for n, row in enumerate(rows, 1) if row.saved and n > second + 1)
    inside = (n for n in range(saved + 1, len(rows) + 1) if rows[n - 1].step == rows[n - 2].step)
    calls |= {next(later_saves, saved), next(inside, saved)}
    return sorted(call for call in calls if 1 <= call <= len(rows))


def _just_after_a_save(life: Life) -> int:
    rows = life.leading
    return next((n for n, row in enumerate(rows, 1) if row.saved and n > 1), min(2, len(rows)))


def _job(subject: TrainingJob, size: int, params: dict[str, Any]) -> Kills:
    return Kills(records=run_of(size, 0) if subject.takes_records else None, params=params)


def _size_for(subject: TrainingJob, params: dict[str, Any]) -> int:
    """Enough records for three batches an epoch, and for a save before the last."""
    size, enough, refusal = _FIRST_SIZE * subject.options.ranks, 0, None
    while size <= _MOST_RECORDS:
        subject.announce(job := _job(subject, size, params))
        try:
            life = subject.reference(job)
        except Refused as refused:
            if not subject.takes_records:
                raise
            refusal = refusal or refused
        else:
            rows = life.leading
            batch = max(len(row.ids) for row in rows) * len(life.rows)
            if not subject.takes_records or len({*ids_of(life.rows)}) < 2:
                return size
            if size >= 3 * batch or size * 2 > _MOST_RECORDS:
                enough = enough or size
                is_long = len({row.step for row in rows}) > subject.options.checkpoint_every
                if is_long and any(row.saved for row in rows[1:]):
                    return size
                if len(rows) > 1_000:
                    break
        # A job may want a multiple of its batch size, which is mostly a power of two.
        size = size * 2 if size & (size - 1) == 0 else 1 << size.bit_length()
    if not enough and refusal:
        raise refusal
    return enough or _FIRST_SIZE


def _required(places: Places, subject: TrainingJob) -> Iterator[Kills]:
    sized = subject.sized_combinations(lambda params: _size_for(subject, params))
    first = None
    for index, (params, size) in enumerate(sized):
        sizes = [size, size + 1] if not index or places is whole_run else [size + index % 2]
        for number, each in enumerate(sizes if subject.takes_records else [0]):
            subject.announce(job := _job(subject, each, params))
            first = first or job
            try:
                subject.reference(job)
            except Refused:
                job = _job(subject, size, params)
            is_cheap = not (number and subject.memory.cold)
            yield from places(subject, job, not index and is_cheap)
    rows = subject.reference(first).leading if first else []
    if len({tuple(row.ids) for row in rows}) < 2:
        raise CannotJudge(
            f"the job's {counted(len(rows), 'row')} of the log cannot be told apart. Give it "
            "several steps, and log the ids of the records, not their places in the batch."
        )
    if subject.has_held and not subject.has_told:
        raise Skip("no restart went on from a checkpoint, so there is nothing to compare")


def _extra_jobs(subject: TrainingJob) -> Iterator[Kills]:
    """The same for every law, so that they share their runs."""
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
        yield from (each for each in single_kills(subject, job, True) if not each.cold)
    elif case.how != "kill" or case.ranks:
        yield from (replace(job, calls=[case.calls[0] + later]) for later in (0, 1))
    else:
        yield case


def cases(places: Places, share: float) -> Cases[TrainingJob, Kills]:
    """Beyond the required ones, all laws with these places get one `share` of a law's time."""

    def sweep(subject: TrainingJob, job: Kills) -> Iterator[Kills]:
        def is_affordable(case: Kills) -> bool:
            spent = subject.memory.extra_seconds[subject.extra]
            is_paid_for = subject.is_shrinking or subject.has_run(case)
            return is_paid_for or spent < share * subject.trial.seconds

        subject.extra = places.__name__
        if is_affordable(job):
            yield from filter(is_affordable, places(subject, job, subject.is_shrinking))

    return Cases(
        lambda subject: st.just(_job(subject, _FIRST_SIZE, subject.factory.combinations[0])),
        _extra_jobs,
        sweep,
        _smaller,
        _nearby_kills,
        required=lambda subject: _required(places, subject),
    )
