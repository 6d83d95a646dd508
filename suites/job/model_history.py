"""Working out which batches the final model was trained on, across kills and restarts.

If the watcher sees the weights, a restart's first weights show which update it resumed from.
Otherwise the restart's first logged step shows that. These functions are pure.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from msgspec.structs import replace

from feedcheck.suites.job.observed_runs import (
    Batches,
    Fingerprints,
    ObservedBatch,
    ObservedRun,
    Update,
)
from feedcheck.training_log.rules import void_from
from feedcheck.watch.job_reporter import PRECISIONS


@dataclass
class Origin:
    """The point in training that a restart resumed from."""

    # The checkpoint held this many updates, made from this many of the first rank's batches.
    updates: int = 0
    batches: int = 0
    # This names what the restart had that the killed run did not have at that update.
    mismatch: Literal["", "weights", "other weights", "state", "ranks"] = ""
    # The checkpoint held the weights or the optimizer's state in this lower precision.
    precision: str = ""


@dataclass
class ModelHistory:
    """The batches and updates that are part of the final model, without those that were undone."""

    batches: Batches = field(default_factory=dict)
    updates: dict[int, list[Update]] = field(default_factory=dict)
    # These are all batches of each run, with their steps counted from the start of the job.
    batches_by_run: list[Batches] = field(default_factory=list)
    # Each run has an origin. That of the first run is the start of training.
    origins: list[Origin] = field(default_factory=list)


def killed_in(run: ObservedRun, call: int, *, went_on: bool) -> ObservedRun:
    """Return the part of a run that comes before a kill in batch `call`.

    With `went_on`, the kill comes in the save after that batch, so the batch's update is included.
    """
    done = call if went_on else call - 1
    updates = {r: [u for u in own if u.batches <= done] for r, own in run.updates.items()}

    def kept(batches: Batches) -> Batches:
        return {
            rank: [
                b for n, b in enumerate(own) if n < call or b.update < len(updates.get(rank, ()))
            ]
            for rank, own in batches.items()
        }

    cut = {"logged": kept(run.logged), "watched": kept(run.watched), "updates": updates}
    return replace(run, **cut, ending="killed", went_on=went_on)


def trace(runs: Sequence[ObservedRun], reference: ObservedRun) -> ModelHistory:
    """Return what the model was trained on, after these runs in this order.

    `reference` is an uninterrupted run of the same job.
    """
    if not reference.shows_weights:
        return _by_steps(runs)
    history = ModelHistory()
    for run in runs:
        origin = _origin(history, run, reference)
        batches = {
            rank: [each for each in own if each.update < origin.updates]
            for rank, own in history.batches.items()
        }
        updates = {rank: own[: origin.updates] for rank, own in history.updates.items()}
        leading = batches[min(batches)] if batches else []
        origin.batches = len(leading)
        first_step = leading[-1].step + 1 if leading and not run.logged else 0
        placed = {
            rank: [
                replace(b, step=b.step + first_step, update=b.update + origin.updates) for b in own
            ]
            for rank, own in run.batches.items()
        }
        for rank, own in run.updates.items():
            # A rank that is new after a rescale has the history of the first.
            updates[rank] = [*updates.get(rank, updates.get(0, []))[: origin.updates], *own]
            applied = (b for b in placed.get(rank, ()) if b.update < len(updates[rank]))
            if rank in placed:
                batches.setdefault(rank, []).extend(
                    b for b in applied if b.ids and not b.is_skipped
                )
        history = ModelHistory(
            batches, updates, [*history.batches_by_run, placed], [*history.origins, origin]
        )
    return history


def _by_steps(runs: Sequence[ObservedRun]) -> ModelHistory:
    """Return the history of a job whose weights cannot be seen, from its logged steps.

    The step in which a run was killed does not count, since a job logs a batch before its update.
    """
    history = ModelHistory(
        batches_by_run=[run.batches for run in runs], origins=[Origin() for _ in runs]
    )
    ranks = sorted({rank for run in runs for rank in run.batches})
    for rank in ranks:
        bounds = void_from([_first_step(run, rank, runs[0].world_size) for run in runs])
        kept = history.batches.setdefault(rank, [])
        for run, origin, bound in zip(runs, history.origins, bounds, strict=True):
            own = run.batches.get(rank, [])
            if rank == ranks[0]:
                origin.batches = len(kept)
            if own and run.ending == "killed" and not run.went_on:
                bound = min(bound, own[-1].step)
            kept += [each for each in own if each.step < bound]
    return history


def _first_step(run: ObservedRun, rank: int, world_size: int) -> float:
    """Return the rank's first step in this run, or any rank's if the world size has changed."""
    if run.world_size == world_size:
        return run.batches[rank][0].step if rank in run.batches else math.inf
    return min((own[0].step for own in run.batches.values()), default=math.inf)


class _Held(NamedTuple):
    """What one optimizer held after some number of updates."""

    fingerprints: Fingerprints
    # These are the exact weights at the job's next batch or save, after any clipping.
    later: str = ""

    def weights_precision(self, start: Fingerprints) -> str | None:
        if start.weights[0] == self.later:
            return ""
        return _precision(self.fingerprints.weights, start.weights)


def _precision(saved: Sequence[str], loaded: Sequence[str]) -> str | None:
    """Return the precision in which two fingerprints agree: "" if exactly, None if in none."""
    return next((p for p, a, b in zip(PRECISIONS, saved, loaded, strict=True) if a == b), None)


def _history(updates: Sequence[Update]) -> Iterator[dict[int, _Held]]:
    """Yield what each optimizer held after 0 updates, after 1 update, and so on."""
    held = {u.optimizer: _Held(u.start) for u in reversed(updates) if u.start}
    yield dict(held)
    for update in updates:
        held[update.optimizer] = _Held(update.end)
        held |= {
            number: held[number]._replace(later=w)
            for number, w in update.later.items()
            if number in held
        }
        yield dict(held)


def _candidates(before: Sequence[Update], after: Sequence[Update]) -> dict[int, Origin]:
    """Find each update after which one rank had the weights that its restart began with."""
    starts, found = [each.start for each in after if each.start], {}
    for done, held in enumerate(_history(before)):
        origin = Origin(done)
        for index, start in enumerate(starts[: len(held)]):
            precisions = ((each.weights_precision(start), each) for each in held.values())
            matches = [(precision, each) for precision, each in precisions if precision is not None]
            if not matches:
                origin.mismatch = "other weights" if index else "weights"
                break
            precision, match = min(matches, key=lambda pair: pair[0])
            of_state = _precision(match.fingerprints.state, start.state)
            origin.precision = origin.precision or precision or of_state or ""
            if of_state is None:
                origin.mismatch = "state"
        if held and origin.mismatch != "weights":
            found[done] = origin
    return found


def _origin(history: ModelHistory, run: ObservedRun, reference: ObservedRun) -> Origin:
    """Find the update of the earlier runs that this run resumed from."""
    if not history.updates or not any(history.updates.values()):
        return Origin()
    first = min(history.updates)
    if first not in run.updates:  # A run with no update leaves the model as it was.
        return Origin(len(history.updates[first]))
    is_same_size = run.updates.keys() == history.updates.keys()
    by_rank = [
        _candidates(history.updates[rank], run.updates[rank])
        for rank in (run.updates if is_same_size else [first])
    ]
    if not all(by_rank):
        return _without_match(history, run, reference)
    common = [done for done in by_rank[0] if all(done in each for each in by_rank)]
    if not common:
        return Origin(max(by_rank[0]), mismatch="ranks")
    # An update can leave the weights as they were, as at a learning rate of 0.
    worst = [max((each[done] for each in by_rank), key=lambda o: o.mismatch) for done in common]
    expected = _first_ids(reference.leading)

    def likelihood(origin: Origin) -> tuple[bool, bool, bool, int]:
        goes_on = bool(run.leading) and expected.get(origin.updates) == run.leading[0].ids
        return not origin.precision, not origin.mismatch, goes_on, origin.updates

    return max(worst, key=likelihood)


def _first_ids(batches: Sequence[ObservedBatch]) -> dict[int, object]:
    """Return the records of each update's first batch, by the update's index."""
    return {each.update: each.ids for each in reversed(batches)}


def _without_match(history: ModelHistory, run: ObservedRun, reference: ObservedRun) -> Origin:
    """Estimate the origin of a restart whose first weights no earlier run had.

    Either an unseeded job has started over, or the job has loaded other weights than it saved.
    """
    first = min(history.updates)
    earlier = history.batches.get(min(history.batches), [])
    if run.logged:
        step = run.leading[0].step
        done = next((b.update for b in earlier if b.step >= step), len(history.updates[first]))
    elif run.ending == "finished" and reference.ending == "finished":
        done = len(reference.updates[first]) - len(run.updates[first])
    else:
        done = len(history.updates[first]) if run.read else 0
    done = min(max(done, 0), len(history.updates[first]))
    return Origin(done, mismatch="weights" if done else "")
