"""The checks behind `job.weights`: did the weights, optimizer and learning rate come back?"""

import math

from feedcheck.core import CannotJudge, SetAside, Violation
from feedcheck.suites.job.cases import Kills
from feedcheck.suites.job.comparisons import Agreement, first_other_batch
from feedcheck.suites.job.outcomes import JobOutcome
from feedcheck.suites.job.subject import TrainingJob
from feedcheck.toolkit import Anomaly

# A scheduler that computes each rate from the previous one rounds differently after a restart.
_RATE_TOLERANCE = 1e-4
# For each mismatch, these are the failure's summary and the name of its advice.
_MISMATCHES = {
    "weights": ("the restart began with weights that the killed run never had", "other-weights"),
    "other weights": ("the restart's models are not all from the same update", "one-model"),
    "state": ("the optimizer's state was not restored with the weights", "optimizer"),
    "ranks": ("the ranks restarted from different updates", "ranks"),
}
_NOT_LOADED = "the restart skipped ahead in the data, but began with the initial weights"


def require_same_start(subject: TrainingJob, case: Kills) -> None:
    """Raise a violation unless each restart began from a state that the killed run had."""
    outcome = subject.outcome(case)
    for origin in outcome.history.origins:
        if origin.mismatch == "state" and not origin.updates:
            raise _changed(outcome, _NOT_LOADED, "not-loaded")
        if origin.mismatch:
            raise _changed(outcome, *_MISMATCHES[origin.mismatch])
        if origin.precision:
            note = (
                f"the checkpoint rounds the weights or the optimizer's state to {origin.precision}"
            )
            subject.note("precision", note)
    _require_weights_as_new_as_the_data(subject, case, outcome)
    if anomaly := _other_rate(subject, outcome):
        raise outcome.at_restart(anomaly, "scheduler")
    ends = [
        [own[-1].end.weights for own in each.updates.values()]
        for each in (outcome.whole, outcome.history)
    ]
    is_whole = outcome.reference.ending == "finished" and not case.needs_real_kill
    is_exact = is_whole and outcome.origin.updates and not outcome.origin.precision
    if is_exact and ends[0] != ends[1] and not first_other_batch(outcome.expected, outcome.got):
        subject.note(
            "final weights",
            "a restart had the right weights and data, but ended with different weights than the "
            "uninterrupted run. If you need them equal, also checkpoint the random generators "
            "that dropout and augmentation use, as with torch.get_rng_state()",
        )


def _changed(outcome: JobOutcome, summary: str, cause: str) -> Violation:
    return outcome.at_restart(Anomaly("changed", summary), cause)


def _require_weights_as_new_as_the_data(
    subject: TrainingJob, case: Kills, outcome: JobOutcome
) -> None:
    """Raise a violation if the restart's weights are older than its position in the data."""
    if len(case.calls) > 1 or not outcome.runs[-1].leading:
        return
    saves = [call for call in subject.run_cache.saves(case).calls if call < case.calls[0]]
    if saves and _was_saved_early(outcome, saves[-1]):
        summary = "the checkpoint's weights are one update behind its position in the data"
        raise _changed(outcome, summary, "saved-before-update")
    if not outcome.origin.updates and outcome.skips_first_batches:
        raise _changed(outcome, _NOT_LOADED, "not-loaded")


def _was_saved_early(outcome: JobOutcome, call: int) -> bool:
    """Whether the save after this batch counts the batch as done, but lacks its update."""
    batches = outcome.reference.leading
    saved, following = batches[call - 1], batches[call]
    is_update_missing = saved.update == outcome.origin.updates < following.update
    return is_update_missing and outcome.runs[-1].leading[0].ids == following.ids != saved.ids


def _other_rate(subject: TrainingJob, outcome: JobOutcome) -> Anomaly | None:
    """Find the first update, however late, whose learning rate differs after the restart."""
    rank = min(outcome.whole.updates)
    pairs = zip(outcome.whole.updates[rank], outcome.history.updates.get(rank, ()), strict=False)
    # The comparison stops where batches were lost or repeated. From there on, even a correct
    # per-epoch schedule gives different rates.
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
                details = [
                    f"In update {number}, the learning rate is {rate:.6g} instead of {wanted:.6g}. "
                    f"The restart began at update {outcome.origin.updates}."
                ]
                return Anomaly("changed", "the learning rate differs after the restart", details)
        # ReduceLROnPlateau may rightly choose another rate once dropout has made the loss differ.
        if outcome.reference.rate_follows_loss and expected.end != got.end:
            break
    return None


def require_same_result(subject: TrainingJob, case: Kills) -> None:
    """Raise a violation unless the restart ends with the same bytes in option `result`'s files."""
    outcome, pattern = subject.outcome(case), subject.options.result
    if outcome.reference.ending != "finished":
        if subject.is_beyond_required:
            raise SetAside("the job was stopped before it wrote its final model")
        raise CannotJudge(
            "option result compares final models, but the job is too long to be run to its end. "
            "Give it fewer steps."
        )
    if not outcome.reference.result:
        raise CannotJudge(
            f"option result is {pattern!r}, but no file in the job's folder matches that when the "
            "job has ended."
        )
    if outcome.runs[-1].result == outcome.reference.result:
        return
    if not subject.sabotaged:
        _require_comparable_results(subject, case, outcome)
    details = [f"The restart trained on the same batches, but left other bytes in {pattern}."]
    raise outcome.at_restart(Anomaly("changed", "the final model differs", details), "result")


def _require_comparable_results(subject: TrainingJob, case: Kills, outcome: JobOutcome) -> None:
    if first_other_batch(outcome.expected, outcome.got):
        raise SetAside("the restart trained on other batches, so its final model differs anyway")
    if subject.repeats(case, for_certain=True) < Agreement.WEIGHTS:
        raise CannotJudge(
            f"two uninterrupted runs leave different bytes in {subject.options.result!r}, so a "
            "restart cannot be compared with them. Seed the job, and have option result match "
            "only files that contain no timestamp and no path."
        )
