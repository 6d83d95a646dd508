"""The subject of the job laws: a user's training job, and the runs that the laws ask of it."""

import math
import shlex
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from feedcheck.core import CannotJudge, SetAside, Violation
from feedcheck.core.child_group import ChildGroup, group_for
from feedcheck.core.phrases import counted
from feedcheck.suites.job import launcher
from feedcheck.suites.job.cases import Kills, Options
from feedcheck.suites.job.comparisons import Agreement, agreement, epoch_starts
from feedcheck.suites.job.controls import sabotage_for, sabotaged_runs
from feedcheck.suites.job.follower import MOST_BATCHES
from feedcheck.suites.job.job_numbers import integers_in
from feedcheck.suites.job.observed_runs import ObservedRun, ids_of
from feedcheck.suites.job.outcomes import JobOutcome
from feedcheck.suites.job.run_cache import Launch, RunCache
from feedcheck.suites.job.run_descriptions import describe_kills, why_unusable
from feedcheck.toolkit import Factory, FactorySubject, Outdated, Refused
from feedcheck.toolkit.frameworks import versions_in_ranks
from feedcheck.toolkit.own_numbers import OwnNumbers
from feedcheck.toolkit.rank_runtimes import rank_environment

GIVEN = ("records", "folder", "rank", "world_size")
# The report has the largest size that was tried in each of these dimensions.
BATCHES_BEFORE_A_KILL, RESTARTS_IN_A_ROW = "batches before a kill", "restarts in a row"
# Before a restart is blamed for a different order, several uninterrupted runs must agree. Their
# number is chosen so that unseeded shuffles would agree only once in 2 ** 18 tries, but it is
# capped at _MOST_FORKS or _MOST_COLD_RUNS.
_BITS_BEYOND_LUCK = 18
_MOST_FORKS, _MOST_COLD_RUNS = 12, 4
_MOST_OWN_NUMBERS = 24
_DIFFER = {
    Agreement.NOTHING: "only one of two uninterrupted runs finishes",
    Agreement.FINISHED: "two uninterrupted runs train on different numbers of records",
    Agreement.COUNT: "two uninterrupted runs train on different records",
    Agreement.RECORDS: "two uninterrupted runs shuffle the records differently",
    Agreement.ORDER: "two uninterrupted runs log different states",
    Agreement.STATE: "two uninterrupted runs end with different weights",
}


def a_command(folder: Path) -> None:
    """Stand in for the function of a job that is a command, which is in option `command`."""


@dataclass
class SharedFindings:
    """What the laws of one job pass on to the later laws."""

    run_cache: RunCache
    # With these parameters, a restart has been seen to resume from a checkpoint.
    resuming: set[str] = field(default_factory=set)
    # Further settings have taken this many seconds, for each kind of kill.
    extra_seconds: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))
    # These are the cases of each ladder that a law has climbed to its end.
    ladder_cases: dict[str, list[Kills]] = field(default_factory=dict)


class TrainingJob(FactorySubject[Options]):
    """A function or a command that trains, and that saves its checkpoints in a given folder."""

    def prepare(self) -> None:
        command, trial = self.options.command, self.trial
        if bool(command) != (self.target is a_command):
            raise CannotJudge(
                "give the job as a function, such as train.py:train, or as a command after --, "
                "but not both."
            )
        self.factory = Factory(self.target, GIVEN)
        if "folder" not in self.factory.names:
            raise CannotJudge(
                "a job's function needs a parameter named `folder`, where it keeps its "
                "checkpoints: def train(records, folder)."
            )
        self.takes_records = "records" in self.factory.names
        if "job" not in trial.shared:
            runs = RunCache(self.options, trial.timeout, trial.jobs, bool(trial.address))
            trial.shared["job"] = SharedFindings(runs)
        self.shared: SharedFindings = trial.shared["job"]
        self.run_cache: RunCache = self.shared.run_cache
        self.run_cache.launch = self._launch()
        self.has_held = self.could_show_a_fault = self._has_resumed = False
        self.is_beyond_required = self.is_shrinking = False
        # A law also checks its prerequisites, so it asks for the same outcome several times.
        self._latest: tuple[Kills, bool, JobOutcome] | None = None
        if not trial.address:
            self.not_reached("a restart in a new interpreter, because a closure cannot be imported")

    def reference(self, case: Kills) -> ObservedRun:
        """Return the case's uninterrupted run, or raise if restarts cannot be compared with it."""
        if self.takes_records != (case.records is not None):
            raise Outdated("the case no longer fits the job: `records` was added or removed")
        run = self.run_cache.whole(case)
        if not (run.batches or run.updates or run.problem):
            if run.exception == "ValueError" and run.ending == "failed":
                if self.takes_records or self.factory.drawn:
                    raise Refused(
                        f"the job rejected its arguments: {run.output.strip().splitlines()[-1]}"
                    )
            elif run.ending == "finished" and self.takes_records:
                raise Refused(
                    f"the job did not train on these records: {why_unusable(run, self.options)}"
                )
        if problem := why_unusable(run, self.options):
            raise CannotJudge("\n".join([problem, *run.last_lines()]))
        if run.ending == "stopped" and not (case.follow or self.is_beyond_required):
            saves = counted(len(self.run_cache.saves(case).calls), "save")
            steps = counted(run.steps - 1, "step")
            self.note(
                "length",
                f"the job is long, so the required cases stop it after {steps} and {saves}",
            )
        return run

    def own_numbers(self, job: Kills) -> list[int]:
        """Return the integers in the job's command, code and parameters that could count steps."""

        def find() -> list[int]:
            attributes = OwnNumbers()
            attributes.read_attributes([self.target, job.params])
            words = [*self.options.command, *self.options.restart_words()]
            found = [*attributes.found(), *integers_in(words, self.run_cache.sources)]
            useful = (number for number in dict.fromkeys(found) if 2 < number < MOST_BATCHES)
            return [*useful][:_MOST_OWN_NUMBERS]

        return self.remember(("own numbers", job.params), find)

    def second_run(self, case: Kills) -> ObservedRun:
        """Return another uninterrupted run of the case's job, in an empty folder."""
        if self.sabotaged:
            return self.run_cache.cut_short(case.uninterrupted(), crashes=True)
        return self.run_cache.whole(case, 1)

    def repeats(self, case: Kills, *, for_certain: bool = False) -> Agreement:
        """Return how closely uninterrupted runs agree. `for_certain` compares more of them."""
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
        """Set the case aside unless uninterrupted runs agree up to this level."""
        if self.sabotaged or (found := self.repeats(case, for_certain=for_certain)) >= level:
            return
        reason = f"{_DIFFER[found]}. Seed all of the job's random generators to check this"
        if self.factory.drawn and self.trial.law != "job.repeatable":
            if not self.is_shrinking:
                self.not_reached(f"some values of the parameters, because {_DIFFER[found]}")
            raise SetAside(reason)
        # An unseeded restart could match the reference run only if it loaded that run's checkpoint.
        is_from_the_reference = self._has_resumed and not case.needs_real_kill
        is_own = self.trial.law in ("job.repeatable", "job.order", "job.state")
        raise SetAside(reason, skips_law=is_own and is_from_the_reference)

    def outcome(self, case: Kills) -> JobOutcome:
        """Kill and restart the job as the case says, and return that next to the reference run."""
        if not self._latest or self._latest[:2] != (case, self.sabotaged):
            self._latest = case, self.sabotaged, self._outcome_of(case)
        outcome = self._latest[2]
        if outcome.origin.batches and not self.sabotaged:
            self.shared.resuming.add(repr(case.params))
        # A restart from the very first step says nothing about the checkpoint, unless it was torn.
        is_torn = case.how == "torn" and repr(case.params) in self.shared.resuming
        self._has_resumed = bool(outcome.origin.batches or (is_torn and outcome.runs[-1].batches))
        return outcome

    def _outcome_of(self, case: Kills) -> JobOutcome:
        reference, runs = self.reference(case), self.run_cache.runs(case)
        if runs[0].has_ended_well:
            raise Refused("the job ended before the kill")
        for run in runs:
            if problem := run.problem or (why_unusable(run, self.options) if len(runs) < 2 else ""):
                raise CannotJudge("\n".join([problem, *run.last_lines()]))
        if self.sabotaged:
            runs = sabotaged_runs(sabotage_for(self.trial.law, reference), self.run_cache, case)
        return JobOutcome(reference, runs, self.options.replicas)

    def judge(self, check: Callable[[Any, Any], None], case: Kills) -> None:
        """Run a law on a case. A restart that fails in parallel with others is run again alone."""
        self._has_resumed = not case.calls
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
        """Return whether the case that has just held could have failed, and count its sizes."""
        reference, coverage, self.has_held = self.reference(case), self.coverage, True
        is_varied = len({tuple(each.ids) for each in reference.leading}) > 1
        if not (is_varied and (self._has_resumed or self.trial.law == "job.restart")):
            return False
        self.could_show_a_fault = True
        self.control = sabotage_for(self.trial.law, reference).value
        self.note_values(case.params)
        coverage.longest_stream = max(coverage.longest_stream, len(reference.leading))
        coverage.epochs = sorted({*coverage.epochs, self.facts(case).get("epoch", 0)})
        if case.calls:
            restarts = len(self.run_cache.runs(case)) - 1
            sizes = {BATCHES_BEFORE_A_KILL: case.calls[0] - 1, RESTARTS_IN_A_ROW: restarts}
            for dimension, size in sizes.items():
                coverage.furthest[dimension] = max(coverage.furthest.get(dimension, 0), size)
        return True

    def facts(self, case: Kills) -> dict[str, Any]:
        """Return the `epoch` of the first kill, and the `position` of its batch in that epoch."""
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
        return [*lines, f"  {describe_kills(case, run)}"]

    def remarks(self) -> list[str]:
        remarks = super().remarks()
        if self.run_cache.is_cold and not self.options.command:
            remarks.append(
                "each run had to start a new interpreter, which is slow, because the job behaves "
                "differently in a fork"
            )
        return remarks

    def script(self, law: str, case: Any) -> str:
        raise CannotJudge(
            "feedcheck cannot write a script for a job. Share the job and its saved case."
        )

    def _launch(self) -> Launch:
        """Return the function that starts the job's runs from a process that is safe to fork."""
        address, trial, options = self.trial.address, self.trial, self.options
        if not address:
            return launcher.Launcher(self.target, None).run
        if trial.host is not None:
            return launcher.launcher_at(address, options.command).run
        # The caller's own process may have used torch's threads, after which a fork can hang.
        has_ranks = options.ranks > 1 and not options.command
        variables = [rank_environment(0, options.ranks) if has_ranks else {}]

        def launch(*arguments: Any) -> Any:
            purpose = f"job {address} {options.ranks} {options.command}"
            group = group_for(purpose, lambda: ChildGroup(variables))
            call = (address, options.command, *arguments)
            return group.each(trial.timeout, launcher.run_at, [call])[0]

        return launch
