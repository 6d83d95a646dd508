"""The laws about each epoch's records: `audit.once` and `audit.cover`."""

from feedcheck.core import CannotJudge, Skip, TurnedOff, Violation, law
from feedcheck.suites.audit.cases import WHOLE_LOG
from feedcheck.suites.audit.epochs import Epoch
from feedcheck.suites.audit.subject import AuditSubject
from feedcheck.toolkit import counted, shortened

_SHOWN = 4
_NEEDS_EPOCHS = "Pass the epoch to feedcheck.log."
_REPLACEMENT = (
    "If records are drawn with replacement, --set sampling=replacement. Then no repeated or "
    "missing record is a fault."
)
_NOT_RECORDS = (
    "Evaluation must not call feedcheck.log. Pass an id of several parts as a tuple, and use "
    "log_tokens where packing spreads a document over several rows."
)
# A corpus may hold a row twice, but not this share of all its different rows.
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
    """No record is learnt from twice in one epoch."""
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
        raise CannotJudge("the log has fewer than two different ids. Log each record's own.")
    if run.log.has_tokens:
        _once_for_tokens(subject)
    for epoch in epochs.all:
        if epochs.are_inferred and (epochs.has_repeated(epoch) or epochs.has_lost(epoch)):
            raise _too_soon(subject, epoch)
        if epochs.has_repeated(epoch):
            summary = f"repeated {counted(epoch.repeated, run.noun)} in epoch {epoch.number}"
            raise Violation("repeated", summary, _about_repeats(subject, epoch))
    if padded := [epoch.repeated for epoch in epochs.all if epoch.repeated]:
        subject.note("pad", f"an epoch is padded with up to {counted(max(padded), run.noun)}")
    if not run.log.has_epochs:
        subject.not_reached("repeats at the end, which look like a new epoch in a log without any")


@law("audit.cover", WHOLE_LOG)
def cover(subject: AuditSubject, case: None) -> None:
    """Each finished epoch has every record that any epoch has."""
    _require_no_replacement(subject)
    run, epochs, options = subject.run, subject.epochs, subject.options
    if not run.log.has_epochs and not options.records:
        raise Skip(f"the log does not say where epochs end. {_NEEDS_EPOCHS}", unavailable=True)
    if epochs.are_repacked and not options.records:
        raise Skip("each epoch packs its text into other rows, so they cannot be compared")
    finished = [epoch for epoch in epochs.all if epoch.is_finished]
    if not finished:
        raise Skip(
            "the log has no epoch from its start to its end, so a missing record cannot show"
        )
    if not options.records and len(epochs.all) == 1:
        raise Skip("the log has one epoch, so a missing record cannot show without option records")
    for epoch in finished:
        if epochs.has_lost(epoch):
            raise _lost(subject, epoch)
    may_be_several = run.log.has_tokens and not (run.log.has_epochs or epochs.are_inferred)
    if may_be_several and finished[0].size >= options.records + run.widest_step:
        raise CannotJudge(
            f"the log has {finished[0].size:,} rows, and option records is "
            f"{options.records:,}. If it has several epochs, pass the epoch to log_tokens."
        )
    unclear = [epoch for epoch in finished if epoch.unlogged and epoch.lost >= epoch.widest_step]
    if unclear == finished:
        raise CannotJudge("no epoch is whole in the log, so a missing record cannot show.")
    if dropped := [epoch.lost for epoch in finished if epoch.lost and not epoch.unlogged]:
        subject.note("drop", f"an epoch drops up to {counted(max(dropped), run.noun)}")
    if unclear:
        subject.not_reached(f"{counted(len(unclear), 'epoch')} with a gap in the log")
    if not epochs.all[-1].is_finished and epochs.all[-1].lost:
        subject.not_reached(f"whether epoch {epochs.all[-1].number}, the last, misses records")
    if not options.records:
        subject.not_reached("whether a record is missing from every epoch; option records tells")


def _require_no_replacement(subject: AuditSubject) -> None:
    if subject.options.sampling == "replacement":
        raise TurnedOff("option sampling is replacement")


def _once_for_tokens(subject: AuditSubject) -> None:
    """Only wholesale repeats count: two ranks with the same batches, or most rows twice."""
    run = subject.run
    if same := _same_batches(subject):
        raise Violation("repeated", "several ranks read the same rows", same)
    until, tables = run.chain[-1].last, {"ids": "rows", "windows": "text"}
    if not run.log.has_epochs:
        if not run.has_its_start or subject.epochs.are_inferred:
            return
        # A later epoch repeats the rows, or packs the same text into new rows. So only rows count,
        # and only while new ones are still coming.
        until, tables = run.db.value(_MOST_ROWS_HAVE_COME), {"ids": "rows"}
    for table, what in tables.items():
        query = _TWICE.format(table=table, until=until)
        for epoch, different, twice, step in run.db.run(query):
            if twice > max(_TOO_MANY_TWICE * different, 2 * run.widest_step):
                summary = f"{twice / different:.0%} of the {what} came twice in epoch {epoch}"
                details = [f"The repeats begin by step {step:,}."]
                details += run.restart_before(step, run.chain[0].first)
                raise Violation("repeated", summary, [*details, _REPLACEMENT])


def _same_batches(subject: AuditSubject) -> list[str]:
    """Boilerplate may give two ranks the same batch now and then, but not in most steps."""
    run = subject.run
    for ranks, steps, first, last in run.db.run(_SAME_BATCH):
        if steps >= 3 and steps > 0.9 * run.steps_in(first, last):
            return [
                f"From step {first:,} on, {_ranks(ranks)} have the same batches.",
                "If they share one model, as in tensor parallelism, --set "
                f"replicas={len(ranks) * subject.options.replicas}. They then count as one rank.",
            ]
    return []


def _about_repeats(subject: AuditSubject, epoch: Epoch) -> list[str]:
    run, epochs = subject.run, subject.epochs
    if run.log.has_tokens:
        expected = "option records is" if subject.options.records else "another epoch has"
        return [f"It has {epoch.size:,} rows, and {expected} {epoch.size - epoch.repeated:,}."]
    found = epochs.repeats(epoch, _SHOWN)
    details = [f"record {_shown(id)} came in step {a} and in step {b}" for id, a, b in found]
    if restart := run.restart_before(found[0][2], found[0][1] + 1):
        return details + restart
    if same := _same_batches(subject):
        return details + same
    if epochs.repeats_only_at_its_end(epoch) and epoch.repeated >= epoch.widest_step:
        details.append(
            "Only its last step repeats, so the logged epoch may change one step late, as "
            "Trainer's state.epoch does on a stream. Then leave the epoch out, and audit infers it."
        )
    elif epoch.repeated < epoch.widest_step and subject.options.remainder != "pad":
        details.append(
            "If the last batch is padded on purpose, --set remainder=pad. Then less than a step "
            "of each epoch may repeat, for any reason."
        )
        details.append(_NOT_RECORDS)
    else:
        details += [_REPLACEMENT, _NOT_RECORDS]
    return details


def _too_soon(subject: AuditSubject, epoch: Epoch) -> Exception:
    """The fault of an epoch that was inferred."""
    run = subject.run
    if not run.has_its_start or any(not gap.is_ordinary for gap in subject.gaps):
        return CannotJudge(f"records repeat, which may be a new epoch. {_NEEDS_EPOCHS}")
    if subject.epochs.has_repeated(epoch):
        details = _about_repeats(subject, epoch)
    else:
        step = epoch.last + run.stride
        details = [f"Records come again from step {step:,}, when {epoch.lost:,} had yet to come."]
        details += run.restart_before(step, epoch.first) or [_REPLACEMENT]
    summary = "a record came again before the others had come"
    return Violation("repeated", summary, [*details, f"The log has no epochs. {_NEEDS_EPOCHS}"])


def _lost(subject: AuditSubject, epoch: Epoch) -> Violation:
    run, epochs, options = subject.run, subject.epochs, subject.options
    lost, details = epoch.lost - int(epoch.unlogged), []
    if options.records:
        has = counted(options.records - epoch.lost, run.noun)
        details.append(f"It has {has}, and option records is {options.records:,}.")
    elif not run.log.has_tokens:
        names = ", ".join(map(_shown, epochs.missing(epoch, _SHOWN)))
        details.append(f"Other epochs have {names}{', ...' if epoch.lost > _SHOWN else ''}")
    restart = run.restart_before(epoch.last + run.stride, epoch.first)
    details += restart
    if epoch.lost < epoch.widest_step and options.remainder != "drop":
        details.append(
            "If the last batch is dropped on purpose, --set remainder=drop. Then less than a step "
            "of each epoch may be lost, for any reason."
        )
    elif epoch.repeated and not restart:
        details.append(_REPLACEMENT)
    elif not epoch.repeated:
        details.append(
            "If data was added to the run, or batches are skipped on purpose, name the other laws "
            "with --law. Then a missing record does not show."
        )
    amount = f"{'at least ' if epoch.unlogged else ''}{counted(lost, run.noun)}"
    return Violation("lost", f"lost {amount} in epoch {epoch.number}", details)


def _ranks(ranks: list[int]) -> str:
    names = shortened(", ".join(map(str, ranks)), 80)
    return f"ranks {names}" if ranks[1:] else f"rank {names}"


def _shown(id: int | str) -> str:
    return shortened(repr(id), 60)
