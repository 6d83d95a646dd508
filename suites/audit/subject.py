"""The subject of `audit`: a run's log. Each kind of evidence is computed once, on first use."""

import functools
import math
from collections.abc import Callable
from pathlib import Path

from feedcheck.core import Subject, calling
from feedcheck.suites.audit import mix
from feedcheck.suites.audit.attempts import Attempt
from feedcheck.suites.audit.database import Database
from feedcheck.suites.audit.gaps import Gap, gaps_in
from feedcheck.suites.audit.logged_epochs import LoggedEpochs
from feedcheck.suites.audit.options import Options
from feedcheck.suites.audit.redone import Redone, redone_steps
from feedcheck.suites.audit.reference import ReferenceLog
from feedcheck.suites.audit.repeats import Jump, Repeats
from feedcheck.suites.audit.restarts import Verdict, verdicts_of
from feedcheck.suites.audit.run import LoggedRun
from feedcheck.training_log.outline import LifeOutline, RunOutline


class AuditSubject(Subject[Options]):
    """A run's log. The target is the log's folder, or a function that returns the folder."""

    def prepare(self) -> None:
        # This callback gets a description of the current work, several times a second.
        self.progress: Callable[[str], None] = lambda _: None
        self.wanted_mix = mix.parse_mix(self.options.mix) if self.options.mix else {}
        self.verdicts: dict[Attempt, Verdict] = {}
        self._db: Database | None = None

    def describe(self, case: None) -> list[str]:
        return []

    def close(self) -> None:
        if self._db:
            self._db.close()

    @functools.cached_property
    def run(self) -> LoggedRun:
        folder = self.target
        if callable(folder):
            with calling("the function that gives the log's folder", judged=False):
                folder = folder()
        self._db = Database(self.progress)
        return LoggedRun(self._db, Path(folder), self.options)

    @functools.cached_property
    def gaps(self) -> list[Gap]:
        return gaps_in(self.run)

    @functools.cached_property
    def epochs(self) -> LoggedEpochs:
        return LoggedEpochs(self.run, self.gaps)

    @functools.cached_property
    def redone(self) -> list[Redone]:
        return redone_steps(self.run)

    @functools.cached_property
    def reference(self) -> ReferenceLog:
        return ReferenceLog(self.run, self.gaps)

    @functools.cached_property
    def repeats(self) -> Repeats:
        return Repeats(self.run, self.epochs)

    @functools.cached_property
    def jumps(self) -> dict[Attempt, Jump]:
        """Return the restarts after which much of the data has been seen before."""
        if self.run.log.has_tokens or any(epoch.repeated for epoch in self.epochs.all):
            return self.repeats.jumps()
        return {}

    def judge_restarts(self) -> dict[Attempt, Verdict]:
        self.verdicts = verdicts_of(self)
        return self.verdicts

    def outline(self) -> RunOutline:
        run, attempts = self.run, []
        for attempt in run.attempts:
            void_from = (
                None
                if attempt.void_from > attempt.last
                else int(max(attempt.void_from, attempt.first))
            )
            verdict = self.verdicts.get(attempt, Verdict("", ""))
            attempts.append(
                LifeOutline(
                    attempt.first,
                    attempt.last,
                    attempt.size,
                    void_from,
                    run.thrown_away(attempt),
                    *verdict,
                )
            )
        gaps = {
            (gap.first, gap.first if gap.last == math.inf else int(gap.last))
            for gap in self.gaps
            if not gap.is_ordinary
        }
        return RunOutline(attempts, run.stride, sorted(gaps), mix.shares_over_time(run))
