"""What the commands share: settings from flags, Ctrl-C, and writing the reports."""

import contextlib
import dataclasses
import importlib
import os
import secrets
import signal
import threading
from argparse import Namespace
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from feedcheck.cli.arguments import REPORT_FORMS
from feedcheck.cli.config import Config
from feedcheck.cli.progress import say, showing_progress
from feedcheck.core import CannotJudge
from feedcheck.reports.text import printable
from feedcheck.runner import schedule
from feedcheck.runner.files import write_atomically
from feedcheck.runner.results import Report
from feedcheck.runner.settings import Request, Settings

_RENDERERS = {"json": "json_report"}


def settings_from(arguments: Namespace, config: Config, **fields: Any) -> Settings:
    """Flags override the config. Paths of reports are checked here, before anything runs."""
    check_report_paths(arguments)

    def chosen(name: str) -> Any:
        flag = getattr(arguments, name, None)
        return getattr(config, name) if flag is None else flag

    names = ("profile", "timeout", "budget", "jobs", "strict")
    return Settings(seed=_seed(chosen("seed")), **{name: chosen(name) for name in names}, **fields)


def _seed(given: int | str) -> int:
    if given == "random":
        return secrets.randbelow(10**9)
    try:
        return int(given)
    except ValueError:
        raise CannotJudge(f"--seed takes a whole number or 'random', not {given!r}.") from None


def options_from(assignments: Sequence[str]) -> dict[str, str]:
    options = {}
    for assignment in assignments:
        name, equals, value = assignment.partition("=")
        if not equals:
            raise CannotJudge(f"--set takes OPTION=VALUE, not {assignment!r}.")
        options[name.strip()] = value.strip()
    return options


def with_overlays(settings: Settings, arguments: Namespace, *more: str) -> Settings:
    """Settings under which children import the requirements of --with before anything else."""
    if not (requirements := [*arguments.requirements, *more]):
        return settings
    from feedcheck.releases.overlays import environment_for

    environment = environment_for(requirements, lambda message: say(printable(message)))
    return dataclasses.replace(settings, environment=environment)


def run_with_progress(
    requests: Sequence[Request], settings: Settings, *, verdicts: bool = True
) -> Report:
    laws = sum(len(request.laws) for request in requests)
    with _stopping_on_signals() as stop, showing_progress(laws, verdicts=verdicts) as observer:
        return schedule.run(requests, settings, observer, stop)


@contextlib.contextmanager
def _stopping_on_signals() -> Iterator[threading.Event]:
    stop = threading.Event()
    endings = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    # Under nohup, a hang-up is ignored on purpose.
    caught = [
        each
        for each in endings
        if each == signal.SIGINT or signal.getsignal(each) != signal.SIG_IGN
    ]
    previous = {each: signal.signal(each, lambda *_: stop.set()) for each in caught}
    try:
        yield stop
    finally:
        for each, handler in previous.items():
            signal.signal(each, handler)


def _report_paths(arguments: Namespace) -> dict[str, Path]:
    given = {form: getattr(arguments, form) for form in REPORT_FORMS}
    return {form: Path(path) for form, path in given.items() if path is not None}


def check_report_paths(arguments: Namespace, inputs: Sequence[Path] = ()) -> None:
    paths = _report_paths(arguments)
    if len({path.resolve() for path in paths.values()}) < len(paths):
        raise CannotJudge("two reports have the same path. Give each its own.")
    for form, path in paths.items():
        if path.resolve() in map(Path.resolve, inputs):
            raise CannotJudge(f"--{form} {path} would overwrite an input. Choose another path.")
        require_writable(path, f"--{form}")


def require_writable(path: Path, flag: str) -> None:
    """Try it, since permissions do not tell of a read-only disk."""
    try:
        if path.is_dir():
            raise IsADirectoryError(0, "it is a folder")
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


def write_reports(arguments: Namespace, report: Report, exit_code: int) -> int:
    """Returns the exit code, which a report that was not written turns from 0 to 2."""
    for form, path in _report_paths(arguments).items():
        renderer = importlib.import_module(f"feedcheck.reports.{_RENDERERS.get(form, form)}")
        try:
            write_atomically(path, renderer.render(report))
        except OSError as error:
            say(printable(f"feedcheck: {path} could not be written: {error.strerror}."))
            exit_code = exit_code or 2
    return exit_code
