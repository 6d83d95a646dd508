"""The laws about each epoch's records: `audit.once` and `audit.cover`."""

from feedcheck.core import CannotJudge, Skip, TurnedOff, Violation, law
from feedcheck.core.phrases import counted, shortened
from feedcheck.suites.audit.cases import WHOLE_LOG
from feedcheck.suites.audit.logged_epochs import LoggedEpoch
from feedcheck.suites.audit.subject import AuditSubject

_SHOWN = 4
_INFERRED = "a new epoch begins where the data begins to repeat"
_REPLACEMENT = (
    "If records are drawn with replacement, --set sampling=replacement. Then no repeated or "
    "missing record is a fault."
)
_NOT_RECORDS = (
    "Evaluation must not call feedcheck.log. Pass an id of several parts as a tuple, and use "
    "log_tokens where packing spreads a document over several rows."
)
_PADDED = (
    "If the last batch is padded on purpose, --set remainder=pad. Then less than a step of each "
    "epoch may repeat, for any reason."
)
# A corpus may have duplicate rows, but not this share of all its distinct rows.
_TOO_MANY_TWICE = 0.4
_SAME_BATCH = """
WITH alike AS (
    SELECT step, list(rank ORDER BY rank) ranks FROM done WHERE is_kept AND counts AND size > 0
    GROUP BY step, digest HAVING count(*) > 1
)
SELECT ranks, count(*), min(step), max(step) FROM alike GROUP BY ranks ORDER BY 2 DESC, 1 LIMIT 1
"""
_TWICE = """
SELECT epoch, count(*), count(*) FILTER (times > 1), min(last_step) FILTER (times > 1)
FROM (SELECT epoch, count(*) times, max(step) last_step FROM {table} WHERE step <= {until}
    GROUP BY epoch, id)
GROUP BY epoch ORDER BY epoch
"""
_MOST_ROWS_HAVE_COME = """
SELECT quantile_disc(first_step, 0.9) FROM (SELECT min(step) first_step FROM ids GROUP BY id)
"""


@law("audit.once", WHOLE_LOG, main=True)
def once(subject: AuditSubject, case: None) -> None:
    """The model is not trained on any record twice in one epoch."""
    run = subject.run
    if run.disagreement:
        step, ranks = run.disagreement
        raise Violation(
            "changed",
            f"the ranks do not read in groups of {subject.options.replicas}",
            [f"In step {step:,}, one batch was read only by {_ranks(ranks)}."],
        )
    _require_no_replacement(subject)
    epochs = subject.epochs
    if epochs.known < 2:
        raise CannotJudge("the log has fewer than two different ids. Log each record's own id.")
    if run.log.has_tokens:
        _once_for_tokens(subject)
    for epoch in epochs.all:
        if epochs.are_inferred and (epochs.has_repeated(epoch) or epochs.has_lost(epoch)):
            raise _too_soon(subject, epoch)
        if epochs.has_repeated(epoch):
            summary = f"repeated {epochs.repeats_in_words(epoch)} in epoch {epoch.number}"
            raise _repeated(subject, epoch, summary)
    if padded := [epoch.repeated for epoch in epochs.all if epoch.repeated]:
        subject.note("pad", f"an epoch is padded with up to {counted(max(padded), run.noun)}")
    if not run.log.has_epochs:
        _note_assumed_epochs(subject)


@law("audit.cover", WHOLE_LOG)
def cover(subject: AuditSubject, case: None) -> None:
    """Each finished epoch has every record that any epoch has."""
    _require_no_replacement(subject)
    run, epochs, options = subject.run, subject.epochs, subject.options
    if not run.log.has_epochs and not options.records:
        reason = "the size of an epoch is not known. To look for missing records, --set records=N"
        if not run.is_recorded:
            reason += ", or pass the epoch to feedcheck.log"
        raise Skip(reason, unavailable=True)
    if epochs.are_repacked and not options.records:
        raise Skip("each epoch packs its text into different rows, so rows cannot be compared")
    finished = [epoch for epoch in epochs.all if epoch.is_finished]
    if not finished:
        raise Skip("the log has no complete epoch in which to look for missing records")
    if not options.records and len(epochs.all) == 1:
        raise Skip("the log has one epoch. To look for missing records, --set records=N")
    for epoch in finished:
        if epochs.has_lost(epoch):
            raise _lost(subject, epoch)
    may_be_several = run.log.has_tokens and not (run.log.has_epochs or epochs.are_inferred)
    if may_be_several and finished[0].size >= options.records + run.widest_step:
        raise CannotJudge(
            f"the log has {finished[0].size:,} rows, and option records is "
            f"{options.records:,}. If the run has several epochs, {_number_epochs(subject)}."
        )
    unclear = [epoch for epoch in finished if epoch.unlogged and epoch.lost >= epoch.widest_step]
    if unclear == finished:
        raise CannotJudge("every epoch has a gap in the log, so missing records cannot be found.")
    if dropped := [epoch.lost for epoch in finished if epoch.lost and not epoch.unlogged]:
        subject.note("drop", f"an epoch drops up to {counted(max(dropped), run.noun)}")
    if unclear:
        subject.not_reached(f"{counted(len(unclear), 'epoch')} with a gap in the log")
    if not epochs.all[-1].is_finished and epochs.all[-1].lost:
        last = epochs.all[-1].number
        subject.not_reached(f"records missing from epoch {last}, because it may not have ended")
    if not options.records:
        subject.not_reached(
            "a record that is missing from every epoch, because option records is not set"
        )


def _require_no_replacement(subject: AuditSubject) -> None:
    if subject.options.sampling == "replacement":
        raise TurnedOff("sampling=replacement allows records to be repeated and left out")


def _number_epochs(subject: AuditSubject) -> str:
    """Return the advice on how to get epoch numbers into a log that was made like this one."""
    function = "feedcheck.log_tokens" if subject.run.log.has_tokens else "feedcheck.log"
    if subject.run.is_recorded:
        return f"the job must call {function} with epoch=, because `record` cannot see epochs"
    return f"pass the epoch to {function}"


def _note_assumed_epochs(subject: AuditSubject) -> None:
    """Say how a log without epoch numbers was divided into epochs, and what that leaves open."""
    epochs, noun = subject.epochs, subject.run.noun
    repeats = sum(epoch.size for epoch in epochs.all) - epochs.known
    assumed = "the run is one epoch"
    if epochs.all[1:]:
        assumed = _INFERRED
        subject.not_reached(
            f"whether the repeats from step {epochs.all[-1].first:,} on are a new epoch or a fault"
        )
    elif repeats:
        subject.not_reached(f"{counted(repeats, 'repeat')} that may be duplicates or a new epoch")
    else:
        assumed += f". No {noun} came twice"
    subject.note("epochs", f"the log has no epoch numbers, so audit assumed that {assumed}")


def _once_for_tokens(subject: AuditSubject) -> None:
    """Fail if two ranks have the same batches, or if a large share of rows or text repeats."""
    run = subject.run
    if same := _same_batches(subject):
        raise Violation("repeated", "several ranks read the same rows", same, cause="same-batches")
    until, tables = run.chain[-1].last, {"ids": "rows", "windows": "text"}
    if not run.log.has_epochs:
        if not run.has_its_start or subject.epochs.are_inferred:
            return
        # A later epoch repeats the rows, or packs the same text into new rows. Without epoch
        # numbers, only whole rows are counted, and only until most rows have been seen.
        until, tables = run.db.value(_MOST_ROWS_HAVE_COME), {"ids": "rows"}
    for table, what in tables.items():
        query = _TWICE.format(table=table, until=until)
        for epoch, different, twice, step in run.db.run(query):
            if twice > max(_TOO_MANY_TWICE * different, 2 * run.widest_step):
                summary = f"{twice / different:.0%} of the {what} came twice in epoch {epoch}"
                details = [f"The repeats begin by step {step:,}."]
                restart = run.restart_before(step, run.chain[0].first)
                details += [*restart, _REPLACEMENT]
                raise Violation("repeated", summary, details, cause="restart" if restart else "")


def _same_batches(subject: AuditSubject) -> list[str]:
    """Return lines about ranks that have the same batch in nearly every step, if any do."""
    run = subject.run
    for ranks, steps, first, last in run.db.run(_SAME_BATCH):
        if steps >= 3 and steps > 0.9 * run.steps_in(first, last):
            return [
                f"From step {first:,} on, {_ranks(ranks)} have the same batches.",
                "If they share one model, as in tensor parallelism, --set "
                f"replicas={len(ranks) * subject.options.replicas}. They then count as one rank.",
            ]
    return []


def _repeated(subject: AuditSubject, epoch: LoggedEpoch, summary: str) -> Violation:
    """Return the failure for an epoch with repeats, with the cause that their place suggests."""
    run, epochs = subject.run, subject.epochs
    if run.log.has_tokens:
        expected = "option records is" if subject.options.records else "another epoch has"
        sizes = (
            f"The epoch has {epoch.size:,} rows, and {expected} {epoch.size - epoch.repeated:,}."
        )
        return Violation("repeated", summary, [sizes])
    found = epochs.repeats(epoch, _SHOWN)
    details = [f"record {_shown(id)} came in step {a} and in step {b}" for id, a, b in found]
    about_logging = [] if run.is_recorded else [_NOT_RECORDS]
    is_late = run.log.has_epochs and epoch.repeated >= epoch.widest_step
    if restart := run.restart_before(found[0][2], found[0][1] + 1):
        cause, hints = "restart", restart
    elif same := _same_batches(subject):
        cause, hints = "same-batches", same
    elif is_late and epochs.repeats_only_at_its_end(epoch):
        cause, hints = "late-epoch", ["Only the epoch's last step has repeats."]
    elif epoch.repeated < epoch.widest_step and subject.options.remainder != "pad":
        cause, hints = "padding", [_PADDED, *about_logging]
    else:
        cause, hints = "", [_REPLACEMENT, *about_logging]
    return Violation("repeated", summary, [*details, *hints], cause=cause)


def _too_soon(subject: AuditSubject, epoch: LoggedEpoch) -> Exception:
    """Return the exception for an inferred epoch whose records repeat before it is complete."""
    run = subject.run
    if not run.has_its_start or any(not gap.is_ordinary for gap in subject.gaps):
        return CannotJudge(
            "records repeat in a log that lacks some steps, which may be a new epoch. To settle "
            f"it, audit the whole log, or {_number_epochs(subject)}."
        )
    summary = "a record was repeated before all other records had been seen"
    assumed = f"The log has no epoch numbers, so audit assumed that {_INFERRED}."
    if subject.epochs.has_repeated(epoch):
        violation = _repeated(subject, epoch, summary)
        violation.evidence.details.append(assumed)
        return violation
    step = epoch.last + run.stride
    restart = run.restart_before(step, epoch.first)
    had = f"{epoch.different:,} of the {subject.epochs.known:,} different {run.noun}s in this log"
    if records := subject.options.records:
        had = f"{counted(records - epoch.lost, run.noun)}, and option records is {records:,}"
    details = [
        f"The {run.noun}s begin to repeat at step {step:,}. "
        f"Steps {epoch.first:,} to {epoch.last:,} had only {had}.",
        assumed,
        *(restart or [_REPLACEMENT]),
    ]
    return Violation("repeated", summary, details, cause="restart" if restart else "")


def _lost(subject: AuditSubject, epoch: LoggedEpoch) -> Violation:
    run, epochs, options = subject.run, subject.epochs, subject.options
    lost, details = epoch.lost - int(epoch.unlogged), []
    if options.records:
        has = counted(options.records - epoch.lost, run.noun)
        details.append(f"The epoch has {has}, and option records is {options.records:,}.")
    elif not run.log.has_tokens:
        names = ", ".join(map(_shown, epochs.missing(epoch, _SHOWN)))
        details.append(f"Other epochs have {names}{', ...' if epoch.lost > _SHOWN else ''}")
    restart = run.restart_before(epoch.last + run.stride, epoch.first)
    details += restart
    cause = "restart" if restart else ""
    if epoch.lost < epoch.widest_step and options.remainder != "drop":
        cause = cause or "last-batch"
        details.append(
            "If the last batch is dropped on purpose, --set remainder=drop. Then less than a step "
            "of each epoch may be lost, for any reason."
        )
    elif epoch.repeated and not restart:
        details.append(_REPLACEMENT)
    elif not epoch.repeated:
        details.append(
            "If data was added to the run, or batches are skipped on purpose, name the other laws "
            "with --law. Then missing records go unnoticed."
        )
    amount = f"{'at least ' if epoch.unlogged else ''}{counted(lost, run.noun)}"
    return Violation("lost", f"lost {amount} in epoch {epoch.number}", details, cause=cause)


def _ranks(ranks: list[int]) -> str:
    names = shortened(", ".join(map(str, ranks)), 80)
    return f"ranks {names}" if ranks[1:] else f"rank {names}"


def _shown(id: int | str) -> str:
    return shortened(repr(id), 60)
