"""Finds groups of ranks that read the same batch, so that each group counts only once."""

from collections.abc import Sequence
from typing import NamedTuple

from feedcheck.suites.audit.attempts import Attempt
from feedcheck.suites.audit.database import Database
from feedcheck.training_log import rules

# A rank may have died between the micro-batches of its last step, so that step is left out.
_COMPARED = """
FROM logged_steps JOIN files USING (file)
JOIN (SELECT attempt, min(last_step) shortest FROM files GROUP BY attempt) USING (attempt)
WHERE size > 0 AND (step < shortest OR step = first_step)
"""


class Disagreement(NamedTuple):
    """A step in which the ranks that read one batch do not form whole groups of replicas."""

    step: int
    ranks: list[int]


def spare_files(
    db: Database, attempts: Sequence[Attempt], replicas: int
) -> tuple[list[int], Disagreement | None]:
    """Return the files that duplicate another replica's, and the first step where groups differ."""
    all_steps: list[dict[int, int]] = [{} for _ in attempts]
    first_steps: list[dict[int, int]] = [{} for _ in attempts]
    for attempt, rank, whole, first in db.run(
        f"""SELECT attempt, rank, sum(hash(step, digest)), arg_min(digest, step) {_COMPARED}
        GROUP BY ALL"""
    ):
        all_steps[attempt][rank], first_steps[attempt][rank] = whole, first
    spare = []
    for attempt in attempts:
        groups = rules.replica_groups(all_steps[attempt.number], replicas)
        for group in groups or _partial_groups(first_steps[attempt.number], replicas):
            files = sorted((attempt.files[rank] for rank in group), key=lambda file: -file.rows)
            spare += [file.number for file in files[1:]]
    return spare, _disagreement(db, attempts, replicas)


def _partial_groups(data: dict[int, int], replicas: int) -> list[list[int]]:
    """Group ranks by their first batch, for when some replicas are missing or diverge later."""
    alike: dict[int, list[int]] = {}
    for rank in sorted(data):
        alike.setdefault(data[rank], []).append(rank)
    return [own[n : n + replicas] for own in alike.values() for n in range(0, len(own), replicas)]


def _disagreement(db: Database, attempts: Sequence[Attempt], replicas: int) -> Disagreement | None:
    whole = [
        attempt.number
        for attempt in attempts
        if attempt.is_kept and len(attempt.files) == attempt.size
    ]
    found = db.run(
        f"""SELECT step + any_value(shift), list(rank ORDER BY rank) {_COMPARED}
        AND step < shortest AND list_contains({whole}, attempt)
        GROUP BY attempt, step, digest HAVING count(*) % {replicas} > 0 ORDER BY 1, 2 LIMIT 1"""
    )
    return Disagreement(*found[0]) if found else None
