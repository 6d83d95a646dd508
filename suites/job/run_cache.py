"""Making the runs of one job. Each run is made once, and all laws share it."""

import itertools
import os
import shutil
import statistics
import tempfile
import time
import weakref
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from msgspec.structs import replace

from feedcheck.suites.common.job_processes import Imports, python_arguments
from feedcheck.suites.job.cases import Kills, Options
from feedcheck.suites.job.checkpoint_saves import Content, Saves, newest
from feedcheck.suites.job.comparisons import Agreement, agreement
from feedcheck.suites.job.folder_states import Files, restore
from feedcheck.suites.job.follower import FollowPlan
from feedcheck.suites.job.launcher import RunSpec
from feedcheck.suites.job.model_history import killed_in
from feedcheck.suites.job.observed_runs import ObservedRun
from feedcheck.toolkit import Refused

Launch = Callable[[Sequence[RunSpec], Imports | None], list[ObservedRun]]
_LAUNCHERS = {"torchrun", "torch.distributed.run", "accelerate", "deepspeed"}
_LAUNCHERS |= {"mpirun", "mpiexec", "srun"}
_LONGEST_PACE_SECONDS = 1.0
# Two cases share their restart if they have the same arguments and leave the same folder.
_Key = tuple[str, Content | None]


class RunCache:
    """The uninterrupted runs and the restarts of one job, which are made when first needed."""

    def __init__(self, options: Options, timeout: float, cores: int, can_be_cold: bool) -> None:
        self._options, self._timeout, self._cores = options, timeout, cores
        root = Path(tempfile.mkdtemp(prefix="fc")).resolve()
        weakref.finalize(self, shutil.rmtree, root, ignore_errors=True)
        # A checkpoint may hold its own path, so runs use the same folder whenever they can.
        self._home, self._store, self._cache = root / "folder", root / "copies", root / "compiled"
        self._store.mkdir()
        self.launch: Launch
        # Cold runs are new interpreters, not forks. This is None until the two have been compared.
        self.is_cold: bool | None = None if can_be_cold else False
        self.can_be_cold = can_be_cold
        self._imports: Imports | None = None
        command = options.command
        program = command[2:3] if command[1:2] == ("-m",) else map(os.path.basename, command[:1])
        self._is_launcher = not _LAUNCHERS.isdisjoint(program) or "{ranks}" in "".join(command)
        self._pace = 0.0
        self._numbers = itertools.count()
        self._whole: dict[str, ObservedRun] = {}
        self._saves: dict[str, Saves] = {}
        self._restarts: dict[_Key, list[ObservedRun]] = {}
        # These restarts ran in parallel, and so not in the folder that their checkpoint came from.
        self._side_by_side: set[_Key] = set()
        self.versions: dict[str, str] = {}
        # These are the files of the job's own Python modules.
        self.sources: list[str] = []
        self._durations: list[float] = []

    @property
    def seconds(self) -> float:
        """The time that all runs so far have taken."""
        return sum(self._durations)

    @property
    def typical_seconds(self) -> float:
        """The median time of a run."""
        return statistics.median(self._durations)

    def has_run(self, case: Kills) -> bool:
        """Whether all runs of this case have been made already."""
        if repr((case.uninterrupted(), 0)) not in self._whole:
            return False
        return not case.calls or self._key(case) in self._restarts

    def whole(self, case: Kills, number: int = 0) -> ObservedRun:
        """Return an uninterrupted run. Number 0 is the reference run, whose folder is copied."""
        job = case.uninterrupted()
        if (key := repr((job, number))) not in self._whole:
            if number:
                self._whole[key] = self._run_alone(job, self._plan_like(job))
            else:
                self._whole[key] = self._copied_run(job)
        return self._whole[key]

    def saves(self, case: Kills) -> Saves:
        """Return the saves of the case's reference run."""
        job = case.uninterrupted()
        if repr(job) not in self._saves:
            run = self.whole(job)
            self._saves[repr(job)] = saves = Saves(run)
            if saves.calls or saves.logs:
                # A restart from the last batch shows which of the files are the checkpoint.
                last = replace(job, calls=[len(run.leading)])
                restarts = self._run_case(last)
                self._saves[repr(job)] = Saves(run, restarts[-1].read)
                self._restarts[self._key(last)] = restarts
        return self._saves[repr(job)]

    def runs(self, case: Kills) -> list[ObservedRun]:
        """Return the runs of a job that is killed as the case says, and restarted each time."""
        if (key := self._key(case)) not in self._restarts:
            self._restarts[key] = self._run_case(case)
        if case.needs_real_kill:
            return self._restarts[key]
        killed = killed_in(self.whole(case), case.calls[0], went_on=case.how == "torn")
        return [killed, *self._restarts[key]]

    def restart_in_empty_folder(self, case: Kills) -> ObservedRun:
        """Return a restart of the case's job whose checkpoints have all been deleted."""
        early = replace(case.uninterrupted(), calls=[1])
        if (key := (self._key(early)[0], Content())) not in self._restarts:
            self._fill(self._home, {})
            self._restarts[key] = self._run([self._restart(early, self._home, 1)])
        return self._restarts[key][0]

    def cut_short(self, case: Kills, *, crashes: bool) -> ObservedRun:
        """Return the case's last run, made to crash or to stop in its first batch."""
        self._fill(self._home, self._files(case) if case.calls else {})
        plan = self._plan_like(case)
        if crashes:
            plan = plan._replace(crashes=True)
        else:
            plan = plan._replace(most_batches=0, beyond="stopped")
        if not case.calls:
            return self._run([self._spec(case, self._home, plan)])[0]
        return self._run([self._restart(case, self._home, 1)._replace(plan=plan)])[0]

    def width(self, job: Kills) -> int:
        """Return how many restarts of this job may run in parallel."""
        run = self.whole(job)
        # Parallel restarts would race for a file outside the folder, or for a launcher's port.
        if run.writes_outside or (len(run.batches) > 1 and self._options.command):
            return 1
        return max(self._cores // max(len(run.batches), 1), 1)

    def run_side_by_side(self, cases: Iterable[Kills]) -> None:
        """Make the next few restarts of these cases in parallel. All cases are of one job."""
        due: dict[_Key, Kills] = {}
        for case in cases:
            if len(case.calls) == 1 and not (
                case.needs_real_kill or case.ranks or self.has_run(case)
            ):
                due.setdefault(self._key(case), case)
                if len(due) == self.width(case):
                    break
        if len(due) < 2:
            return
        folders = [self._home.with_name(f"folder-{n}") for n in range(len(due))]
        specs = []
        for folder, case in zip(folders, due.values(), strict=True):
            self._fill(folder, self._files(case))
            specs.append(self._restart(case, folder, 1))
        shutil.rmtree(self._home, ignore_errors=True)
        for (key, case), run in zip(due.items(), self._run(specs), strict=True):
            # A restart that starts over may have looked for its checkpoint under the original path,
            # so it is not kept and will run again alone.
            if not key[1] or len(run.leading) < len(self.whole(case).leading):
                self._restarts[key] = [run]
                self._side_by_side.add(key)

    def forget_if_side_by_side(self, case: Kills) -> bool:
        """Forget the case's restart if it ran in parallel, and return whether it did."""
        if not (case.calls and self.has_run(case)) or self._key(case) not in self._side_by_side:
            return False
        self._side_by_side.remove(self._key(case))
        del self._restarts[self._key(case)]
        return True

    def stop_running_side_by_side(self) -> None:
        self._cores = 1
        while self._side_by_side:
            del self._restarts[self._side_by_side.pop()]

    def _key(self, case: Kills) -> _Key:
        if case.needs_real_kill:
            return repr(case), None
        rest = (case.uninterrupted(), case.calls[1:], case.ranks)
        return repr(rest), self.saves(case).content(self._files(case))

    def _files(self, case: Kills) -> Files:
        if (files := self.saves(case).files_at(case)) is None:
            raise Refused("the job ends, or finishes that save, before the kill")
        return files

    def _run_case(self, case: Kills) -> list[ObservedRun]:
        runs = []
        if case.needs_real_kill:
            plan = self._plan_like(case)._replace(kill=case, call=case.calls[0])
            runs.append(self._run_alone(case, plan))
        else:
            self._fill(self._home, self._files(case))
        for done in range(1, len(case.calls) + 1):
            if not runs or runs[-1].ending == "killed":
                runs += self._run([self._restart(case, self._home, done)])
        return runs

    def _restart(self, case: Kills, folder: Path, kills_done: int) -> RunSpec:
        """Return how to start the run that follows this many of the case's kills."""
        reference, plan = self.whole(case), self._plan_like(case)
        if kills_done < len(case.calls):
            plan = plan._replace(kill=case, call=case.calls[kills_done])
        elif reference.ending == "stopped":
            # The restart needs to get only as far as the reference run did.
            earlier = [0, 0, *(n for n in self.saves(case).calls if n < case.calls[0])]
            plan = plan._replace(most_batches=plan.most_batches - earlier[-2])
        if case.cold and self.can_be_cold:
            plan = plan._replace(is_cold=True)
        if case.ranks:
            plan = plan._replace(ranks=0, most_batches=plan.most_batches * self._options.ranks)
        spec = self._spec(case, folder, plan)._replace(ranks=case.ranks or self._options.ranks)
        return spec._replace(command=[*spec.command, *self._restart_words(case, folder)])

    def _restart_words(self, case: Kills, folder: Path) -> list[str]:
        if not (words := self._options.restart_words()):
            return []
        given = self._options.checkpoints
        globs = [given] if given else self.saves(case).checkpoint_globs
        checkpoint = newest(folder, globs, are_learnt=not given)
        if not checkpoint:
            return []
        return [word.replace("{checkpoint}", str(checkpoint)) for word in words]

    def _plan_like(self, case: Kills) -> FollowPlan:
        """Return the plan for a later run of a job, from what its reference run has shown."""
        run = self.whole(case)
        plan = self._first_plan(case)._replace(ranks=len(run.batches), store=None)
        plan = plan._replace(unit="log" if run.logged else "batch")
        if run.ending == "stopped":
            return plan._replace(most_batches=len(run.leading) - 1)
        return plan._replace(most_batches=2 * len(run.leading) + 16, beyond="overran", pace=0.0)

    def _first_plan(self, job: Kills) -> FollowPlan:
        return FollowPlan(
            self._timeout,
            is_cold=self.is_cold is not False,
            least_batches=job.follow,
            should_end=bool(self._options.result or self._options.epochs),
            store=self._store,
            pace=self._pace,
        )

    def _copied_run(self, job: Kills) -> ObservedRun:
        run = (
            self._first_run(job)
            if self.is_cold is None
            else self._run_alone(job, self._first_plan(job))
        )
        if run.background_pause is not None and not self._pace and run.has_ended_well:
            # Background saves may all end after the last batch, unless the batches wait for them.
            self._pace = min(2 * run.background_pause + 0.02, _LONGEST_PACE_SECONDS)
            run = self._run_alone(job, self._first_plan(job))
        return run

    def _first_run(self, job: Kills) -> ObservedRun:
        """Run the job in a new interpreter, and find out whether forks can stand in for one."""
        plan = self._first_plan(job)
        if self._imports and not self._options.command:
            # The job rejected an earlier case. A fork shows sooner whether it rejects this one.
            fork = self._run_alone(job, plan._replace(is_cold=False))
            if not fork.batches and (fork.ending == "finished" or fork.exception == "ValueError"):
                return fork
        run = self._run_alone(job, plan)
        if self._may_start_its_own_ranks(run):
            self._is_launcher = True
            once = self._run_alone(job, plan)
            self._is_launcher = len(once.batches) == self._options.ranks
            run = once if self._is_launcher else run
        self._imports = run.imports or Imports()
        if run.has_ended_well and run.batches and not run.problem:
            self._whole[repr((job, 0))], self.is_cold = run, False
            self.is_cold = not self._runs_alike_in_a_fork(job, run)
        return run

    def _may_start_its_own_ranks(self, run: ObservedRun) -> bool:
        """Whether the command looks like a wrapper script that should be started only once."""
        is_amiss = run.starts_ranks or not run.has_ended_well
        options = self._options
        return is_amiss and bool(options.command) and options.ranks > 1 and not self._is_launcher

    def _runs_alike_in_a_fork(self, job: Kills, cold: ObservedRun) -> bool:
        """Whether a fork trains like a new interpreter, which import-time code can spoil."""
        command, tolerance = self._options.command, self._options.tolerance
        if command:
            has_ranks = self._is_launcher or len(cold.batches) > self._options.ranks
            if has_ranks or not (cold.imports and python_arguments(command, cold.imports)):
                return False
        level = agreement(cold, self.whole(job, 1), tolerance)
        if level == Agreement.WEIGHTS:
            return True
        if level and level >= agreement(self.whole(job, 1), self.whole(job, 2), tolerance):
            return True
        for number in (1, 2):
            self._whole.pop(repr((job, number)), None)
        return False

    def _run_alone(self, case: Kills, plan: FollowPlan) -> ObservedRun:
        self._fill(self._home, {})
        return self._run([self._spec(case, self._home, plan)])[0]

    def _spec(self, case: Kills, folder: Path, plan: FollowPlan) -> RunSpec:
        return RunSpec(
            folder=folder,
            records=case.records,
            params=case.params,
            command=self._options.command,
            ranks=self._options.ranks,
            is_launcher=self._is_launcher,
            number=next(self._numbers),
            cache=self._cache,
            result=self._options.result,
            plan=plan,
        )

    def _fill(self, folder: Path, files: Files) -> None:
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        restore(files, self._store, folder)

    def _run(self, specs: Sequence[RunSpec]) -> list[ObservedRun]:
        began = time.monotonic()
        runs = self.launch(specs, self._imports)
        self._durations.append(time.monotonic() - began)
        for run in runs:
            self.versions |= run.versions
            self.sources = self.sources or run.sources
        return runs
