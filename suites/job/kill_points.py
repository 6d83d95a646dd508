"""Choosing where to kill a job, from the batches and saves of its uninterrupted run.

Each public function takes a job and returns its cases. With `everywhere` it returns all the places
that are affordable, and otherwise only those where faults are most common.
"""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator

from msgspec.structs import replace

from feedcheck.core import Skip
from feedcheck.suites.job import inotify
from feedcheck.suites.job.cases import How, Kills
from feedcheck.suites.job.comparisons import epoch_starts
from feedcheck.suites.job.run_descriptions import why_no_save
from feedcheck.suites.job.subject import TrainingJob
from feedcheck.toolkit import Refused

Places = Callable[[TrainingJob, Kills, bool], Iterable[Kills]]

MOST_RECORDS = 4_096
# A job with up to this many saves is killed after each. A new interpreter costs more than a fork.
_FEW_SAVES, _FEW_SAVES_WHEN_COLD = 32, 6
_MOST_TEARS, _MOST_TEARS_WHEN_COLD = 48, 8


class NeverSaves(Refused):
    """The job wrote no checkpoint that a restart could resume from."""


def whole_run(subject: TrainingJob, job: Kills, everywhere: bool) -> list[Kills]:
    """Return the job with no kill."""
    return [job]


def single_kills(subject: TrainingJob, job: Kills, everywhere: bool) -> Iterator[Kills]:
    """Yield one SIGKILL in a batch at a time. Kills between the same two saves share a restart."""
    saves, length = _saves(subject, job), len(subject.reference(job).leading)
    calls = {*_likeliest(subject, job)}
    few_saves = _FEW_SAVES_WHEN_COLD if subject.run_cache.is_cold else _FEW_SAVES
    if everywhere and len(saves) <= few_saves:
        calls |= {1, *saves, *(each + 1 for each in saves)}
        if length <= _FEW_SAVES:
            calls |= {*range(1, length + 1)}
    yield from (replace(job, calls=[call]) for call in sorted(calls))
    is_first = job == subject.remember("first job", lambda: job)
    is_forked = subject.trial.address and not subject.run_cache.is_cold
    # Forks share a hash seed, so one case restarts in a new interpreter. A command needs no such
    # case, because its reference run already ran in a new interpreter.
    if is_first and is_forked and not subject.options.command:
        yield replace(job, calls=[saves[0] + 1], cold=True)


def three_kills(subject: TrainingJob, job: Kills, everywhere: bool) -> Iterator[Kills]:
    """Yield chains of three kills, around the first save and the end of the first epoch."""
    batches = subject.reference(job).leading
    saved, epoch = _saves(subject, job)[0] + 1, [*epoch_starts(batches), 2][0]
    chains = [[saved] * 3, [epoch + 1, 1, saved]]
    if everywhere and not subject.run_cache.is_cold:
        chains += [[saved + 1, 2, 3], [epoch, saved, epoch]]
    for calls in dict.fromkeys(map(tuple, chains)):
        if calls[0] <= len(batches):
            yield replace(job, calls=[*calls])


def torn_saves(subject: TrainingJob, job: Kills, everywhere: bool) -> Iterator[Kills]:
    """Yield kills inside the second save, and with `everywhere` inside the first and last too."""
    if not inotify.IS_AVAILABLE:
        raise Skip(
            "killing a job inside a save needs inotify, which only Linux has", unavailable=True
        )
    saves = subject.run_cache.saves(job)
    if not saves.all_calls:
        _saves(subject, job)
    second = saves.all_calls[:2][-1]
    calls = [second]
    if everywhere and not subject.run_cache.is_cold:
        calls += [saves.all_calls[0], saves.all_calls[-1], *_saves_at_epoch_ends(subject, job)[:1]]
    most = _MOST_TEARS_WHEN_COLD if subject.run_cache.is_cold else _MOST_TEARS
    for call in dict.fromkeys(calls):
        tears = [*saves.tears(replace(job, calls=[call], how="torn"))]
        if len(tears) > most:
            subject.not_reached(f"every moment of a save, because a save has more than {most}")
        yield from tears[:: math.ceil(len(tears) / most) or 1]
    if everywhere:
        yield from _deaths_of_one_rank(subject, replace(job, calls=[second], how="torn"))


def _deaths_of_one_rank(subject: TrainingJob, save: Kills) -> Iterator[Kills]:
    """Yield kills of one rank inside a save, while the other ranks finish their part of it."""
    run = subject.reference(save)
    ranks = sorted({*run.batches, *run.updates})
    if len(ranks) < 2:
        return
    operations = {rank: run.operations.get((save.calls[0], rank), 0) for rank in ranks}
    if run.updates:
        yield replace(save, alone=ranks[-1])
    if any(operations[rank] for rank in ranks[1:]):
        for rank in (ranks[-1], ranks[0]):
            if operations[rank]:
                for operation in sorted({1, operations[rank]}):
                    yield replace(save, alone=rank, operation=operation)


def preemptions(subject: TrainingJob, job: Kills, everywhere: bool) -> Iterator[Kills]:
    """Yield a SIGTERM, a SIGINT or an exception in a batch. Each needs a run of its own."""
    likeliest = _likeliest(subject, job)
    length = len(subject.reference(job).leading)
    is_short = everywhere and length <= _FEW_SAVES and not subject.run_cache.is_cold
    for call in range(1, length + 1) if is_short else likeliest:
        yield replace(job, calls=[call], how="preempt")
    others: tuple[How, ...] = ("interrupt", "exception")
    for how, call in itertools.product(others, likeliest if is_short else likeliest[1:2]):
        yield replace(job, calls=[call], how=how)


def other_sizes(subject: TrainingJob, job: Kills, everywhere: bool) -> Iterator[Kills]:
    """Yield kills after which the job restarts with fewer or more ranks."""
    ranks, replicas = subject.options.ranks, subject.options.replicas
    if ranks < 2:
        raise Skip("the job has only one rank. Add --set ranks=2")
    sizes = [ranks - replicas, ranks + replicas]
    if everywhere:
        sizes.append(2 * ranks)
    for call, size in itertools.product(_likeliest(subject, job), dict.fromkeys(sizes)):
        if size:
            yield replace(job, calls=[call], ranks=size)


def _saves(subject: TrainingJob, job: Kills) -> list[int]:
    """Return the batches after which the job saved and trained on, or raise `NeverSaves`."""
    run, saves = subject.reference(job), subject.run_cache.saves(job)
    if not saves.calls:
        raise NeverSaves(why_no_save(run))
    return saves.calls


def _saves_at_epoch_ends(subject: TrainingJob, job: Kills) -> list[int]:
    starts = epoch_starts(subject.reference(job).leading)
    return [call for call in subject.run_cache.saves(job).calls if call in starts]


def _likeliest(subject: TrainingJob, job: Kills) -> list[int]:
    """Return the batches where a kill most often shows a fault.

    They are next to a save or an epoch's end, in the second epoch, inside an accumulation window,
    and at the end of the job.
    """
    batches, saves = subject.reference(job).leading, _saves(subject, job)
    saved, last = saves[0] + 1, len(batches)
    second, third = [*epoch_starts(batches), last, last][:2]
    calls = {saved, saved + 1, second, second + 1, (second + third) // 2 + 1, last}
    later_saves = (call + 1 for call in saves if call > second)
    inside = (n for n in range(saved + 1, last + 1) if batches[n - 1].step == batches[n - 2].step)
    at_ends = (call + 1 for call in _saves_at_epoch_ends(subject, job))
    calls |= {next(each, saved) for each in (later_saves, inside, at_ends)}
    return sorted(call for call in calls if 1 <= call <= last)
