"""The sentences that all report formats share, and the escaping of a subject's text."""

import re
import shlex
from collections import Counter

from feedcheck.core.exceptions import Evidence
from feedcheck.core.phrases import counted
from feedcheck.reports import timelines
from feedcheck.runner.results import Failure, Report, Result, Status
from feedcheck.runner.status import together

_OUTPUT_LINES = 8
_LINE_LIMIT = 400
_TOTALS: dict[Status, str] = {
    "fail": "failed",
    "error": "not judged",
    "known": "known",
    "pass": "passed",
    "skipped": "skipped",
}
# GitHub runs a command that starts a line. Azure, TeamCity and older GitHub runners look anywhere.
_CI_COMMAND = re.compile(r"^(\s*):(?=:)|#(?=#(?:vso|teamcity)?\[)", re.MULTILINE)


def printable(text: str) -> str:
    """Escape control characters, lone surrogates and CI commands, but keep line breaks."""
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
    """Return a few words about a result, to go beside its status."""
    if result.status == "pass":
        required = result.coverage.required
        return counted(result.cases, "case") + (f", {required:,} required" if required else "")
    if result.status == "fail" and result.violation:
        return result.violation.summary
    if result.status == "known" and result.violation:
        excused = f"{sum(seen.cases for seen in result.known):,} of {counted(result.cases, 'case')}"
        return f"{result.violation.kind}: {result.reason} ({excused})"
    return result.reason.partition("\n")[0]


def sentence(label: str, clause: str) -> str:
    """Return "Label: clause.", with no second full stop if the clause has its own."""
    return f"{label}: {clause}" if clause.endswith((".", "?", "!")) else f"{label}: {clause}."


def remarks(result: Result) -> list[str]:
    """Return every sentence that qualifies a result, such as which cases were not judged."""
    lines = []
    if result.status in ("pass", "known"):
        for reason, number in result.set_aside.items():
            if number:
                verb = "was" if number == 1 else "were"
                lines.append(sentence(f"{counted(number, 'case')} {verb} not judged", reason))
    return [*lines, *_limits_and_notes(result)]


def caveats(result: Result) -> list[str]:
    """Return the sentences that even the short summary must show for a law that did not fail."""
    if result.skip_cause == "opt-in":
        return ["Skipped: off by default. To run such a law, name it with --law."]
    if result.skip_cause == "blocked":
        return [sentence("Skipped", gist(result)) + " Fix that failure first."]
    if result.status == "skipped":
        return [sentence("Skipped", gist(result))]
    if result.status == "known":
        return [sentence("Known failure", gist(result)), *_limits_and_notes(result)]
    return _limits_and_notes(result)


def _limits_and_notes(result: Result) -> list[str]:
    unchecked = [] if result.status == "fail" else result.coverage.not_reached
    return [
        *(sentence("Not checked", what) for what in unchecked),
        *(sentence("Note", note) for note in result.notes),
        *(
            f"Stale entry: the known failure of kind {known.kind} ({known.reason}) no longer "
            "happens. Remove it from `known`."
            for known in result.stale
        ),
    ]


def how_much_was_tested(results: list[Result]) -> str:
    """Return one sentence on the cases of the laws that did not fail. It may be empty."""
    coverage = together([each.coverage for each in results if each.status in ("pass", "known")])
    if not coverage.telling:
        return ""
    tested = f"Tested on {counted(coverage.telling, 'case')}"
    if coverage.longest_stream:
        return f"{tested}, with up to {_batches(coverage.longest_stream)}."
    return f"{tested}."


def coverage_lines(results: list[Result]) -> list[str]:
    """Describe in full how far the laws that did not fail were tested on one subject."""
    held = [result for result in results if result.status in ("pass", "known")]
    if not (coverage := together([result.coverage for result in held])).required:
        return []
    cases, stops = sum(result.cases for result in held), {result.stopped_by for result in held}
    ran = f"{coverage.required:,} required cases ran, and {cases - coverage.required:,} more"
    if all(result.complete for result in held):
        ran = f"All {ran}"
    if limits := [limit for limit in ("budget", "time") if limit in stops]:
        ran += f" until the {limits[0]} ran out"
    lines = [f"{ran}. {coverage.telling:,} of them had enough data to show a fault."]
    if coverage.control:
        lines.append(
            "Self-test: the laws failed, as they should, when feedcheck broke the code on purpose "
            f"({coverage.control})."
        )
    if coverage.longest_stream:
        lines.append(f"The longest stream had {_batches(coverage.longest_stream)}.")
    if coverage.epochs:
        lines.append(f"Epochs tried, counting from 0: {', '.join(map(str, coverage.epochs))}.")
    for name, values in coverage.values.items():
        lines.append(f"Values of {name} tried: {', '.join(values)}.")
    if coverage.furthest:
        sizes = "; ".join(f"{name} {size:,}" for name, size in coverage.furthest.items())
        lines.append(f"Largest sizes tried: {sizes}.")
    return lines


def _batches(number: int) -> str:
    return "1 batch" if number == 1 else f"{number:,} batches"


def replay_command(failure: Result | Failure) -> str:
    return f"feedcheck replay {shlex.quote(failure.saved_as)}" if failure.saved_as else ""


def evidence_lines(result: Result) -> list[str]:
    """Return the lines under the heading of a failure or an error. They are not yet escaped."""
    if result.violation is None:
        return [*result.reason.split("\n"), *result.advice]
    lines = [f"Expected: {result.statement}"]
    lines += [*_failure_lines(result, result.violation), *result.hints]
    for other in result.other_failures:
        lines.append(f"The law also fails in another way: {other.violation.summary}")
        lines += [f"  {line}" for line in _failure_lines(other, other.violation)]
    return [*lines, *result.advice]


def _failure_lines(failure: Result | Failure, violation: Evidence) -> list[str]:
    lines = [*failure.description]
    if lines:
        lines[0] = f"Case: {lines[0]}"
    if failure.host:
        lines.append(f"Host: {failure.host}")
    lines += [*timelines.as_text(violation.rows), *violation.details]
    lines += [f"  at {frame}" if frame != "..." else "  ..." for frame in violation.stack]
    if printed := [line for line in violation.output.split("\n") if line.strip()]:
        lines.append("Your code last printed:")
        lines += [f"  | {line[-_LINE_LIMIT:]}" for line in printed[-_OUTPUT_LINES:]]
    if failure.saved_as:
        lines.append(f"To run this case again: {replay_command(failure)}")
    return lines


def totals(results: list[Result]) -> str:
    counts = Counter(result.status for result in results)
    parts = [f"{counts[status]} {word}" for status, word in _TOTALS.items() if counts[status]]
    return ", ".join(parts) or "no laws"


def beyond_restart(report: Report) -> str:
    """Return a sentence if every failed law is one that `--tier restart` leaves out."""
    wrong = [result for result in report.results if result.status in ("fail", "error")]
    held = [each for each in report.results if each.status == "pass" and each.needed_to_restart]
    if not (wrong and held) or any(each.needed_to_restart or not each.violation for each in wrong):
        return ""
    laws = ", ".join(dict.fromkeys(result.law for result in wrong))
    return (
        f"Only {laws} failed. A job that only saves, stops and restarts does not rely on such "
        "laws, and --tier restart leaves them out."
    )


def verdict(report: Report, *, names_subjects: bool = True) -> str:
    """Return the verdict on the whole run. It agrees with the exit code."""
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
    """Group the results by contract, and then by subject."""
    grouped: dict[str, dict[str, list[Result]]] = {}
    for result in report.results:
        subjects = grouped.setdefault(result.contract, {})
        subjects.setdefault(result.subject, []).append(result)
    return grouped


def matrix(subjects: dict[str, list[Result]]) -> dict[str, list[Result | None]]:
    """Return a row for each law of one contract, with a result or None for each subject."""
    laws = dict.fromkeys(result.law for results in subjects.values() for result in results)
    return {
        law: [next((r for r in results if r.law == law), None) for results in subjects.values()]
        for law in laws
    }
