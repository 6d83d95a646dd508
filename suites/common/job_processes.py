"""Starts one process of a training job, as a new interpreter or as a fork of this one."""

import multiprocessing
import os
import shlex
import subprocess
import sys
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from msgspec import Struct

from feedcheck.core import CannotJudge


class Imports(Struct):
    """The libraries that a job imported, and the command line that started it."""

    modules: list[str] = []
    variables: dict[str, str] = {}
    prefix: str = ""
    argv: list[str] = []


class Process(NamedTuple):
    pid: int
    # This returns the process's exit status, or None while the process runs.
    poll: Callable[[], int | None]
    wait: Callable[[], object]


def python_arguments(words: Sequence[str], imports: Imports) -> list[str]:
    """Return the words after `python` in this command, or none if a fork cannot run it."""
    if imports.prefix != sys.prefix or len(imports.argv) < 2:
        return []
    program = os.path.basename(words[0])
    if program == os.path.basename(imports.argv[0]):
        arguments = [*words[2:]] if words[1:2] == ["-u"] else [*words[1:]]
    elif program == os.path.basename(imports.argv[1]):  # The script names Python in its first line.
        arguments = [imports.argv[1], *words[1:]]
    else:
        return []
    return arguments if arguments and (arguments[0] == "-m" or arguments[0][:1] != "-") else []


def spawn(words: Sequence[Any], variables: Mapping[str, str], output: int) -> Process:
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


def fork(function: Callable[..., None], *arguments: Any) -> Process:
    process = multiprocessing.get_context("fork").Process(target=function, args=arguments)
    # Python and JAX warn of any fork. The caller compares a fork with a new interpreter.
    with warnings.catch_warnings(action="ignore"):
        process.start()
    assert process.pid
    return Process(process.pid, lambda: process.exitcode, process.join)
