"""The report as Markdown, for a job summary or a pull request."""

import re

from feedcheck.reports import audited_run, text
from feedcheck.runner.results import Report, Result

_CELLS = {"fail": "**FAIL**", "error": "**ERROR**"}


def render(report: Report) -> str:
    blocks = [
        f"## feedcheck: {text.verdict(report, names_subjects=False)}",
        text.totals(report.results),
    ]
    blocks += filter(None, [text.beyond_restart(report)])
    for contract, subjects in text.by_subject(report).items():
        rows = [[_code(contract), *map(_code, subjects)], ["---"] * (len(subjects) + 1)]
        for law, row in text.matrix(subjects).items():
            rows.append([_code(law), *map(_cell, row)])
        lines = (" | ".join(cell.replace("|", "\\|") for cell in row) for row in rows)
        blocks.append("\n".join(f"| {line} |" for line in lines))
    blocks += [_fenced(audited_run.as_text(each.run)) for each in report.results if each.run]
    for result in report.results:
        if result.status in ("fail", "known", "error"):
            blocks.append(f"### {result.status} {_code(result.law)} {_code(result.subject)}")
            gist = [text.gist(result)] if result.violation else []
            blocks.append(_fenced([*gist, *text.evidence_lines(result)]))
    facts = [f"profile {report.profile}, seed {report.seed}", text.versions_text(report.versions)]
    for subjects in text.by_subject(report).values():
        for subject, results in subjects.items():
            facts.append(f"{subject}  {text.options_text(results[0])}".rstrip())
            facts += [f"  {line}" for line in text.coverage_lines(results)]
            for result in results:
                remarks = text.remarks(result)
                if result.status == "skipped":
                    remarks.insert(0, text.sentence("Skipped", result.reason))
                facts += [f"  {line} [{result.law}]" for line in remarks]
    return "\n\n".join([*blocks, "### How it was judged", _fenced(facts)]) + "\n"


def _cell(result: Result | None) -> str:
    if result is None:
        return ""
    return (
        f"pass ({result.cases:,})"
        if result.status == "pass"
        else _CELLS.get(result.status, result.status)
    )


def _fence(content: str, shortest: int) -> str:
    """Return a run of backticks that is longer than any in the content."""
    return "`" * max([shortest, *(len(run) + 1 for run in re.findall("`+", content))])


def _code(content: str) -> str:
    # A backslash before a pipe would undo the escape that keeps the pipe inside a table cell.
    content = text.one_line(content).replace("\\|", "\\x5c|")
    fence = _fence(content, 1)
    padding = " " if "`" in content else ""
    return f"{fence}{padding}{content}{padding}{fence}"


def _fenced(lines: list[str]) -> str:
    content = text.printable("\n".join(lines))
    fence = _fence(content, 3)
    return f"{fence}text\n{content}\n{fence}"
