"""The laws about the log itself, its restarts and its sources."""

from feedcheck.core import CannotJudge, Skip, TurnedOff, Violation, law
from feedcheck.suites.audit import mix as sources
from feedcheck.suites.audit.cases import WHOLE_LOG
from feedcheck.suites.audit.lineage import Life
from feedcheck.suites.audit.redone import ids_in
from feedcheck.suites.audit.restarts import FAULTS
from feedcheck.suites.audit.subject import AuditSubject
from feedcheck.toolkit import Cell, Row, counted, shortened

_SHOWN = 10
_ANY_ORDER = (
    "If a restart may shuffle anew, --set order=any. Then only a whole epoch can show that it lost "
    "no data."
)
# A share that is off by this part of itself is no pass, even if chance could explain it.
_CLEARLY_OFF = 0.2


@law("audit.log", WHOLE_LOG)
def log(subject: AuditSubject, case: None) -> None:
    """The log has every rank's part of every step that the model learnt from."""
    run = subject.run
    missing = [str(gap) for gap in subject.gaps if not gap.is_ordinary]
    missing += [f"{path} has no rows: {cause}" for path, cause in run.log.unwritten.items()]
    if missing:
        more = [f"and {len(missing) - _SHOWN:,} more"] if missing[_SHOWN:] else []
        advice = (
            "Copy every node's files into the folder. A rank that reads no data, as in a "
            "pipeline's middle, must log an empty list in each step."
        )
        if run.log.unwritten or any(file.stopped for file in run.log.files):
            advice = "Mend the cause before the next restart. The other laws judge what was logged."
        lines = [f"  {line}" for line in missing[:_SHOWN] + more]
        raise CannotJudge("\n".join(["the log is incomplete. It lacks:", *lines, advice]))
    if not run.has_its_start:
        subject.not_reached(f"what came before step {run.chain[0].first:,}, where the log begins")


@law("audit.order", WHOLE_LOG)
def order(subject: AuditSubject, case: None) -> None:
    """A step that is done again after a restart has the records that it had before."""
    if subject.options.order == "any":
        raise TurnedOff("option order is any")
    if not subject.redone:
        raise Skip("no step was done twice")
    for pair in subject.redone:
        if not pair.difference:
            continue
        step, rank = pair.difference
        rows = []
        for label, life in (("before", pair.earlier), ("restarted", pair.later)):
            ids = shortened(str(ids_in(subject.run, life, step, rank)), 80)
            rows.append(Row(f"{label}, step {step}", [Cell(ids, "changed")]))
        summary = f"step {step} has other {subject.run.noun}s on rank {rank}"
        details = [f"in {pair.later.files[rank].path}", _ANY_ORDER]
        raise Violation("changed", summary, details, [] if subject.run.log.has_tokens else rows)


@law("audit.restarts", WHOLE_LOG, main=True)
def restarts(subject: AuditSubject, case: None) -> None:
    """Each restart goes on with the data where the restored model left off."""
    verdicts = subject.judge_restarts()
    _note_new_starts(subject)
    failed = {life: each for life, each in verdicts.items() if each.verdict in FAULTS}
    if failed:
        life, first = next(iter(failed.items()))
        summary = f"{first.verdict} at {_named(life)}"
        if len(failed) > 1:
            summary += f", and {len(failed) - 1:,} more failed"
        details = [f"{_named(life)}: {each.why}" for life, each in [*failed.items()][:_SHOWN]]
        if first.verdict == "other data":
            details.append(_ANY_ORDER)
        if first.verdict == "repeated data" and not subject.run.log.has_epochs:
            details.append("If a new epoch began exactly there, log the epoch.")
        raise Violation(FAULTS[first.verdict], summary, details)
    if open_ := [life for life, each in verdicts.items() if each.verdict == "not judged"]:
        heading = f"{len(open_):,} of {counted(len(verdicts), 'restart')} could not be judged."
        first_open = f"{_named(open_[0])}: {verdicts[open_[0]].why}."
        raise CannotJudge("\n".join([heading, first_open, *_what_would_settle(subject, open_)]))


@law("audit.mix", WHOLE_LOG)
def mix(subject: AuditSubject, case: None) -> None:
    """Each source has its share of the rows, in the whole run and in each life."""
    run, wanted = subject.run, subject.wanted_mix
    if not wanted:
        raise TurnedOff("option mix is not set")
    samples = sources.samples(run, wanted)
    labelled = next(iter(samples[None].values())).total if samples else 0
    if labelled < (rows := run.db.value("SELECT sum(size) FROM timeline")) or not labelled:
        raise CannotJudge(
            f"only {labelled:,} of the log's {rows:,} rows have a source. Pass source= to every "
            "call of feedcheck.log or log_tokens."
        )
    if strangers := [name for name in samples[None] if name not in wanted]:
        raise CannotJudge(
            f"the log has sources that option mix does not name: {shortened(str(strangers), 200)}. "
            "Give each its share, which may be 0."
        )
    for number, own in samples.items():
        tests = len(samples) * len(wanted)
        if off := [name for name in wanted if own[name].is_off(wanted[name], tests)]:
            name = min(off, key=lambda name: own[name].share - wanted[name])
            where = "the whole run" if number is None else _steps_of(run.lives[number])
            details = [f"{n}: {own[n].share:.1%}, and should be {wanted[n]:.1%}" for n in wanted]
            summary = f"{name} has {own[name].share:.1%} of the rows in {where}"
            raise Violation("changed", summary, details)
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
        subject.not_reached(f"the shares in {len(short):,} of the lives, which are too short")


def _named(life: Life) -> str:
    if life.is_adrift:
        return f"restart {life.number}"
    return f"restart {life.number} (step {life.first:,})"


def _steps_of(life: Life) -> str:
    return f"steps {life.first:,} to {int(min(life.last, life.void_from - 1)):,}"


def _note_new_starts(subject: AuditSubject) -> None:
    run = subject.run
    root = run.chain[0]
    if root.number and not root.leader.weights:
        subject.note(
            "start",
            f"{_named(root)} went back to the first step and threw away "
            f"{counted(run.thrown_away(root), 'step')}. If it kept their weights, the model learnt "
            "from that data twice; a log of `feedcheck record` would tell",
        )
    for life in run.chain:
        if life.has_strange_weights and not life.is_adrift:
            subject.not_reached(f"whether {_named(life)} loaded the weights, which no save had")


def _what_would_settle(subject: AuditSubject, lives: list[Life]) -> list[str]:
    options, lines = subject.options, []
    if any(life.has_lost_its_weights for life in lives):
        return ["Did it load the weights? `feedcheck certify job` tests that on a small run."]
    if any(life.is_adrift for life in lives):
        lines.append(
            "If it began a new model, move the older files out of the folder. If `record` missed "
            "the save, pass --checkpoints FOLDER, or call feedcheck.log with the job's own step."
        )
    if all(life.is_adrift for life in lives):
        return lines
    if not any(life.is_kept for life in lives):
        return [*lines, "The model kept nothing of that life, so its files may leave the folder."]
    lines.append("Any of these would settle it:")
    lines.append("  --against FOLDER, the log of an uninterrupted run or of the loader alone")
    if options.sampling != "replacement":
        lines.append("  --set records=N --set finished=true, once the run has ended its epoch")
        lines.append("  a log that goes on through another epoch, with the epoch in its rows")
    lines.append("A restart is also confirmed if the job logged a step after its last save.")
    return lines
