"""Measures each data source's share of the logged rows."""

import math
from typing import NamedTuple

from feedcheck.core import CannotJudge
from feedcheck.suites.audit.run import LoggedRun
from feedcheck.suites.audit.statistics import SURPRISING, surprise
from feedcheck.training_log.outline import Shares

# Mixing weights are often rounded, so a share may always be off by this fraction of itself.
_TOLERANCE = 0.05
_PICTURE_BINS, _PICTURE_SOURCES = 120, 8
_SAMPLES = """
WITH cells AS (SELECT attempt, step, source, sum(size) size FROM sources GROUP BY ALL),
steps AS (SELECT attempt, step, sum(size) total FROM cells GROUP BY ALL),
attempts AS (SELECT attempt, sum(total) attempt_total, count(*) steps FROM steps GROUP BY attempt)
SELECT attempt, source, sum(size)::BIGINT, sum(size * size / total), attempt_total::BIGINT, steps
FROM cells JOIN steps USING (attempt, step) JOIN attempts USING (attempt) GROUP BY ALL
"""


class Sample(NamedTuple):
    """How many rows one source has, out of `total`, in one attempt or in the whole run."""

    rows: int
    total: int
    # The `total` rows are worth this many independent draws.
    draws: float

    @property
    def share(self) -> float:
        return self.rows / self.total

    def is_near(self, wanted: float, tolerance: float = _TOLERANCE) -> bool:
        return abs(self.share - wanted) <= tolerance * wanted

    def is_off(self, wanted: float, tests: int) -> bool:
        is_chance = surprise(self.share, wanted, self.draws) <= SURPRISING + math.log(tests)
        return not (self.is_near(wanted) or is_chance)


def parse_mix(text: str) -> dict[str, float]:
    """Parse text such as "web:0.7,code:0.3" into weights that add up to 1."""
    weights = {}
    try:
        for part in text.split(","):
            name, _, weight = part.rpartition(":")
            if not name.strip() or name.strip() in weights or not 0 <= float(weight) < math.inf:
                raise ValueError
            weights[name.strip()] = float(weight)
        return {name: weight / sum(weights.values()) for name, weight in weights.items()}
    except (ValueError, ZeroDivisionError):
        raise CannotJudge(
            f"option mix cannot be {text!r}. Name each source once, as in web:0.7,code:0.3."
        ) from None


def samples(run: LoggedRun, wanted: dict[str, float]) -> dict[int | None, dict[str, Sample]]:
    """Return each source's sample, by attempt number. The key None is the whole run."""
    rows = run.db.run(_SAMPLES)
    if not rows:
        return {}
    names = [*dict.fromkeys([*wanted, *sorted({row[1] for row in rows})])]
    found: dict[int | None, dict[str, Sample]] = {}
    for attempt, source, size, squares, total, steps in sorted(rows):
        own = found.setdefault(attempt, dict.fromkeys(names, Sample(0, total, steps)))
        own[source] = Sample(size, total, _draws(size, squares, total, steps))
    attempts = [*found.values()]
    for own in attempts:
        # A source that never appeared had as many chances to be drawn as the other sources.
        draws = max(sample.draws for sample in own.values())
        own |= {name: each._replace(draws=draws) for name, each in own.items() if not each.rows}
    whole = {
        name: Sample(*(sum(parts) for parts in zip(*(own[name] for own in attempts), strict=True)))
        for name in names
    }
    return {None: whole, **found}


def _draws(size: int, squares: float, total: int, steps: int) -> float:
    """Estimate the number of independent draws from how the source's share varies between steps.

    A mixer may choose a source for each row, for each batch or for each step.
    """
    share = size / total
    if steps < 2 or share == 1:
        return steps
    variance = (squares - size * share) / (steps - 1)
    return max(steps, total / max(1.0, variance / (share * (1 - share))))


def shares_over_time(run: LoggedRun) -> list[Shares]:
    """Return the sources' shares in ranges of steps, for the chart. Small sources are merged."""
    first, last = run.chain[0].first, run.chain[-1].last
    steps = run.steps_in(first, last)
    width = run.stride * max(math.ceil(steps / _PICTURE_BINS), min(5, math.ceil(steps / 20)))
    rows = run.db.run(
        f"""WITH largest AS (SELECT source, true is_large FROM sources GROUP BY source
            ORDER BY sum(size) DESC, source LIMIT {_PICTURE_SOURCES})
        SELECT (step - {first}) // {width}, if(is_large, source, 'all others'), sum(size)::BIGINT
        FROM sources LEFT JOIN largest USING (source) GROUP BY ALL ORDER BY ALL"""
    )
    bins: dict[int, dict[str, int]] = {}
    for number, source, size in rows:
        bins.setdefault(number, {})[source] = size
    return [
        Shares(
            first + number * width,
            min(first + (number + 1) * width - run.stride, last),
            {source: round(size / sum(sizes.values()), 4) for source, size in sizes.items()},
        )
        for number, sizes in bins.items()
    ]
