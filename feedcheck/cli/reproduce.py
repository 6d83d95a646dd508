"""`feedcheck reproduce`, which tries the catalogued bugs on the installed libraries."""

import dataclasses
from argparse import Namespace

from msgspec.structs import replace

from feedcheck.cli import running
from feedcheck.cli.config import Config
from feedcheck.cli.progress import say
from feedcheck.core.known_failures import Known
from feedcheck.fixtures.regressions import Regression, catalogue
from feedcheck.releases.faults import beside_it, catalogued, find_regression, verdict
from feedcheck.reports import terminal, text
from feedcheck.runner.results import Report, Result
from feedcheck.runner.settings import Request
from feedcheck.toolkit.frameworks import missing

_NO_RELEASE = "No installable release has this fault, so it is shown on a faulty copy of our code."


def run(arguments: Namespace) -> int:
    entries = [find_regression(arguments.id)] if arguments.id else list(catalogue().values())
    settings = running.settings_from(arguments, Config(), keep_cases=False, survey=True)
    settings = running.with_overlays(settings, arguments)
    absent = {
        each.id: missing(each.needs, settings.environment.get("PYTHONPATH")) for each in entries
    }
    requests = [
        dataclasses.replace(wanted, skip=absent[entry.id])
        for entry, wanted in [
            *((entry, _request(entry, alone=bool(arguments.id))) for entry in entries),
            *((entry, beside_it(entry)) for entry in entries if entry.reference),
        ]
    ]
    report = running.run_with_progress(requests, settings, verdicts=False)
    if arguments.id:
        _show_one(entries[0], report)
        exit_code = {"shows": 1, "does not show": 0}.get(verdict(report.results[0]), 2)
    else:
        exit_code = _show_all(entries, absent, report)
    return running.write_reports(arguments, report, exit_code)


def _request(entry: Regression, *, alone: bool) -> Request:
    """Return the request that replays a bug.

    When all bugs are tried, a bug that no release has is declared known, so that it does not affect
    the exit code.
    """
    wanted = catalogued(entry).request
    known = [] if alone or entry.package else [Known(entry.law, entry.kind, _NO_RELEASE)]
    return dataclasses.replace(wanted, known=known)


def _show_one(entry: Regression, report: Report) -> None:
    result, *reference = report.results
    lines = [f"{entry.id}: {entry.summary}", *filter(None, [entry.report])]
    if entry.package:
        good = ", ".join(entry.good) or "none"
        bad = ", ".join(entry.bad) + "".join(f" with {p} {v}" for p, v in entry.beside.items())
        lines.append(f"Known in {entry.package} {bad}. Good releases: {good}.")
    else:
        lines.append(_NO_RELEASE)
    say("\n".join(lines) + "\n")
    failed = result.status in ("fail", "error")
    say("\n".join(terminal.explanation(result)) if failed else terminal.status_line(result))
    for each in reference:
        say(terminal.status_line(each))
    say(
        "\n"
        + text.one_line(f"The fault {verdict(result)} with {text.versions_text(report.versions)}")
    )


def _show_all(entries: list[Regression], absent: dict[str, str | None], report: Report) -> int:
    rows, real = [("regression", "verdict", "law", "release")], list[Result]()
    for entry, result in zip(entries, report.results, strict=False):
        found = "not installed" if absent[entry.id] else verdict(result)
        release = f"{entry.package} {result.versions.get(entry.package, '')}"
        if found == "could not be tried":
            release += f"  {text.gist(result)}"
        if entry.package:
            real.append(result)
        else:
            release = "no release has it; shown on a faulty copy of our code"
        rows.append((entry.id, found, entry.law, release))
    widths = [max(len(row[column]) for row in rows) for column in range(3)]
    for row in rows:
        say(text.one_line("  ".join(map(str.ljust, row, [*widths, 0])).rstrip()))
    showing, tried = (
        len({catalogue()[each.subject].cause for each in real if each.status in statuses})
        for statuses in (["fail"], ["fail", "pass"])
    )
    say(f"\nThis environment has {showing} of the {tried} faults that could be tried.")
    return replace(report, results=real).exit_code
