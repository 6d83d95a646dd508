"""Pure checks of the `labels` field. Standalone scripts copy these functions."""

import itertools
from collections.abc import Collection, Sequence

from feedcheck.suites.pack.packed_rows import FIRST_TOKEN, Documents, Row, RowFault, pieces_in

# A document shorter than this may rightly lose all its labels to the masks at its two ends.
SEVERAL = 3


def check_labels(
    rows: Sequence[Row], documents: Documents, *, shift: int, ignored: int, special: Collection[int]
) -> RowFault | None:
    following = {a: b for document in documents for a, b in itertools.pairwise(document)}
    firsts, known = {document[0] for document in documents}, {*itertools.chain(*documents)}
    only_targets = firsts.difference(*(row["input_ids"] for row in rows))
    for index, row in enumerate(rows):
        tokens = row["input_ids"]
        is_text = [token in known for token in tokens]
        for column, label in enumerate(row["labels"]):
            target = column + shift
            near = target - 1
            if target == len(tokens):
                near -= 1  # A BOS may follow the EOS that ends a row.
            is_special = label < FIRST_TOKEN or label in special
            if label == ignored:
                continue
            if shift and is_text[column] and label == following.get(tokens[column]):
                continue  # The document continues, in this row or another.
            is_last = is_text[column] and tokens[column] not in following
            if shift and is_last and is_special and label >= 0:
                continue  # A document's EOS may appear only in the labels.
            if shift and is_last and label in only_targets:
                continue  # A one-token document at the end of the stream is never an input.
            opens = rows[index + 1]["input_ids"][:1] if index + 1 < len(rows) else []
            if target == len(tokens) - 1 and label == tokens[target] and firsts.intersection(opens):
                continue  # This is the BOS of the document that begins the next row.
            if shift and len(tokens) == 1 and not is_text[0]:
                continue  # The row is one special token, and its target is in the next row.
            if target < len(tokens) and label != tokens[target]:
                summary = f"token {tokens[target]} has the label {label}"
            elif target == len(tokens) and tokens[column] in following:
                summary = f"the label after token {tokens[column]} is {label}"
            elif is_special and target and not any(is_text[max(near, 0) : target + 2]):
                summary = f"padding has the label {label}, not {ignored}"
            else:
                continue
            cause = "padding" if is_special and not is_text[column] else ""
            return RowFault("wrong-field", summary, index, "labels", column, cause)
    return None


def check_learnt(
    rows: Sequence[Row], documents: Documents, *, longest_prompt: int
) -> RowFault | None:
    """Find a document that has no label at all, unless it is short enough to be a masked prompt.

    A document is too long for that if it exceeds `longest_prompt`, or if a document that is no
    longer has a label.
    """
    labels = {label for row in rows for label in row["labels"]}
    # A document's first token is not counted, because its label is often masked.
    labelled = {n for n, document in enumerate(documents) if not labels.isdisjoint(document[1:])}
    enough = min([longest_prompt + 1, *(len(documents[n]) for n in labelled)])
    pieces: dict[int, list[tuple[int, range]]] = {}
    for index, columns, document in pieces_in(rows, documents):
        pieces.setdefault(document, []).append((index, columns))
    for document, own in pieces.items():
        size, sizes = len(documents[document]), [len(columns) for _, columns in own]
        # The labelled part may have been truncated, or be a one-token piece, whose label is masked.
        is_whole = sum(sizes) >= size and min(sizes) > 1
        if document not in labelled and is_whole and size >= max(enough, SEVERAL):
            index, columns = own[0]
            summary = f"a document of {size} tokens has no label, so it adds nothing to the loss"
            return RowFault("wrong-field", summary, index, "labels", columns[1], "all-masked")
    return None


def check_boundaries(rows: Sequence[Row], documents: Documents, *, shift: int) -> RowFault | None:
    """Find a document whose start is labelled after another one. A masked EOS is not enough."""
    pieces = list(pieces_in(rows, documents))
    # Special tokens before the very first document cannot be an EOS, so they mark a start.
    known, stream = {*itertools.chain(*documents)}, (t for row in rows for t in row["input_ids"])
    openers = set(itertools.takewhile(lambda token: token not in known, stream))
    for (index, before, _), (other, after, _) in itertools.pairwise(pieces):
        if index != other:
            continue
        tokens, labels = rows[index]["input_ids"], rows[index]["labels"]
        start = start_of(rows[index], range(before.stop, after.start + 1), openers)
        if all(labels[n - shift] == tokens[n] for n in range(start, after.start + 1)):
            summary = f"token {tokens[start]} begins a document, and its label is not masked"
            return RowFault("wrong-field", summary, index, "labels", start - shift, "boundary")
    return None


def start_of(row: Row, between: range, openers: Collection[int]) -> int:
    """Return the column where a piece and its BOS begin. `between` ends at its first token."""
    positions = row.get("position_ids", [])
    if zeros := [n for n in between if positions[n : n + 1] == [0]]:
        return zeros[-1]
    start = between[-1]
    while start > between[0] and row["input_ids"][start - 1] in openers:
        start -= 1
    return start
