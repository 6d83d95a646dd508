"""Checks the path of a report or a script before the run, so that no file or result is lost."""

import os
from collections.abc import Sequence
from pathlib import Path

from feedcheck.core import CannotJudge
from feedcheck.runner.files import write_atomically
from feedcheck.runner.saved_cases import CASES_FOLDER, looks_like_a_case
from feedcheck.training_log.writer import SUFFIX

# The first line of each script that `replay --script` writes. Only such scripts are overwritten.
SCRIPT_MARKER = "# Written by `feedcheck replay --script`.\n"


def require_writable(path: Path, flag: str, inputs: Sequence[Path] = ()) -> None:
    """Refuse a path that holds a file of the user's, or beside which a test write fails."""
    try:
        if path.is_dir():
            raise IsADirectoryError(0, "it is a folder")
        if what := _protected_file(path.resolve(), flag, inputs):
            raise CannotJudge(f"{flag} {path} would overwrite {what}. Choose another path.")
        if path.exists() and not os.access(path, os.W_OK):
            raise PermissionError(0, "it is read-only")
        if path.is_file() or not path.exists():
            probe = path.resolve().with_name(f".feedcheck-{os.getpid()}")
            write_atomically(probe, "")
            probe.unlink()
    except OSError as error:
        cause = (
            "part of it is not a folder" if isinstance(error, FileExistsError) else error.strerror
        )
        raise CannotJudge(
            f"{flag} {path} cannot be written: {cause}. Choose another path."
        ) from None


def _protected_file(path: Path, flag: str, inputs: Sequence[Path]) -> str:
    """Say what writing to this path would destroy. Return "" if it is safe to write."""
    if any(os.path.realpath(each) == str(path) for each in inputs) and os.path.isfile(path):
        return "an input"
    if path.name == "pyproject.toml":
        return "the config"
    if path.parent.parts[-2:] == CASES_FOLDER.parts and path.suffix == ".json":
        return "a saved case, or be taken for one"
    if not path.is_file():
        return ""
    if path.suffix == ".py":
        with open(path, "rb") as file:
            start = file.read(1_024)
        is_ours = flag == "--script" and start.startswith(SCRIPT_MARKER.encode())
        return "" if is_ours or not start else "Python code that feedcheck did not write"
    if path.name.endswith((SUFFIX, f"{SUFFIX}.gz")):
        return "a job's log"
    return "a saved case" if looks_like_a_case(path) else ""
