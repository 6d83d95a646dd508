"""Reading JSON reports, and merging the reports of several environments or shards."""

from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from feedcheck.core import CannotJudge
from feedcheck.core.redaction import Secrets
from feedcheck.runner.blocking import blocked
from feedcheck.runner.files import converted, read_json
from feedcheck.runner.results import WORST_FIRST, Report, Result

MAX_REPORT_BYTES = 64 << 20
MAX_RESULTS = 50_000


def read_report(path: Path) -> Report:
    data = read_json(path, MAX_REPORT_BYTES)
    if not (isinstance(data, dict) and "results" in data):
        is_case = isinstance(data, dict) and "case" in data
        fix = "It is a saved case, for `feedcheck replay`." if is_case else "Write one with --json."
        raise CannotJudge(f"{path} is not a report. {fix}")
    if isinstance(version := data.get("format"), int) and version > 1:
        raise CannotJudge(f"{path} has format {version}, and this feedcheck reads 1. Upgrade it.")
    if isinstance(data["results"], list) and len(data["results"]) > MAX_RESULTS:
        raise CannotJudge(f"{path} has more than the limit of {MAX_RESULTS:,} results.")
    report = converted(data, Report, f"{path}, which is not a valid report")
    return replace(report, results=[_without_secrets(each) for each in report.results])


def _without_secrets(result: Result) -> Result:
    """Hide a command's secrets, which a stored report may still contain."""
    secrets = Secrets(result.options)
    return replace(secrets.hide(result), options=secrets.options) if secrets.by_name else result


def merged(reports: Sequence[Report]) -> Report:
    """Return one report that has the worst result for each subject and law."""
    splits: dict[tuple[str, int], list[Report]] = {}
    for report in reports:
        if report.shard:
            splits.setdefault((report.shard.split, report.shard.count), []).append(report)
    wholes = [_joined(parts, count) for (_, count), parts in splits.items()]
    return _worst_of([*(report for report in reports if not report.shard), *wholes])


def _joined(parts: Sequence[Report], count: int) -> Report:
    """Join the shards of one run into the report that the whole run would have given."""
    numbers = {part.shard.number for part in parts if part.shard}
    if len(numbers) < count:
        absent = next(number for number in range(1, count + 1) if number not in numbers)
        raise CannotJudge(
            f"shard {absent}/{count} is missing: {len(numbers)} of {count} were given. Name every "
            "shard's report, and run every shard with the same subjects, laws and options."
        )
    places = {
        (result.subject, result.law): (index, part.shard.number)
        for part in parts
        for index, result in enumerate(part.results)
        if part.shard
    }
    whole = _worst_of(parts)
    whole.results.sort(key=lambda result: places[result.subject, result.law])
    earlier: dict[tuple[str, str], list[Result]] = {}
    results = []
    for result in whole.results:
        own = earlier.setdefault((result.subject, result.contract), [])
        own.append(blocked(result, own) or result)
        results.append(own[-1])
    return replace(whole, results=results)


def _worst_of(reports: Sequence[Report]) -> Report:
    results: dict[tuple[str, str], list[Result]] = {}
    absent: list[Result] = []
    for report in reports:
        ran = {(e.subject, e.contract) for e in report.results if e.status != "skipped"}
        for result in report.results:
            own = results.setdefault((result.subject, result.law), [])
            # A survey skips the adapters that are not installed, and another report may have them.
            is_absent = report.survey and (result.subject, result.contract) not in ran
            (absent if is_absent else own).append(result)
    for result in absent:
        results[result.subject, result.law] = results[result.subject, result.law] or [result]
    versions: dict[str, dict[str, None]] = {}
    for name, version in (item for report in reports for item in report.versions.items()):
        versions.setdefault(name, {})[version] = None
    return Report(
        results=[_worst(each) for each in results.values()],
        seed=reports[0].seed,
        profile=" and ".join(dict.fromkeys(report.profile for report in reports)),
        versions={name: " and ".join(each) for name, each in versions.items()},
        started=min(report.started for report in reports),
        seconds=round(sum(report.seconds for report in reports), 3),
        interrupted=any(report.interrupted for report in reports),
        survey=all(report.survey for report in reports),
    )


def _worst(results: Sequence[Result]) -> Result:
    worst = min(results, key=lambda each: WORST_FIRST.index(each.status))
    others = [
        f"its status in another report is {e.status}" for e in results if e.status != worst.status
    ]
    return replace(worst, notes=list(dict.fromkeys([*worst.notes, *others])))
