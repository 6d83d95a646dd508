"""Pure checks of segment ids, offsets and masks. Standalone scripts copy these functions."""

import bisect
import itertools
from collections.abc import Sequence

from feedcheck.suites.pack.packed_rows import EXTENTS, Documents, Row, RowFault, pieces_in

SEGMENT_FIELDS = ("segment_ids", "seq_idx", "attention_mask", *EXTENTS)
# An EOS and a BOS may share an id, so only this many equal ids in a row are surely padding.
PADDING_RUN = 3


def check_segments(
    rows: Sequence[Row], documents: Documents, *, from_zero: bool
) -> RowFault | None:
    """Find a field that marks pieces wrongly. With `from_zero`, segment 0 is not padding."""
    pieces: dict[int, list[range]] = {}
    for index, columns, _ in pieces_in(rows, documents):
        pieces.setdefault(index, []).append(columns)
    # An attention mask with values above 1 holds segment ids.
    mask_counts = any(each > 1 for row in rows for each in row.get("attention_mask", ()))
    for index, own in pieces.items():
        row = rows[index]
        for field in (each for each in SEGMENT_FIELDS if each in row):
            if field in EXTENTS:
                problem = problem_in_extents(row, field, own)
            elif field == "attention_mask" and not mask_counts:
                problem = problem_in_mask(row, own)
            else:
                may_be_zero = field == "seq_idx" or (field == "segment_ids" and from_zero)
                problem = problem_in_ids(row[field], own, may_be_zero)
            if problem:
                return RowFault("wrong-field", problem[0], index, field, problem[1])
    return None


def problem_in_ids(
    ids: Sequence[int], pieces: Sequence[range], may_be_zero: bool
) -> tuple[str, int] | None:
    """Return what is wrong with a row's segment ids, and in which column, or None."""
    taken = set()
    for columns in pieces:
        own = ids[columns[0]]
        if own == 0 and not may_be_zero:
            return "a piece has segment 0, as padding does", columns[0]
        if own in taken:
            return f"two pieces share segment {own}", columns[0]
        for column in columns:
            if ids[column] != own:
                return "a piece has two segments", column
        taken.add(own)
    return None


def problem_in_mask(row: Row, pieces: Sequence[range]) -> tuple[str, int] | None:
    tokens, mask = row["input_ids"], row["attention_mask"]
    text = {*itertools.chain(*pieces)}
    for column, token in enumerate(tokens):
        if column in text and not mask[column]:
            return f"the attention mask hides token {token}", column
        run = slice(column, column + PADDING_RUN)
        if column not in text and tokens[run] == [token] * PADDING_RUN and all(mask[run]):
            return "the attention mask does not hide padding", run.stop - 1
    return None


def problem_in_extents(row: Row, field: str, pieces: Sequence[range]) -> tuple[str, int] | None:
    """Check offsets or lengths. A special token between two pieces may count with either."""
    tokens, values = row["input_ids"], list(row[field])
    while values and values[-1] <= 0:  # The field itself may be padded.
        values.pop()
    ends = list(itertools.accumulate(values)) if field == "seq_lengths" else values
    if ends != sorted(ends):
        return f"{field} goes backwards", 0
    covered = max(ends, default=0)
    if not pieces[-1].stop <= covered <= len(tokens):
        return f"{field} covers {covered} of the row's {len(tokens)} tokens", len(values) - 1
    ids = [bisect.bisect_right(ends, column) for column in range(len(tokens))]
    for number, columns in enumerate(pieces):
        first, place = tokens[columns[0]], min(ids[columns[0]], len(values) - 1)
        if number and ids[pieces[number - 1][-1]] == ids[columns[0]]:
            return f"{field} has no boundary before token {first}", place
        if ids[columns[0]] != ids[columns[-1]]:
            return f"{field} has a boundary inside the piece that token {first} begins", place
    return None
