"""The laws about a job that is killed and started again. The oracle is a run that nobody kills."""

import contextlib
from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from feedcheck.core import Law, SetAside, Skip, TurnedOff, Violation
from feedcheck.suites.job import comparisons, kill_points, record_checks, weight_checks
from feedcheck.suites.job.cases import Kills, Options
from feedcheck.suites.job.comparisons import Agreement
from feedcheck.suites.job.epoch_laws import split_replicas
from feedcheck.suites.job.law_setup import KILLS, job_law
from feedcheck.suites.job.required_cases import Places, cases
from feedcheck.suites.job.subject import TrainingJob
from feedcheck.toolkit import Anomaly, counted, shortened

ONCE, EXACTNESS = ["job.once"], ["job.weights", "job.order", "job.state"]


def _opt_in(name: str, places: Places) -> Callable[[Callable[[Any, Any], None]], Law]:
    def off(options: Options) -> str:
        return "" if name in options.also else f"opt-in: turn it on with --set also={name}"

    return job_law(f"job.{name}", cases(places, share=0.2), needs=ONCE, after=EXACTNESS, off=off)


@job_law("job.restart", KILLS)
def restart(subject: TrainingJob, case: Kills) -> None:
    """A killed job starts again and ends."""
    outcome = subject.outcome(case)
    run = outcome.runs[-1]
    if run.has_ended_well:
        return
    if run.ending == "overran":
        whole = len(outcome.reference.leading)
        summary = f"the restart does not end: {len(run.leading):,} batches, of a job of {whole:,}"
        raise outcome.at_restart(Anomaly("extra", summary))
    if run.ending == "silent":
        anomaly = Anomaly("hung", "the restart went silent", [*run.stacks])
    else:
        kind = "crashed" if run.status < 0 else "raised"
        anomaly = Anomaly(kind, f"the restart failed: {run.exit_text()}")
    violation = outcome.violation(anomaly)
    violation.evidence.output = run.output
    violation.evidence.exception = run.exception if anomaly.kind == "raised" else ""
    raise violation


@job_law("job.progress", KILLS, needs=["job.restart"])
def progress(subject: TrainingJob, case: Kills) -> None:
    """A restart goes on from a recent save, and does at most checkpoint_every steps again."""
    restart.check(subject, case)
    outcome, limit = subject.outcome(case), subject.options.checkpoint_every
    saves, killed = subject.run_cache.saves(case), outcome.runs[0].leading
    redone = len({each.step for each in killed[outcome.origin.batches :]})
    if limit and redone > limit:
        summary = f"did {counted(redone, 'step')} again, with checkpoint_every={limit}"
        raise outcome.at_restart(Anomaly("redone", summary))
    is_last = case.calls[0] >= len(outcome.reference.leading)
    # A small job may end before its first checkpoint, though a larger one was seen to resume.
    has_resumed = repr(case.params) in subject.shared.resuming and not subject.sabotaged
    # A restart that has later data on the initial weights is for job.weights to fail.
    starts_over = not (outcome.origin.batches or outcome.skips_first_batches)
    if is_last and saves.calls and starts_over and not has_resumed:
        summary = f"did all {counted(redone, 'step')} again: it does not resume"
        raise outcome.at_restart(Anomaly("redone", summary, _how_to_resume(subject, case)))
    # A save may take many steps to finish, so a restart is held only to an earlier restart.
    done = [call for call in saves.calls if call < case.calls[0]]
    if saves.are_read and len(done) > 2 and outcome.origin.batches:
        earlier = subject.outcome(replace(case, calls=[done[-3] + 1], cold=False))
        if earlier.origin.batches >= subject.outcome(case).origin.batches:
            summary = f"did {counted(redone, 'step')} again: it passed over two newer checkpoints"
            raise outcome.at_restart(Anomaly("redone", summary))


def _how_to_resume(subject: TrainingJob, case: Kills) -> list[str]:
    saves, options = subject.run_cache.saves(case), subject.options
    written = ", ".join(sorted(saves.changed_by(saves.calls[-1]))[:4]) or "its folder"
    lines = [f"The restart began from nothing, though the job had written {written}."]
    if options.command and not options.on_restart:
        lines.append(
            "If the script needs other words to resume, give them: --set on_restart='--resume "
            "{checkpoint}'. Option checkpoints is a glob that says which files those are."
        )
    elif options.command:
        globs = options.checkpoints or ", ".join(saves.checkpoint_globs)
        lines.append(f"Check option on_restart, and that checkpoints are named like {globs}.")
    return lines


@job_law("job.weights", KILLS, needs=["job.restart"])
def weights(subject: TrainingJob, case: Kills) -> None:
    """A restart begins with the weights, the optimizer's state and the learning rate that the
    killed run had at one and the same update."""
    if not (subject.reference(case).shows_weights or subject.options.result):
        raise subject.does_not_apply(
            "the job's model cannot be seen, so a checkpoint with stale weights goes unnoticed. "
            "Name the files of its final model with --set result=GLOB"
        )
    restart.check(subject, case)
    if subject.reference(case).shows_weights:
        weight_checks.require_same_start(subject, case)
    if subject.options.result:
        weight_checks.require_same_result(subject, case)


@job_law("job.once", KILLS, needs=["job.restart"], main=True)
def once(subject: TrainingJob, case: Kills) -> None:
    """After a restart, each record has been learnt from as often as in the uninterrupted run."""
    restart.check(subject, case)
    outcome = subject.outcome(case)
    if outcome.has_split_replicas:
        raise outcome.at_restart(split_replicas(subject.options.replicas))
    record_checks.require_same_records(subject, case)


@job_law("job.order", KILLS, needs=ONCE)
def order(subject: TrainingJob, case: Kills) -> None:
    """After a restart, records come in the batches and the order of the uninterrupted run."""
    if subject.options.order == "any":
        raise TurnedOff("option order is any")
    once.check(subject, case)
    outcome = subject.outcome(case)
    if comparisons.first_other_batch(outcome.expected, outcome.got):
        subject.require_repeatable(case, Agreement.ORDER, for_certain=True)
        how = (
            "If a restart may shuffle anew, --set order=any. A run that was restarted then cannot "
            "be reproduced by one that was not."
        )
        raise outcome.at_first_difference(Anomaly("reordered", "reordered records", [how]))


@job_law("job.chain", cases(kill_points.three_kills, 0.1), needs=ONCE, after=EXACTNESS)
def chain(subject: TrainingJob, case: Kills) -> None:
    """What holds after one kill holds after three."""
    _as_after_one_kill(subject, case)


@job_law("job.state", KILLS, needs=["job.restart"])
def state(subject: TrainingJob, case: Kills) -> None:
    """Where the records agree with the uninterrupted run, so does the logged state."""
    logged = subject.reference(case).logged
    if all(batch.state is None for own in logged.values() for batch in own):
        raise subject.does_not_apply("the job logs no state: pass state=loss to feedcheck.log")
    restart.check(subject, case)
    outcome = subject.outcome(case)
    pairs = [*comparisons.agreeing_batches(outcome.expected, outcome.got)]
    for rank, expected, got in pairs:
        if not comparisons.is_close(expected.state, got.state, subject.options.tolerance):
            subject.require_repeatable(case, Agreement.STATE, for_certain=True)
            shown = [shortened(repr(each.state), 300) for each in (expected, got)]
            details = [f"uninterrupted:  {shown[0]}", f"restarted:      {shown[1]}"]
            anomaly = Anomaly("changed", f"the state differs in step {got.step}", details)
            raise outcome.violation(anomaly, got, "its state differs", rank)
    first = min(outcome.expected)
    if sum(rank == first for rank, _, _ in pairs) <= outcome.origin.batches:
        raise SetAside("the restart has no batch of the uninterrupted run")


@job_law("job.torn", cases(kill_points.torn_saves, share=0.2), needs=ONCE, after=EXACTNESS)
def torn(subject: TrainingJob, case: Kills) -> None:
    """What holds after a kill holds after one that comes while a checkpoint is being written."""
    try:
        _as_after_one_kill(subject, case)
        _require_the_earlier_checkpoint(subject, case)
    except Violation as violation:
        if case.alone is None:
            violation.evidence.details.insert(0, subject.run_cache.saves(case).describe_tear(case))
        raise


@_opt_in("preempt", kill_points.preemptions)
def preempt(subject: TrainingJob, case: Kills) -> None:
    """What holds after a kill holds after SIGTERM, SIGINT or an exception in the training step."""
    _as_after_one_kill(subject, case)
    _require_the_earlier_checkpoint(subject, case)


@_opt_in("rescale", kill_points.other_sizes)
def rescale(subject: TrainingJob, case: Kills) -> None:
    """Each record is learnt from as often when the restart has another number of ranks."""
    restart.check(subject, case)
    outcome = subject.outcome(case)
    if len(outcome.runs[-1].batches) not in (0, case.ranks):
        raise SetAside("the restart has other ranks than were asked for. A launcher needs {ranks}")
    if outcome.origin.mismatch == "weights" and not outcome.reference.logged:
        raise SetAside("sharded weights cannot be compared on other ranks. Call feedcheck.log")
    once.check(subject, case)


def _as_after_one_kill(subject: TrainingJob, case: Kills) -> None:
    once.check(subject, case)
    for other in (weights, order, state):
        if subject.holds(other.id, case):
            with contextlib.suppress(SetAside, Skip):
                other.check(subject, case)


def _require_the_earlier_checkpoint(subject: TrainingJob, case: Kills) -> None:
    """A job that starts over loses no record, but it loses all its work in silence."""
    outcome = subject.outcome(case)
    # A job may remove its checkpoints once it has finished.
    if outcome.origin.batches or case.calls[0] >= len(outcome.reference.leading):
        return
    before = subject.outcome(replace(case.uninterrupted(), calls=case.calls))
    subject.outcome(case)
    if before.origin.batches:
        details = ["After SIGKILL in that batch, the job goes on from its earlier checkpoint."]
        summary = "the restart began from nothing: the earlier checkpoint is lost"
        raise outcome.at_restart(Anomaly("redone", summary, details))
