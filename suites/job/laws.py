"""The laws of `job`. The oracle is a run that nobody kills."""

import contextlib
import math
from collections import Counter
from collections.abc import Callable
from typing import Any

from feedcheck.core import Host, Law, SetAside, Skip, Violation, law
from feedcheck.suites.job import kill_points
from feedcheck.suites.job import lives as logs
from feedcheck.suites.job.cases import Kills, Options
from feedcheck.suites.job.lives import Agreement, Rows
from feedcheck.suites.job.subject import TrainingJob, ending_of
from feedcheck.suites.job.timeline import timeline
from feedcheck.toolkit import (
    Anomaly,
    Id,
    counted,
    each_record_once,
    rank_environment,
    shortened,
)
from feedcheck.training_log.reader import LoggedRow

RUNS = kill_points.cases(kill_points.whole_run, share=0.05)
KILLS = kill_points.cases(kill_points.single_kills, share=0.3)
ONCE, EXACTNESS = ["job.once"], ["job.order", "job.state"]


def _own_process(options: Options) -> list[Host]:
    """One in which no other contract computes, since a fork of that could hang."""
    ranks = rank_environment(0, options.ranks) if options.ranks > 1 and not options.command else {}
    return [Host(environment={"FEEDCHECK_FORKS": "1", **ranks}, one_process=True)]


def _law(id: str, cases: Any, **more: Any) -> Callable[[Callable[[Any, Any], None]], Law]:
    return law(id, cases, hosts=_own_process, **more)


def _opt_in(name: str, places: kill_points.Places) -> Callable[[Callable[[Any, Any], None]], Law]:
    def off(options: Options) -> str:
        return "" if name in options.also else f"opt-in: turn it on with --set also={name}"

    cases = kill_points.cases(places, share=0.2)
    return _law(f"job.{name}", cases, needs=ONCE, after=EXACTNESS, off=off)


@_law("job.repeatable", RUNS)
def repeatable(subject: TrainingJob, case: Kills) -> None:
    """Two uninterrupted runs log the same."""
    subject.require_repeatable(case, Agreement.STATE, for_certain=False)


@_law("job.epochs", RUNS, off=lambda o: "" if o.epochs else "turn it on with --set epochs=N")
def epochs(subject: TrainingJob, case: Kills) -> None:
    """An uninterrupted run has every record once for each epoch."""
    options, life = subject.options, subject.reference(case)
    if not options.epochs:
        raise SetAside("it needs the number of epochs: --set epochs=N")
    rows = {rank: own * 2 for rank, own in life.rows.items()} if subject.sabotaged else life.rows
    seen: list[Id] = [*dict.fromkeys(logs.ids_of(rows))]
    records: list[Id] = [*(case.records or ())]
    if {*seen}.isdisjoint(records):
        subject.not_reached("a record that no epoch has, since the job has ids of its own")
        records = seen
    allowed = _remainder(subject, life.rows, options.epochs)
    if anomaly := each_record_once([logs.as_take(rows)], records * options.epochs, *allowed):
        verb, value = ("dropped", "drop") if anomaly.kind == "lost" else ("padded", "pad")
        how = [f"If each epoch's last batch is {verb} on purpose, --set remainder={value}."]
        details = [*_tally(anomaly, records * options.epochs, rows), *how * (not any(allowed))]
        raise Violation(anomaly.kind, anomaly.summary, details, timeline(life, [], 0, None))


@_law("job.restart", KILLS)
def restart(subject: TrainingJob, case: Kills) -> None:
    """A killed job starts again and ends."""
    life = subject.lives(case)[-1]
    if life.ending == "finished":
        return
    if life.ending == "silent":
        kind, summary = "hung", "the restart went silent"
    else:
        kind, summary = "crashed" if life.status < 0 else "raised", ending_of(life)
        summary = f"the restart failed: {summary}"
    violation = _violation(subject, case, Anomaly(kind, summary))
    violation.evidence.output = life.output
    violation.evidence.exception = life.exception if kind == "raised" else ""
    raise violation


@_law("job.progress", KILLS, needs=["job.restart"])
def progress(subject: TrainingJob, case: Kills) -> None:
    """A restart does at most checkpoint_every steps again, and never all of a whole run."""
    restart.check(subject, case)
    (killed, *_, restarted), limit = subject.lives(case), subject.options.checkpoint_every
    steps = {row.step for row in killed.leading}
    redone = sum(step >= restarted.first_step for step in steps)
    is_last = len(killed.leading) >= len(subject.reference(case).leading)
    if limit and redone > limit:
        summary = f"did {counted(redone, 'step')} again, with checkpoint_every={limit}"
    elif not limit and is_last and redone == len(steps) > 1:
        summary = f"did all {counted(redone, 'step')} again: it does not resume"
    else:
        return
    culprit = restarted.leading[0]
    raise _violation(subject, case, Anomaly("redone", summary), culprit, "the restart begins here")


@_law("job.once", KILLS, needs=["job.restart"])
def once(subject: TrainingJob, case: Kills) -> None:
    """After a restart, each record has been learnt from as often as in the uninterrupted run."""
    options, expected = subject.options, subject.reference(case).rows
    subject.require_repeatable(case, Agreement.RECORDS, for_certain=False)
    restart.check(subject, case)
    got, wanted = subject.learnt(case), logs.ids_of(expected)
    # In another order, or on other ranks, it is other records that an epoch's end cuts off.
    is_free = case.ranks or options.order == "any" or subject.repeats(case) < Agreement.ORDER
    times = max(Counter(wanted).values())
    allowed = max(_remainder(subject, got if case.ranks > options.ranks else expected, times))
    allowed *= bool(is_free)
    anomaly = each_record_once([logs.as_take(got)], wanted, allowed, allowed)
    if len(new := {*logs.ids_of(got)} - {*wanted}) > allowed:
        kind, summary = ("changed", "content differs") if anomaly else ("extra", "records too many")
        summary += f": {counted(len(new), 'id')} that the uninterrupted run never has"
        anomaly = Anomaly(kind, summary, records=dict.fromkeys(new, "changed"))
    if anomaly:
        if Counter(wanted) != Counter(dict.fromkeys(case.records or wanted, times)):
            subject.require_repeatable(case, Agreement.RECORDS, for_certain=True)
        if anomaly.kind == "lost" and (
            again := each_record_once([logs.as_take(got)], wanted, math.inf)
        ):
            anomaly.summary += f" and {again.summary}"
            anomaly.records |= again.records
        anomaly.details += _tally(anomaly, wanted, got)
        raise _at_first_difference(subject, case, anomaly, got)


@_law("job.order", KILLS, needs=ONCE, off=lambda o: "option order is any" * (o.order == "any"))
def order(subject: TrainingJob, case: Kills) -> None:
    """After a restart, records come in the batches and the order of the uninterrupted run."""
    subject.require_repeatable(case, Agreement.ORDER, for_certain=False)
    once.check(subject, case)
    if logs.first_other_batch(subject.reference(case).rows, got := subject.learnt(case)):
        subject.require_repeatable(case, Agreement.ORDER, for_certain=True)
        how = "If a restart may shuffle anew, --set order=any."
        anomaly = Anomaly("reordered", "reordered records", [how])
        raise _at_first_difference(subject, case, anomaly, got)


@_law("job.chain", kill_points.cases(kill_points.three_kills, 0.1), needs=ONCE, after=EXACTNESS)
def chain(subject: TrainingJob, case: Kills) -> None:
    """What holds after one kill holds after three."""
    _as_after_one_kill(subject, case)


@_law("job.state", KILLS, needs=["job.restart"])
def state(subject: TrainingJob, case: Kills) -> None:
    """Where the records agree with the uninterrupted run, so does the logged state."""
    reference = subject.reference(case)
    if all(row.state is None for rows in reference.rows.values() for row in rows):
        raise subject.does_not_apply("the job logs no state: pass state=loss to feedcheck.log")
    subject.require_repeatable(case, Agreement.STATE, for_certain=False)
    restart.check(subject, case)
    pairs = [*logs.agreeing_rows(reference.rows, subject.learnt(case))]
    for rank, expected, got in pairs:
        if not logs.is_close(expected.state, got.state, subject.options.tolerance):
            subject.require_repeatable(case, Agreement.STATE, for_certain=True)
            shown = [shortened(repr(row.state), 300) for row in (expected, got)]
            details = [f"uninterrupted:  {shown[0]}", f"restarted:      {shown[1]}"]
            anomaly = Anomaly("changed", f"the state differs in step {got.step}", details)
            raise _violation(subject, case, anomaly, got, "its state differs", rank)
    if all(got.step < subject.lives(case)[-1].first_step for _, _, got in pairs):
        raise SetAside("the restart has no batch of the uninterrupted run")


@_opt_in("torn", kill_points.torn_saves)
def torn(subject: TrainingJob, case: Kills) -> None:
    """What holds after a kill holds after one that comes while a checkpoint is being written."""
    _as_after_one_kill(subject, case)


@_opt_in("preempt", kill_points.preemptions)
def preempt(subject: TrainingJob, case: Kills) -> None:
    """What holds after a kill holds after SIGTERM, whatever the job's exit code."""
    _as_after_one_kill(subject, case)


@_opt_in("rescale", kill_points.other_sizes)
def rescale(subject: TrainingJob, case: Kills) -> None:
    """Each record is learnt from as often when the restart has another number of ranks."""
    if len(subject.reference(case).rows) < 2:
        raise SetAside("only one rank logs")
    once.check(subject, case)
    if len(subject.lives(case)[-1].rows) not in (0, case.ranks):
        raise SetAside("the restart has other ranks than were asked for. A launcher needs {ranks}")


def _as_after_one_kill(subject: TrainingJob, case: Kills) -> None:
    once.check(subject, case)
    for other in (order, state):
        if other.off(subject.options) or not subject.holds(other.id, case):
            continue
        with contextlib.suppress(SetAside, Skip):
            other.check(subject, case)


def _remainder(subject: TrainingJob, rows: Rows, epochs: int) -> tuple[int, int]:
    """How many records may be lost, and how many repeated."""
    most, remainder = max(logs.widest_step(rows) - 1, 0) * epochs, subject.options.remainder
    return most * (remainder == "drop"), most * (remainder == "pad")


def _tally(anomaly: Anomaly, wanted: list[Id], got: Rows) -> list[str]:
    due, came = Counter(wanted), Counter(logs.ids_of(got))
    lines = [
        f"record {id!r:.60} is learnt from {counted(came[id], 'time')}, not {due[id]}"
        for id in [*anomaly.records][:4]
    ]
    return [*lines, *[f"and {len(anomaly.records) - 4:,} more"] * (len(anomaly.records) > 4)]


def _at_first_difference(
    subject: TrainingJob, case: Kills, anomaly: Anomaly, got: Rows
) -> Violation:
    expected = subject.reference(case).rows
    index, rank = logs.first_other_batch(expected, got) or (0, 0)
    for rows, note in ((got, "the first difference"), (expected, "this is never learnt from")):
        if index < len(own := rows.get(rank, [])):
            return _violation(subject, case, anomaly, own[index], note, rank)
    return _violation(subject, case, anomaly)


def _violation(
    subject: TrainingJob,
    case: Kills,
    anomaly: Anomaly,
    culprit: LoggedRow | None = None,
    note: str = "",
    rank: int | None = None,
) -> Violation:
    reference = subject.reference(case)
    rank = min(reference.rows) if rank is None else rank
    rows = timeline(reference, subject.lives(case), rank, culprit, note)
    return Violation(anomaly.kind, anomaly.summary, anomaly.details, rows)
