"""Comparing what two runs have learnt from. These functions are pure."""

import enum
import itertools
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from feedcheck.suites.job.observed_runs import Batches, ObservedBatch, ObservedRun, ids_of
from feedcheck.suites.job.record_names import named
from feedcheck.toolkit import Anomaly, Id, counted

# Weighted draws are far from uniform, so this is generous.
_BITS_BEYOND_CHANCE = 128
_RECORDS_BEYOND_CHANCE = 12


def widest_step(batches: Batches) -> int:
    """The most records in one step, on all ranks together."""
    sizes: Counter[int] = Counter()
    for batch in (batch for own in batches.values() for batch in own):
        sizes[batch.step] += len(batch.ids)
    return max(sizes.values(), default=0)


def has_epochs(batches: Sequence[ObservedBatch]) -> bool:
    return all(each.epoch is not None for each in batches if each.ids)


def epoch_starts(batches: Sequence[ObservedBatch]) -> list[int]:
    """The indices of the batches that begin a later epoch. Untold, that is where records recur."""
    starts: list[int] = []
    is_told, epochs, seen = has_epochs(batches), set[int | None](), set[Id]()
    for index, batch in enumerate(batches):
        if batch.ids and (batch.epoch not in epochs if is_told else batch.ids[0] in seen):
            starts += [index] if epochs else []
            seen.clear()
        if batch.ids:
            epochs.add(batch.epoch)
            seen.update(batch.ids)
    return starts


def first_other_batch(expected: Batches, got: Batches) -> tuple[int, int] | None:
    """The index and the rank of the first batch whose records differ."""
    places = []
    for rank in {*expected, *got}:
        one, other = ([each.ids for each in side.get(rank, ())] for side in (expected, got))
        if one != other:
            pairs = enumerate(itertools.zip_longest(one, other))
            places.append((next(n for n, (a, b) in pairs if a != b), rank))
    return min(places, default=None)


def agreeing_batches(
    expected: Batches, got: Batches
) -> Iterator[tuple[int, ObservedBatch, ObservedBatch]]:
    """With their ranks, up to the first that differs on any rank: the models then differ too."""
    end = (first_other_batch(expected, got) or (None,))[0]
    for rank, own in expected.items():
        yield from ((rank, a, b) for a, b in zip(own[:end], got.get(rank, ()), strict=False))


def same_records(expected: Batches, got: Batches, slack: int = 0) -> Anomaly | None:
    """Has each record been learnt from as often, apart from `slack` records either way?"""
    wanted, came = Counter(ids_of(expected)), Counter(ids_of(got))
    lost, more = wanted - came, came - wanted
    repeated = Counter({id: times for id, times in more.items() if id in wanted})
    if max(lost.total(), more.total()) <= slack:
        return None
    if repeated or not more:
        return _miscounted(lost, repeated)
    strangers = f"{counted(len(more), 'record')} that the uninterrupted run never has"
    if lost:
        return Anomaly(
            "changed", f"content differs: {strangers}", records=dict.fromkeys(more, "changed")
        )
    return Anomaly("extra", f"learnt from {strangers}", records=dict.fromkeys(more, "changed"))


def as_good_epochs(expected: Batches, got: Batches) -> Anomaly | None:
    """For a restart that may shuffle anew: does each epoch still have as many different records?

    Which records a short or unfinished epoch has is then left to chance.
    """
    wanted, came = ids_of(expected), ids_of(got)
    starts = epoch_starts(expected[min(expected)])
    ends = [len(ids_of({rank: own[:n] for rank, own in expected.items()})) for n in starts]
    if len(wanted) != len(came):
        kind = "lost" if len(came) < len(wanted) else "repeated"
        anomaly = Anomaly(kind, f"{kind} {counted(abs(len(wanted) - len(came)), 'record')}")
        anomaly.details.append(f"the model learnt from {len(came):,} records, not {len(wanted):,}")
        return anomaly
    for start, end in itertools.pairwise([0, *ends, len(wanted)]):
        due, own = Counter(wanted[start:end]), Counter(came[start:end])
        if (missing := len(due) - len(own)) > 0:
            lost = Counter([id for id in due if id not in own][:missing])
            return _miscounted(lost, own - Counter(own.keys()))
    return None


def skipped_ahead(expected: Batches, got: Batches) -> Anomaly | None:
    """For a run that was not followed to its end: does it jump to a later batch of its epoch?"""
    index, rank = first_other_batch(expected, got) or (0, min(expected))
    due, own = expected.get(rank, []), got.get(rank, [])
    end = next((n for n in epoch_starts(due) if n > index), len(due))
    for later in range(index + 1, end + 1):
        pairs = [*zip(due[later:], own[index:], strict=False)]
        is_same = all(a.ids == b.ids for a, b in pairs)
        if is_same and sum(len(a.ids) for a, _ in pairs) >= _RECORDS_BEYOND_CHANCE:
            return _miscounted(Counter(ids_of({rank: due[index:later]})), Counter())
    return None


def has_even_epochs(batches: Batches) -> bool:
    """Whether the epochs are told, or records recur after the same number of batches each time."""
    leading = batches[min(batches)]
    lengths = {b - a for a, b in itertools.pairwise([0, *epoch_starts(leading)])}
    first = ids_of({0: leading[: min(lengths, default=None)]})
    return has_epochs(leading) or (len(lengths) <= 1 and len({*first}) == len(first))


def has_only_whole_steps(*runs: Batches) -> bool:
    """A job that drops or pads its last step has batches of one size on all ranks."""
    return len({len(batch.ids) for run in runs for own in run.values() for batch in own}) == 1


def replays(batches: Batches) -> bool:
    """Whether a stretch of random draws comes again, which is too long to be chance."""
    ids, seen = ids_of(batches), set[tuple[Id, ...]]()
    length = math.ceil(_BITS_BEYOND_CHANCE / math.log2(max(len({*ids}), 2)))
    for start in range(len(ids) - length + 1):
        if (stretch := tuple(ids[start : start + length])) in seen:
            return True
        seen.add(stretch)
    return False


def _miscounted(lost: Counter[Id], repeated: Counter[Id]) -> Anomaly:
    counts = {"lost": lost.total(), "repeated": repeated.total()}
    parts = [f"{verb} {counted(count, 'record')}" for verb, count in counts.items() if count]
    anomaly = Anomaly("lost" if lost else "repeated", " and ".join(parts))
    anomaly.records |= dict.fromkeys(lost, "lost")
    anomaly.records |= dict.fromkeys(repeated, "repeated")
    return anomaly


def is_close(a: Any, b: Any, tolerance: float) -> bool:
    if isinstance(a, dict) and isinstance(b, dict):
        return a.keys() == b.keys() and all(is_close(a[key], b[key], tolerance) for key in a)
    if isinstance(a, list) and isinstance(b, list):
        pairs = zip(a, b, strict=False)
        return len(a) == len(b) and all(is_close(x, y, tolerance) for x, y in pairs)
    if isinstance(a, float) and isinstance(b, float):
        return math.isclose(a, b, rel_tol=tolerance)
    return bool(a == b)


class Agreement(enum.IntEnum):
    """How far two uninterrupted runs agree. Each level has those below it."""

    NOTHING = 0
    FINISHED = 1
    COUNT = 2
    RECORDS = 3
    ORDER = 4
    STATE = 5
    WEIGHTS = 6


def agreement(one: ObservedRun, other: ObservedRun, tolerance: float) -> Agreement:
    one, other = named([one, other]).runs
    if not (one.has_ended_well and other.has_ended_well) or one.problem or other.problem:
        return Agreement.NOTHING
    first, second = ids_of(one.batches), ids_of(other.batches)
    if len(first) != len(second):
        return Agreement.FINISHED
    if Counter(first) != Counter(second):
        return Agreement.COUNT
    if first_other_batch(one.batches, other.batches):
        return Agreement.RECORDS
    pairs = agreeing_batches(one.batches, other.batches)
    if not all(is_close(a.state, b.state, tolerance) for _, a, b in pairs):
        return Agreement.ORDER
    ends = [[own[-1].end for own in run.updates.values()] for run in (one, other)]
    return (
        Agreement.WEIGHTS if (ends[0], one.result) == (ends[1], other.result) else Agreement.STATE
    )
