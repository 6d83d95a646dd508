"""Compares the data of the steps that were done twice, before and after a restart."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from feedcheck.suites.audit.attempts import Attempt
from feedcheck.suites.audit.run import LoggedRun

_PAIRS = {"later": "INTEGER", "earlier": "INTEGER", "first_step": "BIGINT", "last_step": "BIGINT"}
_WANTED = """
WITH wanted AS (
    SELECT DISTINCT later, earlier, step FROM pairs
    JOIN attempt_steps ON attempt = later AND step BETWEEN first_step AND last_step
)
"""
# A rank may have died between the micro-batches of its last step, which is then smaller.
_BY_RANK = f"""{_WANTED}, compared AS (
    SELECT later, earlier, a.step, a.rank, a.digest = b.digest AND a.size = b.size is_same,
        (a.is_last AND a.size < b.size) OR (b.is_last AND b.size < a.size) may_be_cut
    FROM wanted JOIN done a ON a.attempt = later AND a.step = wanted.step
    JOIN done b ON b.attempt = earlier AND b.step = a.step AND b.rank = a.rank
    WHERE a.size + b.size > 0
)
SELECT later, earlier, count(DISTINCT step) FILTER (is_same),
    min([step, rank]) FILTER (NOT is_same AND NOT may_be_cut),
    min([step, rank]) FILTER (may_be_cut)
FROM compared GROUP BY later, earlier
"""
_ON_ALL_RANKS = f"""{_WANTED}
SELECT later, earlier, count(*) FROM wanted
JOIN attempt_steps a ON a.attempt = later AND a.step = wanted.step
JOIN attempt_steps b ON b.attempt = earlier AND b.step = a.step
WHERE a.size > 0 AND a.size = b.size GROUP BY later, earlier HAVING bool_and(a.digest = b.digest)
"""


@dataclass
class Redone:
    """The result of comparing the steps that two attempts both did."""

    later: Attempt
    earlier: Attempt
    same_steps: int
    # This is the first step and rank at which the two attempts had different records.
    difference: tuple[int, int] | None = None


def redone_steps(run: LoggedRun) -> list[Redone]:
    """Compare every pair of attempts that did the same steps.

    Attempts with different world sizes may split the data differently. Their agreement is reported,
    but a difference between them is not.
    """
    run.db.doing("comparing the steps that were done again")
    pairs = [*_pairs(run.attempts)]
    alike = [pair for pair in pairs if run.attempts[pair[0]].size == run.attempts[pair[1]].size]
    found = []
    run.db.put("pairs", _PAIRS, alike)
    for later, earlier, same, differs, cut in run.db.run(_BY_RANK):
        pair = Redone(run.attempts[later], run.attempts[earlier], same, differs and tuple(differs))
        # Comparing an incomplete step needs a scan of the ids, so that is a last resort.
        if cut and not same and not differs:
            fewer, more = sorted(
                (ids_in(run, attempt, *cut) for attempt in (pair.later, pair.earlier)), key=len
            )
            if Counter(fewer) - Counter(more):
                pair.difference = tuple(cut)
            elif fewer:
                pair.same_steps = 1
        found.append(pair)
    run.db.put("pairs", _PAIRS, {*pairs} - {*alike})
    for later, earlier, same in run.db.run(_ON_ALL_RANKS):
        found.append(Redone(run.attempts[later], run.attempts[earlier], same))
    found = [pair for pair in found if pair.same_steps or pair.difference]
    return sorted(found, key=lambda pair: (pair.later.number, pair.earlier.number))


def ids_in(run: LoggedRun, attempt: Attempt, step: int, rank: int) -> list[int | str]:
    query = f"""SELECT id FROM logged_ids WHERE file = {attempt.files[rank].number}
        AND step = {step - attempt.shift} AND id IS NOT NULL ORDER BY rowid"""
    return [id for (id,) in run.db.run(query)]


def _pairs(attempts: list[Attempt]) -> Iterator[tuple[int, int, int, int]]:
    """Yield the attempts to compare: the later one, the earlier one, and their common steps.

    Each step is compared only with the parent attempt and with the last attempt that did it. That
    keeps the work linear for a job that crashes at the same step hundreds of times.
    """
    for attempt in attempts:
        if attempt.is_unplaced:
            continue
        if attempt.parent and attempt.parent.last >= attempt.first:
            yield attempt.number, attempt.parent.number, attempt.first, attempt.parent.last
        unpaired = [(attempt.first, attempt.last)]
        for other in reversed(attempts[: attempt.number]):
            if not unpaired:
                break
            if other.is_unplaced:
                continue
            rest = []
            for first, last in unpaired:
                if other.last < first or last < other.first:
                    rest.append((first, last))
                    continue
                yield attempt.number, other.number, max(first, other.first), min(last, other.last)
                rest += [(first, other.first - 1), (other.last + 1, last)]
            unpaired = [(first, last) for first, last in rest if first <= last]
