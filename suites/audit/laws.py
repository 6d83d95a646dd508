"""The audit laws about the log's completeness, the restarts and the mix of sources."""

from feedcheck.core import CannotJudge, Skip, TurnedOff, Violation, law
from feedcheck.core.phrases import counted, shortened
from feedcheck.suites.audit import mix as sources
from feedcheck.suites.audit.attempts import Attempt
from feedcheck.suites.audit.cases import WHOLE_LOG
from feedcheck.suites.audit.redone import ids_in
from feedcheck.suites.audit.restarts import FAULTS
from feedcheck.suites.audit.subject import AuditSubject
from feedcheck.toolkit import Cell, Row

_SHOWN = 10
_ANY_ORDER = (
    "If a restart may reshuffle the data, --set order=any. Then only a whole epoch can show that "
    "the restart lost no data."
)
# A share that is off by this fraction of itself never passes, even if chance could explain it.
_CLEARLY_OFF = 0.2


@law("audit.log", WHOLE_LOG)
def log(subject: AuditSubject, case: None) -> None:
    """The log has every rank's batch for every step that the model was trained on."""
    run = subject.run
    missing = [str(gap) for gap in subject.gaps if not gap.is_ordinary]
    missing += [f"{path} has no rows: {cause}" for path, cause in run.log.unwritten.items()]
    if missing:
        more = [f"and {len(missing) - _SHOWN:,} more"] if missing[_SHOWN:] else []
        advice = (
            "Copy every node's files into the folder. A rank that reads no data, such as a middle "
            "stage of pipeline parallelism, must log an empty list in each step."
        )
        if run.log.unwritten or any(file.stopped for file in run.log.files):
            advice = "Fix the cause before the next restart. The other laws check what was logged."
        lines = [f"  {line}" for line in missing[:_SHOWN] + more]
        raise CannotJudge("\n".join(["the log is incomplete. It lacks:", *lines, advice]))
    if not run.has_its_start:
        subject.not_reached(f"the steps before {run.chain[0].first:,}, where the log begins")


@law("audit.order", WHOLE_LOG)
def order(subject: AuditSubject, case: None) -> None:
    """A step that is redone after a restart has the same records as before."""
    if subject.options.order == "any":
        raise TurnedOff("order=any allows a redone step to have other records")
    if not subject.redone:
        raise Skip("no restart redid a step, so there are no steps to compare")
    for pair in subject.redone:
        if not pair.difference:
            continue
        step, rank = pair.difference
        rows = []
        for label, attempt in (("before", pair.earlier), ("restarted", pair.later)):
            ids = shortened(str(ids_in(subject.run, attempt, step, rank)), 80)
            rows.append(Row(f"{label}, step {step}", [Cell(ids, "changed")]))
        summary = f"step {step} has other {subject.run.noun}s on rank {rank} after the restart"
        details = [f"The restart's log is {pair.later.files[rank].path}", _ANY_ORDER]
        raise Violation("changed", summary, details, [] if subject.run.log.has_tokens else rows)


@law("audit.restarts", WHOLE_LOG, main=True)
def restarts(subject: AuditSubject, case: None) -> None:
    """Each restart continues the data from where the restored model left off."""
    verdicts = subject.judge_restarts()
    _note_new_starts(subject)
    failed = {attempt: each for attempt, each in verdicts.items() if each.verdict in FAULTS}
    if failed:
        attempt, first = next(iter(failed.items()))
        summary = f"{first.verdict} at {_named(attempt)}"
        if len(failed) > 1:
            summary += f", and {len(failed) - 1:,} more failed"
        details = [f"{_named(attempt)}: {each.why}" for attempt, each in [*failed.items()][:_SHOWN]]
        if first.verdict == "other data":
            details.append(_ANY_ORDER)
        if first.verdict == "repeated data":
            details += _if_a_new_epoch(subject, attempt)
        raise Violation(FAULTS[first.verdict], summary, details)
    if open_ := [attempt for attempt, each in verdicts.items() if each.verdict == "not judged"]:
        heading = f"{len(open_):,} of {counted(len(verdicts), 'restart')} could not be judged."
        first_open = f"{_named(open_[0])}: {verdicts[open_[0]].why}."
        raise CannotJudge("\n".join([heading, first_open, *_what_would_settle(subject, open_)]))


@law("audit.mix", WHOLE_LOG)
def mix(subject: AuditSubject, case: None) -> None:
    """Each source has its share of the rows, in the whole run and between any two restarts."""
    run, wanted = subject.run, subject.wanted_mix
    if not wanted:
        raise TurnedOff("no mix of sources was declared, as in --set mix=web:0.7,code:0.3")
    samples = sources.samples(run, wanted)
    labelled = next(iter(samples[None].values())).total if samples else 0
    if labelled < (rows := run.db.value("SELECT sum(size) FROM timeline")) or not labelled:
        advice = "Pass source= to every call of feedcheck.log or log_tokens."
        if run.is_recorded:
            advice = "`record` cannot see sources, so the job must call feedcheck.log with source=."
        raise CannotJudge(f"only {labelled:,} of the log's {rows:,} rows have a source. {advice}")
    if unknown := [name for name in samples[None] if name not in wanted]:
        raise CannotJudge(
            f"the log has sources that option mix does not name: {shortened(str(unknown), 200)}. "
            "Give each its share, which may be 0."
        )
    for number, own in samples.items():
        tests = len(samples) * len(wanted)
        if off := [name for name in wanted if own[name].is_off(wanted[name], tests)]:
            name = min(off, key=lambda name: own[name].share - wanted[name])
            where = "the whole run" if number is None else _steps_of(run.attempts[number])
            details = [f"{n}: {own[n].share:.1%}, and should be {wanted[n]:.1%}" for n in wanted]
            summary = f"{name} has {own[name].share:.1%} of the rows in {where}"
            raise Violation("changed", summary, details, cause="" if number is None else "restart")
    for name, sample in samples[None].items():
        if not sample.is_near(wanted[name], _CLEARLY_OFF):
            raise CannotJudge(
                f"{name} has {sample.share:.1%} of the rows, and should have {wanted[name]:.1%}. "
                f"With only {sample.total:,} rows that may be chance. Audit a longer run."
            )
    short = [
        own
        for own in samples.values()
        if not all(own[name].is_near(wanted[name], _CLEARLY_OFF) for name in wanted)
    ]
    if short:
        attempts = counted(len(short), "attempt")
        subject.not_reached(f"the sources' shares in {attempts} with too few rows to tell")


def _if_a_new_epoch(subject: AuditSubject, attempt: Attempt) -> list[str]:
    """Return how to show that a restart's repeats are a new epoch, if they could be one."""
    run = subject.run
    # A redone step with other data is a fault wherever the epochs begin.
    has_differed = any(pair.later is attempt and pair.difference for pair in subject.redone)
    if run.log.has_epochs or has_differed:
        return []
    if not run.is_recorded:
        return ["If a new epoch began exactly there, pass the epoch to feedcheck.log."]
    if subject.options.records:
        return []
    return ["If a new epoch began exactly there, give an epoch's size with --set records=N."]


def _named(attempt: Attempt) -> str:
    if attempt.is_unplaced:
        return f"restart {attempt.number}"
    return f"restart {attempt.number} (step {attempt.first:,})"


def _steps_of(attempt: Attempt) -> str:
    return f"steps {attempt.first:,} to {int(min(attempt.last, attempt.void_from - 1)):,}"


def _note_new_starts(subject: AuditSubject) -> None:
    run = subject.run
    root = run.chain[0]
    if root.number and not root.leader.weights:
        subject.note(
            "start",
            f"{_named(root)} went back to the first step and threw away "
            f"{counted(run.thrown_away(root), 'step')}. If it kept the old weights, the model was "
            "trained on that data twice. Run the job under `feedcheck record` to find out",
        )
    for attempt in run.chain:
        if attempt.has_unknown_weights and not attempt.is_unplaced:
            subject.not_reached(
                f"whether {_named(attempt)} loaded a checkpoint, because its weights match no save"
            )


def _what_would_settle(subject: AuditSubject, attempts: list[Attempt]) -> list[str]:
    options, lines = subject.options, []
    if any(attempt.has_lost_its_weights for attempt in attempts):
        return ["Did the restart load the weights? `feedcheck certify job` tests that."]
    if any(attempt.is_unplaced for attempt in attempts):
        lines.append(
            "If the restart began a new model, move the older files out of the folder. If `record` "
            "missed the save, pass --checkpoints FOLDER, or call feedcheck.log with the job's step."
        )
    if all(attempt.is_unplaced for attempt in attempts):
        return lines
    if not any(attempt.is_kept for attempt in attempts):
        return [*lines, "The model kept no step of that attempt, so you can remove its log files."]
    lines.append("Any of these would settle it:")
    lines.append("  --against FOLDER, the log of an uninterrupted run or of the loader alone")
    if options.sampling != "replacement":
        lines.append("  --set records=N --set finished=true, once the run has ended its epoch")
        numbered = "" if subject.run.is_recorded else ", and has epoch numbers"
        lines.append(f"  a log that continues through another epoch{numbered}")
    lines.append("A restart is also confirmed if the job logged a step after its last save.")
    return lines
