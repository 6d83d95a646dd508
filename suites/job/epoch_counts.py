"""Splitting an uninterrupted run into epochs, and counting their records. These are pure."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from feedcheck.core.phrases import records_and_uses
from feedcheck.suites.job.comparisons import has_epochs, widest_step
from feedcheck.suites.job.observed_runs import Batches, ObservedBatch, ObservedRun, ids_of
from feedcheck.toolkit import Anomaly
from feedcheck.toolkit.frozen_elements import Id
from feedcheck.training_log.rules import Allowance, Remainder, allowance


@dataclass
class TrainedEpoch:
    """The batches that a job trained on in one epoch."""

    number: int
    batches: Batches
    # The epoch must have these records, or at least this many. Either may be unknown.
    records: set[Id] | None
    size: int | None
    is_finished: bool
    # This is true if the ids are digests of rows. A dataset may hold the same row twice.
    is_by_content: bool = False
    # Each worker of an iterable dataset has a short last batch of its own, which it may drop.
    last_batches: int = 1

    @property
    def ids(self) -> list[Id]:
        """The epoch's records, without the negative ids that stand for padding."""
        return [id for id in ids_of(self.batches) if not (isinstance(id, int) and id < 0)]


def trained(run: ObservedRun, batches: Batches) -> Batches:
    """Return the batches that an update applied, and those of steps skipped on purpose."""
    if not run.shows_weights:
        return batches
    kept = {}
    for rank, own in batches.items():
        applied = [b for b in own if b.ids and b.update < len(run.updates.get(rank, ()))]
        # A closure, or sharpness-aware minimisation, clears a batch's gradient and takes it again.
        used = {(b.update, *b.ids) for b in applied if not b.is_skipped}
        applied = [b for b in applied if not (b.is_skipped and (b.update, *b.ids) in used)]
        windows = Counter((b.update, b.is_skipped) for b in applied)
        usual = max((n for (_, is_skipped), n in windows.items() if not is_skipped), default=0)
        # GradScaler skips whole steps now and then. Skipping half, or part of a step, is a loss.
        is_rare = 2 * sum(b.is_skipped for b in applied) < len(applied)
        kept[rank] = [
            b for b in applied if not b.is_skipped or (is_rare and windows[b.update, True] >= usual)
        ]
    return kept


def epochs_of(
    run: ObservedRun, given: Sequence[int] | None, ranks: Sequence[int]
) -> list[TrainedEpoch]:
    """Split the batches of these ranks into epochs. Return none if the epochs are not known."""
    is_logged = bool(run.logged) and has_epochs(run.leading)
    source = run.logged if is_logged else run.watched
    if not source or not has_epochs(source[min(source)]):
        return []
    batches = trained(run, {rank: source[rank] for rank in ranks if rank in source})
    by_number: dict[int, Batches] = {}
    for rank, own in batches.items():
        for batch in own:
            if batch.epoch is not None:
                by_number.setdefault(batch.epoch, {}).setdefault(rank, []).append(batch)
    epochs = [TrainedEpoch(number, own, None, None, True) for number, own in by_number.items()]
    if is_logged:
        _complete_logged(epochs, given)
    else:
        _complete_watched(epochs, run, given)
    return epochs


def known_records(ids: Sequence[Id], given: Sequence[int] | None) -> set[Id] | None:
    """Return the records that feedcheck gave the job, or None if the job has other ids."""
    seen = {id for id in ids if not (isinstance(id, int) and id < 0)}
    return {*given} if given and seen <= {*given} else None


def _complete_logged(epochs: list[TrainedEpoch], given: Sequence[int] | None) -> None:
    """Fill in which records each logged epoch must have, and whether it was finished."""
    seen = [id for epoch in epochs for id in epoch.ids]
    # If no id ever comes again, the ids are digests of augmented rows and cannot be compared.
    recurs = len({*seen}) < len(seen)
    for epoch in epochs:
        epoch.records = known_records(seen, given) or ({*seen} if recurs else None)
    # A job may end inside its last epoch on purpose, after a number of steps.
    if epochs:
        epochs[-1].is_finished = any(len(epochs[-1].ids) >= len(e.ids) for e in epochs[:-1])


def _complete_watched(
    epochs: list[TrainedEpoch], run: ObservedRun, given: Sequence[int] | None
) -> None:
    """Fill in which records each watched epoch must have, and whether it was finished."""
    everything = [batch for each in epochs for own in each.batches.values() for batch in own]
    contents = [content for batch in everything for content in batch.contents]
    records = known_records(contents, given)
    # The len() of an iterable dataset may be an estimate, and rows may be augmented. Both are ruled
    # out if the epochs together have exactly that many different rows.
    rows = {*contents}
    for index, epoch in enumerate(epochs):
        seen = run.passes.get(epoch.number)
        later = (run.passes.get(each.number) for each in epochs[index + 1 :])
        is_replaced = any(each and seen and each.records == seen.records for each in later)
        epoch.is_finished = is_replaced or bool(seen and seen.is_whole)
        own = [batch for batches in epoch.batches.values() for batch in batches]
        if records:
            epoch.records = records
            epoch.batches = {r: [*map(_by_content, own)] for r, own in epoch.batches.items()}
        elif not all(batch.sampled for batch in own):
            epoch.is_by_content = True
            if seen and seen.is_whole and seen.stream_length == len(rows):
                epoch.records, epoch.size = rows, len(rows)
                epoch.last_batches = max(seen.workers, 1)
        elif seen and seen.records is not None:
            epoch.size = seen.records
            if _has_a_dataset_on_each_rank(epoch.batches):
                epoch.size *= len(epoch.batches)
                epoch.batches = {
                    rank: [replace(b, ids=[f"{rank}:{id!r}" for id in b.ids]) for b in batches]
                    for rank, batches in epoch.batches.items()
                }


def _by_content(batch: ObservedBatch) -> ObservedBatch:
    return replace(batch, ids=batch.contents)


def _has_a_dataset_on_each_rank(batches: Batches) -> bool:
    """Whether each rank has its own dataset, so that ranks share indices but no content."""
    indices = Counter(id for own in batches.values() for id in {i for b in own for i in b.ids})
    contents = Counter(c for own in batches.values() for c in {i for b in own for i in b.contents})
    shared = sum(times > 1 for times in indices.values())
    return 2 * shared > len(indices) and max(contents.values()) == 1


@dataclass
class EpochTally:
    """How many records some epochs lost and repeated, and the anomaly if that is too many."""

    lost: int
    repeated: int
    anomaly: Anomaly | None


def count_epoch(epoch: TrainedEpoch, remainder: Remainder) -> EpochTally:
    """Count the records that one epoch lost and repeated."""
    ids = epoch.ids
    repeats = Counter(ids) - Counter({*ids})
    # Real data often has equal rows, and an endless loader repeats its data within one pass.
    if epoch.is_by_content and not (epoch.is_finished and 2 * repeats.total() >= len(ids)):
        repeats = Counter()
    missing = Counter(sorted((epoch.records or set()) - {*ids}, key=repr))
    lost = missing.total() if epoch.size is None else epoch.size - len({*ids})
    if lost and epoch.size is not None and {*ids} <= {*range(epoch.size)}:
        missing = Counter(id for id in range(epoch.size) if id not in {*ids})
    if not epoch.is_finished:
        lost, missing = 0, Counter()
    allowed = _allowance(remainder, epoch.batches, epoch.last_batches)
    return _count(missing, max(lost, 0), repeats, allowed, f" in epoch {epoch.number}")


def count_run(
    batches: Batches, given: Sequence[int] | None, epochs: int, remainder: Remainder
) -> EpochTally:
    """Count the records that a run of this many epochs lost and repeated as a whole."""
    ids = TrainedEpoch(0, batches, None, None, True).ids
    wanted = Counter(dict.fromkeys(known_records(ids, given) or ids, epochs))
    allowed = _allowance(remainder, batches, epochs)
    missing = wanted - Counter(ids)
    return _count(missing, missing.total(), Counter(ids) - wanted, allowed, "")


def _allowance(remainder: Remainder, batches: Batches, last_steps: int) -> Allowance:
    """Return how many records may be dropped or padded in this many short last steps."""
    one = allowance(remainder, widest_step(batches))
    return Allowance(one.lost * last_steps, one.repeated * last_steps)


def _count(
    missing: Counter[Id], lost: int, repeats: Counter[Id], allowed: Allowance, where: str
) -> EpochTally:
    repeated = repeats.total()
    if allowed.covers(lost, repeated):
        return EpochTally(lost, repeated, None)
    parts = []
    if lost:
        # Lost records that cannot be named are each missing once.
        different = len(missing) if missing.total() == lost else lost
        parts.append(f"lost {records_and_uses(different, lost, 'missing')}")
    if repeated:
        parts.append(f"repeated {records_and_uses(len(repeats), repeated, 'extra')}")
    kind = "repeated" if repeated > allowed.repeated and lost <= allowed.lost else "lost"
    anomaly = Anomaly(kind, " and ".join(parts) + where)
    anomaly.records |= dict.fromkeys(missing, "lost")
    anomaly.records |= dict.fromkeys(repeats, "repeated")
    return EpochTally(lost, repeated, anomaly)


def order_of(epoch: TrainedEpoch) -> list[Id]:
    """Return the epoch's order as the sampler chose it, before a Subset translates it."""
    chosen = {
        r: [replace(b, ids=[*b.sampled] or b.ids) for b in own] for r, own in epoch.batches.items()
    }
    return ids_of(chosen)
