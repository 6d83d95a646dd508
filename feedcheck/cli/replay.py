"""`feedcheck replay`."""

import contextlib
import dataclasses
import threading
from argparse import Namespace
from pathlib import Path

from feedcheck.cli import running
from feedcheck.cli.config import Config
from feedcheck.cli.output_paths import require_writable
from feedcheck.cli.progress import say
from feedcheck.core import CannotJudge, Violation
from feedcheck.core.exceptions import Outcome
from feedcheck.reports import terminal, text
from feedcheck.runner import job_runner
from feedcheck.runner.files import write_atomically
from feedcheck.runner.plan import Plan
from feedcheck.runner.saved_cases import read_replay
from feedcheck.runner.settings import Request, Settings
from feedcheck.runner.supervised import Supervised


def run(arguments: Namespace) -> int:
    settings = running.settings_from(arguments, Config(), keep_cases=False)
    if arguments.script:
        require_writable(Path(arguments.script), "--script", [Path(arguments.case)])
    wanted = read_replay(Path(arguments.case))
    if arguments.timeout:
        wanted = dataclasses.replace(wanted, timeout=arguments.timeout)
    settings = running.with_overlays(settings, arguments)
    report = running.run_with_progress([wanted], settings, verdicts=False)
    (result,) = report.results
    if result.status in ("fail", "error"):
        say("\n".join(terminal.explanation(result)))
    else:
        say(terminal.status_line(result))
    outcome = {0: "does not show", 1: "shows", 2: "could not be tried"}[report.exit_code]
    say(
        text.one_line(
            f"The fault {outcome} with this code and {text.versions_text(report.versions)}"
        )
    )
    exit_code = running.write_reports(arguments, report, report.exit_code)
    if arguments.script:
        with contextlib.closing(Supervised(settings, threading.Event())) as worker:
            write_atomically(Path(arguments.script), script_for(wanted, settings, worker))
        say(text.one_line(f"Wrote {arguments.script}, which needs no feedcheck."))
    return exit_code


def script_for(wanted: Request, settings: Settings, worker: Supervised) -> str:
    plan = Plan(wanted, settings, None, in_process=False)
    try:
        return str(worker.call(job_runner.script_by_address, plan.job(plan.tasks[0])))
    except Violation as violation:
        raise CannotJudge(
            f"no script was written, since that takes a run of the subject: {violation}\n"
            "Share the saved case instead."
        ) from None
    except Outcome as outcome:
        raise CannotJudge(f"no script was written: {outcome}") from None
