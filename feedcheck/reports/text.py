"""Wording that all forms share, and the guard that keeps a subject's text as text."""

import re
import shlex
from collections import Counter

from feedcheck.core.exceptions import Evidence
from feedcheck.core.phrases import counted
from feedcheck.reports import timelines
from feedcheck.runner.results import WORST_FIRST, Failure, Report, Result
from feedcheck.runner.status import together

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

    is_set = {name: each for name, each in result.options.items() if each not in ("", [], ())}
    return "  ".join(f"{name}={shown(value)}" for name, value in is_set.items())


def versions_text(versions: dict[str, str]) -> str:
    return ", ".join(f"{name} {version}" for name, version in versions.items())


def gist(result: Result) -> str:
    """A result in a few words."""
    if result.status == "pass":
        required = result.coverage.required
        return counted(result.cases, "case") + (f", {required:,} required" if required else "")
    if result.status == "fail" and result.violation:
        return result.violation.summary
    if result.status == "known" and result.violation:
        excused = f"{sum(seen.cases for seen in result.known):,} of {counted(result.cases, 'case')}"
        return f"{result.violation.kind}: {result.reason} ({excused})"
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
    unchecked = [] if result.status == "fail" else result.coverage.not_reached
    return [*set_aside, *(f"not checked: {what}" for what in unchecked), *result.notes, *stale]


def caveats(result: Result) -> list[tuple[str, str]]:
    """What even a short summary must say. Each has a heading, which the law's id completes."""
    if result.skip_cause == "opt-in":
        return [("Skipped", "off by default. Name a law with --law to run it")]
    if result.status == "skipped":
        return [("Skipped", gist(result))]
    found = [("Known failure of", gist(result))] if result.status == "known" else []
    found += [("Not checked by", what) for what in result.coverage.not_reached]
    found += [("Note on", note) for note in result.notes]
    for known in result.stale:
        found.append(("Stale entry for", f"the known failure is gone. Remove it ({known.reason})"))
    return found


def brief(results: list[Result]) -> str:
    """The laws of one subject, and how far those that held went."""
    held = [result for result in results if result.status in ("pass", "known")]
    coverage, reach = together([result.coverage for result in held]), []
    if coverage.telling:
        reach.append(f"{coverage.telling:,} cases could have shown a fault")
    if coverage.longest_stream:
        reach.append(f"with up to {coverage.longest_stream:,} batches")
    return "; ".join(filter(None, [_totals(results), ", ".join(reach)]))


def shown(results: list[Result]) -> list[str]:
    """What the laws that held on one subject have shown between them."""
    held = [result for result in results if result.status in ("pass", "known")]
    if not (coverage := together([result.coverage for result in held])).required:
        return []
    cases, stops = sum(result.cases for result in held), {result.stopped_by for result in held}
    ran = f"{coverage.required:,} required cases ran, and {cases - coverage.required:,} more"
    if all(result.complete for result in held):
        ran = f"all {ran}"
    ran += "".join(f" until the {limit} ended" for limit in ("budget", "time") if limit in stops)
    lines = [f"{ran}; {coverage.telling:,} of them could have shown a fault"]
    if coverage.control:
        lines.append(f"control: the laws failed, as they must, when {coverage.control}")
    reach = []
    if coverage.longest_stream:
        reach.append(f"longest stream: {counted(coverage.longest_stream, 'element')}")
    if coverage.epochs:
        reach.append(f"epochs: {', '.join(map(str, coverage.epochs))}")
    reach += [f"{name}: {', '.join(values)}" for name, values in coverage.values.items()]
    if reach:
        lines.append("; ".join(reach))
    if coverage.furthest:
        sizes = ", ".join(f"{name} {size:,}" for name, size in coverage.furthest.items())
        lines.append(f"the search went up to: {sizes}")
    return lines


def replay_command(failure: Result | Failure) -> str:
    return f"feedcheck replay {shlex.quote(failure.saved_as)}" if failure.saved_as else ""


def evidence_lines(result: Result) -> list[str]:
    """Everything about a failure or an error but its heading. Not yet `printable`."""
    if result.violation is None:
        return [*result.reason.split("\n"), *result.advice]
    lines = [result.statement, *_failure_lines(result, result.violation), *result.hints]
    for other in result.other_failures:
        lines.append(f"It also fails in another way: {other.violation.summary}")
        lines += [f"  {line}" for line in _failure_lines(other, other.violation)]
    return [*lines, *result.advice]


def _failure_lines(failure: Result | Failure, violation: Evidence) -> list[str]:
    lines = [*failure.description]
    if failure.host:
        lines.append(f"host: {failure.host}")
    lines += [*timelines.as_text(violation.rows), *violation.details]
    lines += [f"  at {frame}" if frame != "..." else "  ..." for frame in violation.stack]
    if printed := [line for line in violation.output.split("\n") if line.strip()]:
        lines.append("it last printed:")
        lines += [f"  | {line[-_LINE_LIMIT:]}" for line in printed[-_OUTPUT_LINES:]]
    return [*lines, *filter(None, [replay_command(failure)])]


def totals(report: Report) -> str:
    return _totals(report.results)


def _totals(results: list[Result]) -> str:
    counts = Counter(result.status for result in results)
    words = {"fail": "failed", "error": "not judged", "pass": "passed"}
    parts = [f"{counts[each]} {words.get(each, each)}" for each in WORST_FIRST if counts[each]]
    return ", ".join(parts) or "no laws"


def beyond_restart(report: Report) -> str:
    """A sentence, if nothing is wrong that a job which saves, dies and restarts relies on."""
    wrong = [result for result in report.results if result.status in ("fail", "error")]
    held = [each for each in report.results if each.status == "pass" and each.needed_to_restart]
    if not (wrong and held) or any(each.needed_to_restart or not each.violation for each in wrong):
        return ""
    laws = ", ".join(dict.fromkeys(result.law for result in wrong))
    return (
        f"Only {laws} failed, which a job that saves, dies and restarts does not rely on. "
        "--tier restart leaves such laws out."
    )


def verdict(report: Report, *, names_subjects: bool = True) -> str:
    """One sentence that agrees with the exit code."""
    if report.exit_code == 1:
        return "Does not conform"
    if report.exit_code == 0 and report.shard:
        return f"Nothing failed in shard {report.shard.number}/{report.shard.count}"
    if report.exit_code == 0:
        known = any(result.status == "known" for result in report.results)
        return "Conforms, with known failures" if known else "Conforms"
    if report.interrupted:
        return "Interrupted"
    erred = any(result.status == "error" for result in report.results)
    if erred:
        return "Could not be judged"
    if names_subjects and any(result.status in ("pass", "known") for result in report.results):
        return f"No law was judged for {', '.join(report.unjudged_subjects)}"
    return "No law was judged"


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
