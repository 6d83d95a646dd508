"""Each epoch's records, counted. Where the log has no epochs, its repeats tell them."""

import itertools
import math
from dataclasses import dataclass

from feedcheck.core import CannotJudge
from feedcheck.suites.audit.counting import count_ids
from feedcheck.suites.audit.gaps import Gap
from feedcheck.suites.audit.run import Run
from feedcheck.training_log import rules

# Rows of tokens count as packed anew if the run has this many times an epoch's different rows.
_REPACKED = 1.5
_OCCURRENCES = """
CREATE TABLE occurrences AS
SELECT step, id, row_number() OVER own - 1 epoch, lag(step) OVER own previous
FROM ids WINDOW own AS (PARTITION BY id ORDER BY step)
"""


@dataclass(eq=False)
class Epoch:
    number: int
    first: int
    last: int
    # Its records, with and without repeats.
    size: int
    different: int
    widest_step: int = 0
    # The job's number of ranks, or 0 if that changed in this epoch.
    ranks: int = 0
    is_finished: bool = False
    # How many records the gaps in its log could hold.
    unlogged: float = 0
    # Against all that the run has had, or against option `records`.
    lost: int = 0
    repeated: int = 0


class Epochs:
    """`table` has the `step`, the `epoch` and the `id` of each record that was learnt from."""

    def __init__(self, run: Run, gaps: list[Gap]) -> None:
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
        """Whether the epochs have other rows of tokens, so that their rows cannot be compared."""
        most = max((epoch.different for epoch in self.all), default=0)
        return self._run.log.has_tokens and self.known > _REPACKED * most

    def between(self, first: int, last: int) -> list[Epoch]:
        return [epoch for epoch in self.all if epoch.first <= last and first <= epoch.last]

    def has_lost(self, epoch: Epoch) -> bool:
        """Whether it certainly lacks more records than option `remainder` allows."""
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

    def has_repeated(self, epoch: Epoch) -> bool:
        if not epoch.repeated:
            return False
        lost = epoch.lost if epoch.is_finished and not epoch.unlogged else 0
        if not self._allowance(epoch).covers(lost, epoch.repeated):
            return True
        if peers := self._peers(epoch):
            return any(other.repeated < epoch.repeated for other in peers)
        is_auto = self._run.options.remainder == "auto" and not self._run.log.has_tokens
        return is_auto and not self.repeats_only_at_its_end(epoch)

    def repeats(self, epoch: Epoch, limit: int) -> list[tuple[int | str, int, int]]:
        """The first records that came again, each with its first and its second step."""
        return self._run.db.run(
            f"""WITH own AS NOT MATERIALIZED (FROM {self.table} WHERE epoch = {epoch.number})
            SELECT id, lag(step) OVER visits, step FROM own
            SEMI JOIN (SELECT id FROM own GROUP BY id HAVING count(*) > 1) USING (id)
            WINDOW visits AS (PARTITION BY id ORDER BY step)
            QUALIFY row_number() OVER visits = 2 ORDER BY step, id LIMIT {limit}"""
        )

    def repeats_only_at_its_end(self, epoch: Epoch) -> bool:
        return all(again == epoch.last for _, _, again in self.repeats(epoch, 1))

    def missing(self, epoch: Epoch, limit: int) -> list[int | str]:
        """Some records that only other epochs have."""
        query = f"""SELECT id FROM {self.table} GROUP BY id
            HAVING NOT bool_or(epoch = {epoch.number}) ORDER BY id LIMIT {limit}"""
        return [id for (id,) in self._run.db.run(query)]

    def _allowance(self, epoch: Epoch) -> rules.Allowance:
        return rules.allowance(self._run.options.remainder, epoch.widest_step)

    def _peers(self, epoch: Epoch) -> list[Epoch]:
        """Under `remainder=auto`, the other epochs that must end as this one does."""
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
        self.all = [Epoch(*count) for count in counts]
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
            lives = (e for e in run.chain if e.first <= epoch.last and epoch.first < e.void_from)
            sizes = {life.size for life in lives}
            epoch.ranks = sizes.pop() if len(sizes) == 1 else 0
            has_start = index > 0 or run.has_its_start
            epoch.is_finished = has_start and epoch.number < in_progress
            epoch.unlogged = batch * sum(self._unlogged_batches(index, gap) for gap in self._gaps)

    def _epoch_in_progress(self) -> float:
        """That of the rank which is furthest behind, among those whose logs reach the end."""
        run, head = self._run, self._run.chain[-1]
        if run.options.finished or not self.all:
            return math.inf
        if not run.log.has_epochs:
            return self.all[-1].number
        found = run.db.value(
            f"""SELECT min(epoch) FROM (SELECT max(last_epoch) epoch FROM done
            WHERE life = {head.number} GROUP BY rank
            HAVING max(step) >= {head.last - run.stride})"""
        )
        return self.all[-1].number if found is None else int(found)

    def _unlogged_batches(self, index: int, gap: Gap) -> float:
        """Steps that no rank logged may belong to the epoch before them or to the one after."""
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
        """A corpus may hold a row twice, so rows of tokens are judged by their number."""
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
                # An epoch has repeated rows if it is longer than another, with no new row to show.
                extra = epoch.size - usual - (epoch.different - min(fullest, usual))
                is_longer = min(extra, epoch.size - usual) >= epoch.widest_step
                epoch.repeated = epoch.size - usual if is_longer else 0

    def _infer(self) -> None:
        """Any corpus repeats some rows, so laps of tokens count only if one has each row once."""
        if not self._run.log.has_tokens:
            self._find_laps()
        elif self._has_a_repeated_step():
            self._find_laps()
            if not (self.all[1:] and any(map(self._has_each_row_once, self.all))):
                self.table, self.are_inferred = "ids", False
                self._count()

    def _has_a_repeated_step(self) -> bool:
        """This spares a run of one epoch the cost of sorting its rows."""
        return bool(
            self._run.db.run(
                """SELECT step FROM ids JOIN (SELECT id, min(step) first_step FROM ids GROUP BY id)
                USING (id) GROUP BY step HAVING bool_and(step > first_step) LIMIT 1"""
            )
        )

    def _has_each_row_once(self, epoch: Epoch) -> bool:
        return max(self.known, epoch.size) - epoch.different < epoch.widest_step

    def _find_laps(self) -> None:
        """A record's nth coming is in epoch n, unless a last batch was dropped or padded."""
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
        # With padding, an epoch begins where all of a step's records have come in the epoch
        # before. With a dropped batch, it begins where any has.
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
