"""Starting a run's processes, as forks or as new interpreters, and waiting for them."""

import contextlib
import functools
import hashlib
import os
import pickle
import select
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from feedcheck import watch
from feedcheck.core import calling
from feedcheck.core.addresses import load
from feedcheck.core.process_cleanup import adopting_orphans, kill_processes, marked
from feedcheck.core.requested_versions import overlay_folders
from feedcheck.suites.common import in_job
from feedcheck.suites.common.job_processes import Imports, Process, fork, python_arguments, spawn
from feedcheck.suites.job.follower import FollowPlan, RunFollower
from feedcheck.suites.job.observed_runs import ObservedRun
from feedcheck.toolkit import keep_alive
from feedcheck.toolkit.rank_runtimes import free_ports, rank_environment
from feedcheck.toolkit.seeds import GlobalGenerators
from feedcheck.watch import job_reporter
from feedcheck.watch.imports import LIBRARIES_VARIABLE


class RunSpec(NamedTuple):
    """Everything that is needed to start one run of a job."""

    folder: Path
    records: list[int] | None
    params: dict[str, Any]
    command: Sequence[str]
    ranks: int
    # This is true if the command starts its ranks itself, as torchrun does.
    is_launcher: bool
    # Each run has its own number, from which a new interpreter gets its PYTHONHASHSEED.
    number: int
    # `torch.compile` keeps its work in this folder from one run to the next.
    cache: Path
    # This is the glob of option `result`.
    result: str
    plan: FollowPlan


class Launcher:
    """Starts runs from a process that has imported the job's libraries and never trains itself."""

    def __init__(self, target: Any, address: str | None) -> None:
        self._target, self._address = target, address
        self._after_import = GlobalGenerators.capture()
        self._seeded = GlobalGenerators(None, None, None)
        self._is_warm = False

    def run(self, specs: Sequence[RunSpec], imports: Imports | None) -> list[ObservedRun]:
        """Make these runs in parallel. Forks need the `imports` that an earlier run reported."""
        if imports and not self._is_warm and not all(each.plan.is_cold for each in specs):
            with calling("importing the job's libraries", judged=False):
                in_job.warm_up(imports)
            self._is_warm = True
        with adopting_orphans(), contextlib.ExitStack() as stack:
            started = [stack.enter_context(self._started(each, imports)) for each in specs]
            runs: dict[RunFollower, ObservedRun] = {}
            while running := [each for each in started if each[0] not in runs]:
                keep_alive()
                files = [file for each, _ in running for file in (each.server, each.output)]
                select.select(files, [], [], 0.002)
                runs |= {follower: end() for follower, end in running if follower.step()}
        return [runs[follower] for follower, _ in started]

    @contextlib.contextmanager
    def _started(
        self, spec: RunSpec, imports: Imports | None
    ) -> Iterator[tuple[RunFollower, Callable[[], ObservedRun]]]:
        """Start a run. Yield its follower, and a function that ends it and returns what it did."""
        with tempfile.TemporaryDirectory(prefix="fc", ignore_cleanup_errors=True) as name:
            scratch, older = Path(name), psutil.pids()
            follower = RunFollower(spec.plan, spec.folder, scratch)

            def kill() -> None:
                kill_processes([each.pid for each in follower.processes], scratch, older)
                while follower.processes:
                    follower.processes.pop().wait()

            def end() -> ObservedRun:
                kill()
                run = follower.observed()
                run.result = _digest_of(spec.folder, spec.result)
                if (path := scratch / "0.generators").exists():
                    theirs = pickle.loads(path.read_bytes())
                    self._seeded = in_job.seeded_in_both(self._after_import, theirs)
                return run

            try:
                for rank, variables in enumerate(_environments(spec, scratch)):
                    output = follower.output_end
                    process = self._start_rank(spec, imports, scratch, rank, variables, output)
                    follower.processes.append(process)
                follower.transcript.leader = follower.processes[0].pid
                yield follower, end
            finally:
                if follower.processes:
                    kill()
                follower.close()

    def _start_rank(
        self,
        spec: RunSpec,
        imports: Imports | None,
        scratch: Path,
        rank: int,
        variables: Mapping[str, str],
        output: int,
    ) -> Process:
        if spec.command:
            words = [
                word.replace("{ranks}", str(spec.ranks)).replace("{folder}", str(spec.folder))
                for word in spec.command
            ]
            if spec.plan.is_cold or not imports:
                return spawn(words, variables, output)
            job = functools.partial(in_job.run_python, python_arguments(words, imports))
            return fork(in_job.in_fork, _watch_fork, job, variables, output, self._seeded)
        given = {"records": [*(spec.records or ())], "folder": spec.folder}
        given |= {"rank": rank, "world_size": spec.ranks}
        store = scratch / "store" if spec.ranks > 1 else None
        call = in_job.Call(self._address, given, spec.params, store)
        if spec.plan.is_cold:
            (path := scratch / f"{rank}.call").write_bytes(pickle.dumps((sys.path, call)))
            return spawn([sys.executable, "-P", "-m", in_job.__name__, path], variables, output)
        job = functools.partial(in_job.call_function, self._target, call)
        return fork(in_job.in_fork, _watch_fork, job, variables, output, self._seeded)


@functools.cache
def launcher_at(address: str, command: tuple[str, ...]) -> Launcher:
    return Launcher(load(address), address)


def run_at(address: str, command: tuple[str, ...], *arguments: Any) -> list[ObservedRun]:
    return launcher_at(address, command).run(*arguments)


def _watch_fork() -> None:
    job_reporter.start(is_new_interpreter=False)


def _environments(spec: RunSpec, scratch: Path) -> Iterator[dict[str, str]]:
    """Yield the environment variables for each process that feedcheck starts for a run."""
    shared = {
        job_reporter.FOLDER_VARIABLE: str(spec.folder),
        job_reporter.SCRATCH_VARIABLE: str(scratch),
        LIBRARIES_VARIABLE: os.pathsep.join(overlay_folders()),
        "TMPDIR": str(scratch),
        "TORCHINDUCTOR_CACHE_DIR": os.environ.get("TORCHINDUCTOR_CACHE_DIR", str(spec.cache)),
        "PYTHONUNBUFFERED": "1",
        **watch.variables(f"{job_reporter.__name__}:start"),
        **marked(scratch),
    }
    size = 1 if spec.is_launcher else spec.ranks
    if size > 1:
        shared["MASTER_PORT"] = str(free_ports(1)[0])
    for rank in range(size):
        own = rank_environment(rank, size) if size > 1 else {}
        yield own | shared | {"PYTHONHASHSEED": str(2 + 64 * spec.number + rank)}


def _digest_of(folder: Path, pattern: str) -> str:
    """Return a digest of the files that match `pattern`, and of the files in matching folders."""
    if not pattern:
        return ""
    found = {each for path in folder.glob(pattern) for each in (path, *path.rglob("*"))}
    digests = []
    for path in sorted(filter(Path.is_file, found)):
        with open(path, "rb") as file:
            digests.append(hashlib.file_digest(file, "sha1").hexdigest())
    return " ".join(digests)
