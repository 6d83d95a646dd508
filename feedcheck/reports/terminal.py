"""The report as lines of plain text."""

from collections import Counter
from collections.abc import Iterator

from feedcheck.core.phrases import counted
from feedcheck.reports import audited_run, text
from feedcheck.runner.results import Report, Result

_WIDTH = 100
_LABELS = {"pass": "pass", "fail": "FAIL", "known": "known", "skipped": "skip", "error": "ERROR"}


def status_line(result: Result) -> str:
    """One line for a law, as it is decided."""
    gist = "" if result.status == "error" else text.gist(result)
    line = f"{_LABELS[result.status]:<5} {result.law:<22} {result.subject}  {gist}"
    return text.one_line(line.rstrip())


def explanation(result: Result, laws: str | None = None) -> list[str]:
    """A failure or an error, in full."""
    heading = text.one_line(f"{_LABELS[result.status]} {laws or result.law}  {result.subject}")
    if result.violation:
        summary = text.one_line(result.violation.summary)
        heading += "  " + summary.rjust(_WIDTH - len(heading) - 2)
    body = text.printable("\n".join(text.evidence_lines(result)))
    return [heading, *(f"  {line}" for line in body.split("\n"))]


def render(report: Report, *, verbose: bool = False) -> str:
    """The failures, each subject in a line or a survey's matrix, and the totals."""
    if report.survey:
        blocks = [*_matrices(report), *_problems(report)]
    elif verbose:
        blocks = [*_remarks(report), *_problems(report)]
    else:
        blocks = [*_problems(report), [*_subjects(report)]]
    runs = (audited_run.as_text(result.run) for result in report.results if result.run)
    blocks = [*([*map(text.one_line, lines)] for lines in runs), *blocks]
    summary = f"{text.verdict(report)}: {text.totals(report)} in {report.seconds:.1f} s"
    run = f"profile {report.profile}, seed {report.seed}; {text.versions_text(report.versions)}"
    run = text.versions_text(report.versions) if report.profile == "audit" else run
    blocks += [[note]] if (note := text.beyond_restart(report)) else []
    # What a run was made with matters once somebody has to repeat it.
    is_told = verbose or report.seed or report.exit_code == 1 or report.survey
    blocks.append([*map(text.one_line, [run, summary] if is_told else [summary])])
    return "".join("\n" + "\n".join(block) + "\n" for block in blocks if block)


def _subjects(report: Report) -> Iterator[str]:
    """A line for each, and below it what was not tested or cannot be taken on trust."""
    for contract, subjects in text.by_subject(report).items():
        for subject, results in subjects.items():
            yield text.one_line(f"{subject}  {contract}: {text.brief(results)}")
            laws_by_remark: dict[tuple[str, str], list[str]] = {}
            for result in (each for each in results if each.status not in ("fail", "error")):
                for caveat in text.caveats(result):
                    laws_by_remark.setdefault(caveat, []).append(result.law)
            for (heading, remark), laws in laws_by_remark.items():
                named = ", ".join(laws) if len(laws) <= 3 else counted(len(laws), "law")
                yield text.one_line(f"  {heading} {named}: {remark}")


def _problems(report: Report) -> Iterator[list[str]]:
    errors: dict[tuple[str, str], list[Result]] = {}
    for result in report.results:
        if result.status == "fail":
            yield explanation(result)
        elif result.status == "error":
            errors.setdefault((result.subject, result.reason), []).append(result)
    for first, *others in errors.values():
        yield explanation(first, f"{first.law} and {len(others)} more" if others else None)


def _remarks(report: Report) -> Iterator[list[str]]:
    for subjects in text.by_subject(report).values():
        for subject, results in subjects.items():
            if all(result.status == "error" for result in results):
                continue
            laws_by_remark: dict[str, list[str]] = {}
            for result in results:
                for remark in text.remarks(result):
                    laws_by_remark.setdefault(remark, []).append(result.law)
            lines = [f"options: {text.options_text(results[0])}"] if results[0].options else []
            lines += text.shown(results)
            for remark, (law, *others) in laws_by_remark.items():
                lines.append(f"{law}{f' and {len(others)} more' if others else ''}: {remark}")
            if lines:
                yield [text.one_line(subject), *(f"  {text.one_line(line)}" for line in lines)]


def _matrices(report: Report) -> Iterator[list[str]]:
    """Subjects are numbered, since there are too many for their names to head the columns."""
    for contract, subjects in text.by_subject(report).items():
        rows = text.matrix(subjects)
        width = max(map(len, rows))
        numbers = "".join(f"{number:<6}" for number in range(1, len(subjects) + 1))
        lines = [f"{contract:<{width}}  {numbers}"]
        for law, row in rows.items():
            cells = "".join(f"{_LABELS[each.status] if each else '':<6}" for each in row)
            lines.append(f"{law:<{width}}  {cells}")
        for number, (subject, results) in enumerate(subjects.items(), 1):
            lines.append(f"{number:>3} {subject}  {text.options_text(results[0])}")
            reasons = [each.reason for each in results if each.status == "skipped"]
            if len(reasons) == len(results):
                lines.append(f"      skipped: {reasons[0]}")
            absorbed: Counter[str] = Counter()
            for seen in (seen for each in results for seen in each.known):
                absorbed[seen.declared.reason] += seen.cases
            lines += [f"      known: {id}, in {counted(n, 'case')}" for id, n in absorbed.items()]
        yield [text.one_line(line.rstrip()) for line in lines]
