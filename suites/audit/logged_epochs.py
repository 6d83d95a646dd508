"""Counts each epoch's records. If the log has no epoch numbers, infers them from repeats."""

import itertools
import math
from dataclasses import dataclass

from feedcheck.core import CannotJudge
from feedcheck.core.phrases import counted, records_and_uses
from feedcheck.suites.audit.counting import count_ids
from feedcheck.suites.audit.gaps import Gap
from feedcheck.suites.audit.run import LoggedRun
from feedcheck.training_log import rules

# A run is taken to pack its text into new rows in each epoch if this ratio is exceeded: the
# distinct rows of the whole run, divided by those of its fullest epoch.
_REPACKED = 1.5
_OCCURRENCES = """
CREATE TABLE occurrences AS
SELECT step, id, row_number() OVER own - 1 epoch, lag(step) OVER own previous
FROM ids WINDOW own AS (PARTITION BY id ORDER BY step)
"""


@dataclass(eq=False)
class LoggedEpoch:
    """The steps and the record counts of one epoch."""

    number: int
    first: int
    last: int
    # These count the epoch's records with and without repeats.
    size: int
    different: int
    widest_step: int = 0
    # This is the world size, or 0 if the world size changed during this epoch.
    ranks: int = 0
    is_finished: bool = False
    # The gaps in this epoch's log could hold up to this many records.
    unlogged: float = 0
    # Lost records are counted against option `records`, or else against all records in the run.
    lost: int = 0
    repeated: int = 0


class LoggedEpochs:
    """The epochs of a run, with the records that each has lost or repeated.

    `table` names the table with the `step`, `epoch` and `id` of every record that was trained on.
    """

    def __init__(self, run: LoggedRun, gaps: list[Gap]) -> None:
        self._run, self._gaps = run, gaps
        self.table = "ids"
        self.are_inferred = False
        run.db.doing("counting each epoch's records")
        self._count()
        if not run.log.has_tokens and 0 < run.options.records < self.known:
            raise CannotJudge(
                f"option records is {run.options.records:,}, but the log has {self.known:,} "
                "different ids. Count the records of all ranks together."
            )
        if not run.log.has_epochs and self.all and self.all[0].size > self.known:
            self._infer()
        self._judge()

    @property
    def are_repacked(self) -> bool:
        """Return whether each epoch packs its text into different rows."""
        most = max((epoch.different for epoch in self.all), default=0)
        return self._run.log.has_tokens and self.known > _REPACKED * most

    def between(self, first: int, last: int) -> list[LoggedEpoch]:
        return [epoch for epoch in self.all if epoch.first <= last and first <= epoch.last]

    def has_lost(self, epoch: LoggedEpoch) -> bool:
        """Return whether the epoch certainly lacks more records than option `remainder` allows."""
        lost = epoch.lost - epoch.unlogged
        if not epoch.is_finished or lost <= 0:
            return False
        allowed = self._allowance(epoch)
        if epoch.unlogged:
            return lost > allowed.lost
        # Under `auto`, a last batch that is dropped on purpose is dropped in every epoch,
        # and a dataset that fills its last batch has none to drop.
        is_odd = any(other.different > epoch.different for other in self._peers(epoch))
        records = self._run.options.records
        if self._run.options.remainder == "auto" and records and epoch.ranks:
            is_odd |= not records % epoch.widest_step
        return is_odd or not allowed.covers(epoch.lost, 0)

    def has_repeated(self, epoch: LoggedEpoch) -> bool:
        if not epoch.repeated:
            return False
        lost = epoch.lost if epoch.is_finished and not epoch.unlogged else 0
        if not self._allowance(epoch).covers(lost, epoch.repeated):
            return True
        if peers := self._peers(epoch):
            return any(other.repeated < epoch.repeated for other in peers)
        is_auto = self._run.options.remainder == "auto" and not self._run.log.has_tokens
        return is_auto and not self.repeats_only_at_its_end(epoch)

    def repeats(self, epoch: LoggedEpoch, limit: int) -> list[tuple[int | str, int, int]]:
        """Return the epoch's first repeated records, each with its first and second step."""
        return self._run.db.run(
            f"""WITH own AS NOT MATERIALIZED (FROM {self.table} WHERE epoch = {epoch.number})
            SELECT id, lag(step) OVER visits, step FROM own
            SEMI JOIN (SELECT id FROM own GROUP BY id HAVING count(*) > 1) USING (id)
            WINDOW visits AS (PARTITION BY id ORDER BY step)
            QUALIFY row_number() OVER visits = 2 ORDER BY step, id LIMIT {limit}"""
        )

    def repeats_in_words(self, epoch: LoggedEpoch) -> str:
        """Return how much the epoch repeats, as words that can follow "repeated"."""
        if self._run.log.has_tokens:
            return counted(epoch.repeated, "row")
        records = self._run.db.value(
            f"""SELECT count(*) FROM (SELECT id FROM {self.table} WHERE epoch = {epoch.number}
            GROUP BY id HAVING count(*) > 1)"""
        )
        return records_and_uses(records, epoch.repeated, "extra")

    def repeats_only_at_its_end(self, epoch: LoggedEpoch) -> bool:
        return all(again == epoch.last for _, _, again in self.repeats(epoch, 1))

    def missing(self, epoch: LoggedEpoch, limit: int) -> list[int | str]:
        """Return up to `limit` records that other epochs have and this epoch lacks."""
        query = f"""SELECT id FROM {self.table} GROUP BY id
            HAVING NOT bool_or(epoch = {epoch.number}) ORDER BY id LIMIT {limit}"""
        return [id for (id,) in self._run.db.run(query)]

    def _allowance(self, epoch: LoggedEpoch) -> rules.Allowance:
        return rules.allowance(self._run.options.remainder, epoch.widest_step)

    def _peers(self, epoch: LoggedEpoch) -> list[LoggedEpoch]:
        """Return the epochs that must drop or pad as this epoch does, under `remainder=auto`."""
        if self._run.options.remainder != "auto" or not epoch.ranks:
            return []
        return [
            other
            for other in self.all
            if other is not epoch and other.is_finished and not other.unlogged
            if other.ranks == epoch.ranks
            if other.widest_step == epoch.widest_step or epoch.first == epoch.last
        ]

    def _count(self) -> None:
        counts, self.known = count_ids(self._run.db, self.table)
        self.all = [LoggedEpoch(*count) for count in counts]
        self._describe()

    def _describe(self) -> None:
        run = self._run
        run.db.put(
            "spans",
            {"epoch": "BIGINT", "first_step": "BIGINT", "last_step": "BIGINT"},
            [(epoch.number, epoch.first, epoch.last) for epoch in self.all],
        )
        widest = dict(
            run.db.run(
                """SELECT epoch, max(size) FROM spans
                JOIN timeline ON step BETWEEN first_step AND last_step GROUP BY epoch"""
            )
        )
        batch = run.db.value("SELECT max(size) FROM done") if self._gaps else 0
        in_progress = self._epoch_in_progress()
        for index, epoch in enumerate(self.all):
            epoch.widest_step = widest[epoch.number]
            attempts = (e for e in run.chain if e.first <= epoch.last and epoch.first < e.void_from)
            sizes = {attempt.size for attempt in attempts}
            epoch.ranks = sizes.pop() if len(sizes) == 1 else 0
            has_start = index > 0 or run.has_its_start
            epoch.is_finished = has_start and epoch.number < in_progress
            epoch.unlogged = batch * sum(self._unlogged_batches(index, gap) for gap in self._gaps)

    def _epoch_in_progress(self) -> float:
        """Return the epoch of the slowest rank, among the ranks whose logs reach the last step."""
        run, head = self._run, self._run.chain[-1]
        if run.options.finished or not self.all:
            return math.inf
        if not run.log.has_epochs:
            return self.all[-1].number
        found = run.db.value(
            f"""SELECT min(epoch) FROM (SELECT max(last_epoch) epoch FROM done
            WHERE attempt = {head.number} GROUP BY rank
            HAVING max(step) >= {head.last - run.stride})"""
        )
        return self.all[-1].number if found is None else int(found)

    def _unlogged_batches(self, index: int, gap: Gap) -> float:
        """Return how many batches of the epoch at `index` could lie in this gap.

        Unlogged steps between two epochs may belong to either, so they count for both.
        """
        epoch = self.all[index]
        first = min(epoch.first, self.all[index - 1].last + 1) if index else -math.inf
        last = math.inf
        if index + 1 < len(self.all):
            last = max(epoch.last, self.all[index + 1].first - 1)
        overlap = min(last, gap.last) - max(first, gap.first)
        if overlap < 0:
            return 0
        return len(gap.ranks) * min(gap.steps, overlap / self._run.stride + 1)

    def _judge(self) -> None:
        if self._run.log.has_tokens:
            self._judge_rows()
            return
        for epoch in self.all:
            epoch.lost = (self._run.options.records or self.known) - epoch.different
            epoch.repeated = epoch.size - epoch.different

    def _judge_rows(self) -> None:
        """Count lost and repeated token rows by totals, because a corpus may have duplicates."""
        records, has_epochs = (
            self._run.options.records,
            self._run.log.has_epochs or self.are_inferred,
        )
        usual = min((e.size for e in self.all if e.is_finished and not e.unlogged), default=0)
        fullest = max((epoch.different for epoch in self.all), default=0)
        for epoch in self.all:
            if records:
                epoch.lost = max(records - epoch.size, 0)
                epoch.repeated = max(epoch.size - records, 0) if has_epochs else 0
            elif not self.are_repacked and epoch.size <= usual:
                epoch.lost = fullest - epoch.different
            elif not self.are_repacked and usual and has_epochs:
                # An epoch has repeated rows if it is longer than the others but has no new rows.
                extra = epoch.size - usual - (epoch.different - min(fullest, usual))
                is_longer = min(extra, epoch.size - usual) >= epoch.widest_step
                epoch.repeated = epoch.size - usual if is_longer else 0

    def _infer(self) -> None:
        """Infer the epochs of a log that has no epoch numbers.

        Every corpus has duplicates, so epochs of tokens are accepted only if some inferred epoch
        has each row once.
        """
        if not self._run.log.has_tokens:
            self._find_laps()
        elif self._has_a_repeated_step():
            self._find_laps()
            if not (self.all[1:] and any(map(self._has_each_row_once, self.all))):
                self.table, self.are_inferred = "ids", False
                self._count()

    def _has_a_repeated_step(self) -> bool:
        """Return whether some step has only rows seen before. If none has, there is one epoch."""
        return bool(
            self._run.db.run(
                """SELECT step FROM ids JOIN (SELECT id, min(step) first_step FROM ids GROUP BY id)
                USING (id) GROUP BY step HAVING bool_and(step > first_step) LIMIT 1"""
            )
        )

    def _has_each_row_once(self, epoch: LoggedEpoch) -> bool:
        return max(self.known, epoch.size) - epoch.different < epoch.widest_step

    def _find_laps(self) -> None:
        """Put each record's nth occurrence in epoch n, allowing for dropped or padded batches."""
        db, self.are_inferred = self._run.db, True
        db.run(_OCCURRENCES)
        self.table = "occurrences"
        self._count()
        if all(one.last <= other.first for one, other in itertools.pairwise(self.all)):
            return
        self.table = "laps"
        steps = db.run(
            """SELECT step, max(previous), if(count(previous) = count(*), min(previous), NULL)
            FROM occurrences GROUP BY step ORDER BY step"""
        )
        # With a dropped last batch (column 1), a new epoch begins at the first step that repeats
        # any record. With a padded one (column 2), it begins at the first step that has only
        # repeats. If neither fits, the first reading is restored.
        for column in (1, 2, 1):
            starts = [steps[0][0]]
            for row in steps:
                if row[column] is not None and row[0] > row[column] >= starts[-1]:
                    starts.append(row[0])
            db.put("starts", {"epoch": "BIGINT", "step": "BIGINT"}, enumerate(starts))
            db.run(
                """CREATE OR REPLACE VIEW laps AS SELECT o.step, starts.epoch, id
                FROM occurrences o ASOF JOIN starts ON o.step >= starts.step"""
            )
            self._count()
            self._judge()
            if not any(self.has_lost(each) or self.has_repeated(each) for each in self.all):
                return
