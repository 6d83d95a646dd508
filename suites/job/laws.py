"""The laws about a job that is killed and restarted. Each compares it with an uninterrupted run."""

import contextlib
from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from feedcheck.core import Law, SetAside, Skip, TurnedOff, Violation
from feedcheck.core.phrases import counted, shortened
from feedcheck.suites.job import comparisons, kill_points, record_checks, weight_checks
from feedcheck.suites.job.case_search import cases
from feedcheck.suites.job.cases import Kills, Options
from feedcheck.suites.job.causes import cause_of_difference
from feedcheck.suites.job.comparisons import Agreement
from feedcheck.suites.job.epoch_laws import split_replicas
from feedcheck.suites.job.kill_points import Places
from feedcheck.suites.job.law_setup import CHAINS, SINGLE_KILLS, TORN_SAVES, job_law
from feedcheck.suites.job.run_descriptions import anomaly_of_failure
from feedcheck.suites.job.subject import TrainingJob
from feedcheck.toolkit import Anomaly

ONCE, EXACTNESS = ["job.once"], ["job.weights", "job.order", "job.state"]


def _opt_in(name: str, places: Places) -> Callable[[Callable[[Any, Any], None]], Law]:
    def off(options: Options) -> str:
        return (
            ""
            if name in options.also
            else f"the law is off by default. Turn it on with --set also={name}"
        )

    return job_law(f"job.{name}", cases(places, share=0.2), needs=ONCE, after=EXACTNESS, off=off)


@job_law("job.restart", SINGLE_KILLS)
def restart(subject: TrainingJob, case: Kills) -> None:
    """A job that was killed can be restarted, and then runs to its end."""
    outcome = subject.outcome(case)
    run = outcome.runs[-1]
    if run.has_ended_well:
        return
    if run.ending == "overran":
        details = [
            f"feedcheck stopped it after {len(run.leading):,} batches. The whole job has only "
            f"{len(outcome.reference.leading):,}."
        ]
        raise outcome.at_restart(Anomaly("extra", "the restart does not end", details))
    anomaly = anomaly_of_failure(run, "the restart")
    has_saved = any(call < case.calls[0] for call in subject.run_cache.saves(case).calls)
    is_unsaved = anomaly.kind == "raised" and not has_saved
    violation = outcome.violation(anomaly, "no-checkpoint-yet" if is_unsaved else "")
    violation.evidence.output = run.output
    violation.evidence.exception = run.exception if anomaly.kind == "raised" else ""
    raise violation


@job_law("job.progress", SINGLE_KILLS, needs=["job.restart"])
def progress(subject: TrainingJob, case: Kills) -> None:
    """A restart resumes from a recent checkpoint."""
    restart.check(subject, case)
    outcome, limit = subject.outcome(case), subject.options.checkpoint_every
    saves, killed = subject.run_cache.saves(case), outcome.runs[0].leading
    redone = len({each.step for each in killed[outcome.origin.batches :]})
    again = f"the restart did {counted(redone, 'step')} again"
    if limit and redone > limit:
        summary = f"{again}, and checkpoint_every is {limit}"
        raise outcome.at_restart(Anomaly("redone", summary), "too-many-steps")
    is_last = case.calls[0] >= len(outcome.reference.leading)
    # A small job may end before its first checkpoint, though a larger one was seen to resume.
    has_resumed = repr(case.params) in subject.shared.resuming and not subject.sabotaged
    # A restart that skips ahead in the data with the initial weights is for job.weights to fail.
    starts_over = not (outcome.origin.batches or outcome.skips_first_batches)
    if is_last and saves.calls and starts_over and not has_resumed:
        raise _never_resumes(subject, case)
    # A save may take many steps to finish, so a restart is only compared with an earlier restart.
    done = [call for call in saves.calls if call < case.calls[0]]
    if saves.are_read and len(done) > 2 and outcome.origin.batches:
        earlier = subject.outcome(replace(case, calls=[done[-3] + 1], cold=False))
        if earlier.origin.batches >= subject.outcome(case).origin.batches:
            summary = f"{again}, though it had two newer checkpoints"
            raise outcome.at_restart(Anomaly("redone", summary), "older-checkpoint")


def _never_resumes(subject: TrainingJob, case: Kills) -> Violation:
    saves, options = subject.run_cache.saves(case), subject.options
    written = ", ".join(sorted(saves.changed_by(saves.calls[-1]))[:4]) or "to its folder"
    details, cause = [f"Before the kill, the job had written {written}."], ""
    if options.command and not options.on_restart:
        cause = "no-resume-flag"
    elif options.command:
        globs = options.checkpoints or ", ".join(saves.checkpoint_globs)
        details.append(f"feedcheck looked for checkpoints that match {globs}.")
        cause = "wrong-resume-flag"
    summary = "the restart began from step 0, and not from the checkpoint"
    return subject.outcome(case).at_restart(Anomaly("redone", summary, details), cause)


@job_law("job.weights", SINGLE_KILLS, needs=["job.restart"])
def weights(subject: TrainingJob, case: Kills) -> None:
    """A restart has the weights, optimizer state and learning rate of one and the same update."""
    if not (subject.reference(case).shows_weights or subject.options.result):
        raise subject.does_not_apply(
            "feedcheck sees only the weights of torch and Keras models, so it would miss a "
            "checkpoint with stale weights. To compare the files of the final model instead, "
            "--set result=GLOB"
        )
    restart.check(subject, case)
    if subject.reference(case).shows_weights:
        weight_checks.require_same_start(subject, case)
    if subject.options.result:
        weight_checks.require_same_result(subject, case)


@job_law("job.once", SINGLE_KILLS, needs=["job.restart"], main=True)
def once(subject: TrainingJob, case: Kills) -> None:
    """A job that is killed and restarted trains on each record as often as an uninterrupted run."""
    restart.check(subject, case)
    outcome = subject.outcome(case)
    if outcome.has_split_replicas:
        raise outcome.at_restart(split_replicas(subject.options.replicas), "replicas")
    record_checks.require_same_records(subject, case)


@job_law("job.order", SINGLE_KILLS, needs=ONCE)
def order(subject: TrainingJob, case: Kills) -> None:
    """A restart gets the same batches, in the same order, as an uninterrupted run."""
    if subject.options.order == "any":
        raise TurnedOff("option order is any, so a restart may shuffle differently")
    # The control must be noticed by this law's own comparison.
    if not subject.sabotaged:
        once.check(subject, case)
    outcome = subject.outcome(case)
    if comparisons.first_other_batch(outcome.expected, outcome.got):
        subject.require_repeatable(case, Agreement.ORDER, for_certain=True)
        details = [
            "If a restart may shuffle differently, --set order=any. Your results then depend on "
            "whether and when the job was restarted."
        ]
        anomaly = Anomaly("reordered", "the restart has its records in another order", details)
        cause = cause_of_difference(outcome.expected, outcome.got)
        raise outcome.at_first_difference(anomaly, cause)


@job_law("job.chain", CHAINS, needs=ONCE, after=EXACTNESS)
def chain(subject: TrainingJob, case: Kills) -> None:
    """A job that survives one kill also survives several in a row."""
    _as_after_one_kill(subject, case)


@job_law("job.state", SINGLE_KILLS, needs=["job.restart"])
def state(subject: TrainingJob, case: Kills) -> None:
    """A restart logs the same state as an uninterrupted run, as long as their batches agree."""
    logged = subject.reference(case).logged
    if all(batch.state is None for own in logged.values() for batch in own):
        raise subject.does_not_apply(
            "the job logs no state to compare. To compare its loss after a restart, call "
            "feedcheck.log(ids, step, state=loss)"
        )
    restart.check(subject, case)
    outcome = subject.outcome(case)
    pairs = [*comparisons.agreeing_batches(outcome.expected, outcome.got)]
    for rank, expected, got in pairs:
        if not comparisons.is_close(expected.state, got.state, subject.options.tolerance):
            subject.require_repeatable(case, Agreement.STATE, for_certain=True)
            shown = [shortened(repr(each.state), 300) for each in (expected, got)]
            details = [f"uninterrupted:  {shown[0]}", f"restarted:      {shown[1]}"]
            anomaly = Anomaly("changed", f"the logged state differs in step {got.step}", details)
            raise outcome.violation(anomaly, "", got, "the state differs here", rank)
    first = min(outcome.expected)
    if sum(rank == first for rank, _, _ in pairs) <= outcome.origin.batches:
        raise SetAside("the restart's first batch already differs from the uninterrupted run's")


@job_law("job.torn", TORN_SAVES, needs=ONCE, after=EXACTNESS)
def torn(subject: TrainingJob, case: Kills) -> None:
    """A job also survives a kill that comes while it is writing a checkpoint."""
    try:
        _as_after_one_kill(subject, case)
        _require_the_earlier_checkpoint(subject, case)
    except Violation as violation:
        evidence, saves = violation.evidence, subject.run_cache.saves(case)
        if case.alone is None:
            evidence.details.append(saves.describe_tear(case))
            evidence.cause = saves.cause_of_tear(case)
        else:
            evidence.cause = "one-rank"
        raise


@_opt_in("preempt", kill_points.preemptions)
def preempt(subject: TrainingJob, case: Kills) -> None:
    """A job also survives SIGTERM, SIGINT, or an exception in its training step."""
    _as_after_one_kill(subject, case)
    _require_the_earlier_checkpoint(subject, case)


@_opt_in("rescale", kill_points.other_sizes)
def rescale(subject: TrainingJob, case: Kills) -> None:
    """A restart with another number of ranks still trains on each record equally often."""
    restart.check(subject, case)
    outcome = subject.outcome(case)
    if len(outcome.runs[-1].batches) not in (0, case.ranks):
        raise SetAside(
            "the restart did not have the number of ranks that feedcheck asked for. Give your "
            "launcher {ranks} as its number of processes"
        )
    if outcome.origin.mismatch == "weights" and not outcome.reference.logged:
        raise SetAside(
            "sharded weights cannot be compared across world sizes. Call feedcheck.log(ids, step) "
            "in the training step"
        )
    once.check(subject, case)


def _as_after_one_kill(subject: TrainingJob, case: Kills) -> None:
    """Check the records, and also the weights, order and state if they survive a single kill."""
    once.check(subject, case)
    for other in (weights, order, state):
        if subject.holds(other.id, case):
            with contextlib.suppress(SetAside, Skip):
                other.check(subject, case)


def _require_the_earlier_checkpoint(subject: TrainingJob, case: Kills) -> None:
    """Fail a restart that starts over where a plain SIGKILL would have left it a checkpoint."""
    outcome = subject.outcome(case)
    # A job may remove its checkpoints once it has finished.
    if outcome.origin.batches or case.calls[0] >= len(outcome.reference.leading):
        return
    before = subject.outcome(replace(case.uninterrupted(), calls=case.calls))
    # The subject remembers the last outcome that it was asked for, which must be this case's.
    subject.outcome(case)
    if before.origin.batches:
        details = ["After a plain SIGKILL in that batch, the job resumes from a checkpoint."]
        summary = "the restart began from step 0, so the previous checkpoint was lost"
        raise outcome.at_restart(Anomaly("redone", summary, details))
