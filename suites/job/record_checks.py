"""The checks behind `job.once`."""

from feedcheck.core import CannotJudge, SetAside
from feedcheck.suites.job import comparisons
from feedcheck.suites.job.cases import Kills, Options
from feedcheck.suites.job.comparisons import Agreement
from feedcheck.suites.job.observed_runs import ids_of
from feedcheck.suites.job.outcomes import JobOutcome
from feedcheck.suites.job.subject import TrainingJob
from feedcheck.toolkit import Anomaly
from feedcheck.training_log.rules import allowance

_LOGGING_CAUSES = (
    "The log alone cannot tell this from a job that logs a batch which it does not learn from (a "
    "skipped step, an evaluation), logs after its update, or saves gradients inside a step. Call "
    "feedcheck.log just before each update that is made, with a step that the checkpoint restores."
)
_CONTENT_CAUSES = (
    "These rows have no lasting index, so they are known by their content. If the job augments or "
    "samples them at random, its checkpoint lacks that generator's state."
)


def require_same_records(subject: TrainingJob, case: Kills) -> None:
    outcome = subject.outcome(case)
    if not (anomaly := _miscount(subject, case, outcome)):
        return
    anomaly.details += outcome.tally(anomaly)
    if not outcome.reference.shows_weights and _lacks_one_step(outcome):
        anomaly.details.append(_LOGGING_CAUSES)
    elif anomaly.kind == "changed" and outcome.names.descriptions:
        anomaly.details.append(_CONTENT_CAUSES)
    raise outcome.at_first_difference(anomaly)


def _miscount(subject: TrainingJob, case: Kills, outcome: JobOutcome) -> Anomaly | None:
    options, expected, got = subject.options, outcome.expected, outcome.got
    if case.ranks:
        return _after_rescale(outcome, options)
    if not (anomaly := comparisons.same_records(expected, got)):
        return None
    is_stopped = outcome.reference.ending == "stopped"
    if is_stopped and (skipped := comparisons.skipped_ahead(expected, got)):
        return skipped
    # The oracle is the very run that was killed, but an unseeded job promises no later order.
    if options.order == "any" or subject.repeats(case, for_certain=True) < Agreement.ORDER:
        return _in_any_order(subject, case, outcome, anomaly)
    # In a run that was stopped, another order alone gives other records, and is for job.order.
    has_epochs = not (outcome.names.descriptions or _draws_with_replacement(options, outcome))
    return comparisons.as_good_epochs(expected, got) if is_stopped and has_epochs else anomaly


def _after_rescale(outcome: JobOutcome, options: Options) -> Anomaly | None:
    """On other ranks, it is other records that an epoch's end cuts off or repeats."""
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
    """`exact` is how the records differ from those of the uninterrupted run."""
    expected, got = outcome.expected, outcome.got
    is_same_count = len(ids_of(expected)) == len(ids_of(got))
    if subject.repeats(case) < Agreement.COUNT:
        raise _undecided(subject, "two uninterrupted runs do not even learn from as many records")
    if _draws_with_replacement(subject.options, outcome):
        return None if is_same_count and not comparisons.replays(got) else exact
    if is_same_count and (
        _has_only_new_content(outcome) or not comparisons.has_even_epochs(expected)
    ):
        raise _undecided(
            subject,
            "the job's batches form no epochs in which each record comes once. If it logs, pass "
            "epoch=. If it samples with replacement, --set sampling=replacement checks only the "
            "number of records",
        )
    anomaly = comparisons.as_good_epochs(expected, got)
    if not (anomaly or case.needs_real_kill) and _differs_in_an_unfinished_epoch(outcome):
        raise _undecided(
            subject,
            "they differ inside an epoch that the job does not finish. A dataset that is small "
            "enough to be finished would tell",
        )
    return anomaly


def _undecided(subject: TrainingJob, why: str) -> CannotJudge | SetAside:
    """Only a required case that cannot be judged is an error."""
    reason = (
        "a restart has other records than the uninterrupted run, and a loss cannot be told from "
        f"chance: {why}. Or seed the job, so that its order can be compared."
    )
    return SetAside(reason) if subject.is_beyond_required else CannotJudge(reason)


def _has_only_new_content(outcome: JobOutcome) -> bool:
    restarted = ids_of(outcome.runs[-1].batches)
    is_content = not any(isinstance(id, int) for id in restarted)
    return is_content and {*restarted}.isdisjoint(ids_of(outcome.expected))


def _differs_in_an_unfinished_epoch(outcome: JobOutcome) -> bool:
    """A restart that shuffles a large epoch anew repeats too few records to be seen."""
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
