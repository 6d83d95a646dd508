"""Tells whether two updates drew on the same records, from the rows that each run reported."""

from collections import Counter
from collections.abc import Sequence
from typing import Literal

from feedcheck.suites.reduce.reports import RunReport

# How a run's records compare with the expected ones. With "repeats", it had some of them again.
Relation = Literal["same", "repeats", "fewer", "other", "unseen"]
TokenRows = list[list[int]]
_BEST_FIRST: tuple[Relation, ...] = ("same", "repeats", "fewer", "other", "unseen")
_PADDINGS_TRIED = 32


def relation_between(expected: Sequence[RunReport], run: RunReport) -> Relation:
    """Compare the model's inputs, and the DataLoader's batches. The closer match counts."""
    relations = []
    for view in ("given", "fetched"):
        wanted = [row for each in expected for row in rows_in(each, view, only_applied=True)]
        # If a loop clears its gradient too early, the cleared batches were meant for the update.
        for only_applied in (True, False):
            relations.append(relation(wanted, rows_in(run, view, only_applied=only_applied)))
    return min(relations, key=_BEST_FIRST.index)


def rows_in(run: RunReport, view: str, *, only_applied: bool = False) -> TokenRows:
    """Return the rows of all ranks, in the view "given" or "fetched"."""
    rows = []
    for rank in run.ranks:
        for backward in rank.batches[rank.cleared if only_applied else 0 :]:
            rows += [row for tensor in getattr(backward, view) for row in tensor.rows]
    return rows


def relation(expected: TokenRows, rows: TokenRows) -> Relation:
    """Compare two lists of rows by counting their tokens, since rows may be padded or packed."""
    if not (expected and rows):
        return "unseen"
    # A token that pads shows at the ends of rows more often than others do.
    ends = Counter(row[at] for row in (*expected, *rows) if len(row) > 1 for at in (0, -1))
    paddings = [None, 0, *(token for token, _ in ends.most_common(_PADDINGS_TRIED))]
    found = []
    for padding in paddings:
        wanted, seen = _stripped(expected, padding), _stripped(rows, padding)
        found += [_relation(wanted, seen), _relation(_cut_like(wanted, seen), seen)]
    return min(found, key=_BEST_FIRST.index)


def _relation(expected: list[tuple[int, ...]], rows: list[tuple[int, ...]]) -> Relation:
    wanted, seen = (Counter(token for row in each for token in row) for each in (expected, rows))
    if wanted == seen:
        return "same"
    # Packed rows cannot be matched one by one, so for those it is enough that they have no new
    # token.
    is_packed = {*expected}.isdisjoint(rows) and wanted.keys() == seen.keys()
    if wanted <= seen and (is_packed or {*expected} == {*rows}):
        return "repeats"
    return "fewer" if seen <= wanted else "other"


def _cut_like(
    expected: list[tuple[int, ...]], rows: list[tuple[int, ...]]
) -> list[tuple[int, ...]]:
    """Drop the last token of each expected row that `rows` has without that token.

    A language model is often given `tokens[:, :-1]`. That cuts a token off the longest row of
    a batch, and only padding off the others.
    """
    unmatched, cut = Counter(rows), []
    for row in sorted(expected, key=len):
        match = row[:-1] if unmatched[row[:-1]] > 0 else row
        unmatched[match] -= 1
        cut.append(match)
    return cut


def _stripped(rows: TokenRows, padding: int | None) -> list[tuple[int, ...]]:
    """Strip the padding token from both ends of each row, unless the row has no other token."""
    stripped = []
    for row in rows:
        kept = [place for place, token in enumerate(row) if token != padding]
        stripped.append((*row[kept[0] : kept[-1] + 1],) if kept else (*row,))
    return stripped
