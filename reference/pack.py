"""Packs documents end to end into rows, with the fields that keep the documents apart.

list(pack([[101, 102, 103], [104]], length=3))[1]
# {"input_ids": [104, 0, 0], "position_ids": [0, 0, 0], "segment_ids": [1, 0, 0],
#  "labels": [-100, -100, -100]}
"""

from collections.abc import Iterable, Iterator, Sequence

IGNORED = -100


def pack(
    documents: Iterable[Sequence[int]], length: int, padding: int = 0
) -> Iterator[dict[str, list[int]]]:
    """Yield rows of `length` tokens. A document that does not fit continues in the next row."""
    pieces: list[Sequence[int]] = []
    room = length
    for document in documents:
        start = 0
        while start < len(document):
            pieces.append(piece := document[start : start + room])
            start, room = start + len(piece), room - len(piece)
            if not room:
                yield row_of(pieces, 0, padding)
                pieces, room = [], length
    if pieces:
        yield row_of(pieces, room, padding)


def row_of(pieces: Sequence[Sequence[int]], room: int, padding: int) -> dict[str, list[int]]:
    return {
        "input_ids": [token for piece in pieces for token in piece] + [padding] * room,
        "position_ids": [index for piece in pieces for index in range(len(piece))] + [0] * room,
        "segment_ids": [n for n, piece in enumerate(pieces, 1) for _ in piece] + [0] * room,
        # Each piece's first label is masked, so that no document is predicted from the one before.
        "labels": [label for piece in pieces for label in (IGNORED, *piece[1:])] + [IGNORED] * room,
    }
