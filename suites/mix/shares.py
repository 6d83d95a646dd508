"""The law `mix.shares`, and its cases."""

import math
from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from feedcheck.core import CannotJudge, law
from feedcheck.core.exceptions import FactoryRefused, Refused
from feedcheck.suites.mix import measuring, strategies
from feedcheck.suites.mix.cases import Mixture, SharesCase, usual_weights
from feedcheck.suites.mix.counting import in_training_order
from feedcheck.suites.mix.measuring import Part, ShareCounts
from feedcheck.suites.mix.skew import skewed
from feedcheck.suites.mix.subject import Mixer, RankStream
from feedcheck.toolkit.script_helpers import exit_if
from feedcheck.toolkit.sizes import climb

# These lengths count the records of all ranks together. _LONG is enough to measure a weight of 0.01
# in nine runs out of ten.
_SHORT, _LONG = 4_000, 100_000
_LONGEST_RUN, _GROWTH = 2_000_000, 4
_MOST_RUNS, _MOST_RECORDS = 512, 32_000_000
_FEWEST_STEPS = 256
# Each source lasts this many times as long as source 0. The factors differ so that the sources'
# sizes are not proportional to their weights.
_ROOM = (1.0, 8.0, 1.2, 2.2)


def _part_read(world_size: int) -> float:
    """Return the part of the first lap that is read. A rank may own less than an even share."""
    return 0.8 if world_size == 1 else 0.5


def measured_length(case: Mixture) -> int:
    """Return how many records can be read before a source may run out."""
    return round(_part_read(case.world_size) * min(case.lap_lengths))


def drafted(
    subject: Mixer,
    params: dict[str, Any],
    weights: list[float],
    world_size: int,
    length: int = _SHORT,
    room: tuple[float, ...] = _ROOM,
) -> SharesCase:
    """Return a case whose sources last for `length` records of the mixture."""
    lap = length / _part_read(world_size)
    room = room if subject.takes_weights else (1.0,)
    return SharesCase(
        sizes=[round(lap * each * room[n % len(room)]) + n for n, each in enumerate(weights)],
        weights=weights if subject.takes_weights else None,
        params=params,
        world_size=world_size,
        seed=subject.trial.seed % 2**31,
    )


def _fitted(case: SharesCase, step: int) -> SharesCase:
    return case.scaled(math.ceil(_FEWEST_STEPS * step / max(measured_length(case), 1)))


def _with_a_rare_source(subject: Mixer, setting: strategies.Setting, rare: int) -> SharesCase:
    weights = usual_weights(setting.sources, rare)
    room = tuple(4.0 if n == rare else 1 + n % 2 / 2 for n in range(setting.sources))
    return replace(drafted(subject, setting.params, weights, 1, _LONG, room), quarters_from=0.1)


def _required(subject: Mixer) -> Iterator[SharesCase]:
    """Yield the short cases first, so that a plain fault is found quickly and shown simply."""
    settings = []
    for setting in strategies.required_settings(subject):
        params, weights = setting.params, usual_weights(setting.sources)
        for world_size in strategies.world_sizes(subject, 2):
            yield drafted(subject, params, weights, world_size)
        settings.append(setting)
    params, sources = settings[0]
    yield drafted(subject, params, [0.25, 0.75], 1)
    yield drafted(subject, params, usual_weights(5), strategies.world_sizes(subject, 3)[-1])
    # These sources run out at about the same time, so most of an epoch is measured.
    alike = drafted(subject, params, usual_weights(sources), 1, room=(1.0, 1.1))
    yield from (alike, replace(alike, epoch=1))
    for setting in settings:
        yield _with_a_rare_source(subject, setting, setting.sources - 1)


def _boundary(subject: Mixer) -> Iterator[SharesCase]:
    first = next(strategies.required_settings(subject))
    params, weights = first.params, usual_weights(first.sources)
    numbers = strategies.outline_of(subject, *first).numbers
    for setting in strategies.other_settings(subject):
        ranks = strategies.world_sizes(subject, 4)[-1]
        yield drafted(subject, setting.params, usual_weights(setting.sources), ranks)
    share = strategies.SHARE
    for count in climb(subject, "sources", numbers, top=16, most=30, share=share):
        yield drafted(subject, params, usual_weights(max(count, 2)), 1)
    if subject.takes_ranks:
        for count in climb(subject, "ranks", numbers, top=16, most=64, share=share):
            yield drafted(subject, params, weights, count)
    # A mixer may change its weights at a step that stands in its code.
    later = sorted({n for n in numbers if 2 * n > _LONG})[:2]
    yield from (
        drafted(subject, params, weights, 1, min(2 * n, _LONGEST_RUN), (1.0, 1.1)) for n in later
    )
    yield replace(_with_a_rare_source(subject, first, 0).scaled(5), quarters_from=0.0)


@law("mix.shares", strategies.search(_required, _boundary, drafted, _fitted), main=True)
def shares(subject: Mixer, case: SharesCase) -> None:
    """Each source has its weight's share, in the whole stream and in each quarter, on all ranks
    together, until the first source may run out.
    """
    try:
        grown, measurement, streams = _measure(subject, case)
    except Refused:
        if min(case.shares) < 0.02:
            subject.not_reached(
                "a share of 0.01, because the factory refused it or yielded nothing"
            )
        raise
    part = measurement.wrong_part
    _write_check(subject, part or measurement.parts[0])
    if part:
        raise skewed(grown, measurement, streams, is_grown=grown.sizes != case.sizes)


def _measure(subject: Mixer, case: SharesCase) -> tuple[SharesCase, ShareCounts, list[RankStream]]:
    """Read until a share is wrong, or until all are known to be right to within a fifth.

    One long run is best, since a mixer may ignore its seed. So the sources grow while that makes
    the stream longer. After that, runs with other seeds are counted together.
    """
    samples: list[bytes] = []
    seeds: list[int] = []
    can_grow, smaller, shorter_run = True, case, 0
    while True:
        length = measured_length(case)
        try:
            streams = subject.read(case, length, seeds)
        except FactoryRefused:
            if case.sizes == smaller.sizes:
                raise
            # The case is undecided, so a factory with a limit on sizes must not excuse it.
            case, can_grow = smaller, False
            continue
        sample, block = _sample(case, streams)
        if not sample:
            raise Refused("the mixture yields nothing")
        if sample in samples or len(samples) * len(sample) > _MOST_RECORDS or seeds[_MOST_RUNS:]:
            raise _too_few(sample, block, is_repeated=sample in samples)
        samples.append(sample)
        found = measuring.measure(samples, case.shares, block)
        if found and (found.wrong_part or found.is_precise(case.quarters_from)):
            return case, found, streams
        can_grow = can_grow and _GROWTH * length <= _LONGEST_RUN and len(sample) > shorter_run
        if can_grow:
            smaller, shorter_run = case, len(sample)
            case, samples = case.scaled(_GROWTH), []
        else:
            # The seeds are far apart, because a mixer may add its rank or its epoch to the seed.
            seeds.append(case.seed)
            case = replace(case, seed=case.seed + 1009)


def _sample(case: Mixture, streams: list[RankStream]) -> tuple[bytes, float]:
    """Return the source of each record, and how many records in a row may belong together."""
    source_of = b"".join(bytes([source]) * size for source, size in enumerate(case.sizes))
    by_rank = [bytes(map(source_of.__getitem__, stream.records)) for stream in streams]
    block = min(
        max(measuring.block_length(s, case.shares) for s in by_rank), measuring.LONGEST_BLOCK
    )
    block = max(block, *(max(stream.widths, default=0) for stream in streams))
    sample = by_rank[0] if len(by_rank) == 1 else bytes(in_training_order(by_rank))
    return sample, block * len(streams)


def _too_few(sample: bytes, block: float, *, is_repeated: bool) -> CannotJudge:
    blocks = f", in blocks of about {block:,.0f}" if block >= 2 else ""
    seeds = "Other seeds choose the same sources." if is_repeated else "Many seeds were not enough."
    return CannotJudge(
        f"the shares cannot be measured to within a fifth: one run gives {len(sample):,} records"
        f"{blocks}. {seeds} Let the stream go on until a source runs out, use smaller batches, "
        "and choose the sources with the parameter `seed`."
    )


def _write_check(subject: Mixer, part: Part) -> None:
    pieces = "map(in_training_order, runs)"
    if part.quarter:
        start, stop = (f"len(run) * {edge} // 4" for edge in (part.quarter - 1, part.quarter))
        pieces = f"(run[{start} : {stop}] for run in {pieces})"
    limits = [(math.floor(a * 1e5) / 1e5, math.ceil(b * 1e5) / 1e5) for a, b in part.limits]
    message = "source {index} has a share of {share:.4f}, and not from {low} to {high}"
    check = exit_if("not low <= share <= high", message).replace("\n", "\n    ")
    subject.check(
        f"drawn = [record for piece in {pieces} for record in piece]\n"
        f"limits = {limits}  # what chance can explain\n"
        "for index, (source, (low, high)) in enumerate(zip(sources, limits)):\n"
        "    share = sum(record in source for record in drawn) / len(drawn)\n"
        f"    {check}"
    )
