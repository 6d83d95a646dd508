"""Steps that two lives have both done, compared."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from feedcheck.suites.audit.lineage import Life
from feedcheck.suites.audit.run import Run

_PAIRS = {"later": "INTEGER", "earlier": "INTEGER", "first_step": "BIGINT", "last_step": "BIGINT"}
_WANTED = """
WITH wanted AS (
    SELECT DISTINCT later, earlier, step FROM pairs
    JOIN life_steps ON life = later AND step BETWEEN first_step AND last_step
)
"""
# A rank may have died between the micro-batches of its last step, which is then smaller.
_BY_RANK = f"""{_WANTED}, compared AS (
    SELECT later, earlier, a.step, a.rank, a.digest = b.digest AND a.size = b.size is_same,
        (a.is_last AND a.size < b.size) OR (b.is_last AND b.size < a.size) may_be_cut
    FROM wanted JOIN done a ON a.life = later AND a.step = wanted.step
    JOIN done b ON b.life = earlier AND b.step = a.step AND b.rank = a.rank
    WHERE a.size + b.size > 0
)
SELECT later, earlier, count(DISTINCT step) FILTER (is_same),
    min([step, rank]) FILTER (NOT is_same AND NOT may_be_cut),
    min([step, rank]) FILTER (may_be_cut)
FROM compared GROUP BY later, earlier
"""
_ON_ALL_RANKS = f"""{_WANTED}
SELECT later, earlier, count(*) FROM wanted
JOIN life_steps a ON a.life = later AND a.step = wanted.step
JOIN life_steps b ON b.life = earlier AND b.step = a.step
WHERE a.size > 0 AND a.size = b.size GROUP BY later, earlier HAVING bool_and(a.digest = b.digest)
"""


@dataclass
class Redone:
    later: Life
    earlier: Life
    same_steps: int
    # The first step and rank with other records.
    difference: tuple[int, int] | None = None


def redone_steps(run: Run) -> list[Redone]:
    """Lives of different sizes may share out their data differently, so they can only agree."""
    run.db.doing("comparing the steps that were done again")
    pairs = [*_pairs(run.lives)]
    alike = [pair for pair in pairs if run.lives[pair[0]].size == run.lives[pair[1]].size]
    found = []
    run.db.put("pairs", _PAIRS, alike)
    for later, earlier, same, differs, cut in run.db.run(_BY_RANK):
        pair = Redone(run.lives[later], run.lives[earlier], same, differs and tuple(differs))
        # A cut step costs a scan of the ids, so it is compared only if there is nothing else.
        if cut and not same and not differs:
            fewer, more = sorted(
                (ids_in(run, life, *cut) for life in (pair.later, pair.earlier)), key=len
            )
            if Counter(fewer) - Counter(more):
                pair.difference = tuple(cut)
            elif fewer:
                pair.same_steps = 1
        found.append(pair)
    run.db.put("pairs", _PAIRS, {*pairs} - {*alike})
    for later, earlier, same in run.db.run(_ON_ALL_RANKS):
        found.append(Redone(run.lives[later], run.lives[earlier], same))
    found = [pair for pair in found if pair.same_steps or pair.difference]
    return sorted(found, key=lambda pair: (pair.later.number, pair.earlier.number))


def ids_in(run: Run, life: Life, step: int, rank: int) -> list[int | str]:
    query = f"""SELECT id FROM logged_ids WHERE file = {life.files[rank].number}
        AND step = {step - life.shift} AND id IS NOT NULL ORDER BY rowid"""
    return [id for (id,) in run.db.run(query)]


def _pairs(lives: list[Life]) -> Iterator[tuple[int, int, int, int]]:
    """Each step is paired with its parent's, and with that of the last life which did it.

    That keeps the work linear in a job that crashes at the same step hundreds of times.
    """
    for life in lives:
        if life.is_adrift:
            continue
        if life.parent and life.parent.last >= life.first:
            yield life.number, life.parent.number, life.first, life.parent.last
        unpaired = [(life.first, life.last)]
        for other in reversed(lives[: life.number]):
            if not unpaired:
                break
            if other.is_adrift:
                continue
            rest = []
            for first, last in unpaired:
                if other.last < first or last < other.first:
                    rest.append((first, last))
                    continue
                yield life.number, other.number, max(first, other.first), min(last, other.last)
                rest += [(first, other.first - 1), (other.last + 1, last)]
            unpaired = [(first, last) for first, last in rest if first <= last]
