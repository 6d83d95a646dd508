"""Reads any library's batches as plain lists of rows. Standalone scripts copy this code."""

import itertools
from collections.abc import Iterator, Mapping
from typing import Any


def one_epoch(adapted: Any, is_distributed: bool = False) -> Iterator[Any]:
    """Yield one epoch of an iterable, or of a Keras DataAdapter with its epoch hooks called."""
    if not hasattr(adapted, "get_numpy_iterator"):
        yield from adapted
        return
    adapted.on_epoch_begin()
    yield from adapted.get_tf_dataset() if is_distributed else adapted.get_numpy_iterator()
    adapted.on_epoch_end()


def rows_of(batch: Any, weighted: bool = False) -> list[Any]:
    """Return each intact row as its id, and any other row as the numbers that it holds."""
    rows = itertools.zip_longest(*_fields(batch), fillvalue=())
    numbers = [tuple(itertools.chain(*row)) for row in rows]
    return [int(row[0]) if _is_intact(row, weighted) else row for row in numbers]


def _is_intact(row: tuple[Any, ...], weighted: bool) -> bool:
    if not row or row[0] % 1:
        return False
    return row[1:] == ((row[0] + 0.5, row[0] + 0.25) if weighted else (row[0] + 0.5,))


def _fields(batch: Any) -> list[list[Any]]:
    if isinstance(batch, Mapping | tuple | list):
        parts = batch.values() if isinstance(batch, Mapping) else batch
        return [field for part in parts if part is not None for field in _fields(part)]
    if isinstance(batch, int | float):
        raise TypeError("the batch holds bare numbers, not arrays with one row for each record")
    # The replicas' pieces of a distributed batch are joined in order.
    pieces = batch.values if type(batch).__name__ == "PerReplica" else [batch]
    lists = [(piece if hasattr(piece, "tolist") else piece.numpy()).tolist() for piece in pieces]
    return [[row if isinstance(row, list) else [row] for rows in lists for row in rows]]
