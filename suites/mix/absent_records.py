"""The part of `mix.laps` that looks for records which never come."""

from collections.abc import Sequence

from msgspec.structs import replace

from feedcheck.core import SetAside, Violation
from feedcheck.core.exceptions import Refused
from feedcheck.core.phrases import counted
from feedcheck.suites.mix.cases import LapsCase, usual_weights
from feedcheck.suites.mix.subject import Mixer, RankStream
from feedcheck.toolkit.script_helpers import exit_if

# A fair draw misses one of n records in so many laps with a chance below n * exp(-40).
_LAPS = 40
_SMALL, _OTHERS_LARGER, _LARGEST = 96, 64, 2**18
_IF_DROPPED = (
    "If records that do not fill a step are dropped on purpose, --set remainder=drop. A few "
    "records of each source may then never be trained on."
)


def drafted(subject: Mixer, case: LapsCase, source: int) -> LapsCase:
    """Return a case in which this source is small and heavy, so that one epoch repeats it often."""
    count = len(case.sizes)
    sizes = [_SMALL * (2 + n) for n in range(count)]
    weights = None
    if case.weights:
        sizes = [_SMALL * (_OTHERS_LARGER + n) for n in range(count)]
        weights = usual_weights(count)
        weights[0], weights[source] = weights[source], weights[0]
    # One record is left over when the source is dealt out to ranks or cut into batches.
    sizes[source] = _SMALL + 1 if subject.options.remainder == "keep" else _SMALL
    return replace(case, sizes=sizes, weights=weights, source=source)


def fitted(case: LapsCase, unit: int) -> LapsCase:
    """Round the small source's size up to a multiple of `unit`, and scale the other sources too.

    If the size was odd, one record is added again after the rounding.
    """
    assert case.source is not None
    leftover = case.sizes[case.source] % 2
    size = -(-(case.sizes[case.source] - leftover) // unit) * unit + leftover
    sizes = [min(each * size // case.sizes[case.source], _LARGEST) for each in case.sizes]
    sizes[case.source] = size
    return replace(case, sizes=sizes)


def require_each_record(subject: Mixer, case: LapsCase, index: int) -> None:
    """Read until each record of this source has come. Use more seeds if the stream ends."""
    source, lap = case.sources[index], round(case.lap_lengths[index])
    seen: set[int] = set()
    runs: list[list[int]] = []
    seeds: list[int] = []
    # Most mixers need only the shorter read.
    for laps in (3, 12, *[_LAPS + 8] * 4 * _LAPS):
        streams = subject.read(case, laps * lap, seeds)
        drawn = [record for stream in streams for record in stream.records if record in source]
        has_ended = any(stream.ended for stream in streams)
        if subject.options.sampling == "once" and has_ended and len(drawn) < 2 * len({*drawn}):
            return  # The mixer stops before it needs the source again.
        if seen.union(drawn).issuperset(source):
            break
        if laps < _LAPS and not has_ended:
            continue
        is_repeated = drawn in runs
        # A mixer that goes on for so long without this source takes the source to be used up.
        is_used_up = is_repeated and sum(len(s.records) for s in streams) >= _LAPS * lap
        if is_repeated and not is_used_up:
            raise _too_short(subject, index, sum(map(len, runs)) / len(source))
        runs.append(drawn)
        seen.update(drawn)
        if is_used_up or sum(map(len, runs)) >= _LAPS * len(source):
            _write_check(subject, index)
            raise _violation(case, index, [n for n in source if n not in seen], streams)
        seeds.append(case.seed)
        case = replace(case, seed=case.seed + 1009)
    else:
        raise _too_short(subject, index, sum(map(len, runs)) / len(source))
    _write_check(subject, index)


def _too_short(subject: Mixer, index: int, laps: float) -> SetAside:
    subject.not_reached(f"that each record of source {index} comes, because the stream is short")
    return Refused(f"the stream is too short: with all seeds, it reads a source {laps:.1f} times")


def _write_check(subject: Mixer, index: int) -> None:
    came = "{record for run in runs for stream in run for record in stream}"
    absent = f"absent := set(sources[{index}]) - {came}"
    subject.check(exit_if(absent, "these records never come: {sorted(absent)}"))


def _violation(
    case: LapsCase, index: int, absent: list[int], streams: Sequence[RankStream]
) -> Violation:
    source = case.sources[index]
    details = [
        f"The source has the records {source[0]} to {source[-1]}. These did not come in the "
        f"time of {_LAPS} laps: {absent[:8]}{' and more' if absent[8:] else ''}."
    ]
    cause = "never"
    if len(absent) < sum(max(stream.widths, default=0) for stream in streams):
        details.append(_IF_DROPPED)
        cause = "leftover"
    summary = f"source {index} never yields {counted(len(absent), 'record')}"
    return Violation("lost", summary, details, cause=cause)


def lost_by_ranks(
    subject: Mixer, case: LapsCase, streams: Sequence[RankStream], length: int
) -> Violation | None:
    """Return a violation if the ranks miss much of a source that one rank alone yields whole."""
    script = subject.recorder
    alone = {*subject.read(replace(case, world_size=1), length)[0].records}
    together = {record for stream in streams for record in stream.records}
    subject.recorder = script
    for index, source in enumerate(case.sources):
        if not alone.issuperset(source):
            continue
        # Each rank may stop at its own time, so only a large loss is a fault.
        count, least = len(together.intersection(source)), 0.6 * len(source)
        came = f"len(set(sources[{index}]).intersection(sum(runs[-1], []))) < {least:.0f}"
        subject.check(exit_if(came, f"the ranks miss much of source {index}"))
        if count < round(least):
            summary = (
                f"the ranks together yield {count:,} of source {index}'s {len(source):,} records"
            )
            details = ["One rank alone yields all of them."]
            return Violation("lost", summary, details, cause="sharded-twice")
    return None
