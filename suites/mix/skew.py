"""Describing wrong shares: the bars, the sentences and the likely cause."""

import statistics
from collections.abc import Iterator, Sequence

from feedcheck.core import Violation
from feedcheck.core.exceptions import Cell, Row
from feedcheck.suites.mix.cases import Mixture
from feedcheck.suites.mix.measuring import Part, ShareCounts
from feedcheck.suites.mix.subject import RankStream

_BAR_WIDTH, _MOST_BARS = 40, 8
_EIGHTHS = " ▏▎▍▌▋▊▉"


def skewed(
    case: Mixture, measurement: ShareCounts, streams: Sequence[RankStream], *, is_grown: bool
) -> Violation:
    """Return the violation for a measurement that has a wrong part."""
    part = measurement.wrong_part
    assert part is not None
    source = max(part.wrong, key=lambda n: abs(part.seen[n] / case.shares[n] - 1))
    where = f" in quarter {part.quarter}" if part.quarter else ""
    seen, declared = _percent(part.seen[source]), _percent(case.shares[source])
    summary = f"source {source} has {seen} of the records{where}, not {declared}"
    low, high = map(_percent, part.limits[source])
    quarters = ", ".join(_percent(each.seen[source]) for each in measurement.parts[1:])
    details = [
        f"In these {part.records:,} records, chance explains {low} to {high} for source {source}.",
        f"Its share in each quarter: {quarters}.",
    ]
    if is_grown:
        details.append(f"To measure this, the sources were made larger: {case.sizes}.")
    if not case.weights:
        details.append("The factory takes no `weights`, so the shares must follow the sizes.")
    cause = _cause(case, measurement, source, streams)
    return Violation("skewed", summary, details, _bars(case.shares, part), cause=cause)


def _percent(share: float) -> str:
    return f"{share:.2%}" if 0 < share < 0.05 else f"{share:.1%}"


def _bars(shares: Sequence[float], part: Part) -> Iterator[Row]:
    """Yield two rows for each source. If there are many sources, the wrong ones are shown."""
    longest = max(*shares, *part.seen)

    def bar(share: float) -> str:
        whole, eighths = divmod(round(share / longest * _BAR_WIDTH * 8), 8)
        return ("█" * whole + _EIGHTHS[eighths]).rstrip()

    shown = sorted(range(len(shares)), key=lambda source: source not in part.wrong)[:_MOST_BARS]
    for source in sorted(shown):
        declared, seen, label = shares[source], part.seen[source], f"source {source}"
        yield Row(f"{label} declared", [Cell(_percent(declared)), Cell(bar(declared), "gap")])
        number = Cell(_percent(seen), "changed" if source in part.wrong else "")
        yield Row(f"{label} seen", [number, Cell(bar(seen), "cut")])


def _cause(
    case: Mixture, measurement: ShareCounts, source: int, streams: Sequence[RankStream]
) -> str:
    """Return the name of the table in advice.toml that fits the shares that were seen."""
    whole, *quarters = measurement.parts

    def follows(values: Sequence[float]) -> bool:
        pairs = zip(whole.seen, values, strict=True)
        return all(abs(seen - value / sum(values)) < 0.03 for seen, value in pairs)

    if max(quarters[0].seen) == 1 and max(case.shares) < 0.9:
        return "unmixed"
    # The shrinker has already tried one rank, and the first epoch had a case of its own.
    if case.world_size > 1:
        return "ranks"
    if case.epoch:
        return "epoch"
    low, high = quarters[0].limits[source]
    by_quarter = [quarter.seen[source] for quarter in quarters]
    if not whole.wrong or max(by_quarter) - min(by_quarter) > (high - low) / 2 > 0:
        return "drift" if case.weights or not whole.wrong else "no-weights"
    if not case.weights:
        return "no-weights"
    guesses: dict[str, Sequence[float]] = {
        "sizes": case.sizes,
        "equal": [1] * len(case.sizes),
        "per-record": [size * w for size, w in zip(case.sizes, case.weights, strict=True)],
    }
    if name := next((name for name, values in guesses.items() if follows(values)), ""):
        return name
    if statistics.pstdev(streams[0].widths) > statistics.mean(streams[0].widths) / 10:
        return "batches"
    return "rounding" if whole.wrong == [source] and case.weights[source] < 0.1 else "any"
