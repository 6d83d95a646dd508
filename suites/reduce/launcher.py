"""Makes one run of the subject in new processes, and collects what its ranks report."""

import contextlib
import functools
import json
import os
import pickle
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import psutil

from feedcheck import watch
from feedcheck.core import calling, forks
from feedcheck.core.addresses import load
from feedcheck.core.calls import keep_alive
from feedcheck.core.child_main import tail_of
from feedcheck.core.process_cleanup import adopting_orphans, kill_processes, marked
from feedcheck.core.requested_versions import overlay_folders
from feedcheck.suites.common import in_job
from feedcheck.suites.common.job_processes import Imports, Process, fork, python_arguments, spawn
from feedcheck.suites.reduce import in_run
from feedcheck.suites.reduce.arithmetic import differences
from feedcheck.suites.reduce.cases import Batching
from feedcheck.suites.reduce.reports import RankReport, RunReport
from feedcheck.toolkit.rank_runtimes import START_SECONDS, free_ports, rank_environment
from feedcheck.toolkit.seeds import GlobalGenerators
from feedcheck.watch import first_update
from feedcheck.watch.imports import LIBRARIES_VARIABLE

ENVIRONMENT = {
    # A fork of a process that has started OpenMP's threads hangs.
    "OMP_NUM_THREADS": "1",
    # Compiling takes far longer than one update, and would keep dropout on.
    "TORCHDYNAMO_DISABLE": "1",
    # TensorFloat-32 rounds a GPU's float32 products to ten bits.
    "NVIDIA_TF32_OVERRIDE": "0",
}


class RunOrders(NamedTuple):
    """What to run, and how to watch it."""

    split: Batching
    # Whether a function's ranks are put in a process group, even if there is only one.
    has_group: bool
    is_training: bool
    timeout: float
    reseeds: bool = False
    sabotages: bool = False
    # These arguments of a function replace those of the split.
    overrides: dict[str, Any] = {}


class SplitRunner:
    """Starts runs from a process that has imported the subject's libraries, and never calls it."""

    def __init__(self, target: Any, address: str | None, command: Sequence[str]) -> None:
        self._target, self._address, self._command = target, address, command
        self._imports: Imports | None = None
        # Whether runs are forks. It is None until a fork has been compared with a new interpreter.
        self._forks: bool | None = None

    def run(self, start: RunOrders) -> RunReport:
        if self._forks is None and not self._command:
            if start.has_group:
                self._import(Imports(["torch.distributed"]))
            if not self._address or forks.is_safe(forks.shared_files()):
                self._forks = True
        report = self._run(start, is_fork=bool(self._forks))
        if self._imports is None and report.numbers and (imports := report.first.imports):
            self._imports = imports
            # A launcher or a shell is not Python, so a fork of this process cannot be it.
            can_fork = not self._command or bool(python_arguments(self._command, imports))
            if can_fork and "{ranks}" not in "".join(self._command):
                self._import(imports)
                self._forks = self._fork_agrees(start, report)
            else:
                self._forks = False
        elif self._forks and report.first.imports:
            self._import(report.first.imports)
        return report

    def _fork_agrees(self, start: RunOrders, first: RunReport) -> bool:
        """Whether a fork gives the same result as `first`.

        A fork can hang or differ if an import has started threads or computed something.
        """
        if self._forks and (not self._address or forks.is_safe(forks.shared_files())):
            return True
        hurried = start._replace(timeout=3 * first.seconds + 5)
        return not differences(first.numbers, self._run(hurried, is_fork=True).numbers, 0.0)

    def _import(self, imports: Imports) -> None:
        with calling("importing the subject's libraries", judged=False):
            in_job.warm_up(imports)

    def _run(self, start: RunOrders, *, is_fork: bool) -> RunReport:
        began, older = time.monotonic(), psutil.pids()
        patience = began + start.timeout + (0 if is_fork else START_SECONDS)
        with (
            adopting_orphans(),
            tempfile.TemporaryDirectory(prefix="fc", ignore_cleanup_errors=True) as name,
            tempfile.TemporaryFile("a+b") as output,
        ):
            scratch, processes = Path(name), []
            for folder in ("reports", "folder"):
                (scratch / folder).mkdir()
            try:
                for process in self._start(start, scratch, output.fileno(), is_fork):
                    processes.append(process)
                report = _wait(processes, scratch / "reports", start.split.ranks, patience)
            finally:
                kill_processes([each.pid for each in processes], scratch, older)
                for process in processes:
                    process.wait()
            report.output, report.seconds = tail_of(output.fileno()), time.monotonic() - began
            return report

    def _start(
        self, start: RunOrders, scratch: Path, output: int, is_fork: bool
    ) -> Iterator[Process]:
        split, shared = start.split, _variables(start, scratch)
        sizes = {"batch_size": split.batch_size, "accumulate": split.accumulate}
        given = {**sizes, "folder": scratch / "folder", **start.overrides}

        def in_fork(job: Any, variables: dict[str, str]) -> Process:
            unseeded = GlobalGenerators(None, None, None)
            return fork(in_job.in_fork, first_update.start, job, variables, output, unseeded)

        if self._command:
            words = [_filled(word, {**given, "ranks": split.ranks}) for word in self._command]
            if is_fork and self._imports:
                arguments = python_arguments(words, self._imports)
                yield in_fork(functools.partial(in_job.run_python, arguments), shared)
            else:
                yield spawn(words, shared, output)
            return
        store = scratch / "store" if start.has_group else None
        shared["MASTER_PORT"] = str(free_ports(1)[0])
        for rank in range(split.ranks):
            variables = (rank_environment(rank, split.ranks) if store else {}) | shared
            own = {"records": [*(split.records or ())], "rank": rank, "world_size": split.ranks}
            call = in_job.Call(self._address, own | given, split.params | split.changed, store)
            if is_fork:
                yield in_fork(functools.partial(in_run.run, lambda: self._target, call), variables)
            else:
                (path := scratch / f"{rank}.call").write_bytes(pickle.dumps((sys.path, call)))
                yield spawn([sys.executable, "-P", "-m", in_run.__name__, path], variables, output)


@functools.cache
def launcher_at(address: str, command: tuple[str, ...]) -> SplitRunner:
    return SplitRunner(load(address), address, command)


def run_at(address: str, command: tuple[str, ...], start: RunOrders) -> RunReport:
    return launcher_at(address, command).run(start)


def _filled(word: str, values: dict[str, Any]) -> str:
    for name, value in values.items():
        word = word.replace(f"{{{name}}}", str(value))
    return word


def _variables(start: RunOrders, scratch: Path) -> dict[str, str]:
    orders = {"reports": str(scratch / "reports"), "is_training": start.is_training}
    orders |= {"reseeds": start.reseeds, "sabotages": start.sabotages}
    return {
        first_update.ORDERS_VARIABLE: json.dumps(orders),
        LIBRARIES_VARIABLE: os.pathsep.join(overlay_folders()),
        "FEEDCHECK_FOLDER": str(scratch / "folder"),
        "TMPDIR": str(scratch),
        "PYTHONUNBUFFERED": "1",
        "PYTHONHASHSEED": "0",
        **ENVIRONMENT,
        **watch.variables(f"{first_update.__name__}:start"),
        **marked(scratch),
    }


def _wait(processes: Sequence[Process], folder: Path, ranks: int, patience: float) -> RunReport:
    found: dict[Path, RankReport] = {}
    while True:
        keep_alive()
        # A process reports before it exits, so the statuses are read first.
        statuses = [each.poll() for each in processes]
        for path in sorted({*folder.glob("*.json")} - found.keys()):
            found[path] = msgspec.json.decode(path.read_bytes(), type=RankReport, strict=False)
        # The first rank to raise makes the others raise too, so the later ones are not awaited.
        run = RunReport(sorted(found.values(), key=lambda each: each.rank), "reported")
        has_result = run.first.rank == 0 and run.first.result is not None
        if has_result or run.raised or any(each.watcher_error for each in run.ranks):
            return run
        if any(statuses):
            return RunReport(run.ranks, "crashed")
        if None not in statuses:
            return RunReport(run.ranks, "exited")
        if len(run.ranks) >= ranks:
            return run
        if time.monotonic() > patience:
            _print_stacks(processes)
            return RunReport(run.ranks, "hung")
        time.sleep(0.002)


def _print_stacks(processes: Sequence[Process]) -> None:
    for started in processes:
        with contextlib.suppress(psutil.Error):
            process = psutil.Process(started.pid)
            for each in (process, *process.children(recursive=True)):
                each.send_signal(watch.STACK_SIGNAL)
                time.sleep(0.05)
