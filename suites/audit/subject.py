"""A run's log as a subject. Each kind of evidence is gathered once, when a law first asks."""

import functools
import math
from collections.abc import Callable
from pathlib import Path

from feedcheck.core import Subject, calling
from feedcheck.suites.audit import mix
from feedcheck.suites.audit.database import Database
from feedcheck.suites.audit.epochs import Epochs
from feedcheck.suites.audit.gaps import Gap, gaps_in
from feedcheck.suites.audit.lineage import Life
from feedcheck.suites.audit.options import Options
from feedcheck.suites.audit.redone import Redone, redone_steps
from feedcheck.suites.audit.reference import Reference
from feedcheck.suites.audit.repeats import Jump, Repeats
from feedcheck.suites.audit.restarts import Verdict, verdicts_of
from feedcheck.suites.audit.run import Run
from feedcheck.training_log.outline import LifeOutline, RunOutline


class AuditSubject(Subject[Options]):
    """The target is the log's folder, or a function that returns it."""

    def prepare(self) -> None:
        # It is told what is being done, several times a second.
        self.progress: Callable[[str], None] = lambda _: None
        self.wanted_mix = mix.parse_mix(self.options.mix) if self.options.mix else {}
        self.verdicts: dict[Life, Verdict] = {}
        self._db: Database | None = None

    def describe(self, case: None) -> list[str]:
        return []

    def close(self) -> None:
        if self._db:
            self._db.close()

    @functools.cached_property
    def run(self) -> Run:
        folder = self.target
        if callable(folder):
            with calling("the function that gives the log's folder", judged=False):
                folder = folder()
        self._db = Database(self.progress)
        return Run(self._db, Path(folder), self.options)

    @functools.cached_property
    def gaps(self) -> list[Gap]:
        return gaps_in(self.run)

    @functools.cached_property
    def epochs(self) -> Epochs:
        return Epochs(self.run, self.gaps)

    @functools.cached_property
    def redone(self) -> list[Redone]:
        return redone_steps(self.run)

    @functools.cached_property
    def reference(self) -> Reference:
        return Reference(self.run, self.gaps)

    @functools.cached_property
    def repeats(self) -> Repeats:
        return Repeats(self.run, self.epochs)

    @functools.cached_property
    def jumps(self) -> dict[Life, Jump]:
        """The restarts after which much of the data has come before."""
        if self.run.log.has_tokens or any(epoch.repeated for epoch in self.epochs.all):
            return self.repeats.jumps()
        return {}

    def judge_restarts(self) -> dict[Life, Verdict]:
        self.verdicts = verdicts_of(self)
        return self.verdicts

    def outline(self) -> RunOutline:
        run, lives = self.run, []
        for life in run.lives:
            void_from = None if life.void_from > life.last else int(max(life.void_from, life.first))
            verdict = self.verdicts.get(life, Verdict("", ""))
            lives.append(
                LifeOutline(
                    life.first, life.last, life.size, void_from, run.thrown_away(life), *verdict
                )
            )
        gaps = {
            (gap.first, gap.first if gap.last == math.inf else int(gap.last))
            for gap in self.gaps
            if not gap.is_ordinary
        }
        return RunOutline(lives, run.stride, sorted(gaps), mix.shares_over_time(run))
