"""Pure checks of tokens, lengths and positions. Standalone scripts copy these functions."""

import itertools
from collections import Counter
from collections.abc import Collection, Sequence

from feedcheck.suites.pack.packed_rows import (
    EXTENTS,
    FIRST_TOKEN,
    Documents,
    Row,
    RowFault,
    pieces_in,
)


def check_tokens(
    rows: Sequence[Row],
    documents: Documents,
    *,
    fits: int,
    overflow: str,
    may_lose: int,
    overlap: int,
    shift: int,
    special: Collection[int],
) -> RowFault | None:
    """Find a lost, repeated or unknown token. A document of up to `fits` tokens fits in a row."""
    known, seen = {*itertools.chain(*documents)}, Counter[int]()
    for index, row in enumerate(without_overlap(rows, overlap)):
        for column, token in enumerate(row["input_ids"]):
            seen[token] += 1
            if token >= FIRST_TOKEN and token not in known and token not in special:
                return RowFault("extra", f"token {token} is in no document", index, column=column)
            if token in known and seen[token] > 1:
                return RowFault("repeated", f"token {token} is repeated", index, column=column)
    if shift:
        # The last target of a row need not be an input anywhere.
        seen.update(label for row in rows for label in row.get("labels", ()))
    if (shift or overlap) and len(known) == 1:
        return None  # A single token cannot form a pair of an input and its target.
    lost: list[int] = []
    for document in documents:
        gone = [token for token in document if token not in seen]
        if len(document) > fits and overflow == "drop" and len(gone) == len(document):
            continue
        if len(document) > fits and overflow == "truncate":
            # Truncation may keep either end of the document.
            ends = (document[:fits], document[len(document) - fits :])
            gone = min(([token for token in end if token not in seen] for end in ends), key=len)
        lost += gone
    if len(lost) > may_lose:
        shown = ", ".join(map(str, lost[:6] if len(lost) <= 6 else [*lost[:6], "..."]))
        return RowFault("lost", f"lost {len(lost):,} of the tokens: {shown}")
    return None


def without_overlap(rows: Sequence[Row], overlap: int) -> Sequence[Row]:
    """Return the rows, with zeros in place of any start that repeats another row's end."""
    if not overlap:
        return rows
    by_end: dict[tuple[int, ...], set[tuple[int, ...]]] = {}
    for row in rows:
        by_end.setdefault(tuple(row["input_ids"][-overlap:]), set()).add(tuple(row["input_ids"]))
    kept = []
    for row in rows:
        tokens = row["input_ids"]
        start = tuple(tokens[:overlap])
        if any(other != tuple(tokens) for other in by_end.get(start, ())):
            tokens = [0] * len(start) + tokens[overlap:]
        kept.append({"input_ids": tokens})
    return kept


def check_order(
    rows: Sequence[Row], documents: Documents, *, across_rows: bool, overlap: int
) -> RowFault | None:
    last: dict[tuple[int, int], int] = {}
    for index, columns, document in pieces_in(rows, documents):
        for column in columns:
            token, keys = rows[index]["input_ids"][column], [(document, index)]
            if across_rows and column >= overlap:
                keys.append((document, -1))
            for key in keys:
                if token < last.get(key, token):
                    summary = f"token {token} comes after {last[key]}"
                    cause = "" if key[1] == index else "pieces"
                    return RowFault("reordered", summary, index, column=column, cause=cause)
                last[key] = token
    return None


def check_length(rows: Sequence[Row], documents: Documents, *, length: int) -> RowFault | None:
    for index, row in enumerate(rows):
        if (size := len(row["input_ids"])) > length:
            return RowFault("wrong-length", f"a row has {size} tokens", index, column=length)
        for field, values in row.items():
            if len(values) != size and field not in EXTENTS:
                summary = f"{field} has {len(values)} values for {size} tokens"
                column = min(size, len(values))
                return RowFault("wrong-length", summary, index, field, column, "field")
    return None


def check_positions(rows: Sequence[Row], documents: Documents, *, go_on: bool) -> RowFault | None:
    """Find a wrong position. With `go_on`, positions continue across a document's pieces."""
    starts: dict[int, tuple[int, int]] = {}
    pieces = [*pieces_in(rows, documents)]
    places = {token: place for document in documents for place, token in enumerate(document)}
    for index, columns, document in sorted(pieces, key=lambda p: rows[p[0]]["input_ids"][p[1][0]]):
        tokens, positions, first = rows[index]["input_ids"], rows[index]["position_ids"], columns[0]
        # A document's BOS may be the last token of the previous row.
        row, column = (index, first - 1) if first or not go_on else (index - 1, -1)
        opener = (first or (go_on and index)) and rows[row]["input_ids"][column:][:1]
        is_opened = opener and opener[0] not in places and rows[row]["position_ids"][column] == 0
        start = (tokens[first], int(bool(is_opened) and positions[first] == 1))
        token, offset = starts.setdefault(document, start) if go_on else start
        for column in columns:
            wanted = offset + column - first
            if go_on:
                wanted = offset + places[tokens[column]] - places[token]
            if positions[column] != wanted:
                summary = f"token {tokens[column]} has position {positions[column]}, not {wanted}"
                cause = "document" if go_on else ""
                return RowFault("wrong-field", summary, index, "position_ids", column, cause)
    return None
