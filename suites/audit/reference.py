"""Comparing each life with the log of an uninterrupted run, which option `against` names."""

from pathlib import Path

from feedcheck.core import CannotJudge
from feedcheck.suites.audit.gaps import Gap, gaps_in
from feedcheck.suites.audit.lineage import Life
from feedcheck.suites.audit.run import Run
from feedcheck.toolkit import counted

# So many steps on each side of a restart are looked up, since a packer's buffer blurs each one.
_NEARBY_STEPS = 8
_COMPARED = """
SELECT life, count(*) FILTER (a.size = b.size AND a.digest = b.digest),
    min(step) FILTER (a.size = b.size AND a.digest <> b.digest)
FROM life_steps a JOIN expected b USING (step) WHERE a.size > 0 GROUP BY life
"""


class Reference:
    def __init__(self, run: Run, gaps: list[Gap]) -> None:
        self._run, self._name = run, f"the reference log {run.options.against}"
        run.db.run("CREATE SCHEMA reference; SET schema = 'reference'")
        try:
            self._other = Run(run.db, Path(run.options.against), run.options)
            self._require_whole()
        finally:
            run.db.run("SET schema = 'main'")
        run.db.doing("comparing with the reference log")
        self._align()
        compared = {life: (same, differs) for life, same, differs in run.db.run(_COMPARED)}
        # By life: how many steps are the reference's, and the first that is not.
        self.same = {life: compared.get(life.number, (0, None))[0] for life in run.lives}
        self.differs = {life: compared.get(life.number, (0, None))[1] for life in run.lives}
        self._require_same_job(gaps)

    @property
    def last_step(self) -> int:
        return self._other.chain[-1].last + self._offset

    def follows_on(self, life: Life) -> bool:
        """Whether the batches before and after the restart are neighbours in the reference."""
        stride = self._run.stride
        return bool(
            self._run.db.value(
                f"""SELECT count(*) FROM expected a JOIN expected b ON b.step = a.step + {stride}
                JOIN timeline x ON x.step = {life.first - stride} AND x.digest = a.digest
                JOIN timeline y ON y.step = {life.first} AND y.digest = b.digest
                WHERE x.size > 0 AND y.size > 0"""
            )
        )

    def steps_moved(self, life: Life) -> int | None:
        """How far the data jumps ahead at the restart, or back if negative. None if unknown."""
        assert life.parent
        reach = _NEARBY_STEPS * self._run.stride
        after = self._lead(life.first, min(life.first + reach, life.void_from))
        before: float | None = 0.0
        if self.differs[life.parent] is not None or not self.same[life.parent]:
            before = self._lead(max(life.first - reach, life.parent.first), life.first)
        if after is None or before is None:
            return None
        return round((after - before) / self._run.stride)

    def _lead(self, first: int, end: float) -> float | None:
        """How much later the reference has the data of these steps. Boilerplate is left out."""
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
        if restarts := len(self._other.lives) - 1:
            raise CannotJudge(
                f"{self._name} has {counted(restarts, 'restart')} of its own. Log a run, or the "
                "loader alone, from its start into an empty folder."
            )
        for gap in gaps_in(self._other):
            if not gap.is_ordinary:
                raise CannotJudge(f"{self._name} is incomplete: {gap}.")
        mine, other = self._run.log, self._other.log
        kinds = [
            "rows of tokens"
            if log.has_tokens
            else "text ids"
            if log.has_text_ids
            else "numeric ids"
            for log in (other, mine)
        ]
        if kinds[0] != kinds[1]:
            raise CannotJudge(f"{self._name} has {kinds[0]}, and this run has {kinds[1]}.")

    def _align(self) -> None:
        """One log may count its steps from 0, and the other from 1."""
        run, other = self._run, self._other
        self._offset = 0
        if run.has_its_start and other.has_its_start:
            self._offset = run.chain[0].first - other.chain[0].first
        run.db.run(
            f"""CREATE TABLE expected AS
            SELECT step + {self._offset} step, size, digest FROM reference.timeline"""
        )

    def _require_same_job(self, gaps: list[Gap]) -> None:
        """Before its first restart, the run must be the same as the reference."""
        run, first = self._run, self._run.lives[0]
        if (step := self.differs[first]) is not None:
            raise CannotJudge(
                f"{self._name} is of another job: it has other data in step {step:,}, before any "
                "restart. Make it with the same data, seed and number of ranks."
            )
        if self.same[first] or any(gap.first <= first.first for gap in gaps):
            return
        for step, mine, other in run.db.run(
            f"""SELECT step, a.size, b.size FROM life_steps a JOIN expected b USING (step)
            WHERE life = 0 AND step < {first.last} AND a.size <> b.size ORDER BY step LIMIT 1"""
        ):
            raise CannotJudge(
                f"{self._name} has another batch size: {counted(other, run.noun)} in step "
                f"{step:,} on all ranks together, where this run has {mine:,}."
            )
