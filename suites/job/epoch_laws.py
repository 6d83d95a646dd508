"""The job laws about runs that are never killed."""

from collections import Counter

from feedcheck.core import SetAside, TurnedOff, Violation
from feedcheck.core.phrases import counted
from feedcheck.suites.job import epoch_counts
from feedcheck.suites.job.cases import Kills
from feedcheck.suites.job.comparisons import Agreement, continues
from feedcheck.suites.job.epoch_counts import EpochTally, TrainedEpoch
from feedcheck.suites.job.law_setup import SHORT_RUNS, WHOLE_RUNS, job_law
from feedcheck.suites.job.observed_runs import ObservedRun, ids_of
from feedcheck.suites.job.outcomes import RECORDS_SHOWN, JobOutcome, one_of_each
from feedcheck.suites.job.run_descriptions import anomaly_of_failure
from feedcheck.suites.job.subject import TrainingJob
from feedcheck.toolkit import Anomaly
from feedcheck.toolkit.orders import looks_shuffled

# Two shuffles of fewer records can be equal by chance.
_FEWEST_TO_COMPARE = 12
_NO_EPOCHS = (
    "feedcheck cannot tell where the job's epochs start, because its batches come from no "
    "DataLoader. Pass epoch= to feedcheck.log, or --set epochs=N"
)


@job_law("job.repeatable", SHORT_RUNS)
def repeatable(subject: TrainingJob, case: Kills) -> None:
    """Two uninterrupted runs, each in an empty folder, train on the same batches.

    An unseeded job does not promise that, so a mere difference skips this law.
    """
    first, second = subject.reference(case), subject.second_run(case)
    if second.ending in ("failed", "silent"):
        anomaly = anomaly_of_failure(second, "a second run")
        violation = Violation(anomaly.kind, anomaly.summary, anomaly.details, cause="second-run")
        violation.evidence.output = second.output
        violation.evidence.exception = second.exception if anomaly.kind == "raised" else ""
        raise violation
    if not second.problem and continues(first, second):
        summary = "a second run resumed from the first one, though its folder was empty"
        raise Violation("lost", summary)
    subject.require_repeatable(case, Agreement.STATE, for_certain=False)


@job_law("job.epochs", WHOLE_RUNS)
def epochs(subject: TrainingJob, case: Kills) -> None:
    """Each finished epoch of an uninterrupted run has every record once."""
    options, run = subject.options, subject.reference(case)
    if options.sampling == "replacement":
        raise TurnedOff("option sampling is replacement, so an epoch may have any records")
    if any(each.with_replacement for each in run.passes.values()):
        raise SetAside("the job's sampler draws with replacement, so an epoch may have any records")
    outcome = JobOutcome(run, [], options.replicas)
    if outcome.has_split_replicas:
        raise outcome.violation(split_replicas(options.replicas), "replicas")
    found = epoch_counts.epochs_of(run, case.records, [*outcome.expected])
    for epoch in found:
        _require(subject, outcome, epoch_counts.count_epoch(epoch, options.remainder), epoch)
    if options.epochs and run.ending == "finished":
        batches = {rank: outcome.reference.batches[rank] for rank in outcome.expected}
        trained = epoch_counts.trained(run, batches)
        tally = epoch_counts.count_run(trained, case.records, options.epochs, options.remainder)
        _require(subject, outcome, tally, None)
    elif not found:
        raise SetAside(_NO_EPOCHS)
    elif not any(each.is_finished for each in found):
        subject.not_reached("whether an epoch leaves out a record, because no epoch was finished")
    if not any(each.records == {*(case.records or ())} or each.size for each in found):
        subject.not_reached(
            "whether some record is missing from every epoch, because the dataset's size is unknown"
        )
        _note_unconfirmed_length(subject, run, found)


def _note_unconfirmed_length(
    subject: TrainingJob, run: ObservedRun, found: list[TrainedEpoch]
) -> None:
    """Tell the user if an iterable dataset's len() promises more rows than its first epoch had."""
    if found and (seen := run.passes.get(found[0].number)) and seen.is_whole:
        rows = len(found[0].ids)
        if rows < (seen.stream_length or 0):
            note = f"the iterable dataset's len() is {seen.stream_length:,}, but an epoch had"
            subject.note("stream", f"{note} {counted(rows, 'row')}")


def split_replicas(replicas: int) -> Anomaly:
    """Return the anomaly of ranks that should read the same batches and do not."""
    details = [f"You set replicas={replicas}, so each batch must be read by {replicas} ranks."]
    return Anomaly("changed", "ranks that should read the same batches do not", details)


def _require(
    subject: TrainingJob, outcome: JobOutcome, tally: EpochTally, epoch: TrainedEpoch | None
) -> None:
    """Raise the tally's anomaly, which is about one epoch, or with None about the whole run."""
    if not (anomaly := tally.anomaly):
        if epoch and subject.options.remainder == "auto" and (tally.lost or tally.repeated):
            verb = "dropped" if tally.lost else "padded with repeated records"
            note = f"an epoch's short last step is {verb}. --set remainder=keep would fail that"
            subject.note("remainder", note)
        return
    came = Counter(epoch.ids if epoch else ids_of(outcome.expected))
    due = 1 if epoch else subject.options.epochs
    for id in [*anomaly.records][:RECORDS_SHOWN]:
        times = counted(came[id], "time")
        anomaly.details.append(
            f"{outcome.names.describe(id)} was trained on {times} instead of {due}."
        )
    if replicas := _ranks_with_the_same_batches(subject, outcome):
        anomaly.details.append(
            f"{replicas} ranks read the same batches. If they hold one model between them, as "
            f"under tensor parallelism, --set replicas={replicas}."
        )
        raise outcome.violation(anomaly, "ranks-read-the-same")
    if outcome.reference.logged and tally.repeated:
        anomaly.details.append("If evaluation calls feedcheck.log too, remove that call.")
    anomaly.details.append(
        "If you sample at random or end epochs early on purpose, --set sampling=replacement. "
        "feedcheck then no longer notices a record that an epoch leaves out or repeats."
    )
    has_cleared = any(batch.is_skipped for batch in outcome.reference.leading)
    raise outcome.violation(anomaly, "gradients-cleared" if has_cleared else "")


def _ranks_with_the_same_batches(subject: TrainingJob, outcome: JobOutcome) -> int:
    """Return the size of the groups of ranks that read the same batches unasked, or 0."""
    if subject.options.replicas > 1:
        return 0
    sizes = range(len(outcome.expected), 1, -1)
    return next((size for size in sizes if one_of_each(outcome.expected, size)), 0)


@job_law("job.reshuffle", WHOLE_RUNS)
def reshuffle(subject: TrainingJob, case: Kills) -> None:
    """If the first epoch is shuffled, the later epochs are shuffled differently."""
    if subject.options.shuffle == "fixed":
        raise TurnedOff("option shuffle is fixed, so every epoch may have the same order")
    run = subject.reference(case)
    outcome = JobOutcome(run, [], subject.options.replicas)
    found = epoch_counts.epochs_of(run, case.records, [*outcome.expected])
    if len(found) < 2:
        raise SetAside("the job has only one epoch" if found else _NO_EPOCHS)
    first, *later = map(epoch_counts.order_of, found)
    indices = [id for id in first if isinstance(id, int)]
    if not indices:
        raise SetAside("the records have no indices, so feedcheck cannot tell if they are shuffled")
    if len({*indices}) < _FEWEST_TO_COMPARE:
        raise SetAside(
            f"an epoch has fewer than {_FEWEST_TO_COMPARE} records, so two shuffles could be "
            "equal by chance"
        )
    if not looks_shuffled(indices):
        raise SetAside("the job's first epoch is not shuffled")
    for epoch, order in zip(found[1:], later, strict=True):
        if len(order) >= _FEWEST_TO_COMPARE and order == first[: len(order)]:
            raise _same_order(outcome, found[0], epoch)


def _same_order(outcome: JobOutcome, first: TrainedEpoch, later: TrainedEpoch) -> Violation:
    details = [
        "If you shuffle only once on purpose, --set shuffle=fixed. The model then sees the same "
        "batches in every epoch."
    ]
    summary = f"epoch {later.number} has the same order as epoch {first.number}"
    rank = min(later.batches)
    step = later.batches[rank][0].step
    batches = outcome.whole.batches_by_run[0][rank]
    culprit = next((each for each in batches if each.step == step), None)
    anomaly = Anomaly("repeated", summary, details)
    return outcome.violation(anomaly, culprit=culprit, note="the order repeats from here")
