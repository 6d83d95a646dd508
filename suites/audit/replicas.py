"""Ranks that read the same batch: finding their groups, so that each group counts once."""

from collections.abc import Sequence
from typing import NamedTuple

from feedcheck.suites.audit.database import Database
from feedcheck.suites.audit.lineage import Life
from feedcheck.training_log import rules

# A rank may have died between the micro-batches of its last step, so that step is left out.
_COMPARED = """
FROM logged_steps JOIN files USING (file)
JOIN (SELECT life, min(last_step) shortest FROM files GROUP BY life) USING (life)
WHERE size > 0 AND (step < shortest OR step = first_step)
"""


class Disagreement(NamedTuple):
    """A step in which the ranks with this batch do not make up whole groups."""

    step: int
    ranks: list[int]


def spare_files(
    db: Database, lives: Sequence[Life], replicas: int
) -> tuple[list[int], Disagreement | None]:
    """The files that only repeat another of their group, and the first sign that groups differ."""
    all_steps: list[dict[int, int]] = [{} for _ in lives]
    first_steps: list[dict[int, int]] = [{} for _ in lives]
    for life, rank, whole, first in db.run(
        f"""SELECT life, rank, sum(hash(step, digest)), arg_min(digest, step) {_COMPARED}
        GROUP BY ALL"""
    ):
        all_steps[life][rank], first_steps[life][rank] = whole, first
    spare = []
    for life in lives:
        groups = rules.replica_groups(all_steps[life.number], replicas)
        for group in groups or _partial_groups(first_steps[life.number], replicas):
            files = sorted((life.files[rank] for rank in group), key=lambda file: -file.rows)
            spare += [file.number for file in files[1:]]
    return spare, _disagreement(db, lives, replicas)


def _partial_groups(data: dict[int, int], replicas: int) -> list[list[int]]:
    """For a life in which some members are missing from the log, or go astray later."""
    alike: dict[int, list[int]] = {}
    for rank in sorted(data):
        alike.setdefault(data[rank], []).append(rank)
    return [own[n : n + replicas] for own in alike.values() for n in range(0, len(own), replicas)]


def _disagreement(db: Database, lives: Sequence[Life], replicas: int) -> Disagreement | None:
    whole = [life.number for life in lives if life.is_kept and len(life.files) == life.size]
    found = db.run(
        f"""SELECT step + any_value(shift), list(rank ORDER BY rank) {_COMPARED}
        AND step < shortest AND list_contains({whole}, life)
        GROUP BY life, step, digest HAVING count(*) % {replicas} > 0 ORDER BY 1, 2 LIMIT 1"""
    )
    return Disagreement(*found[0]) if found else None
