"""The report as lines of plain text."""

from collections import Counter
from collections.abc import Callable, Iterator

from feedcheck.core.phrases import counted
from feedcheck.reports import audited_run, text
from feedcheck.runner.results import Report, Result

_WIDTH = 100
_LAWS_NAMED = 3
_NAME_START, _NAME_END = 40, 27
_LABELS = {"pass": "pass", "fail": "FAIL", "known": "known", "skipped": "skip", "error": "ERROR"}


def status_line(result: Result) -> str:
    """Return the one line that -v prints for a law."""
    gist = "" if result.status == "error" else text.gist(result)
    line = f"{_LABELS[result.status]:<5} {result.law:<22} {short_name(result.subject)}  {gist}"
    return text.one_line(line.rstrip())


def explanation(result: Result, laws: str | None = None) -> list[str]:
    """Return all the lines of a failure or an error. `laws` replaces the law in its heading."""
    heading = f"{_LABELS[result.status]} {laws or result.law}  {short_name(result.subject)}"
    heading = text.one_line(heading)
    summary = text.one_line(result.violation.summary) if result.violation else "could not be judged"
    room = _WIDTH - len(heading) - 2
    lines = [f"{heading}  {summary:>{room}}"] if len(summary) <= room else [heading, f"  {summary}"]
    body = text.printable("\n".join(text.evidence_lines(result)))
    return [*lines, *(f"  {line}" for line in body.split("\n"))]


def short_name(subject: str) -> str:
    """Drop the middle of a long command or path. Its two ends usually tell subjects apart."""
    short = f"{subject[:_NAME_START]}...{subject[-_NAME_END:]}"
    return short if len(short) < len(subject) else subject


def render(report: Report, *, verbose: bool = False) -> str:
    """Return the failures and errors, a summary of each subject, and the verdict."""
    if report.survey:
        blocks = [*_matrices(report), *_problems(report)]
    elif verbose:
        blocks = [*_remarks(report), *_problems(report)]
    else:
        blocks = [*_problems(report), [*_subjects(report)]]
    runs = (audited_run.as_text(result.run) for result in report.results if result.run)
    blocks = [*([*map(text.one_line, lines)] for lines in runs), *blocks]
    if note := text.beyond_restart(report):
        blocks.append([note])
    if report.exit_code == 1 and not (verbose or report.survey):
        contract = next(each.contract for each in report.results if each.status == "fail")
        blocks[-1].append(text.one_line(f"To see what each law says: feedcheck laws {contract}"))
    ending = [f"{text.verdict(report)}: {text.totals(report.results)} in {report.seconds:.1f} s"]
    # The settings and versions are shown when somebody may need them to repeat the run.
    if verbose or report.seed or report.exit_code == 1 or report.survey:
        ending.insert(0, _made_with(report))
    blocks.append([*map(text.one_line, ending)])
    return "".join("\n" + "\n".join(block) + "\n" for block in blocks if block)


def _made_with(report: Report) -> str:
    versions = text.versions_text(report.versions)
    # A report on the log of a real training run involves no search, so it has no profile or seed.
    if any(result.run for result in report.results):
        return f"Run with {versions}"
    return f"Run with profile {report.profile}, seed {report.seed}; {versions}"


def _subjects(report: Report) -> Iterator[str]:
    """Yield each subject's totals, and under them what was skipped or not checked."""
    for contract, subjects in text.by_subject(report).items():
        for subject, results in subjects.items():
            yield text.one_line(f"{short_name(subject)}  {contract}: {text.totals(results)}")
            if passed := [each.law for each in results if each.status == "pass"]:
                yield text.one_line(f"  Passed: {', '.join(passed)}.")
            if tested := text.how_much_was_tested(results):
                yield f"  {tested}"
            others = [each for each in results if each.status not in ("fail", "error")]
            yield from (f"  {text.one_line(line)}" for line in _with_laws(others, text.caveats))


def _with_laws(results: list[Result], sentences_of: Callable[[Result], list[str]]) -> Iterator[str]:
    """Yield each distinct sentence once, followed by the laws that it applies to."""
    laws_by_sentence: dict[str, list[str]] = {}
    for result in results:
        for sentence in sentences_of(result):
            laws_by_sentence.setdefault(sentence, []).append(result.law)
    for sentence, laws in laws_by_sentence.items():
        named = ", ".join(laws) if len(laws) <= _LAWS_NAMED else counted(len(laws), "law")
        yield f"{sentence} [{named}]"


def _problems(report: Report) -> Iterator[list[str]]:
    errors: dict[tuple[str, str], list[Result]] = {}
    for result in report.results:
        if result.status == "fail":
            yield explanation(result)
        elif result.status == "error":
            errors.setdefault((result.subject, result.reason), []).append(result)
    for first, *others in errors.values():
        laws = f"{first.law} and {counted(len(others), 'more law')}" if others else None
        yield explanation(first, laws)


def _remarks(report: Report) -> Iterator[list[str]]:
    for subjects in text.by_subject(report).values():
        for subject, results in subjects.items():
            if all(result.status == "error" for result in results):
                continue
            lines = [f"Options: {text.options_text(results[0])}"] if results[0].options else []
            lines += [*text.coverage_lines(results), *_with_laws(results, text.remarks)]
            if lines:
                yield [text.one_line(subject), *(f"  {text.one_line(line)}" for line in lines)]


def _matrices(report: Report) -> Iterator[list[str]]:
    """Yield a table of laws by subjects. Columns are numbered, since names would not fit."""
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
            known_cases: Counter[str] = Counter()
            for seen in (seen for each in results for seen in each.known):
                known_cases[seen.declared.reason] += seen.cases
            lines += [
                f"      known: {id}, in {counted(n, 'case')}" for id, n in known_cases.items()
            ]
        yield [text.one_line(line.rstrip()) for line in lines]
