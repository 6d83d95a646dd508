"""Compares each attempt with the log of an uninterrupted run, which option `against` names."""

from pathlib import Path

from feedcheck.core import CannotJudge
from feedcheck.core.phrases import counted
from feedcheck.suites.audit.attempts import Attempt
from feedcheck.suites.audit.gaps import Gap, gaps_in
from feedcheck.suites.audit.loading import Log
from feedcheck.suites.audit.run import LoggedRun

# This many steps on each side of a restart are looked up, because a packer's buffer shifts single
# steps.
_NEARBY_STEPS = 8
_COMPARED = """
SELECT attempt, count(*) FILTER (a.size = b.size AND a.digest = b.digest),
    min(step) FILTER (a.size = b.size AND a.digest <> b.digest)
FROM attempt_steps a JOIN expected b USING (step) WHERE a.size > 0 GROUP BY attempt
"""


class ReferenceLog:
    """The reference log, compared step by step with the audited run."""

    def __init__(self, run: LoggedRun, gaps: list[Gap]) -> None:
        self._run, self._name = run, f"the reference log {run.options.against}"
        run.db.run("CREATE SCHEMA reference; SET schema = 'reference'")
        try:
            self._other = LoggedRun(run.db, Path(run.options.against), run.options)
            self._require_whole()
        finally:
            run.db.run("SET schema = 'main'")
        run.db.doing("comparing with the reference log")
        self._align()
        compared = {attempt: (same, differs) for attempt, same, differs in run.db.run(_COMPARED)}
        # For each attempt, these give how many steps match the reference and the first that does
        # not.
        self.same = {
            attempt: compared.get(attempt.number, (0, None))[0] for attempt in run.attempts
        }
        self.differs = {
            attempt: compared.get(attempt.number, (0, None))[1] for attempt in run.attempts
        }
        self._require_same_job(gaps)

    @property
    def last_step(self) -> int:
        return self._other.chain[-1].last + self._offset

    def follows_on(self, attempt: Attempt) -> bool:
        """Return whether the batches around the restart are consecutive in the reference."""
        stride = self._run.stride
        return bool(
            self._run.db.value(
                f"""SELECT count(*) FROM expected a JOIN expected b ON b.step = a.step + {stride}
                JOIN timeline x ON x.step = {attempt.first - stride} AND x.digest = a.digest
                JOIN timeline y ON y.step = {attempt.first} AND y.digest = b.digest
                WHERE x.size > 0 AND y.size > 0"""
            )
        )

    def steps_moved(self, attempt: Attempt) -> int | None:
        """Return how many steps the data jumps at the restart (negative is back), or None."""
        assert attempt.parent
        reach = _NEARBY_STEPS * self._run.stride
        after = self._lead(attempt.first, min(attempt.first + reach, attempt.void_from))
        before: float | None = 0.0
        if self.differs[attempt.parent] is not None or not self.same[attempt.parent]:
            before = self._lead(max(attempt.first - reach, attempt.parent.first), attempt.first)
        if after is None or before is None:
            return None
        return round((after - before) / self._run.stride)

    def _lead(self, first: int, end: float) -> float | None:
        """Return how many steps later the reference run trained on the data of these steps.

        The result is a median, or None if no data matches. Text that the reference run has in
        several steps is ignored.
        """
        has_epochs = self._run.log.has_epochs and self._other.log.has_epochs
        key = "id, epoch" if has_epochs else "id"
        for table in ("windows", "ids"):
            lead = self._run.db.value(
                f"""SELECT median(lead) FROM (
                    SELECT any_value(b.step) + {self._offset} - a.step AS lead
                    FROM {table} a JOIN reference.{table} b USING ({key})
                    WHERE a.step >= {first} AND a.step < {int(end)}
                    GROUP BY {key}, a.step HAVING min(b.step) = max(b.step))"""
            )
            if lead is not None:
                return float(lead)
        return None

    def _require_whole(self) -> None:
        if restarts := len(self._other.attempts) - 1:
            raise CannotJudge(
                f"{self._name} has {counted(restarts, 'restart')} of its own. Log a run, or the "
                "loader alone, from its start into an empty folder."
            )
        for gap in gaps_in(self._other):
            if not gap.is_ordinary:
                raise CannotJudge(f"{self._name} is incomplete: {gap}.")
        mine, other = self._run.log, self._other.log
        kinds = [_kind_of_ids(other), _kind_of_ids(mine)]
        if kinds[0] != kinds[1]:
            raise CannotJudge(f"{self._name} has {kinds[0]}, and this run has {kinds[1]}.")

    def _align(self) -> None:
        """Line up the two logs' steps, because one may count from 0 and the other from 1."""
        run, other = self._run, self._other
        self._offset = 0
        if run.has_its_start and other.has_its_start:
            self._offset = run.chain[0].first - other.chain[0].first
        run.db.run(
            f"""CREATE TABLE expected AS
            SELECT step + {self._offset} step, size, digest FROM reference.timeline"""
        )

    def _require_same_job(self, gaps: list[Gap]) -> None:
        """Refuse a reference that differs from the run even before the first restart."""
        run, first = self._run, self._run.attempts[0]
        if (step := self.differs[first]) is not None:
            raise CannotJudge(
                f"{self._name} is of another job: its step {step:,} has other data, before any "
                "restart. Record it with the same data, seed and number of ranks."
            )
        if self.same[first] or any(gap.first <= first.first for gap in gaps):
            return
        for step, mine, other in run.db.run(
            f"""SELECT step, a.size, b.size FROM attempt_steps a JOIN expected b USING (step)
            WHERE attempt = 0 AND step < {first.last} AND a.size <> b.size ORDER BY step LIMIT 1"""
        ):
            raise CannotJudge(
                f"{self._name} has another batch size: {counted(other, run.noun)} in step "
                f"{step:,} on all ranks together, where this run has {mine:,}."
            )


def _kind_of_ids(log: Log) -> str:
    if log.has_tokens:
        return "rows of tokens"
    return "text ids" if log.has_text_ids else "numeric ids"
