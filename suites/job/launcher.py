"""Starting the ranks of one life: as forks, as new interpreters, or by a command."""

import functools
import json
import multiprocessing
import os
import pickle
import shlex
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from feedcheck.core import CannotJudge, calling
from feedcheck.suites.job import in_job
from feedcheck.suites.job.lives import Life
from feedcheck.suites.job.watcher import Process, watch
from feedcheck.toolkit import GlobalGenerators, free_ports, load, marked, rank_environment
from feedcheck.training_log.kill_switch import FOLDER_VARIABLE, STOP_VARIABLE
from feedcheck.training_log.writer import LOG_VARIABLE

_START_THEIR_OWN_RANKS = {"torchrun", "torch.distributed.run", "accelerate", "deepspeed", "mpirun"}


class Start(NamedTuple):
    """One life to run."""

    folder: Path
    records: list[int] | None
    params: dict[str, Any]
    command: Sequence[str]
    ranks: int
    # How many ranks will log, which a command may decide by itself.
    logging_ranks: int
    stop: dict[str, Any]
    cold: bool
    # Tells new interpreters apart, which each hash strings in their own way.
    number: int
    timeout: float


class Launcher:
    """It lives in a process that has imported the job, and that never trains."""

    def __init__(self, target: Any, address: str | None) -> None:
        self._target, self._address = target, address
        self._after_import = GlobalGenerators.capture()
        self._seeded: GlobalGenerators | None = None

    def run(self, start: Start) -> Life:
        with tempfile.TemporaryDirectory(prefix="fc", ignore_cleanup_errors=True) as name:
            scratch = Path(name)
            (scratch / "log").mkdir()
            life = watch(functools.partial(self._start, start, scratch), scratch, start)
            if self._seeded is None and (seen := scratch / "0.seen").exists():
                with calling("importing the job's libraries", judged=False):
                    cold = pickle.loads(seen.read_bytes())
                    self._seeded = in_job.warm_up(cold, self._after_import)
        return life

    def _start(self, start: Start, scratch: Path, output: int, started: list[Process]) -> None:
        shared = {
            LOG_VARIABLE: str(scratch / "log"),
            FOLDER_VARIABLE: str(start.folder),
            STOP_VARIABLE: json.dumps(start.stop),
            "TMPDIR": str(scratch),
            "PYTHONUNBUFFERED": "1",
            **marked(scratch),
        }
        words = {*map(os.path.basename, start.command)}
        is_launcher = words & _START_THEIR_OWN_RANKS or any("{ranks}" in w for w in start.command)
        size = 1 if is_launcher else start.ranks
        shared |= {"MASTER_PORT": str(free_ports(1)[0])} if size > 1 else {}
        for rank in range(size):
            variables = (rank_environment(rank, size) if size > 1 else {}) | shared
            variables["PYTHONHASHSEED"] = str(2 + 64 * start.number + rank)
            started.append(self._start_rank(start, scratch, rank, variables, output))

    def _start_rank(
        self, start: Start, scratch: Path, rank: int, variables: Mapping[str, str], output: int
    ) -> Process:
        if start.command:
            words = [
                word.replace("{ranks}", str(start.ranks)).replace("{folder}", str(start.folder))
                for word in start.command
            ]
            return _spawn(words, variables, output)
        given = {"records": [*(start.records or ())], "folder": start.folder}
        given |= {"rank": rank, "world_size": start.ranks}
        call = in_job.Call(self._address, given, start.params, scratch / "store")
        if start.cold:
            (path := scratch / f"{rank}.call").write_bytes(pickle.dumps((sys.path, call)))
            return _spawn([sys.executable, "-P", "-m", in_job.__name__, path], variables, output)
        seeded = self._seeded or GlobalGenerators(None, None, None)
        return _fork(in_job.in_fork, self._target, call, variables, output, seeded)


@functools.cache
def launcher_at(address: str) -> Launcher:
    return Launcher(load(address), address)


def run_at(address: str, start: Start) -> Life:
    return launcher_at(address).run(start)


def _spawn(words: Sequence[Any], variables: Mapping[str, str], output: int) -> Process:
    try:
        process = subprocess.Popen(
            words,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            env={**os.environ, **variables},
            start_new_session=True,
        )
    except OSError as error:
        raise CannotJudge(
            f"cannot run {shlex.quote(str(words[0]))}: {error.strerror}. After --, give the "
            "program and each of its arguments as a word of its own."
        ) from None
    return Process(process.pid, process.poll, process.wait)


def _fork(function: Callable[..., None], *arguments: Any) -> Process:
    process = multiprocessing.get_context("fork").Process(target=function, args=arguments)
    # Python and JAX warn of any fork. Whether this one is sound is tried against a cold start.
    with warnings.catch_warnings(action="ignore"):
        process.start()
    assert process.pid
    return Process(process.pid, lambda: process.exitcode, process.join)
