"""`feedcheck replay`, which runs a saved case again."""

import contextlib
import dataclasses
import threading
from argparse import Namespace
from pathlib import Path

from feedcheck.cli import running
from feedcheck.cli.config import Config, read_config
from feedcheck.cli.output_paths import SCRIPT_MARKER, require_writable
from feedcheck.cli.progress import say
from feedcheck.core import CannotJudge, Violation
from feedcheck.core.exceptions import Outcome
from feedcheck.core.redaction import hidden_in
from feedcheck.reports import terminal, text
from feedcheck.runner import law_runner
from feedcheck.runner.files import write_atomically
from feedcheck.runner.plan import Plan
from feedcheck.runner.saved_cases import SavedCase, project_of, read_case, replay_of
from feedcheck.runner.settings import Request, Settings
from feedcheck.runner.supervised import Supervised


def run(arguments: Namespace) -> int:
    settings = running.settings_from(arguments, Config(), keep_cases=False)
    if arguments.script:
        require_writable(Path(arguments.script), "--script", [Path(arguments.case)])
    path = Path(arguments.case)
    wanted = replay_of(case_with_secrets(path, arguments), path)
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
            script = script_for(wanted, settings, worker)
        write_atomically(Path(arguments.script), SCRIPT_MARKER + script)
        say(text.one_line(f"Wrote {arguments.script}, which runs without feedcheck."))
    return exit_code


def case_with_secrets(path: Path, arguments: Namespace) -> SavedCase:
    """Read a saved case, and fill in its secrets from the words after `--` or from the config."""
    saved = read_case(path)
    if not hidden_in(saved.options):
        if arguments.job_command:
            say("The case hides no secret, so the words after -- are not used.")
        return saved
    entries = read_config(project_of(path)).subjects
    configured = (entry.options | {"command": entry.words()} for entry in entries)
    try:
        saved, sources = saved.with_secrets(arguments.job_command or [], configured)
    except CannotJudge as error:
        raise CannotJudge(f"cannot replay {path}: {error}") from None
    say(text.one_line(sources))
    return saved


def script_for(wanted: Request, settings: Settings, worker: Supervised) -> str:
    plan = Plan(wanted, settings, None, in_process=False)
    try:
        return str(worker.call(law_runner.script_by_address, plan.assignment(plan.tasks[0])))
    except Violation as violation:
        raise CannotJudge(
            f"no script was written, because writing it runs your code, which failed: {violation}\n"
            "Share the saved case instead."
        ) from None
    except Outcome as outcome:
        raise CannotJudge(f"no script was written: {outcome}") from None
