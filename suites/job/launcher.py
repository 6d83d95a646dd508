"""Starting the ranks of a run: as forks, as new interpreters, or by a command."""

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
from feedcheck.suites.common import in_job
from feedcheck.suites.common.job_processes import Imports, Process, fork, python_arguments, spawn
from feedcheck.suites.job.follower import FollowPlan, RunFollower
from feedcheck.suites.job.observed_runs import ObservedRun
from feedcheck.toolkit import (
    GlobalGenerators,
    adopting_orphans,
    free_ports,
    keep_alive,
    kill_processes,
    load,
    marked,
    overlay_folders,
    rank_environment,
)
from feedcheck.watch import job_reporter
from feedcheck.watch.imports import LIBRARIES_VARIABLE


class RunSpec(NamedTuple):
    """One run."""

    folder: Path
    records: list[int] | None
    params: dict[str, Any]
    command: Sequence[str]
    ranks: int
    # Whether the command starts its ranks itself, as torchrun does.
    is_launcher: bool
    # Tells new interpreters apart, which each hash strings in their own way.
    number: int
    # Where `torch.compile` keeps its work from one run to the next.
    cache: Path
    # The glob of option `result`.
    result: str
    watch: FollowPlan


class Launcher:
    """It runs in a process that has imported what the job imports, and that never trains."""

    def __init__(self, target: Any, address: str | None) -> None:
        self._target, self._address = target, address
        self._after_import = GlobalGenerators.capture()
        self._seeded = GlobalGenerators(None, None, None)
        self._is_warm = False

    def run(self, starts: Sequence[RunSpec], imports: Imports | None) -> list[ObservedRun]:
        """Run these side by side. Forks need the `imports` of a new interpreter's run."""
        if imports and not self._is_warm and not all(each.watch.is_cold for each in starts):
            with calling("importing the job's libraries", judged=False):
                in_job.warm_up(imports)
            self._is_warm = True
        with adopting_orphans(), contextlib.ExitStack() as stack:
            started = [stack.enter_context(self._started(each, imports)) for each in starts]
            runs: dict[RunFollower, ObservedRun] = {}
            while running := [each for each in started if each[0] not in runs]:
                keep_alive()
                files = [file for each, _ in running for file in (each.server, each.output)]
                select.select(files, [], [], 0.002)
                runs |= {follower: end() for follower, end in running if follower.step()}
        return [runs[follower] for follower, _ in started]

    @contextlib.contextmanager
    def _started(
        self, start: RunSpec, imports: Imports | None
    ) -> Iterator[tuple[RunFollower, Callable[[], ObservedRun]]]:
        """Gives the run's follower, and a function that ends its processes."""
        with tempfile.TemporaryDirectory(prefix="fc", ignore_cleanup_errors=True) as name:
            scratch, older = Path(name), psutil.pids()
            follower = RunFollower(start.watch, start.folder, scratch)

            def kill() -> None:
                kill_processes([each.pid for each in follower.processes], scratch, older)
                while follower.processes:
                    follower.processes.pop().wait()

            def end() -> ObservedRun:
                kill()
                run = follower.run()
                run.result = _digest_of(start.folder, start.result)
                if (path := scratch / "0.generators").exists():
                    theirs = pickle.loads(path.read_bytes())
                    self._seeded = in_job.seeded_in_both(self._after_import, theirs)
                return run

            try:
                for rank, variables in enumerate(_environments(start, scratch)):
                    output = follower.output_end
                    process = self._start_rank(start, imports, scratch, rank, variables, output)
                    follower.processes.append(process)
                follower.transcript.leader = follower.processes[0].pid
                yield follower, end
            finally:
                if follower.processes:
                    kill()
                follower.close()

    def _start_rank(
        self,
        start: RunSpec,
        imports: Imports | None,
        scratch: Path,
        rank: int,
        variables: Mapping[str, str],
        output: int,
    ) -> Process:
        if start.command:
            words = [
                word.replace("{ranks}", str(start.ranks)).replace("{folder}", str(start.folder))
                for word in start.command
            ]
            if start.watch.is_cold or not imports:
                return spawn(words, variables, output)
            job = functools.partial(in_job.run_python, python_arguments(words, imports))
            return fork(in_job.in_fork, _watch_fork, job, variables, output, self._seeded)
        given = {"records": [*(start.records or ())], "folder": start.folder}
        given |= {"rank": rank, "world_size": start.ranks}
        store = scratch / "store" if start.ranks > 1 else None
        call = in_job.Call(self._address, given, start.params, store)
        if start.watch.is_cold:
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


def _environments(start: RunSpec, scratch: Path) -> Iterator[dict[str, str]]:
    """One for each process that we start."""
    shared = {
        job_reporter.FOLDER_VARIABLE: str(start.folder),
        job_reporter.SCRATCH_VARIABLE: str(scratch),
        LIBRARIES_VARIABLE: os.pathsep.join(overlay_folders()),
        "TMPDIR": str(scratch),
        "TORCHINDUCTOR_CACHE_DIR": os.environ.get("TORCHINDUCTOR_CACHE_DIR", str(start.cache)),
        "PYTHONUNBUFFERED": "1",
        **watch.variables(f"{job_reporter.__name__}:start"),
        **marked(scratch),
    }
    size = 1 if start.is_launcher else start.ranks
    if size > 1:
        shared["MASTER_PORT"] = str(free_ports(1)[0])
    for rank in range(size):
        own = rank_environment(rank, size) if size > 1 else {}
        yield own | shared | {"PYTHONHASHSEED": str(2 + 64 * start.number + rank)}


def _digest_of(folder: Path, pattern: str) -> str:
    """Of the files that match, and of all files in the folders that match."""
    found = (
        {each for path in folder.glob(pattern) for each in (path, *path.rglob("*"))}
        if pattern
        else ()
    )
    digests = []
    for path in sorted(filter(Path.is_file, found)):
        with open(path, "rb") as file:
            digests.append(hashlib.file_digest(file, "sha1").hexdigest())
    return " ".join(digests)
