"""The checks behind `job.weights`."""

import math

from feedcheck.core import CannotJudge, SetAside
from feedcheck.suites.job.cases import Kills
from feedcheck.suites.job.comparisons import Agreement, first_other_batch
from feedcheck.suites.job.outcomes import JobOutcome
from feedcheck.suites.job.subject import TrainingJob
from feedcheck.toolkit import Anomaly, counted

# Some schedules compute each rate from the one before, and others from the step.
_RATE_TOLERANCE = 1e-4
_MISMATCHES = {
    "weights": (
        "the restart began with weights that the killed run never had",
        "The checkpoint lacks some parameters, or the restart does not load all of them.",
    ),
    "other weights": (
        "the restart has the weights of different updates for different optimizers",
        "One of the job's models is not saved or loaded with the others.",
    ),
    "state": (
        "the optimizer's state is not that of the weights",
        "The weights were restored, but the optimizer's momentum or step count was not.",
    ),
    "ranks": (
        "the ranks restart from different updates",
        "Each rank loaded a checkpoint of its own, and they were not of the same save.",
    ),
}


def require_same_start(subject: TrainingJob, case: Kills) -> None:
    outcome = subject.outcome(case)
    for origin in outcome.history.origins:
        if origin.mismatch:
            summary, cause = _MISMATCHES[origin.mismatch]
            if origin.mismatch == "state" and not origin.updates:
                raise outcome.at_restart(_not_loaded())
            raise outcome.at_restart(Anomaly("changed", summary, [cause]))
        if origin.precision:
            note = f"the checkpoint is exact only after rounding to {origin.precision}"
            subject.note("precision", note)
    if anomaly := _behind_the_data(subject, case, outcome) or _other_rate(subject, outcome):
        raise outcome.at_restart(anomaly)
    ends = [
        [own[-1].end.weights for own in each.updates.values()]
        for each in (outcome.whole, outcome.history)
    ]
    is_whole = outcome.reference.ending == "finished" and not case.needs_real_kill
    is_exact = is_whole and outcome.origin.updates and not outcome.origin.precision
    if is_exact and ends[0] != ends[1] and not first_other_batch(outcome.expected, outcome.got):
        subject.note(
            "final weights",
            "a restart has the same data and starting point, but ends with other weights. Is a "
            "random generator, such as dropout's, missing from the checkpoint?",
        )


def _not_loaded() -> Anomaly:
    cause = "The restart goes on with later data, but it has not loaded the checkpoint's weights."
    return Anomaly("changed", "the restart began with the initial weights", [cause])


def _behind_the_data(subject: TrainingJob, case: Kills, outcome: JobOutcome) -> Anomaly | None:
    """The weights are some that the killed run had, but older than the checkpoint says."""
    if len(case.calls) > 1 or not outcome.runs[-1].leading:
        return None
    saves = [call for call in subject.run_cache.saves(case).calls if call < case.calls[0]]
    if saves and _was_saved_early(outcome, saves[-1]):
        summary = "the checkpoint's weights are one update behind its data"
        cause = (
            "The checkpoint counts a batch as done, but was written before that batch's update. "
            "Save after optimizer.step()."
        )
        return Anomaly("changed", summary, [cause])
    return _not_loaded() if not outcome.origin.updates and outcome.skips_first_batches else None


def _was_saved_early(outcome: JobOutcome, call: int) -> bool:
    """Whether the save after this batch has the weights from before it, and the data after it."""
    batches = outcome.reference.leading
    saved, following = batches[call - 1], batches[call]
    is_update_missing = saved.update == outcome.origin.updates < following.update
    return is_update_missing and outcome.runs[-1].leading[0].ids == following.ids != saved.ids


def _other_rate(subject: TrainingJob, outcome: JobOutcome) -> Anomaly | None:
    """A schedule that starts over may show only some updates later."""
    rank = min(outcome.whole.updates)
    pairs = zip(outcome.whole.updates[rank], outcome.history.updates.get(rank, ()), strict=False)
    # A schedule by the epoch or the batch is out of step once the data is.
    index, _ = first_other_batch(outcome.expected, outcome.got) or (None, rank)
    due = outcome.expected[min(outcome.expected)]
    is_shifted = len(due) != len(outcome.got.get(min(outcome.expected), ()))
    end = due[min(index, len(due) - 1)].update if index is not None and is_shifted else math.inf
    tolerance = max(subject.options.tolerance, _RATE_TOLERANCE)
    for number, (expected, got) in enumerate(pairs):
        if number >= end:
            break
        rates = zip(expected.rates, got.rates, strict=False)
        for wanted, rate in rates:
            if not math.isclose(wanted, rate, rel_tol=tolerance, abs_tol=1e-15):
                since = counted(number - outcome.origin.updates, "update")
                details = [
                    f"{since} after the restart it is {rate:.6g}, and {wanted:.6g} without one.",
                    "The learning rate's schedule is not saved, or not restored to the same step.",
                ]
                return Anomaly("changed", "the learning rate differs after the restart", details)
        # Such a schedule may decide otherwise once dropout has made the loss differ.
        if outcome.reference.rate_follows_loss and expected.end != got.end:
            break
    return None


def require_same_result(subject: TrainingJob, case: Kills) -> None:
    outcome, pattern = subject.outcome(case), subject.options.result
    if outcome.reference.ending != "finished":
        raise CannotJudge("option result needs a job that ends. Give it fewer steps.")
    if not outcome.reference.result:
        raise CannotJudge(f"the job leaves no file like {pattern!r}, which option result names.")
    if outcome.runs[-1].result == outcome.reference.result:
        return
    if first_other_batch(outcome.expected, outcome.got):
        raise SetAside("the restart has other data, and so another result")
    if subject.repeats(case, for_certain=True) < Agreement.WEIGHTS:
        raise CannotJudge(
            f"two uninterrupted runs leave different files like {pattern!r}. Seed the job, and "
            "have option result name only files that hold no time and no path."
        )
    details = [
        f"The restart logs the same batches, but leaves other bytes in {pattern}.",
        "Its checkpoint's weights are not those of its step, or it does not load them.",
    ]
    raise outcome.at_restart(Anomaly("changed", "the final model differs", details))
