"""The checks behind `job.once`: was each record trained on equally often after a restart?"""

from feedcheck.core import CannotJudge, SetAside
from feedcheck.suites.job import comparisons
from feedcheck.suites.job.cases import Kills, Options
from feedcheck.suites.job.causes import cause_for_job, cause_of_difference
from feedcheck.suites.job.comparisons import Agreement
from feedcheck.suites.job.observed_runs import ids_of
from feedcheck.suites.job.outcomes import JobOutcome
from feedcheck.suites.job.subject import TrainingJob
from feedcheck.toolkit import Anomaly
from feedcheck.training_log.rules import allowance

_LOGGING_CAUSES = (
    "A correct job looks the same if it logs a batch that it does not train on (a skipped step or "
    "an evaluation), logs after its update, or saves its gradients inside a step. To rule that "
    "out, call feedcheck.log just before each update, with a step that the checkpoint restores."
)


def require_same_records(subject: TrainingJob, case: Kills) -> None:
    """Raise a violation if the case's restarts lost or repeated a record."""
    outcome = subject.outcome(case)
    if not (anomaly := _miscount(subject, case, outcome)):
        return
    # With another number of ranks, the same records take another number of updates.
    overshoot = [] if case.ranks else outcome.overshoot()
    anomaly.details += [*overshoot, *outcome.tally(anomaly)]
    if not outcome.reference.shows_weights and _lacks_one_step(outcome):
        anomaly.details.append(_LOGGING_CAUSES)
    if anomaly.kind == "changed" or (anomaly.kind == "extra" and outcome.names.descriptions):
        cause = "other-records"
    else:
        cause = cause_of_difference(outcome.expected, outcome.got)
    is_drawn = _draws_with_replacement(subject.options, outcome)
    cause = cause_for_job(
        cause, outcome.expected, with_replacement=is_drawn, overshoots=bool(overshoot)
    )
    raise outcome.at_first_difference(anomaly, cause)


def _miscount(subject: TrainingJob, case: Kills, outcome: JobOutcome) -> Anomaly | None:
    """Return the records that the restart lost or repeated, as far as the job promises them."""
    options, expected, got = subject.options, outcome.expected, outcome.got
    if case.ranks:
        return _after_rescale(outcome, options)
    if not (anomaly := comparisons.same_records(expected, got)):
        return None
    is_stopped = outcome.reference.ending == "stopped"
    if is_stopped and (skipped := comparisons.skipped_ahead(expected, got)):
        return skipped
    # An unseeded job does not promise that a restart shuffles like the run that was killed.
    if options.order == "any" or subject.repeats(case, for_certain=True) < Agreement.ORDER:
        return _in_any_order(subject, case, outcome, anomaly)
    # A run that was stopped inside an epoch has other records if only its order differs, which is
    # for job.order to report.
    has_epochs = not (outcome.names.descriptions or _draws_with_replacement(options, outcome))
    return comparisons.as_good_epochs(expected, got) if is_stopped and has_epochs else anomaly


def _after_rescale(outcome: JobOutcome, options: Options) -> Anomaly | None:
    """Compare records across world sizes, which drop or pad different records at an epoch's end."""
    expected, got = outcome.expected, outcome.got
    if options.remainder == "auto" and not comparisons.has_only_whole_steps(expected, got):
        return comparisons.same_records(expected, got)
    epochs = len(comparisons.epoch_starts(expected[min(expected)])) + 1
    widest = max(map(comparisons.widest_step, (expected, got)))
    slack = max(allowance(options.remainder, widest)) * epochs
    return comparisons.same_records(expected, got, slack)


def _draws_with_replacement(options: Options, outcome: JobOutcome) -> bool:
    passes = outcome.reference.passes.values()
    return options.sampling == "replacement" or any(each.with_replacement for each in passes)


def _in_any_order(
    subject: TrainingJob, case: Kills, outcome: JobOutcome, exact: Anomaly
) -> Anomaly | None:
    """Judge a restart that may shuffle differently. `exact` is how its records differ exactly."""
    expected, got = outcome.expected, outcome.got
    is_same_count = len(ids_of(expected)) == len(ids_of(got))
    if subject.repeats(case) < Agreement.COUNT:
        raise _undecided(subject, "Two uninterrupted runs also differ in their number of records")
    if _draws_with_replacement(subject.options, outcome):
        return None if is_same_count and not comparisons.replays(got) else exact
    if is_same_count and (
        _has_only_new_content(outcome) or not comparisons.has_even_epochs(expected)
    ):
        raise _undecided(
            subject,
            "The job has no epochs in which each record comes once. If it calls feedcheck.log, "
            "pass epoch=. If it samples with replacement, --set sampling=replacement compares only "
            "the number of records",
        )
    anomaly = comparisons.as_good_epochs(expected, got)
    if not (anomaly or case.needs_real_kill) and _differs_in_an_unfinished_epoch(outcome):
        raise _undecided(
            subject,
            "The difference is in an epoch that the job does not finish. Use a dataset that is "
            "small enough for the job to finish its epochs",
        )
    return anomaly


def _undecided(subject: TrainingJob, why: str) -> CannotJudge | SetAside:
    """Return what to raise if a loss cannot be told from chance. Only required cases are errors."""
    reason = (
        "the restart trained on other records than the uninterrupted run, and feedcheck cannot "
        f"tell whether records were lost or only shuffled differently. {why}. Seeding all of the "
        "job's random generators would also settle it."
    )
    if subject.is_beyond_required or subject.sabotaged:
        return SetAside(reason)
    return CannotJudge(reason)


def _has_only_new_content(outcome: JobOutcome) -> bool:
    """Whether no row of the restart is in the uninterrupted run, as under random augmentation."""
    restarted = ids_of(outcome.runs[-1].batches)
    is_content = not any(isinstance(id, int) for id in restarted)
    return is_content and {*restarted}.isdisjoint(ids_of(outcome.expected))


def _differs_in_an_unfinished_epoch(outcome: JobOutcome) -> bool:
    """Whether the runs first differ in a last, unfinished epoch, where a loss may not show."""
    batches = outcome.expected[min(outcome.expected)]
    starts = [0, *comparisons.epoch_starts(batches)]
    last_pass = outcome.reference.passes.get(batches[-1].epoch or 0)
    is_as_long = len(starts) > 1 and len(batches) - starts[-1] >= starts[-1] - starts[-2]
    if is_as_long or (last_pass and last_pass.is_whole):
        return False
    index, _ = comparisons.first_other_batch(outcome.expected, outcome.got) or (0, 0)
    return index > starts[-1]


def _lacks_one_step(outcome: JobOutcome) -> bool:
    """Whether the only difference is that some batches of one step are missing."""
    index, rank = comparisons.first_other_batch(outcome.expected, outcome.got) or (0, 0)
    due, own = outcome.expected.get(rank, []), outcome.got.get(rank, [])
    end = index + len(due) - len(own)
    is_rest_equal = [each.ids for each in due[end:]] == [each.ids for each in own[index:]]
    return end > index and len({each.step for each in due[index:end]}) == 1 and is_rest_equal
