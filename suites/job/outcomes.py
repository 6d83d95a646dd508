"""The runs of one case next to the uninterrupted run, ready to be compared and shown."""

from collections import Counter

from feedcheck.core import Violation
from feedcheck.core.phrases import counted
from feedcheck.suites.job.comparisons import first_other_batch
from feedcheck.suites.job.model_history import trace
from feedcheck.suites.job.observed_runs import Batches, ObservedBatch, ObservedRun, ids_of
from feedcheck.suites.job.record_names import named
from feedcheck.suites.job.run_timeline import timeline
from feedcheck.toolkit import Anomaly
from feedcheck.training_log.rules import replica_groups

RECORDS_SHOWN = 4


class JobOutcome:
    """What the model was trained on with a case's kills (`got`), and with none (`expected`)."""

    def __init__(self, reference: ObservedRun, runs: list[ObservedRun], replicas: int) -> None:
        self.names = named([reference, *runs])
        self.reference, *self.runs = self.names.runs
        self.whole = trace([self.reference], self.reference)
        self.history = trace(self.runs or [self.reference], self.reference)
        self.origin = self.history.origins[-1]
        expected, got = self.whole.batches, self.history.batches
        # Runs that were stopped early are compared as far as both went.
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
        """Whether the last restart began further into the data than a new job does."""
        restarted, whole = self.runs[-1], self.reference
        if restarted.logged:
            return restarted.leading[0].step > whole.leading[0].step
        have_ended = restarted.ending == whole.ending == "finished"
        return have_ended and len(restarted.leading) < len(whole.leading)

    def overshoot(self) -> list[str]:
        """Return a line that says so if the last restart made more updates than were left."""
        restarted = self.runs[-1]
        if not restarted.ending == self.reference.ending == "finished":
            return []
        whole, trained = (each[min(each)] if each else [] for each in (self.expected, self.got))
        left, made = (len({b.step for b in own[self.origin.batches :]}) for own in (whole, trained))
        if made <= left:
            return []
        return [f"The restart made {counted(made, 'update')}, and the job had {left:,} left."]

    def tally(self, anomaly: Anomaly) -> list[str]:
        """Return lines on how often the first few of the anomaly's records were trained on."""
        due, came = Counter(ids_of(self.expected)), Counter(ids_of(self.got))
        ids = [id for id in anomaly.records if due[id] != came[id]]
        # The list starts with lost records and ends with repeated ones, so both ends are shown.
        half = RECORDS_SHOWN // 2
        shown = ids if len(ids) <= RECORDS_SHOWN else [*ids[:half], *ids[-half:]]
        lines = [
            f"{self.names.describe(id)} was trained on {counted(came[id], 'time')} "
            f"instead of {due[id]}."
            for id in shown
        ]
        if more := len(ids) - len(shown):
            lines.append(f"The count is also wrong for {counted(more, 'other record')}.")
        return lines

    def at_first_difference(self, anomaly: Anomaly, cause: str = "") -> Violation:
        """Return a violation whose timeline points at the first batch that differs."""
        # After a rescale, the restart may have ranks that the uninterrupted run does not have.
        got = {rank: own for rank, own in self.got.items() if rank in self.expected}
        index, rank = first_other_batch(self.expected, got) or (0, 0)
        if index < len(own := self.got.get(rank, [])):
            return self.violation(anomaly, cause, own[index], "the first batch that differs", rank)
        if index < len(own := self.expected.get(rank, [])):
            return self.violation(
                anomaly, cause, own[index], "this batch is never trained on", rank
            )
        return self.violation(anomaly, cause)

    def at_restart(self, anomaly: Anomaly, cause: str = "") -> Violation:
        """Return a violation whose timeline points at the first batch of the last restart."""
        first = next((own[0] for own in self.history.batches_by_run[-1].values()), None)
        return self.violation(anomaly, cause, first, "the restart begins here")

    def violation(
        self,
        anomaly: Anomaly,
        cause: str = "",
        culprit: ObservedBatch | None = None,
        note: str = "",
        rank: int | None = None,
    ) -> Violation:
        """Return a violation with a timeline. `cause` names its table in advice.toml."""
        rank = min(self.reference.batches) if rank is None else rank
        batches = [self.whole.batches_by_run[0], *self.history.batches_by_run[: len(self.runs)]]
        runs = [self.reference, *self.runs]
        rows = timeline(runs, [each.get(rank, []) for each in batches], rank, culprit, note)
        details = [self._legend(), self._numbering(), *anomaly.details]
        return Violation(anomaly.kind, anomaly.summary, details, rows, cause=cause)

    def _legend(self) -> str:
        if self.reference.logged:
            return "Each column is one batch, shown as the ids that the job logged."
        if self.names.descriptions:
            return "Each column is one batch. u3r1 is the row that first came as row 1 of update 3."
        return "Each column is one batch, shown as the indices of its records in the dataset."

    def _numbering(self) -> str:
        if self.reference.logged:
            return "Steps have the numbers that the job logged, and batches are counted from 1."
        return "Updates are counted from 0, and batches from 1."


def _first(batches: Batches, count: int) -> Batches:
    return {rank: own[:count] for rank, own in batches.items()}


def one_of_each(batches: Batches, replicas: int) -> Batches | None:
    """Keep one rank of each group of replicas. Return None if a group's ranks differ in data."""
    data = {rank: tuple(tuple(each.ids) for each in own) for rank, own in batches.items()}
    groups = replica_groups(data, replicas)
    return None if groups is None else {first: batches[first] for first, *_ in groups}
