"""Compares an evaluation's result with that of one batch on one rank."""

import math

from feedcheck.core import Violation
from feedcheck.core.phrases import counted
from feedcheck.suites.reduce.arithmetic import differences, distance
from feedcheck.suites.reduce.cases import Batching
from feedcheck.suites.reduce.reports import RunReport
from feedcheck.suites.reduce.subject import Reduction

_PATHS_SHOWN, _VALUES_SHOWN = 5, 6


def require_same_result(
    subject: Reduction, case: Batching, truth: RunReport, run: RunReport
) -> None:
    tolerance = subject.tolerance(truth)
    if not (paths := differences(truth.numbers, run.numbers, tolerance)):
        return
    if not subject.sabotaged:
        subject.require_repeatable(case)
    lines = []
    for path in paths[:_PATHS_SHOWN]:
        wrong, right = _shown(run.numbers.get(path)), _shown(truth.numbers.get(path))
        lines.append(f"the result{path} is {wrong}, not {right}")
    expected, found = (each.numbers.get(paths[0], []) for each in (truth, run))
    cause = _cause(subject, case, expected, found, tolerance)
    source = f"The expected result is the one with {subject.baseline(case)}."
    summary = f"with {circumstances(subject, case)}, {lines[0]}"
    raise Violation("changed", summary, [*lines[1:], source], cause=cause)


def circumstances(subject: Reduction, case: Batching) -> str:
    """Return the words that follow "with" in a failure's first line."""
    if case.changed:
        return ", ".join(f"{name}={value!r}" for name, value in case.changed.items())
    is_known = case.records is not None or subject.profile(case.params).own_size
    records = counted(subject.count(case), "record")
    if case.ranks > 1:
        ranks = f"{case.ranks} ranks"
        if is_known or subject.has_one_window(case.params):
            ranks = f"{records} on {ranks}"
        return f"{ranks} and accumulate={case.accumulate}" if case.accumulate > 1 else ranks
    if case.accumulate > 1:
        batches = math.ceil(subject.count(case) / case.batch_size)
        noun = "batch" if batches == 1 else "batches"
        return f"accumulate={case.accumulate} and {batches} {noun}"
    return f"batch_size={case.batch_size}" + (f" and {records}" if is_known else "")


def _cause(
    subject: Reduction, case: Batching, expected: list[float], found: list[float], tolerance: float
) -> str:
    """Return the name of a table in advice.toml, or nothing for the law's general one."""
    if len(expected) > 1 and distance(sorted(expected), sorted(found)) <= tolerance:
        return "order"
    if subject.has_one_window(case.params) or case.changed:
        return ""
    if not (case.records or subject.profile(case.params).own_size):
        return ""
    count = subject.count(case)
    if case.ranks > 1:
        # A sampler may also pad a rank's last batch to its full size.
        return "uneven" if count % case.window else "even"
    return "short-batch" if count % case.batch_size else "full-batches"


def _shown(values: list[float] | None) -> str:
    if values is None:
        return "missing"
    words = [f"{each:.6g}" for each in values[:_VALUES_SHOWN]]
    if len(values) == 1:
        return words[0]
    more = f", ...] ({len(values)} values)" if len(values) > _VALUES_SHOWN else "]"
    return f"[{', '.join(words)}{more}"
