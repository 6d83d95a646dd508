"""Wording that all forms share, and the guard that keeps a subject's text as text."""

import re
import shlex
from collections import Counter

from feedcheck.core.messages import counted
from feedcheck.core.outcomes import Row
from feedcheck.runner.results import WORST_FIRST, Report, Result

_OUTPUT_LINES = 8
_LINE_LIMIT = 400
# GitHub reads commands at the start of a line; Azure, TeamCity and older GitHub runners anywhere.
_CI_COMMAND = re.compile(r"^(\s*):(?=:)|#(?=#(?:vso|teamcity)?\[)", re.MULTILINE)


def printable(text: str) -> str:
    """Spell out control characters, lone surrogates and CI commands. Line breaks stay."""
    if not text.isprintable():
        text = "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)
    return _CI_COMMAND.sub(lambda found: f"{found[1] or ''}\\x{ord(found[0][-1]):02x}", text)


def one_line(text: str) -> str:
    return printable(text.replace("\n", "\\n"))


def options_text(result: Result) -> str:
    def shown(value: object) -> str:
        return f"[{','.join(map(str, value))}]" if isinstance(value, list | tuple) else str(value)

    return "  ".join(f"{name}={shown(value)}" for name, value in result.options.items())


def versions_text(versions: dict[str, str]) -> str:
    return ", ".join(f"{name} {version}" for name, version in versions.items())


def gist(result: Result) -> str:
    """A result in a few words."""
    if result.status == "pass":
        return counted(result.cases, "case")
    if result.status == "fail" and result.violation:
        return result.violation.summary
    if result.status == "known" and result.violation:
        return f"{result.violation.kind}: {result.reason}"
    return result.reason.partition("\n")[0]


def remarks(result: Result) -> list[str]:
    """What a reader must know to trust a result: cases left out, limits reached, stale entries."""
    set_aside = [
        f"{counted(number, 'case')} set aside: {reason}"
        for reason, number in result.set_aside.items()
        if number and result.status in ("pass", "known")
    ]
    stale = [
        f"stale: the known failure of kind {known.kind} is gone. Remove it ({known.reason})"
        for known in result.stale
    ]
    return [*set_aside, *result.notes, *stale]


def row_text(row: Row, width: int) -> str:
    cells = [cell.text for cell in row.cells]
    if not row.cells or row.cells[-1].mark == "cut":
        cells.append("(nothing)")
    return f"{row.label:<{width}}  {' '.join(cells)}"


def output_tail(result: Result) -> list[str]:
    printed = result.violation.output if result.violation else ""
    lines = [line for line in printed.split("\n") if line.strip()]
    return [line[-_LINE_LIMIT:] for line in lines[-_OUTPUT_LINES:]]


def replay_command(result: Result) -> str:
    return f"feedcheck replay {shlex.quote(result.saved_as)}" if result.saved_as else ""


def evidence_lines(result: Result) -> list[str]:
    """Everything about a failure or an error but its heading. Not yet `printable`."""
    violation = result.violation
    if violation is None:
        return result.reason.split("\n")
    width = max((len(row.label) for row in violation.rows), default=0)
    lines = [result.statement, *result.description]
    lines += [f"host: {result.host}"] if result.host else []
    lines += [row_text(row, width) for row in violation.rows]
    lines += violation.details
    lines += [f"  at {frame}" if frame != "..." else "  ..." for frame in violation.stack]
    if tail := output_tail(result):
        lines += ["it last printed:", *(f"  | {line}" for line in tail)]
    return [*lines, *filter(None, [replay_command(result)])]


def totals(report: Report) -> str:
    counts = Counter(result.status for result in report.results)
    words = {"fail": "failed", "error": "not judged", "pass": "passed"}
    parts = [f"{counts[each]} {words.get(each, each)}" for each in WORST_FIRST if counts[each]]
    return ", ".join(parts) or "no laws"


def verdict(report: Report) -> str:
    """One sentence that agrees with the exit code."""
    if report.exit_code == 1:
        return "Does not conform"
    if report.exit_code == 0:
        known = any(result.status == "known" for result in report.results)
        return "Conforms, with known failures" if known else "Conforms"
    if report.interrupted:
        return "Interrupted"
    erred = any(result.status == "error" for result in report.results)
    return "Could not be judged" if erred else "No law was judged"


def by_subject(report: Report) -> dict[str, dict[str, list[Result]]]:
    """The results by contract, then by subject."""
    grouped: dict[str, dict[str, list[Result]]] = {}
    for result in report.results:
        subjects = grouped.setdefault(result.law.partition(".")[0], {})
        subjects.setdefault(result.subject, []).append(result)
    return grouped


def matrix(subjects: dict[str, list[Result]]) -> dict[str, list[Result | None]]:
    """For each law of one contract, its result for each subject."""
    laws = dict.fromkeys(result.law for results in subjects.values() for result in results)
    return {
        law: [next((r for r in results if r.law == law), None) for results in subjects.values()]
        for law in laws
    }
