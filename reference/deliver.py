"""A data adapter for arrays, generators, indexed batches and any framework's iterable."""

from collections.abc import Iterator
from typing import Any


class Adapter:
    """Yields a source's batches, and can be iterated again if the source can."""

    def __init__(self, source: Any, batch_size: int = 32) -> None:
        self._source = source
        self._batch_size = batch_size

    @property
    def num_batches(self) -> int | None:
        """Return the number of batches if this class does the indexing, or else None.

        Any other length may be wrong. A DataLoader's length ignores the short batch of each worker,
        and a distributed dataset's length may count batches instead of steps.
        """
        if isinstance(self._source, tuple):
            return -(-len(self._source[0]) // self._batch_size)
        return getattr(self._source, "num_batches", None) if self._is_indexed else None

    @property
    def _is_indexed(self) -> bool:
        """Return whether the source is like Keras's PyDataset, which may not raise IndexError."""
        return hasattr(self._source, "on_epoch_end") and hasattr(self._source, "__getitem__")

    def __iter__(self) -> Iterator[Any]:
        if isinstance(self._source, tuple):
            for start in range(0, len(self._source[0]), self._batch_size):
                yield tuple(array[start : start + self._batch_size] for array in self._source)
        elif self._is_indexed:
            yield from map(self._source.__getitem__, range(self._source.num_batches))
            self._source.on_epoch_end()
        else:
            yield from self._source
