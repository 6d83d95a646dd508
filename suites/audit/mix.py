"""Each source's share of the rows."""

import math
from typing import NamedTuple

from feedcheck.core import CannotJudge
from feedcheck.suites.audit.run import Run
from feedcheck.suites.audit.statistics import SURPRISING, surprise
from feedcheck.training_log.outline import Shares

# Weights are rounded, so a share may always be off by this part of itself.
_TOLERANCE = 0.05
_PICTURE_BINS, _PICTURE_SOURCES = 120, 8
_SAMPLES = """
WITH cells AS (SELECT life, step, source, sum(size) size FROM sources GROUP BY ALL),
steps AS (SELECT life, step, sum(size) total FROM cells GROUP BY ALL),
lives AS (SELECT life, sum(total) life_total, count(*) steps FROM steps GROUP BY life)
SELECT life, source, sum(size)::BIGINT, sum(size * size / total), life_total::BIGINT, steps
FROM cells JOIN steps USING (life, step) JOIN lives USING (life) GROUP BY ALL
"""


class Sample(NamedTuple):
    """One source in one life, or in the whole run."""

    rows: int
    total: int
    # How many independent draws `total` is worth.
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
    """The weights are scaled to add up to 1."""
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


def samples(run: Run, wanted: dict[str, float]) -> dict[int | None, dict[str, Sample]]:
    """By the number of each life, and under None for the whole run. Then by source."""
    rows = run.db.run(_SAMPLES)
    if not rows:
        return {}
    names = [*dict.fromkeys([*wanted, *sorted({row[1] for row in rows})])]
    found: dict[int | None, dict[str, Sample]] = {}
    for life, source, size, squares, total, steps in sorted(rows):
        own = found.setdefault(life, dict.fromkeys(names, Sample(0, total, steps)))
        own[source] = Sample(size, total, _draws(size, squares, total, steps))
    lives = [*found.values()]
    for own in lives:
        # Where rows are drawn one by one, a source that never came had as many chances as others.
        draws = max(sample.draws for sample in own.values())
        own |= {name: each._replace(draws=draws) for name, each in own.items() if not each.rows}
    whole = {
        name: Sample(*(sum(parts) for parts in zip(*(own[name] for own in lives), strict=True)))
        for name in names
    }
    return {None: whole, **found}


def _draws(size: int, squares: float, total: int, steps: int) -> float:
    """A mixer may choose for each row, each batch or each step. How its steps vary tells which."""
    share = size / total
    if steps < 2 or share == 1:
        return steps
    variance = (squares - size * share) / (steps - 1)
    return max(steps, total / max(1.0, variance / (share * (1 - share))))


def shares_over_time(run: Run) -> list[Shares]:
    """For the picture. The smallest sources are put together."""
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
