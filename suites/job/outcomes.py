"""The runs of one case beside the uninterrupted run, ready to be compared and shown."""

from collections import Counter

from msgspec.structs import replace

from feedcheck.core import Violation
from feedcheck.suites.job.comparisons import first_other_batch
from feedcheck.suites.job.model_history import trace
from feedcheck.suites.job.observed_runs import (
    Batches,
    Fingerprints,
    ObservedBatch,
    ObservedRun,
    ids_of,
)
from feedcheck.suites.job.record_names import named
from feedcheck.suites.job.run_timeline import timeline
from feedcheck.toolkit import Anomaly, counted
from feedcheck.training_log.rules import replica_groups

_RECORDS_SHOWN = 4
CONTROLS = {
    "job.repeatable": "",
    "job.epochs": "each batch was trained on twice",
    "job.reshuffle": "each epoch was given the order of the first",
    "job.restart": "the restart was given an exit status of 1",
    "job.progress": "the restart was replaced by a run from the first step",
    "job.weights": "the restart's weights were changed",
    "job.once": "the restart learnt from its first batch twice",
    "job.order": "the restart's records were reversed",
    "job.state": "the restart's state was changed",
}


class JobOutcome:
    def __init__(self, reference: ObservedRun, runs: list[ObservedRun], replicas: int) -> None:
        self.names = named([reference, *runs])
        self.reference, *self.runs = self.names.runs
        self.whole = trace([self.reference], self.reference)
        self.history = trace(self.runs or [self.reference], self.reference)
        self.origin = self.history.origins[-1]
        expected, got = self.whole.batches, self.history.batches
        # RunCache that were stopped are compared as far as both went.
        if reference.ending == "stopped":
            lengths = [len(own) for own in expected.values()]
            if runs and runs[-1].ending == "stopped":
                lengths += [len(own) for own in got.values()]
            expected, got = (_first(each, min(lengths, default=0)) for each in (expected, got))
        self.has_split_replicas = not (
            one_of_each(expected, replicas) and one_of_each(got, replicas)
        )
        self.expected = one_of_each(expected, replicas) or expected
        self.got = one_of_each(got, replicas) or got

    @property
    def skips_first_batches(self) -> bool:
        """Whether the last restart's data begins later than that of a new job."""
        restarted, whole = self.runs[-1], self.reference
        if restarted.logged:
            return restarted.leading[0].step > whole.leading[0].step
        have_ended = restarted.ending == whole.ending == "finished"
        return have_ended and len(restarted.leading) < len(whole.leading)

    def tally(self, anomaly: Anomaly) -> list[str]:
        """How often the first few records at fault were learnt from."""
        due, came = Counter(ids_of(self.expected)), Counter(ids_of(self.got))
        ids = [id for id in anomaly.records if due[id] != came[id]]
        # Some of each kind are shown, since lost and repeated records tell different things.
        ids = [
            *dict.fromkeys([*ids[: _RECORDS_SHOWN // 2], *ids[::-1][: _RECORDS_SHOWN // 2], *ids])
        ]
        lines = [
            f"{self.names.describe(id)} is learnt from {counted(came[id], 'time')}, not {due[id]}"
            for id in ids[:_RECORDS_SHOWN]
        ]
        more = len(ids) - _RECORDS_SHOWN
        return [*lines, f"and {more:,} more"] if more > 0 else lines

    def at_first_difference(self, anomaly: Anomaly) -> Violation:
        # After a rescale, the restart has ranks that the timeline has nothing to put beside.
        got = {rank: own for rank, own in self.got.items() if rank in self.expected}
        index, rank = first_other_batch(self.expected, got) or (0, 0)
        if index < len(own := self.got.get(rank, [])):
            return self.violation(anomaly, own[index], "the first difference", rank)
        if index < len(own := self.expected.get(rank, [])):
            return self.violation(anomaly, own[index], "this is never learnt from", rank)
        return self.violation(anomaly)

    def at_restart(self, anomaly: Anomaly, note: str = "the restart begins here") -> Violation:
        first = next((own[0] for own in self.history.batches_by_run[-1].values()), None)
        return self.violation(anomaly, first, note)

    def violation(
        self,
        anomaly: Anomaly,
        culprit: ObservedBatch | None = None,
        note: str = "",
        rank: int | None = None,
    ) -> Violation:
        rank = min(self.reference.batches) if rank is None else rank
        batches = [self.whole.batches_by_run[0], *self.history.batches_by_run[: len(self.runs)]]
        runs = [self.reference, *self.runs]
        rows = timeline(runs, [each.get(rank, []) for each in batches], rank, culprit, note)
        return Violation(anomaly.kind, anomaly.summary, anomaly.details, rows)


def _first(batches: Batches, count: int) -> Batches:
    return {rank: own[:count] for rank, own in batches.items()}


def one_of_each(batches: Batches, replicas: int) -> Batches | None:
    """The first rank of each group of replicas, or None if the members of a group disagree."""
    data = {rank: tuple(tuple(each.ids) for each in own) for rank, own in batches.items()}
    groups = replica_groups(data, replicas)
    return None if groups is None else {first: batches[first] for first, *_ in groups}


def sabotaged(law: str, restart: ObservedRun, reference: ObservedRun) -> ObservedRun:
    """The restart as the law's control has it."""
    if law == "job.restart":
        return replace(restart, ending="failed", status=1)
    if law == "job.progress":
        return reference
    if law == "job.weights":
        other = Fingerprints(("other",) * 3, ("other",) * 3)
        updates = {r: [replace(u, start=other) for u in own] for r, own in restart.updates.items()}
        return replace(restart, updates=updates, result="other")

    changed = {rank: _sabotaged_batches(law, own) for rank, own in restart.batches.items()}
    return replace(restart, logged=changed) if restart.logged else replace(restart, watched=changed)


def _sabotaged_batches(law: str, batches: list[ObservedBatch]) -> list[ObservedBatch]:
    if law == "job.state":
        return [replace(each, state="another") for each in batches]
    if law == "job.order":
        return [
            replace(other, step=own.step, update=own.update, is_skipped=own.is_skipped)
            for own, other in zip(batches, map(_backwards, batches[::-1]), strict=True)
        ]
    return [replace(batches[0], is_skipped=False), *batches]


def _backwards(batch: ObservedBatch) -> ObservedBatch:
    names = {name: getattr(batch, name)[::-1] for name in ("ids", "contents", "sliced")}
    return replace(batch, **names)
