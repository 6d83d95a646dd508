"""The cuts that a pass needs. The clock has no say in them, so all machines run the same."""

import contextlib
from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from feedcheck.core import CannotJudge
from feedcheck.suites.resume.cases import Cut
from feedcheck.suites.resume.every_cut import SCAN_WINDOW, can_scan, suspects
from feedcheck.suites.resume.programs import EXACT, Program
from feedcheck.suites.resume.stream_length import OWN_DATA_LIMIT, Stream, counting_limit
from feedcheck.suites.resume.subject import Resumable
from feedcheck.toolkit import MOST_RECORDS, Refused, TooLittle, counted, enough_records, run_of

EVERY_CUT_UP_TO = 16
# In a longer stream, so many elements after a cut are compared, unless a case says otherwise.
WHOLE_REST_UP_TO, WINDOW = 500, 32
_ELEMENTS = 5
LONG_RUN = 1_030
# In the long stream: the first cuts, and those at which buffers and counters tend to turn over.
_LONG_CUTS = (*range(257), 500, 512, 1_000, 1_024)
_ALL_CUTS_OF_ENDLESS = 10_000


def stream_of(subject: Resumable, case: Cut) -> Stream:
    subject.announce(case)
    return subject.stream(case)


def cut_at(subject: Resumable, case: Cut, cut: int, epoch: int = 0) -> Cut:
    stream = subject.stream(case)
    is_whole = stream.violation or subject.options.any_order
    is_short = stream.last_cut <= WHOLE_REST_UP_TO
    return replace(case, cut=cut, epoch=epoch, window=None if is_whole or is_short else WINDOW)


def sized(subject: Resumable, case: Cut, elements: int = _ELEMENTS, first: int = _ELEMENTS) -> int:
    """A number of records with which this pipeline has so many elements, not all alike."""
    laps_apart = min(6 * subject.options.may_lose, MOST_RECORDS)

    def shortfall(size: int) -> str:
        stream = stream_of(subject, with_records(case, size))
        if not stream.ends and size < laps_apart and subject.takes_records:
            return "its laps are too short to tell a loss from a repeat"
        if stream.violation or (stream.varied and (stream.length >= elements or not stream.ends)):
            return ""
        if stream.length > 1 and not stream.varied:
            return "the elements of its stream cannot be told apart"
        return f"its stream has {counted(stream.length, 'element')}"

    try:
        if subject.takes_records:
            return enough_records(shortfall, max(first, 2 * subject.options.may_lose + _ELEMENTS))
        if complaint := shortfall(0):
            raise TooLittle(complaint)
        return 0
    except TooLittle as little:
        stream = subject.stream(with_records(case, little.size))
        if elements > _ELEMENTS or not (stream.varied or stream.is_one_batch):
            raise
        if stream.is_one_batch:
            with contextlib.suppress(Refused):
                if subject.stream(with_records(case, first)).is_one_batch:
                    return first
        return little.size  # two elements can tell, if there are no more to be had


def with_records(case: Cut, size: int) -> Cut:
    return case if case.records is None else replace(case, records=run_of(size))


def required_pipelines(subject: Resumable) -> Iterator[Cut]:
    """Each pair of listed values, with enough records."""
    has_several_batches = False

    def case_for(params: dict[str, Any]) -> Cut:
        return subject.case_for([] if subject.takes_records else None, params)

    for params, size in subject.sized_combinations(
        lambda params: sized(subject, case_for(params)), in_pairs=True
    ):
        case = with_records(case_for(params), size)
        has_several_batches = has_several_batches or subject.stream(case).varied
        yield case
    if not has_several_batches:
        subject.has_only_one_batch = True
        if subject.trial.law != "resume.observe":
            subject.control = "each restart threw its batches away"


def first_pipeline(subject: Resumable) -> tuple[Cut, Stream]:
    """That of the required cases, which tells how large and how slow an element is."""
    case = subject.remember("first pipeline", lambda: next(required_pipelines(subject)))
    return case, subject.stream(case)


def required_cuts(
    subject: Resumable, to_the_end: bool = False, scanned: Program | None = None
) -> Iterator[Cut]:
    """With `to_the_end`, each pipeline is cut in full, and in its last steps however long it is.

    `scanned` is the law's program, if it can be run at every cut in one pass.
    """
    unreached, is_first = dict.fromkeys(subject.options.named_cuts, ""), True
    for case in required_pipelines(subject):
        stream = subject.stream(case)
        yield from _cuts_of(subject, case, is_first or to_the_end, to_the_end)
        if subject.options.cuts == "all":
            yield from _all_cuts(subject, case, scanned)
        if unreached or not subject.takes_records:
            yield from _named_cuts(subject, case, unreached)
        is_first = is_first and not stream.varied
    for cut, why in unreached.items():
        raise CannotJudge(f"option cuts names {cut:,}, but {why}. Name cuts within the stream.")


def required_for_exact(subject: Resumable) -> Iterator[Cut]:
    """Those, a last batch that is not full, a state before `iter()`, and one long stream."""
    yield from required_cuts(subject, to_the_end=True, scanned=EXACT)
    streams = ((each, subject.stream(each)) for each in required_pipelines(subject))
    case = next(each for each, stream in streams if stream.varied or stream.is_one_batch)
    yield replace(cut_at(subject, case, 0), opened=False)
    if case.records is None:
        yield replace(case, cut=1)  # with the whole rest
        return
    with contextlib.suppress(Refused):
        other = with_records(case, len(case.records) + 1)
        last = stream_of(subject, other).last_cut
        yield from (cut_at(subject, other, cut) for cut in (max(last - 1, 0), last))
    if len(case.records) < LONG_RUN:
        yield from _long_stream(subject, case)


def _cuts_of(subject: Resumable, case: Cut, in_full: bool, to_the_end: bool) -> Iterator[Cut]:
    stream = subject.stream(case)
    last, lap = stream.last_cut, len(case.records or ())
    is_in_reach = stream.ends and (last <= OWN_DATA_LIMIT or to_the_end)
    if not in_full:
        cuts = [min(last // 2, 3)]
        if stream.ends and last <= WHOLE_REST_UP_TO:
            cuts.append(last)
    elif last <= EVERY_CUT_UP_TO:
        cuts = [*range(last + 1)]
    elif stream.ends:
        cuts = [*range(6), last - 1, last] if is_in_reach else [*range(6)]
    else:
        cuts = [*range(6), lap + 1, 2 * lap + 1] if 0 < lap <= 64 else [*range(6)]
    yield from (cut_at(subject, case, cut) for cut in dict.fromkeys(cuts))
    if stream.is_one_batch:
        yield from (replace(case, cut=cut, epochs_after=2) for cut in (0, 1))
    if is_in_reach and stream.has_epochs:
        later = [(1, 1), (2, 2)][: 1 + in_full]
        yield from (cut_at(subject, case, min(cut, last), epoch) for epoch, cut in later)
    elif not is_in_reach and case.records is None:
        size = f"len() is {stream.declared:,}" if stream.declared else "it may be endless"
        subject.not_reached(f"the end of a stream of {stream.length:,} elements or more: {size}")
    elif not is_in_reach:
        subject.not_reached("the end of a stream that goes on after many laps of its records")


def _named_cuts(subject: Resumable, case: Cut, unreached: dict[int, str]) -> Iterator[Cut]:
    for cut in subject.options.named_cuts:
        try:
            size = sized(subject, case, max(cut, _ELEMENTS), len(case.records or ()))
        except Refused as refusal:
            unreached |= {cut: str(refusal)} if cut in unreached else {}
            continue
        if (
            stream := subject.stream(case := with_records(case, size))
        ).ends and cut > stream.length:
            unreached |= {cut: f"the stream has {stream.length:,}"} if cut in unreached else {}
            continue
        unreached.pop(cut, None)
        yield cut_at(subject, case, cut)


def _all_cuts(subject: Resumable, case: Cut, scanned: Program | None) -> Iterator[Cut]:
    stream = subject.stream(case)
    last = stream.last_cut if stream.ends else min(stream.last_cut, _ALL_CUTS_OF_ENDLESS)
    if not stream.ends:
        subject.not_reached(f"cuts beyond {last:,}, in a stream that does not end")
    if last <= WHOLE_REST_UP_TO:
        yield from (cut_at(subject, case, cut) for cut in range(last + 1))
    elif scanned is None or not can_scan(subject):
        subject.not_reached(f"every cut of a stream of {last:,}: this law would take too long")
    else:
        subject.note("cuts", f"{SCAN_WINDOW} elements after each of {last:,} cuts were compared")
        found = suspects(subject, replace(case, window=SCAN_WINDOW), scanned, range(last), last)[0]
        yield from (cut_at(subject, case, cut) for cut in found)


def _long_stream(subject: Resumable, short: Cut) -> Iterator[Cut]:
    cuts = _LONG_CUTS if can_scan(subject) and not subject.options.named_cuts else ()
    if subject.trial.leaks_files:
        cuts = ()
        subject.not_reached("many cuts of a long stream, since pipelines leave files open")
    found: list[tuple[list[int], int]] = []

    def read(size: int) -> str:
        case = replace(with_records(short, size), window=1)
        limit = counting_limit(case.records) if subject.stream(short).ends else size
        found.append(suspects(subject, case, EXACT, cuts, limit))
        return ""

    try:
        case = with_records(short, enough_records(read, LONG_RUN))
    except Refused as refusal:
        subject.not_reached(f"streams of over 1,000 records: {refusal}")
        return
    suspect, length = found[0]
    yield from (replace(case, cut=cut, window=WINDOW) for cut in suspect)
    yield replace(case, cut=3 * length // 4, window=length // 4 + WINDOW)
