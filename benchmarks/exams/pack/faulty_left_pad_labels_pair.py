"""With left padding and pad_to_multiple together, the padding of the labels is left unmasked."""

from typing import Literal


def make(
    documents, length, side: Literal["right", "left"] = "right", pad_to_multiple: bool = False
):
    for document in documents:
        for start in range(0, len(document), length):
            piece = list(document[start : start + length])
            width = min(length, -(-len(piece) // 8) * 8) if pad_to_multiple else length
            gap = width - len(piece)
            if side == "right":
                inputs, labels = piece + [0] * gap, piece + [-100] * gap
            elif pad_to_multiple:
                inputs = [0] * gap + piece
                labels = inputs.copy()
            else:
                inputs, labels = [0] * gap + piece, [-100] * gap + piece
            yield {"input_ids": inputs, "labels": labels}
