"""The law `mix.laps`, and its cases."""

import contextlib
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from msgspec.structs import replace

from feedcheck.core import Violation, law
from feedcheck.core.exceptions import FactoryRefused
from feedcheck.core.phrases import counted
from feedcheck.suites.mix import absent_records, strategies
from feedcheck.suites.mix.cases import LapsCase, usual_weights
from feedcheck.suites.mix.counting import uneven_on_ranks
from feedcheck.suites.mix.subject import Mixer, RankStream
from feedcheck.toolkit.script_helpers import exit_if
from feedcheck.toolkit.sizes import climb

# A source is a whole number of steps for 1 to 4 workers, so that nothing is padded or dropped.
_WORKERS = 12
_UNIT = 48
# Each source lasts this many times as long as source 0. Source 1 lasts longest, so that a finite
# mixer need not repeat it.
_ROOM = (1.0, 4.0, 2.0)
# A failure is tried again on sources that are larger by this factor, and then on larger ones still.
_LARGER, _RECORDS_PER_BUFFERED, _LARGEST_BUFFER = 32, 100, 20_000
_MOST_RECORDS = 2**21
# In half a lap, draws with replacement repeat 9% of a source, and the largest buffer 6%.
_BEYOND_ANY_BUFFER = 0.075
_IF_REPLACEMENT = (
    "If records are drawn with replacement on purpose, as by a weighted sampler, --set "
    "sampling=replacement. Repeated records then go unnoticed, but each record must still come."
)
_IF_REPLICAS = (
    "If N ranks read each batch on purpose, as under tensor parallelism, --set replicas=N. Each "
    "such group then counts once, so do not set it for ranks that average their gradients."
)


class _Unevenness(NamedTuple):
    source: int
    lap: int
    # How often each record at fault had come by the middle of that lap.
    counts: dict[int, int]


def drafted(subject: Mixer, params: dict[str, Any], weights: list[float], ranks: int) -> LapsCase:
    units = [max(round(6 * each * _ROOM[n % 3]), 1) for n, each in enumerate(weights)]
    if not subject.takes_weights:
        units = [2 + (3 * n + 1) % 7 for n in range(len(weights))]
    return LapsCase(
        sizes=[_UNIT * each for each in units],
        weights=weights if subject.takes_weights else None,
        params=params,
        world_size=ranks,
        seed=subject.trial.seed % 2**31,
    )


def _fitted(case: LapsCase, step: int) -> LapsCase:
    if case.source is not None:
        return absent_records.fitted(case, _WORKERS * step)
    common = math.gcd(*case.sizes)
    return case.scaled(math.lcm(common, _WORKERS * step) // common)


def _required(subject: Mixer) -> Iterator[LapsCase]:
    for index, (params, sources) in enumerate(strategies.required_settings(subject)):
        weights = usual_weights(sources)
        for ranks in strategies.world_sizes(subject, 2):
            yield drafted(subject, params, weights, ranks)
        for ranks in strategies.world_sizes(subject, 3):
            case = drafted(subject, params, weights, ranks)
            for source in range(sources if index == 0 else 1):
                yield absent_records.drafted(subject, case, source)


def _boundary(subject: Mixer) -> Iterator[LapsCase]:
    first = next(strategies.required_settings(subject))
    params, weights = first.params, usual_weights(first.sources)
    numbers, share = strategies.outline_of(subject, *first).numbers, strategies.SHARE
    for setting in strategies.other_settings(subject):
        ranks = strategies.world_sizes(subject, 4)[-1]
        yield drafted(subject, setting.params, usual_weights(setting.sources), ranks)
    case = drafted(subject, params, weights, 1)
    for count in climb(subject, "laps", numbers, top=16, most=64, share=share):
        yield replace(case, laps=count + 1)
    for count in climb(subject, "records of a source", numbers, top=4096, most=2**17, share=share):
        # The size is a power of two past the number, so that few cases differ.
        yield case.scaled(2 ** (count // min(case.sizes)).bit_length())
    if subject.takes_ranks:
        for count in climb(subject, "ranks", numbers, top=16, most=64, share=share):
            yield drafted(subject, params, weights, count)


@law("mix.laps", strategies.search(_required, _boundary, drafted, _fitted))
def laps(subject: Mixer, case: LapsCase) -> None:
    """Each rank goes through its share of a source before it repeats any of it, and the ranks'
    shares cover that source once. With `sampling=replacement`, each record can come.
    """
    if case.source is not None:
        absent_records.require_each_record(subject, case, case.source)
        return
    is_once = subject.options.sampling == "once"
    streams = subject.read(case, _length(case) if is_once else min(case.sizes))
    _require_other_records(subject, streams)
    if not is_once:
        if subject.sabotaged or case.world_size == 1:
            absent_records.require_each_record(subject, case, 0)
        return
    if found := _unevenness(subject, case, streams):
        script = subject.recorder
        # The fault stands if no larger case can be built.
        with contextlib.suppress(FactoryRefused):
            if not (subject.sabotaged or _stays_with_larger_sources(subject, case, found, streams)):
                return
        subject.recorder = script
        raise _violation(case, found)
    if case.world_size > 1 and all(stream.ended for stream in streams):
        loss = absent_records.lost_by_ranks(subject, case, streams, _length(case))
        script, larger = subject.recorder, case.scaled(_LARGER)
        # With small sources, chance may decide which source ends the epoch.
        if loss and absent_records.lost_by_ranks(
            subject, larger, subject.read(larger, _length(larger)), _length(larger)
        ):
            subject.recorder = script
            raise loss


def _length(case: LapsCase) -> int:
    """Return how many records take the slowest source through its laps."""
    return round(case.laps * max(case.lap_lengths))


def _require_other_records(subject: Mixer, streams: Sequence[RankStream]) -> None:
    """Fail if two ranks yield exactly the same stream, which no way of sampling excuses."""
    if len(streams) == 1:
        return
    same = "len({*map(tuple, runs[-1])}) < len(runs[-1])"
    subject.check(exit_if(same, "two ranks yield the same records"))
    starts = Counter(tuple(stream.records) for stream in streams if len(stream.records) > 16)
    for records, ranks in starts.most_common(1):
        if ranks > 1:
            details = [f"Each of them begins with {[*records[:8]]}.", _IF_REPLICAS]
            summary = f"{ranks} ranks yield the same records"
            raise Violation("repeated", summary, details, cause="same-ranks")


def _unevenness(
    subject: Mixer, case: LapsCase, streams: Sequence[RankStream]
) -> _Unevenness | None:
    subject.check(
        "for source in sources:\n"
        "    for lap, counts in uneven_on_ranks(runs[-1], source):\n"
        '        sys.exit(f"in the middle of lap {lap}, records had come this often: {counts}")'
    )
    records = [stream.records for stream in streams]
    found = [
        _Unevenness(index, lap, counts)
        for index, source in enumerate(case.sources)
        for lap, counts in uneven_on_ranks(records, source)
    ]
    first = min(found, key=lambda each: each.lap, default=None)
    if first and _is_shuffled_as_a_whole(case, first, streams):
        subject.recorder.history.events.pop()
        subject.note("whole", "the sources are repeated first and shuffled then, so laps overlap")
        return None
    return first


def _is_shuffled_as_a_whole(
    case: LapsCase, found: _Unevenness, streams: Sequence[RankStream]
) -> bool:
    """Return whether the mixer repeats its small sources first, and then shuffles the epoch.

    The records of a source then come equally often in the epoch, give or take one. Some source
    must have no repeats, or else the mixer may simply read everything twice.
    """
    if not all(s.ended for s in streams) or 50 * len(found.counts) < case.sizes[found.source]:
        return False
    counts = Counter(record for stream in streams for record in stream.records)
    # The last step of the epoch may be padded or dropped.
    step = sum(max(stream.widths, default=0) for stream in streams)
    strays, repeats = 0, []
    for source in case.sources:
        own = [counts[record] for record in source]
        fewest = sum(own) // len(own)
        strays += min(sum(not low <= n <= low + 1 for n in own) for low in (fewest - 1, fewest))
        repeats.append(sum(n > 1 for n in own))
    return strays < step and min(repeats) < step


def _stays_with_larger_sources(
    subject: Mixer, case: LapsCase, found: _Unevenness, streams: Sequence[RankStream]
) -> bool:
    """Return whether the uneven laps also show with larger sources.

    A real fault does. Workers and shuffle buffers blur the laps of small sources only.
    """
    numbers = subject.outline(case.params, len(case.sizes)).numbers
    buffer = max((n for n in numbers if n <= _LARGEST_BUFFER), default=0)
    total = sum(case.sizes)
    # Workers drift apart a little with each lap, so more laps need larger sources.
    first = _LARGER * math.ceil(case.laps / 3)
    for factor in (first, max(8 * first, _RECORDS_PER_BUFFERED * buffer // total)):
        larger = case.scaled(max(min(factor, _MOST_RECORDS // total), 1))
        # A fault that stays shows early, so short reads come first. Only a whole epoch shows
        # whether it was shuffled as a whole.
        lengths = [_length(larger)]
        if factor > first or not streams[0].ended:
            place = round((found.lap + 0.6) * larger.lap_lengths[found.source])
            lengths = [n for n in (place, 2 * place) if 2 * n < lengths[0]] + lengths
        reads = (_unevenness(subject, larger, subject.read(larger, n)) for n in lengths)
        again = next(filter(None, reads), None)
        if not again:
            return False
        if len(again.counts) > _BEYOND_ANY_BUFFER * larger.sizes[again.source]:
            break
    return True


def _violation(case: LapsCase, found: _Unevenness) -> Violation:
    source, lap, counts = found
    rare = {record: count for record, count in counts.items() if count < lap}
    record, count = max(counts.items(), key=lambda each: each[1])
    due = f"{lap} or {lap + 1} times" if lap else "at most once"
    details = [
        f"By the middle of lap {lap}, each record must have come {due}. Record {record} had come "
        f"{counted(count, 'time')}.",
    ]
    if len(rare) == len(counts):
        summary = f"source {source} starts again without {counted(len(rare), 'record')}"
        return Violation("lost", summary, [*details, _IF_REPLACEMENT], cause="restart")
    repeated = counted(len(counts) - len(rare), "record")
    summary = f"source {source} repeats {repeated} before the others came"
    if case.world_size > 1:
        cause = "ranks"
    elif lap:
        cause = "restart"
    else:
        # Half a lap of doubled records repeats a quarter of the source, and chance a tenth.
        is_doubled = 5 * len(counts) > case.sizes[source]
        cause = "workers" if is_doubled else "replacement"
    return Violation("repeated", summary, [*details, _IF_REPLACEMENT], cause=cause)
