"""`feedcheck audit`. Its laws all use one reading of the log, so they run in this process."""

import contextlib
import sys
import time
from argparse import Namespace
from collections.abc import Callable, Iterator
from datetime import UTC, datetime

import msgspec

from feedcheck.cli import running
from feedcheck.core import CannotJudge, Law, Skip, Violation
from feedcheck.core.contract_options import resolve_options
from feedcheck.core.subject import Coverage, Trial
from feedcheck.runner.advice import advice_for
from feedcheck.runner.law_runner import note_ending
from feedcheck.runner.results import Failure, Report, Result
from feedcheck.runner.schedule import own_versions
from feedcheck.runner.status import Findings, Policy, result_of
from feedcheck.suites.audit import AuditSubject, Options, contract

_LOG_SILENCE_SECONDS = 5.0


def run(arguments: Namespace) -> int:
    started, clock = datetime.now(UTC), time.monotonic()
    running.check_report_paths(arguments)
    given = running.options_from(arguments.set)
    if arguments.against is not None:
        given["against"] = arguments.against
    options = resolve_options(contract.name, Options, given)
    assert isinstance(options, Options)
    named = [contract.law(id) for id in arguments.law]
    laws = [law for law in contract.laws if law in named or not named]
    subject = AuditSubject(arguments.folder, options, Trial())
    with _showing_progress() as subject.progress, contextlib.closing(subject):
        versions = subject.run.attempts[-1].leader.header.versions
        if options.against:
            subject.reference  # noqa: B018 (a wrong reference is refused before any law is judged)
        results = [_result(subject, law, Policy(strict=arguments.strict)) for law in laws]
        results[0].run = subject.outline()
    report = Report(
        results=results,
        seed=0,
        profile="audit",
        versions=own_versions() | versions,
        started=started.isoformat(timespec="seconds"),
        seconds=round(time.monotonic() - clock, 3),
    )
    return running.present(arguments, report)


def _result(subject: AuditSubject, law: Law, policy: Policy) -> Result:
    subject.notes, subject.coverage = {}, Coverage()
    found = Findings(versions=subject.run.attempts[-1].leader.header.versions)
    try:
        subject.judge(law.check, None)
        # The log is the only case, and there is no code to sabotage for a control.
        found.judged, found.complete, found.control = 1, True, "caught"
    except Violation as violation:
        found.failures.append(Failure(violation.evidence, None, []))
    except (Skip, CannotJudge) as outcome:
        note_ending(found, outcome)
    found.notes, found.coverage = subject.remarks(), subject.coverage
    result = result_of(found, policy, subject.target, law.id)
    result.statement, result.options = law.statement, msgspec.to_builtins(subject.options)
    result.advice = advice_for(result) if result.status == "fail" else []
    return result


@contextlib.contextmanager
def _showing_progress() -> Iterator[Callable[[str], None]]:
    """Show progress as a live line on a terminal, and otherwise as an occasional plain line."""
    if sys.stderr.isatty():
        from rich.console import Console

        with Console(stderr=True).status("starting") as status:
            yield status.update
        return
    last_line = time.monotonic()

    def show(doing: str) -> None:
        nonlocal last_line
        if doing and time.monotonic() > last_line + _LOG_SILENCE_SECONDS:
            last_line = time.monotonic()
            print(f"... {doing}", file=sys.stderr)

    yield show
