"""Comparing the batches that two runs trained on. These functions are pure."""

import enum
import itertools
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from feedcheck.core.phrases import counted, records_and_uses
from feedcheck.suites.job.observed_runs import Batches, ObservedBatch, ObservedRun, ids_of
from feedcheck.suites.job.record_names import named
from feedcheck.toolkit import Anomaly
from feedcheck.toolkit.frozen_elements import Id

# A repeat of this many bits of random draws is not chance, even under a weighted sampler.
_BITS_BEYOND_CHANCE = 128
# Two shuffles do not share this many records in a row by chance.
_RECORDS_BEYOND_CHANCE = 12
_USES = {"lost": "missing", "repeated": "extra"}


def widest_step(batches: Batches) -> int:
    """Return the largest number of records in one step, on all ranks together."""
    sizes: Counter[int] = Counter()
    for batch in (batch for own in batches.values() for batch in own):
        sizes[batch.step] += len(batch.ids)
    return max(sizes.values(), default=0)


def has_epochs(batches: Sequence[ObservedBatch]) -> bool:
    return all(each.epoch is not None for each in batches if each.ids)


def epoch_starts(batches: Sequence[ObservedBatch]) -> list[int]:
    """Return the index of the first batch of each epoch but the first.

    If the batches have no epoch numbers, an epoch is taken to start where a record comes again.
    """
    starts: list[int] = []
    are_numbered, epochs, seen = has_epochs(batches), set[int | None](), set[Id]()
    for index, batch in enumerate(batches):
        if not batch.ids:
            continue
        is_new = batch.epoch not in epochs if are_numbered else batch.ids[0] in seen
        if is_new and epochs:
            starts.append(index)
            seen.clear()
        epochs.add(batch.epoch)
        seen.update(batch.ids)
    return starts


def first_other_batch(expected: Batches, got: Batches) -> tuple[int, int] | None:
    """Return the index and the rank of the first batch whose records differ, if one does."""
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
    """Yield a rank and its batch in both runs, up to the first batch that differs on any rank."""
    end = (first_other_batch(expected, got) or (None,))[0]
    for rank, own in expected.items():
        yield from ((rank, a, b) for a, b in zip(own[:end], got.get(rank, ()), strict=False))


def same_records(expected: Batches, got: Batches, slack: int = 0) -> Anomaly | None:
    """Check that each record was trained on equally often, apart from `slack` records."""
    wanted, came = Counter(ids_of(expected)), Counter(ids_of(got))
    lost, more = wanted - came, came - wanted
    repeated = Counter({id: times for id, times in more.items() if id in wanted})
    if max(lost.total(), more.total()) <= slack:
        return None
    if repeated or not more:
        return _miscounted(lost, repeated)
    unknown = f"trained on {counted(len(more), 'record')} that the uninterrupted run does not have"
    return Anomaly("changed" if lost else "extra", unknown, records=dict.fromkeys(more, "changed"))


def as_good_epochs(expected: Batches, got: Batches) -> Anomaly | None:
    """Check that each epoch has as many different records as in the uninterrupted run.

    This is for a restart that may shuffle differently. Chance then decides which records a short or
    unfinished epoch has.
    """
    wanted, came = ids_of(expected), ids_of(got)
    starts = epoch_starts(expected[min(expected)])
    ends = [len(ids_of({rank: own[:n] for rank, own in expected.items()})) for n in starts]
    if len(wanted) != len(came):
        kind = "lost" if len(came) < len(wanted) else "repeated"
        # After another shuffle, only the totals show the fault, and not which records it hit.
        uses = counted(abs(len(wanted) - len(came)), f"{_USES[kind]} use")
        anomaly = Anomaly(kind, f"{kind} data ({uses} of records)")
        anomaly.details.append(
            f"The batches held {len(came):,} records in all, and {len(wanted):,} with no kill."
        )
        return anomaly
    for start, end in itertools.pairwise([0, *ends, len(wanted)]):
        due, own = Counter(wanted[start:end]), Counter(came[start:end])
        if (missing := len(due) - len(own)) > 0:
            lost = Counter([id for id in due if id not in own][:missing])
            return _miscounted(lost, own - Counter(own.keys()))
    return None


def skipped_ahead(expected: Batches, got: Batches) -> Anomaly | None:
    """Check a run that was stopped early for a jump to a later batch of the same epoch."""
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
    """Whether the batches have epoch numbers, or records recur at regular intervals."""
    leading = batches[min(batches)]
    lengths = {b - a for a, b in itertools.pairwise([0, *epoch_starts(leading)])}
    first = ids_of({0: leading[: min(lengths, default=None)]})
    return has_epochs(leading) or (len(lengths) <= 1 and len({*first}) == len(first))


def has_only_whole_steps(*runs: Batches) -> bool:
    """Whether all batches have one size, as in a job that drops or pads its last step."""
    return len({len(batch.ids) for run in runs for own in run.values() for batch in own}) == 1


def replays(batches: Batches) -> bool:
    """Whether a stretch of randomly drawn records comes twice that is too long to be chance."""
    ids, seen = ids_of(batches), set[tuple[Id, ...]]()
    length = math.ceil(_BITS_BEYOND_CHANCE / math.log2(max(len({*ids}), 2)))
    for start in range(len(ids) - length + 1):
        if (stretch := tuple(ids[start : start + length])) in seen:
            return True
        seen.add(stretch)
    return False


def _miscounted(lost: Counter[Id], repeated: Counter[Id]) -> Anomaly:
    parts = [
        f"{verb} {records_and_uses(len(counts), counts.total(), _USES[verb])}"
        for verb, counts in (("lost", lost), ("repeated", repeated))
        if counts
    ]
    anomaly = Anomaly("lost" if lost else "repeated", " and ".join(parts))
    anomaly.records |= dict.fromkeys(lost, "lost")
    anomaly.records |= dict.fromkeys(repeated, "repeated")
    return anomaly


def is_close(a: Any, b: Any, tolerance: float) -> bool:
    """Whether two logged states are equal, with a relative tolerance for floats."""
    if isinstance(a, dict) and isinstance(b, dict):
        return a.keys() == b.keys() and all(is_close(a[key], b[key], tolerance) for key in a)
    if isinstance(a, list) and isinstance(b, list):
        pairs = zip(a, b, strict=False)
        return len(a) == len(b) and all(is_close(x, y, tolerance) for x, y in pairs)
    if isinstance(a, float) and isinstance(b, float):
        return math.isclose(a, b, rel_tol=tolerance)
    return bool(a == b)


class Agreement(enum.IntEnum):
    """How closely two uninterrupted runs agree. Each level includes the lower ones."""

    NOTHING = 0
    FINISHED = 1
    COUNT = 2
    RECORDS = 3
    ORDER = 4
    STATE = 5
    WEIGHTS = 6


def continues(first: ObservedRun, second: ObservedRun) -> bool:
    """Whether `second` resumed from the progress of `first`, though its own folder was empty."""
    if not second.leading:
        return True
    if first.logged:
        return second.leading[0].step > first.leading[0].step
    updates = [update for own in first.updates.values() for update in own]
    reached = {update.end.weights for update in updates}
    reached -= {update.start.weights for update in updates if update.start}
    starts = (update.start for own in second.updates.values() for update in own)
    return any(start.weights in reached for start in starts if start)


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
