"""Where a stream is cut: the required cases, which are the same on every machine, and others."""

import contextlib
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from feedcheck.core import CannotJudge
from feedcheck.core.phrases import counted
from feedcheck.suites.programs.sizing import (
    LONG_RUN,
    Measurement,
    required_settings,
    sized,
    with_records,
)
from feedcheck.suites.resume.cases import Cut
from feedcheck.suites.resume.every_cut import SCAN_WINDOW, can_scan, scan
from feedcheck.suites.resume.features import Features
from feedcheck.suites.resume.stream_length import (
    OWN_DATA_LIMIT,
    SHORT,
    WHOLE_REST_UP_TO,
    WINDOW,
    counting_limit,
)
from feedcheck.suites.resume.subject import Resumable
from feedcheck.suites.resume.variants import draw_for
from feedcheck.toolkit import MOST_RECORDS, Refused, enough_records

# These cuts take a position past what one byte can hold.
FIRST_CUTS = 257
_ELEMENTS, _EPOCHS_AFTER, _DRAWN_CUTS = 5, 3, 2
_ALL_CUTS_OF_ENDLESS = 10_000


def with_enough_records(
    subject: Resumable, case: Cut, elements: int = _ELEMENTS, least: int = _ELEMENTS
) -> Cut:
    """Return the case with enough records for that many elements, which are not all alike."""
    may_lose = subject.options.may_lose

    def measure(case: Cut) -> Measurement:
        stream, complaint = subject.stream(case), ""
        is_long = stream.length >= elements or not stream.ends
        if case.records and not stream.ends and len(case.records) < min(6 * may_lose, MOST_RECORDS):
            complaint = "the stream's laps are too short to tell a loss from a repeat"
        elif stream.length > 1 and not (stream.varied or stream.violation):
            complaint = "the elements of the stream cannot be told apart"
        elif not (stream.violation or is_long):
            complaint = f"the stream has {counted(stream.length, 'element')}"
        is_usable = elements == _ELEMENTS and (stream.varied or stream.is_one_batch)
        return Measurement(complaint, stream.length, is_usable)

    return sized(subject, case, max(least, 2 * may_lose + _ELEMENTS), measure)


def required_loaders(subject: Resumable) -> Iterator[Cut]:
    """Yield a case with enough records for each pair of listed parameter values."""
    has_several_batches, blank = False, subject.case_for([] if subject.takes_records else None, {})
    for case in required_settings(subject, blank, lambda each: with_enough_records(subject, each)):
        has_several_batches = has_several_batches or subject.stream(case).varied
        yield case
    if not has_several_batches:
        subject.note_only_one_batch()


def first_loader(subject: Resumable) -> Cut:
    """Return the first required case, which shows how large and how slow an element is."""
    return subject.remember("first loader", lambda: next(required_loaders(subject)))


def cut_at(subject: Resumable, case: Cut, cut: int, epoch: int = 0) -> Cut:
    """Return the case with this cut. In a long stream, only a window after it is compared."""
    stream = subject.stream(case)
    is_whole = stream.violation or subject.options.any_order or stream.last_cut <= WHOLE_REST_UP_TO
    return replace(case, cut=cut, epoch=epoch, window=None if is_whole else WINDOW)


def required_cuts(subject: Resumable, features: Features) -> Iterator[Cut]:
    """Yield many cuts for the first setting, and a few for each other setting."""
    unreached, is_first = dict.fromkeys(subject.options.named_cuts, ""), True
    to_the_end = features.is_main or features.is_about_epochs
    for case in required_loaders(subject):
        yield from _required_cuts_of(subject, case, is_first or to_the_end, to_the_end)
        if subject.options.cuts == "all":
            yield from _all_cuts(subject, case, features)
        if unreached or not subject.takes_records:
            yield from _named_cuts(subject, case, unreached)
        is_first = is_first and not subject.stream(case).varied
    for cut, why in unreached.items():
        raise CannotJudge(f"option cuts names {cut:,}, but {why}. Name cuts within the stream.")
    yield from _after_the_end(subject, first_loader(subject), features)
    if features.is_main:
        yield from _cuts_of_the_main_law(subject, features)


def further_cuts(subject: Resumable, case: Cut, features: Features) -> Iterator[Cut]:
    """Yield the cuts of a loader that is beyond the required ones."""
    stream, options = subject.stream(case), subject.options
    last, draw = stream.last_cut, draw_for(case, (stream.last_cut, (case.records or [])[:1]))
    cuts: Iterable[int] = [1, last - 1]
    if options.named_cuts:
        cuts = [cut for cut in options.named_cuts if cut <= last or not stream.ends]
    elif last <= (WHOLE_REST_UP_TO if options.cuts == "all" else SHORT):
        # Another seed matters only if it gives another stream.
        same = (repr(replace(case, seed=0)), stream.hash)
        alike = (repr(replace(case, seed=0, records=None)), stream.layout)
        if same in subject.fully_cut:
            return
        is_new = alike not in subject.fully_cut or options.cuts == "all" or last > SHORT
        subject.fully_cut |= {same, alike}
        if not is_new:  # Only the ids are new, so one cut will do.
            yield replace(case, cut=draw.randint(0, last))
            return
        cuts = range(last + 1)
    elif last <= OWN_DATA_LIMIT:
        cuts = [1, last - 1, last, *(draw.randrange(last) for _ in range(_DRAWN_CUTS))]
    yield from (replace(case, cut=cut) for cut in cuts)
    if options.named_cuts or last > WHOLE_REST_UP_TO:
        return
    if features.is_main:
        yield replace(case, opened=False)
    if not (stream.ends and stream.has_epochs and last):
        return
    yield replace(case, cut=draw.randint(1, last), epoch=draw.choice([1, 1, 2, 3]))
    if not (case.seed or stream.violation):
        yield from _after_the_end(subject, case, features)
        # What a restart leaves behind may show only when the loader plans a later epoch.
        is_wanted = 2 < last <= SHORT and not features.is_main
        if is_wanted and (features.is_about_epochs or subject.holds("resume.epochs", case)):
            yield replace(case, cut=1, epochs_after=_EPOCHS_AFTER)


def _required_cuts_of(
    subject: Resumable, case: Cut, is_dense: bool, to_the_end: bool
) -> Iterator[Cut]:
    stream = subject.stream(case)
    last, lap = stream.last_cut, len(case.records or ())
    is_end_in_reach = stream.ends and (last <= OWN_DATA_LIMIT or to_the_end)
    cuts = [*range(_ELEMENTS + 1)]
    if not is_dense:
        cuts = [min(last // 2, 3)]
        if stream.ends and last <= WHOLE_REST_UP_TO:
            cuts.append(last)
    elif last <= SHORT:
        cuts = [*range(last + 1)]
    elif is_end_in_reach:
        cuts += [last - 1, last]
    elif not stream.ends and 0 < lap <= 4 * SHORT:
        cuts += [lap + 1, 2 * lap + 1]
    yield from (cut_at(subject, case, cut) for cut in cuts)
    if stream.is_one_batch:
        yield from (replace(case, cut=cut, epochs_after=2) for cut in (0, 1))
    if is_end_in_reach and stream.has_epochs:
        for epoch in (1, 2) if is_dense else (1,):
            yield cut_at(subject, case, min(epoch, last), epoch)
    elif not is_end_in_reach and case.records is None:
        size = f"len() is {stream.declared:,}" if stream.declared else "it may be endless"
        subject.not_reached(f"the end of a stream of {stream.length:,} elements or more: {size}")
    elif not is_end_in_reach:
        subject.not_reached("the end of a stream that goes on after many laps of its records")


def _after_the_end(subject: Resumable, case: Cut, features: Features) -> Iterator[Cut]:
    """Yield a case that saves after StopIteration, if the law wants one and the stream allows it.

    Only such a state holds what the loader carries into its next epoch.
    """
    if features.also_saves_after_the_end and subject.holds("resume.epoch-end", case):
        stream = subject.stream(case)
        is_in_reach = stream.ends and stream.has_epochs and 0 < stream.length <= WHOLE_REST_UP_TO
        if is_in_reach and not stream.violation:
            yield replace(case, cut=stream.length, ended=True)


def _named_cuts(subject: Resumable, short: Cut, unreached: dict[int, str]) -> Iterator[Cut]:
    """Yield the cuts of option `cuts`, and update `unreached` with those that are left, and why."""
    for cut in subject.options.named_cuts:
        try:
            least = len(short.records or ())
            case = with_enough_records(subject, short, max(cut, _ELEMENTS), least)
            if (stream := subject.stream(case)).ends and cut > stream.length:
                raise Refused(f"the stream has {counted(stream.length, 'element')}")
        except Refused as refusal:
            if cut in unreached:
                unreached[cut] = str(refusal)
        else:
            unreached.pop(cut, None)
            yield cut_at(subject, case, cut)


def _all_cuts(subject: Resumable, case: Cut, features: Features) -> Iterator[Cut]:
    stream = subject.stream(case)
    last = stream.last_cut if stream.ends else min(stream.last_cut, _ALL_CUTS_OF_ENDLESS)
    if not stream.ends:
        subject.not_reached(f"cuts beyond {last:,}, in a stream that does not end")
    if last <= WHOLE_REST_UP_TO:
        yield from (cut_at(subject, case, cut) for cut in range(last + 1))
    elif not (features.scanned_cuts and can_scan(subject)):
        subject.not_reached(f"every cut of a stream of {last:,}, because that would take too long")
    else:
        subject.note("cuts", f"{SCAN_WINDOW} elements after each of {last:,} cuts were compared")
        found = scan(subject, case, features.moves, range(last), last)
        yield from (cut_at(subject, case, cut) for cut in found.suspects)


def _cuts_of_the_main_law(subject: Resumable, features: Features) -> Iterator[Cut]:
    """Yield the main law's extra cuts: before iter(), at a short last batch, in a long stream."""
    streams = ((each, subject.stream(each)) for each in required_loaders(subject))
    case = next(each for each, stream in streams if stream.varied or stream.is_one_batch)
    yield replace(cut_at(subject, case, 0), opened=False)
    if case.records is None:
        yield replace(case, cut=1)  # This case compares the whole rest, however long it is.
        return
    with contextlib.suppress(Refused):
        last = subject.announced_stream(other := with_records(case, len(case.records) + 1)).last_cut
        yield from (cut_at(subject, other, cut) for cut in (max(last - 1, 0), last))
    if len(case.records) < LONG_RUN:
        yield from _cuts_of_a_long_stream(subject, case, features)


def _cuts_of_a_long_stream(subject: Resumable, short: Cut, features: Features) -> Iterator[Cut]:
    cuts = [*range(FIRST_CUTS), 512, 1_024]
    if subject.trial.leaks_files:
        subject.not_reached("many cuts of a long stream, because loaders leave files open")
    if subject.trial.leaks_files or subject.options.named_cuts or not can_scan(subject):
        cuts = []
    scans = []

    def read(size: int) -> str:
        case = with_records(short, size)
        limit = counting_limit(case.records) if subject.stream(short).ends else size
        scans.append(scan(subject, case, features.moves, cuts, limit, window=1))
        return ""

    try:
        case = with_records(short, enough_records(read, LONG_RUN))
    except Refused as refusal:
        subject.not_reached(f"streams of over 1,000 records: {refusal}")
        return
    suspects, length, _ = scans[0]
    yield from (replace(case, cut=cut, window=WINDOW) for cut in suspects)
    yield replace(case, cut=3 * length // 4, window=length // 4 + WINDOW)
