"""What the commands share: building settings from flags, handling Ctrl-C, writing reports."""

import contextlib
import dataclasses
import functools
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
from feedcheck.cli.output_paths import require_writable
from feedcheck.cli.progress import say, showing_progress
from feedcheck.cli.shards import run_shard
from feedcheck.core import CannotJudge
from feedcheck.reports import terminal
from feedcheck.reports.text import printable
from feedcheck.runner import schedule
from feedcheck.runner.capacity import default_jobs
from feedcheck.runner.files import write_atomically
from feedcheck.runner.results import Report
from feedcheck.runner.settings import Request, Settings

_RENDERERS = {"json": "json_report"}


def settings_from(
    arguments: Namespace, config: Config, inputs: Sequence[Path] = (), **fields: Any
) -> Settings:
    """Combine the flags with the config, which they override, and check the report paths."""
    check_report_paths(arguments, inputs)

    def chosen(name: str) -> Any:
        flag = getattr(arguments, name, None)
        return getattr(config, name) if flag is None else flag

    fields |= {name: chosen(name) for name in ("profile", "timeout", "budget", "strict")}
    jobs = default_jobs() if chosen("jobs") is None else chosen("jobs")
    return Settings(seed=_seed(chosen("seed")), jobs=jobs, **fields)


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
    """Return settings under which children import the --with packages, not the installed ones."""
    if not (requirements := [*arguments.requirements, *more]):
        return settings
    from feedcheck.releases.overlays import environment_for

    environment = environment_for(requirements, lambda message: say(printable(message)))
    return dataclasses.replace(settings, environment=environment)


def search(arguments: Namespace, requests: Sequence[Request], settings: Settings) -> Report:
    """Run all of the requests, or only the part that --shard names."""
    run = functools.partial(run_with_progress, settings=settings, verdicts=arguments.verbose)
    return run(requests) if arguments.shard is None else run_shard(arguments.shard, requests, run)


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
        raise CannotJudge("two reports have the same path. Give each report its own path.")
    for form, path in paths.items():
        require_writable(path, f"--{form}", inputs)


def present(arguments: Namespace, report: Report, *, listed: bool = False) -> int:
    """Print a report and write its files. `listed` means that -v has printed each law already."""
    for result in report.results if arguments.verbose and not listed else ():
        say(terminal.status_line(result))
    say(terminal.render(report, verbose=arguments.verbose).strip("\n"))
    return write_reports(arguments, report, report.exit_code)


def write_reports(arguments: Namespace, report: Report, exit_code: int) -> int:
    """Write the report files, and return the exit code. A failed write turns 0 into 2."""
    for form, path in _report_paths(arguments).items():
        renderer = importlib.import_module(f"feedcheck.reports.{_RENDERERS.get(form, form)}")
        try:
            if form == "markdown" and path == Path(os.environ.get("GITHUB_STEP_SUMMARY", "")):
                # Other steps of the workflow write to this file too, so the report is appended.
                with open(path, "a", encoding="utf-8") as summary:
                    summary.write("\n" + renderer.render(report))
            else:
                write_atomically(path, renderer.render(report))
        except OSError as error:
            say(printable(f"feedcheck: {path} could not be written: {error.strerror}."))
            exit_code = exit_code or 2
    return exit_code
