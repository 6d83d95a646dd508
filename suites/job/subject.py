"""A training job, as the laws see it."""

import math
import shlex
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from feedcheck.core import CannotJudge, SetAside, Violation
from feedcheck.suites.job import launcher
from feedcheck.suites.job.cases import Kills, Options
from feedcheck.suites.job.comparisons import Agreement, agreement, epoch_starts
from feedcheck.suites.job.observed_runs import ObservedRun, ids_of
from feedcheck.suites.job.outcomes import CONTROLS, JobOutcome, sabotaged
from feedcheck.suites.job.run_cache import Launch, RunCache
from feedcheck.suites.job.run_descriptions import story, trouble
from feedcheck.toolkit import (
    ChildGroup,
    Factory,
    FactorySubject,
    Outdated,
    Refused,
    counted,
    group_for,
    rank_environment,
    versions_in_ranks,
)

GIVEN = ("records", "folder", "rank", "world_size")
# Before a difference is held against a restart, uninterrupted runs must agree so often that an
# unseeded shuffle of their records would do so once in 2 ** 18 tries.
_BITS_BEYOND_LUCK = 18
_MOST_FORKS, _MOST_COLD_RUNS = 12, 4
_DIFFER = {
    Agreement.NOTHING: "of two uninterrupted runs, only one ends well",
    Agreement.FINISHED: "two uninterrupted runs learn from different numbers of records",
    Agreement.COUNT: "two uninterrupted runs learn from other records",
    Agreement.RECORDS: "two uninterrupted runs differ in their order",
    Agreement.ORDER: "two uninterrupted runs differ in their state",
    Agreement.STATE: "two uninterrupted runs end with other weights",
}


def a_command(folder: Path) -> None:
    """Stands for a job that is a command, which option `command` has."""


@dataclass
class SharedFindings:
    """What one law has found out for the next."""

    run_cache: RunCache
    # The parameters with which a restart has gone on from a checkpoint.
    resuming: set[str] = field(default_factory=set)
    # By kind of case: the time that those beyond the required ones have taken.
    extra_seconds: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))


class TrainingJob(FactorySubject[Options]):
    def prepare(self) -> None:
        command, trial = self.options.command, self.trial
        if bool(command) != (self.target is a_command):
            raise CannotJudge(
                "a job is a function, as in train.py:train, or a command after --, but not both."
            )
        self.factory = Factory(self.target, GIVEN)
        if "folder" not in self.factory.names:
            raise CannotJudge("a job takes `folder`, for its checkpoints: train(records, folder).")
        self.takes_records = "records" in self.factory.names
        self.control = CONTROLS.get(trial.law, CONTROLS["job.once"])
        if "job" not in trial.shared:
            runs = RunCache(self.options, trial.timeout, trial.jobs, bool(trial.address))
            trial.shared["job"] = SharedFindings(runs)
        self.shared: SharedFindings = trial.shared["job"]
        self.run_cache: RunCache = self.shared.run_cache
        self.run_cache.launch = self._launch()
        self.has_held = self.has_told = self._is_telling = False
        self.is_beyond_required = self.is_shrinking = False
        # One case is asked about several times, as a law relies on others.
        self._latest: tuple[Kills, bool, JobOutcome] | None = None
        if not trial.address:
            self.not_reached("a restart in a new interpreter, which cannot import a closure")

    def reference(self, case: Kills) -> ObservedRun:
        """An uninterrupted run."""
        if self.takes_records != (case.records is not None):
            raise Outdated("the case no longer fits the job: only one of them has records")
        run = self.run_cache.whole(case)
        if not (run.batches or run.updates or run.problem):
            if run.exception == "ValueError" and run.ending == "failed":
                if self.takes_records or self.factory.drawn:
                    raise Refused(f"the job refused: {run.output.strip().splitlines()[-1]}")
            elif run.ending == "finished" and self.takes_records:
                raise Refused(f"the job refused: {trouble(run, self.options)}")
        if problem := trouble(run, self.options):
            raise CannotJudge("\n".join([problem, *run.last_lines()]))
        if run.ending == "stopped":
            saves = counted(len(self.run_cache.saves(case).calls), "save")
            steps = counted(len({each.step for each in run.leading}) - 1, "step")
            self.note("length", f"the job was followed for {steps} and {saves}, and then stopped")
        return run

    def repeats(self, case: Kills, *, for_certain: bool = False) -> Agreement:
        """How far uninterrupted runs agree. A failure asks for more, in case that is luck."""
        first, level = self.reference(case), Agreement.WEIGHTS
        count = 2
        if for_certain and not self.sabotaged:
            orders = math.factorial(min(len({*ids_of(first.batches)}), 20))
            count = 1 + math.ceil(_BITS_BEYOND_LUCK / math.log2(max(orders, 2)))
            count = min(count, _MOST_COLD_RUNS if self.run_cache.is_cold else _MOST_FORKS)
        for number in range(1, count):
            other = self.run_cache.whole(case, number)
            level = min(level, agreement(first, other, self.options.tolerance))
            if level < Agreement.ORDER:
                break
        return level

    def require_repeatable(self, case: Kills, level: Agreement, *, for_certain: bool) -> None:
        """Set the case aside if uninterrupted runs differ in what it is about."""
        if self.sabotaged or (found := self.repeats(case, for_certain=for_certain)) >= level:
            return
        reason = f"{_DIFFER[found]}. Seed the job to have this judged"
        if self.factory.drawn and self.trial.law != "job.repeatable":
            if not self.is_shrinking:
                self.not_reached(f"some settings, since {_DIFFER[found]}")
            raise SetAside(reason)
        # Only a restart from the oracle's own checkpoint could have been expected to match it.
        is_from_the_oracle = self._is_telling and not case.needs_real_kill
        is_own = self.trial.law in ("job.repeatable", "job.order", "job.state")
        raise SetAside(reason, skips_law=is_own and is_from_the_oracle)

    def outcome(self, case: Kills) -> JobOutcome:
        """What came of killing the job as the case says, and starting it again each time."""
        if not self._latest or self._latest[:2] != (case, self.sabotaged):
            self._latest = case, self.sabotaged, self._outcome_of(case)
        outcome = self._latest[2]
        if outcome.origin.batches and not self.sabotaged:
            self.shared.resuming.add(repr(case.params))
        # The first step, done again, shows nothing of what the checkpoint holds.
        is_torn = case.how == "torn" and repr(case.params) in self.shared.resuming
        self._is_telling = bool(outcome.origin.batches or (is_torn and outcome.runs[-1].batches))
        return outcome

    def _outcome_of(self, case: Kills) -> JobOutcome:
        reference, runs = self.reference(case), self.run_cache.runs(case)
        if runs[0].has_ended_well:
            raise Refused("the job ended before it was to be killed")
        for run in runs:
            if problem := run.problem or (trouble(run, self.options) if len(runs) < 2 else ""):
                raise CannotJudge("\n".join([problem, *run.last_lines()]))
        if self.sabotaged:
            runs = [*runs[:-1], sabotaged(self.trial.law, runs[-1], reference)]
        return JobOutcome(reference, runs, self.options.replicas)

    def judge(self, check: Callable[[Any, Any], None], case: Kills) -> None:
        self._is_telling = not case.calls
        try:
            check(self, case)
        except (Violation, CannotJudge):
            if self.sabotaged or not self.run_cache.forget_if_side_by_side(case):
                raise
            self._latest = None
            check(self, case)
            self.run_cache.stop_running_side_by_side()
        finally:
            versions_in_ranks.update(self.run_cache.versions)

    def can_tell(self, case: Kills) -> bool:
        batches, self.has_held = self.reference(case).leading, True
        is_varied = len({tuple(each.ids) for each in batches}) > 1
        if not (is_varied and (self._is_telling or self.trial.law == "job.restart")):
            return False
        self.has_told = True
        self.note_values(case.params)
        self.coverage.longest_stream = max(self.coverage.longest_stream, len(batches))
        self.coverage.epochs = sorted({*self.coverage.epochs, self.facts(case).get("epoch", 0)})
        return True

    def facts(self, case: Kills) -> dict[str, Any]:
        """The `epoch` of the first kill, and the `position` of its batch in that."""
        if not (case.calls and self.run_cache.has_run(case.uninterrupted())):
            return {}
        starts = [0, *epoch_starts(self.run_cache.whole(case).leading)]
        starts = [start for start in starts if start < case.calls[0]]
        return {"epoch": len(starts) - 1, "position": case.calls[0] - 1 - starts[-1]}

    def describe(self, case: Kills) -> list[str]:
        lines = self.factory.describe(case.records, case.params)
        if self.options.command:
            lines.append(shlex.join(self.options.command))
        run = (
            self.run_cache.whole(case)
            if self.run_cache.has_run(case.uninterrupted())
            else ObservedRun()
        )
        return [*lines, f"  {story(case, run)}"]

    def remarks(self) -> list[str]:
        remarks = super().remarks()
        if self.run_cache.is_cold and not self.options.command:
            remarks.append(
                "each run was a new interpreter, since a fork of this job runs differently"
            )
        return remarks

    def script(self, law: str, case: Any) -> str:
        raise CannotJudge("a job has no standalone script. Share the job and the saved case.")

    def _launch(self) -> Launch:
        address, trial, options = self.trial.address, self.trial, self.options
        if not address:
            return launcher.Launcher(self.target, None).run
        if trial.host is not None:
            return launcher.launcher_at(address, options.command).run
        # The caller's own process may have computed, after which a fork can hang.
        has_ranks = options.ranks > 1 and not options.command
        variables = [rank_environment(0, options.ranks) if has_ranks else {}]

        def launch(*arguments: Any) -> Any:
            purpose = f"job {address} {options.ranks} {options.command}"
            group = group_for(purpose, lambda: ChildGroup(variables))
            call = (address, options.command, *arguments)
            return group.each(trial.timeout, launcher.run_at, [call])[0]

        return launch
