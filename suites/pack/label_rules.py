"""What must hold of labels. Standalone scripts copy these."""

import itertools
from collections.abc import Collection, Sequence

from feedcheck.suites.pack.rows import FIRST_TOKEN, Documents, Fault, Row, pieces_in

# A shorter document may lose all its labels to the masks at its start and end.
SEVERAL = 3


def check_labels(
    rows: Sequence[Row], documents: Documents, *, shift: int, ignored: int, special: Collection[int]
) -> Fault | None:
    following = {a: b for document in documents for a, b in itertools.pairwise(document)}
    firsts, known = {document[0] for document in documents}, {*itertools.chain(*documents)}
    only_targets = firsts.difference(*(row["input_ids"] for row in rows))
    for index, row in enumerate(rows):
        tokens = row["input_ids"]
        is_text = [token in known for token in tokens]
        for column, label in enumerate(row["labels"]):
            target = column + shift
            near = target - 1 - (target == len(tokens))  # a BOS may follow the EOS that ends a row
            is_special = label < FIRST_TOKEN or label in special
            if label == ignored:
                continue
            if shift and is_text[column] and label == following.get(tokens[column]):
                continue  # its document goes on, in this row or another
            is_last = is_text[column] and tokens[column] not in following
            if shift and is_last and is_special and label >= 0:
                continue  # the end of a document may be only in the labels
            if shift and is_last and label in only_targets:
                continue  # a one-token document that ends the stream is never an input
            opens = rows[index + 1]["input_ids"][:1] if index + 1 < len(rows) else []
            if target == len(tokens) - 1 and label == tokens[target] and firsts.intersection(opens):
                continue  # a BOS, whose document begins the next row
            if shift and len(tokens) == 1 and not is_text[0]:
                continue  # a special token starts the row, and what follows it is in the next
            if target < len(tokens) and label != tokens[target]:
                summary = f"token {tokens[target]} has the label {label}"
            elif target == len(tokens) and tokens[column] in following:
                summary = f"the label after token {tokens[column]} is {label}"
            elif is_special and target and not any(is_text[max(near, 0) : target + 2]):
                summary = f"padding has the label {label}, not {ignored}"
            else:
                continue
            return Fault("wrong-field", summary, index, "labels", column)
    return None


def check_learnt(rows: Sequence[Row], documents: Documents, *, longest_prompt: int) -> Fault | None:
    """A packer may mask a prompt, so a document may go without labels only if it is short.

    It is not short if it is longer than `longest_prompt`, or as long as one that has a label.
    """
    labels = {label for row in rows for label in row["labels"]}
    # A first token is learnt from the document before, if at all.
    labelled = {n for n, document in enumerate(documents) if not labels.isdisjoint(document[1:])}
    enough = min([longest_prompt + 1, *(len(documents[n]) for n in labelled)])
    pieces: dict[int, list[tuple[int, range]]] = {}
    for index, columns, document in pieces_in(rows, documents):
        pieces.setdefault(document, []).append((index, columns))
    for document, own in pieces.items():
        size, sizes = len(documents[document]), [len(columns) for _, columns in own]
        # The part with the labels may have been cut off, or be a piece that is only a start.
        is_whole = sum(sizes) >= size and min(sizes) > 1
        if document not in labelled and is_whole and size >= max(enough, SEVERAL):
            index, columns = own[0]
            summary = f"a document of {size} tokens has no label, so it is never learnt from"
            return Fault("wrong-field", summary, index, "labels", columns[1])
    return None


def check_boundaries(rows: Sequence[Row], documents: Documents, *, shift: int) -> Fault | None:
    """The mask must be on the later piece's side: to mask the EOS before it is not enough."""
    pieces = list(pieces_in(rows, documents))
    # What stands before the very first token cannot be an EOS.
    known, stream = {*itertools.chain(*documents)}, (t for row in rows for t in row["input_ids"])
    openers = set(itertools.takewhile(lambda token: token not in known, stream))
    for (index, before, _), (other, after, _) in itertools.pairwise(pieces):
        if index != other:
            continue
        tokens, labels = rows[index]["input_ids"], rows[index]["labels"]
        start = start_of(rows[index], range(before.stop, after.start + 1), openers)
        if all(labels[n - shift] == tokens[n] for n in range(start, after.start + 1)):
            summary = f"token {tokens[start]} begins a document, and its label is not masked"
            return Fault("wrong-field", summary, index, "labels", start - shift)
    return None


def start_of(row: Row, between: range, openers: Collection[int]) -> int:
    """The column in which a piece begins, with its BOS. Its first token is the last `between`."""
    positions = row.get("position_ids", [])
    if zeros := [n for n in between if positions[n : n + 1] == [0]]:
        return zeros[-1]
    start = between[-1]
    while start > between[0] and row["input_ids"][start - 1] in openers:
        start -= 1
    return start
