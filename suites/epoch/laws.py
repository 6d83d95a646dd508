"""The laws about whole epochs."""

import math

from feedcheck.core import SetAside, law
from feedcheck.core.exceptions import FactoryRefused
from feedcheck.suites.epoch import left_out, search
from feedcheck.suites.epoch.cases import Loading
from feedcheck.suites.epoch.search import cases_of
from feedcheck.suites.epoch.sources import OneBadRecord
from feedcheck.suites.epoch.subject import REQUIRED_PASSES, TOO_MANY_EPOCHS, Reiterable
from feedcheck.suites.epoch.whole_epochs import as_code, require_whole
from feedcheck.suites.programs.language import LEAVE, NEXT_EPOCH, Argument, Move, Program
from feedcheck.toolkit import Anomaly, Event, Refused, each_record_once, ids_in
from feedcheck.toolkit.id_checks import widest_step
from feedcheck.toolkit.script_helpers import exit_if

ONCE = ["epoch.once"]
_IF_SKIPPED = (
    "If bad records are skipped on purpose, --set errors=skip. Records that cannot be read are "
    "then lost without an exception."
)


@law("epoch.once", cases_of(search.needs_each_record_once, is_main=True), main=True)
def once(subject: Reiterable, case: Loading) -> None:
    """Each pass has every record exactly once, in any order."""
    excuse = TOO_MANY_EPOCHS if case.passes > REQUIRED_PASSES else ""
    takes = subject.passes(case, case.passes, subject.setup_for(case), excuse)
    for take in takes:
        if take.epoch >= REQUIRED_PASSES and not take.count:
            raise Refused(TOO_MANY_EPOCHS)
        require_whole(subject, case, take, takes[0])
    # The overlap excuses a record that is missing from some laps, but not from all of them.
    if subject.options.overlap and subject.options.remainder != "drop":
        left_out.require_each_record_some_time(subject, case, "lost")


@law("epoch.length", cases_of(search.needs_passes))
def length(subject: Reiterable, case: Loading) -> None:
    """len(), asked after set_epoch, is the number of elements in that pass."""
    epoch = [Move("length"), subject.whole_pass(case)]
    moves = [*epoch, *[NEXT_EPOCH, *epoch] * (REQUIRED_PASSES - 1)]
    transcript = subject.execute(case, Program(moves, subject.setup_for(case)))
    if not transcript.lengths:
        raise subject.does_not_apply("the loader has no len()")
    for claimed, take in zip(transcript.lengths, transcript.takes, strict=True):
        anomaly = None
        if claimed.count != take.count:
            summary = f"len() is {claimed.count:,}, but epoch {take.epoch} has {take.count:,}"
            is_close = abs(claimed.count - take.count) == 1
            anomaly = Anomaly("miscounted", summary, cause="rounding" if is_close else "")
        check = exit_if(f"{claimed.name} != len({take.name})", f"len() is {{{claimed.name}}}")
        subject.recorder.require(anomaly, check)


@law("epoch.abandon", cases_of(search.needs_whole_passes, search.part_way), needs=ONCE)
def abandon(subject: Reiterable, case: Loading) -> None:
    """A pass that is dropped part-way leaves the next one whole."""
    first = subject.first_pass(case)
    moves = [Move("take", case.at, name="dropped"), LEAVE, subject.whole_pass(case)]
    takes = subject.execute(case, Program(moves, subject.setup_for(case))).takes
    require_whole(subject, case, takes[-1], first)


@law("epoch.errors", cases_of(search.needs_records, search.bad_records), needs=ONCE)
def errors(subject: Reiterable, case: Loading) -> None:
    """If the source raises at one record, the consumer gets an exception, never a short epoch."""
    healthy, records = subject.first_pass(case), case.records or []
    bad = records[min(case.at, len(records) - 1)]
    source = Argument(OneBadRecord(records, bad), f"OneBadRecord(records, {bad})")
    setup = subject.setup_for(case)._replace(arguments={"records": source})
    try:
        with (
            subject.folded("try:", "except Exception:  # as it should be\n    sys.exit(0)"),
            subject.recorder.may_raise() as raised,
        ):
            (take,) = subject.passes(case, 1, setup)
    except FactoryRefused:
        raise SetAside("the source is read while the loader is built") from None
    if raised:
        return
    if subject.options.sampling == "replacement":
        _require_as_long(subject, healthy, take, bad)
    else:
        _require_the_other_records(subject, case, healthy, take, bad)


def _require_the_other_records(
    subject: Reiterable, case: Loading, healthy: Event, take: Event, bad: int
) -> None:
    options, truth = subject.options, subject.truth(case, healthy)
    # The pass may lose as many records as a healthy pass drops. They need not be the same records,
    # because the loader may shuffle.
    may_lose = len({*truth} - {*ids_in(healthy.elements)})
    if options.errors == "skip":
        if not all(isinstance(each, int) for each in truth):  # The bad record's id is unknown.
            may_lose += 1
        if options.remainder == "drop":
            may_lose += widest_step([healthy])
        truth, may_lose = [each for each in truth if each != bad], may_lose + options.overlap
    elif options.overlap:  # Other records may rightly be missing from this lap.
        if bad not in ids_in(healthy.elements):
            raise SetAside("the bad record is not in the first lap")
        truth, may_lose = [bad], 0
    anomaly = each_record_once([take], truth, may_lose, math.inf)
    if anomaly:
        anomaly.kind, anomaly.summary = "swallowed", f"no exception, and {anomaly.summary}"
        anomaly.cause = "skipped" if len(anomaly.records) <= widest_step([healthy]) else ""
        if options.errors == "raise":
            anomaly.details.append(_IF_SKIPPED)
    elif options.errors == "raise" or bad in ids_in(take.elements):
        raise SetAside("the bad record is never read")
    lost = f"lost := {{*{as_code(truth, case)}}} - {{*sum({take.name}, [])}}"
    check = exit_if(f"len({lost}) > {may_lose}", "no exception, and lost {lost}")
    subject.recorder.require(anomaly, check)


def _require_as_long(subject: Reiterable, healthy: Event, take: Event, bad: int) -> None:
    """Fail if the pass with a bad record is too short, compared with the healthy pass.

    A loader that samples with replacement may miss any record, so only the length can be checked.
    """
    drawn, came = ids_in(healthy.elements), ids_in(take.elements)
    least = len(drawn) - drawn.count(bad) if subject.options.errors == "skip" else len(drawn)
    if bad not in drawn or (subject.options.errors == "raise" and len(came) >= least):
        raise SetAside("the bad record is never read")
    anomaly = None
    if len(came) < least:
        summary = f"no exception, and the pass has {len(came):,} of {len(drawn):,} records"
        details = [_IF_SKIPPED] if subject.options.errors == "raise" else []
        anomaly = Anomaly("swallowed", summary, details)
    check = exit_if(f"len(sum({take.name}, [])) < {least}", "no exception, and a short pass")
    subject.recorder.require(anomaly, check)
