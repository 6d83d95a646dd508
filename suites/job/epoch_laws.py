"""The laws about a run that nobody kills."""

from collections import Counter

from feedcheck.core import SetAside, TurnedOff, Violation
from feedcheck.suites.job import epoch_counts
from feedcheck.suites.job.cases import Kills
from feedcheck.suites.job.comparisons import Agreement
from feedcheck.suites.job.epoch_counts import EpochTally, TrainedEpoch
from feedcheck.suites.job.law_setup import RUNS, job_law
from feedcheck.suites.job.observed_runs import Batches
from feedcheck.suites.job.outcomes import JobOutcome, one_of_each
from feedcheck.suites.job.subject import TrainingJob
from feedcheck.toolkit import Anomaly, counted, looks_shuffled

_FEWEST_TO_COMPARE = 12
_UNKNOWN = (
    "the job's epochs are not known: no DataLoader fetched its rows. LoaderPass epoch= to "
    "feedcheck.log, or --set epochs=N"
)


@job_law("job.repeatable", RUNS)
def repeatable(subject: TrainingJob, case: Kills) -> None:
    """Two uninterrupted runs log the same."""
    subject.require_repeatable(case, Agreement.STATE, for_certain=False)


@job_law("job.epochs", RUNS)
def epochs(subject: TrainingJob, case: Kills) -> None:
    """Each finished epoch of an uninterrupted run has every record once."""
    options, run = subject.options, subject.reference(case)
    if options.sampling == "replacement":
        raise TurnedOff("option sampling is replacement")
    if any(each.with_replacement for each in run.passes.values()):
        raise SetAside("the job's sampler draws with replacement")
    outcome = JobOutcome(run, [], options.replicas)
    if outcome.has_split_replicas:
        raise outcome.violation(split_replicas(options.replicas))
    found = epoch_counts.epochs_of(run, case.records, [*outcome.expected])
    for epoch in found:
        if subject.sabotaged:
            epoch.batches, epoch.is_finished = _twice(epoch.batches), True
        _require(subject, outcome, epoch_counts.count_epoch(epoch, options.remainder), epoch)
    if options.epochs and run.ending == "finished":
        batches = epoch_counts.trained(
            run, {r: outcome.reference.batches[r] for r in outcome.expected}
        )
        batches = _twice(batches) if subject.sabotaged else batches
        count = epoch_counts.count_run(batches, case.records, options.epochs, options.remainder)
        _require(subject, outcome, count, None)
    elif not found:
        raise SetAside(_UNKNOWN)
    elif not any(each.is_finished for each in found):
        subject.not_reached("a record that is left out, since no epoch is known to have ended")
    if not any(each.records == {*(case.records or ())} or each.size for each in found):
        subject.not_reached("a record that is missing from every epoch")


def split_replicas(replicas: int) -> Anomaly:
    details = [
        f"With replicas={replicas}, each group of {replicas} ranks must read the same batches."
    ]
    return Anomaly("changed", "the ranks of a group of replicas read different data", details)


def _twice(batches: Batches) -> Batches:
    return {rank: own * 2 for rank, own in batches.items()}


def _require(
    subject: TrainingJob, outcome: JobOutcome, count: EpochTally, epoch: TrainedEpoch | None
) -> None:
    if not (anomaly := count.anomaly):
        if epoch and subject.options.remainder == "auto" and (count.lost or count.repeated):
            verb = "dropped" if count.lost else "padded with repeated records"
            subject.note(
                "remainder", f"an epoch's last step is {verb}. remainder=keep forbids that"
            )
        return
    came = Counter(
        epoch.ids if epoch else epoch_counts.TrainedEpoch(0, outcome.expected, None, None, True).ids
    )
    due = 1 if epoch else subject.options.epochs
    for id in [*anomaly.records][:4]:
        times = counted(came[id], "time")
        anomaly.details.append(f"{outcome.names.describe(id)} is learnt from {times}, not {due}")
    anomaly.details += _excuses(subject, outcome, count)
    raise outcome.violation(anomaly)


def _excuses(subject: TrainingJob, outcome: JobOutcome, count: EpochTally) -> list[str]:
    """The options that would declare this to be intended, and what each gives up."""
    ranks = len(outcome.expected)
    for replicas in range(ranks, 1, -1):
        if subject.options.replicas == 1 and one_of_each(outcome.expected, replicas):
            return [
                f"{replicas} ranks read the same batches. A DistributedSampler would share "
                "the data out. If they are one model, as under tensor parallelism, "
                f"--set replicas={replicas}."
            ]
    lines = []
    if any(batch.is_skipped for batch in outcome.reference.leading):
        lines.append("The job cleared some gradients before an update had applied them.")
    if outcome.reference.logged and count.repeated:
        lines.append("If evaluation calls feedcheck.log too, call it only in the training step.")
    return [
        *lines,
        "If records are drawn at random, or epochs are cut short on purpose, --set "
        "sampling=replacement. A record that an epoch leaves out or repeats then goes unnoticed.",
    ]


@job_law("job.reshuffle", RUNS)
def reshuffle(subject: TrainingJob, case: Kills) -> None:
    """If the first epoch is shuffled, the next ones have other orders."""
    if subject.options.shuffle == "fixed":
        raise TurnedOff("option shuffle is fixed")
    run = subject.reference(case)
    outcome = JobOutcome(run, [], subject.options.replicas)
    found = epoch_counts.epochs_of(run, case.records, [*outcome.expected])
    if len(found) < 2:
        raise SetAside("the job has only one epoch" if found else _UNKNOWN)
    first, *later = map(epoch_counts.order_of, found)
    indices = [id for id in first if isinstance(id, int)]
    if len({*indices}) < _FEWEST_TO_COMPARE:
        raise SetAside(f"it needs {_FEWEST_TO_COMPARE} records in an epoch whose indices are known")
    if not looks_shuffled(indices):
        raise SetAside("the job's first epoch is not shuffled")
    if subject.sabotaged:
        later = [first]
    for epoch, order in zip(found[1:], later, strict=False):
        if len(order) >= _FEWEST_TO_COMPARE and order == first[: len(order)]:
            raise _same_order(outcome, found[0], epoch)


def _same_order(outcome: JobOutcome, first: TrainedEpoch, later: TrainedEpoch) -> Violation:
    details = [
        "If the data is shuffled only once on purpose, --set shuffle=fixed. The model then meets "
        "the same batches in every epoch."
    ]
    summary = f"epoch {later.number} has the order of epoch {first.number}"
    rank = min(later.batches)
    step = later.batches[rank][0].step
    culprit = next(
        (each for each in outcome.whole.batches_by_run[0][rank] if each.step == step), None
    )
    return outcome.violation(Anomaly("repeated", summary, details), culprit, "the order repeats")
