"""Concatenate-then-split packing, with a state that survives JSON.

    packer = Packer([[1, 1, 1], [2, 2]], length=2)
    list(packer)  # [[1, 1], [1, 2], [2, 0]]

The state is two integers. A tuple, or a marker that is recognised by its type, would come back
from JSON as something else; a buffer of tokens would have to be copied on every save.
"""

from collections.abc import Mapping, Sequence


class Packer:
    """Joins rows of tokens end to end, cuts them into pieces of `length`, and pads the last."""

    def __init__(self, rows: Sequence[Sequence[int]], length: int, padding: int = 0) -> None:
        if length < 1:
            raise ValueError(f"length must be at least 1, not {length}")
        self.rows = rows
        self.length = length
        self.padding = padding

    def __iter__(self) -> "PackerIterator":
        return PackerIterator(self)


class PackerIterator:
    def __init__(self, packer: Packer) -> None:
        self._packer = packer
        # The next token is rows[row][offset].
        self._row = 0
        self._offset = 0

    def __iter__(self) -> "PackerIterator":
        return self

    def __next__(self) -> list[int]:
        rows, length = self._packer.rows, self._packer.length
        piece: list[int] = []
        while len(piece) < length and self._row < len(rows):
            tokens = rows[self._row][self._offset : self._offset + length - len(piece)]
            piece.extend(tokens)
            self._offset += len(tokens)
            if self._offset == len(rows[self._row]):
                self._row, self._offset = self._row + 1, 0
        if not piece:
            raise StopIteration
        return piece + [self._packer.padding] * (length - len(piece))

    def get_state(self) -> dict[str, int]:
        return {"row": self._row, "offset": self._offset}

    def set_state(self, state: Mapping[str, int]) -> None:
        self._row, self._offset = state["row"], state["offset"]
