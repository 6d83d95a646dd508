"""Runs one rank of a job, inside a fork or a new interpreter."""

import atexit
import contextlib
import gc
import importlib
import os
import pickle
import random
import runpy
import signal
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from feedcheck.core.addresses import load
from feedcheck.suites.common.job_processes import Imports
from feedcheck.toolkit import Factory
from feedcheck.toolkit.seeds import GlobalGenerators


class Call(NamedTuple):
    """The address and the arguments of a job that is a function."""

    address: str | None
    given: dict[str, Any]
    params: dict[str, Any]
    # This is the file store of the ranks' process group, or None if the job gets no group.
    store: Path | None


def call_function(target: Any, call: Call) -> Any:
    if call.store:
        import torch.distributed as dist

        rank, size = call.given["rank"], call.given["world_size"]
        dist.init_process_group("gloo", f"file://{call.store}", rank=rank, world_size=size)
        # The job's own call would raise, or would open a store that listens on every interface.
        dist.init_process_group = lambda *_, **__: None
    positional, named = Factory(target, [*call.given]).arguments(call.given, call.params)
    return target(*positional, **named)


def run_python(arguments: Sequence[str]) -> None:
    """Do what `python script.py ...` or `python -m module ...` does."""
    inherited = os.environ["PYTHONPATH"].split(os.pathsep)[1:]
    # A script does not have the working directory on its path, as feedcheck's subjects do.
    others = [each for each in sys.path if each not in (os.getcwd(), "", *inherited)]
    if arguments[0] == "-m":
        sys.path[:], sys.argv[:] = [os.getcwd(), *inherited, *others], arguments[1:]
        runpy.run_module(arguments[1], run_name="__main__", alter_sys=True)
    else:
        first = os.path.dirname(os.path.realpath(arguments[0]))
        sys.path[:], sys.argv[:] = [first, *inherited, *others], arguments
        runpy.run_path(os.path.abspath(arguments[0]), run_name="__main__")


def in_fork(
    watch: Callable[[], None],
    job: Callable[[], object],
    variables: Mapping[str, str],
    output: int,
    seeded: GlobalGenerators,
) -> None:
    """Run a job in a fork that starts and ends like a new interpreter.

    The global random generators get new seeds, except for those that `seeded` has a state for.
    """
    os.setsid()
    os.environ.update(variables)
    tempfile.tempdir = None
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    os.dup2(output, 1)
    os.dup2(output, 2)
    sys.stdout = sys.stderr = os.fdopen(output, "w", 1, errors="backslashreplace")
    # The parent's handlers would remove the parent's own temporary files.
    atexit._clear()
    gc.freeze()
    if "numpy" in sys.modules:
        sys.modules["numpy"].random.seed()
    if "torch" in sys.modules:
        sys.modules["torch"].default_generator.seed()
    seeded._replace(python=seeded.python or random.Random().getstate()).restore()
    watch()
    try:
        job()
    finally:
        threading._shutdown()  # type: ignore[attr-defined]
        atexit._run_exitfuncs()
        # This closes the files that the job left open, and ends its loaders' workers.
        gc.collect()


def warm_up(imports: Imports) -> None:
    """Import the job's libraries once, with the environment variables that the job had set."""
    with _variables(imports.variables):
        for name in imports.modules:
            with contextlib.suppress(Exception):
                importlib.import_module(name)


def seeded_in_both(one: GlobalGenerators, other: GlobalGenerators) -> GlobalGenerators:
    """Return the global generators' states that are equal in two interpreters.

    The job's module must have seeded those while it was imported.
    """
    pairs = zip(one, other, strict=True)
    return GlobalGenerators(*(a if _spelt(a) == _spelt(b) else None for a, b in pairs))


def _spelt(state: Any) -> Any:
    if isinstance(state, tuple | list):
        return [*map(_spelt, state)]
    return state.tolist() if hasattr(state, "tolist") else state


@contextlib.contextmanager
def _variables(variables: Mapping[str, str]) -> Iterator[None]:
    before = {**os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        os.environ.clear()
        os.environ.update(before)


def _in_new_interpreter(path: Path) -> None:
    sys.path[:], call = pickle.loads(path.read_bytes())
    target = load(call.address)
    path.with_suffix(".generators").write_bytes(pickle.dumps(GlobalGenerators.capture()))
    call_function(target, call)


if __name__ == "__main__":
    from feedcheck.suites.common import in_job  # Pickle needs the module under its real name.

    in_job._in_new_interpreter(Path(sys.argv.pop()))
