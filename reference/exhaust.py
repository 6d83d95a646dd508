"""A pure-Python model of a distributed iterator, and a way to read a real one to its end."""

from collections.abc import Sequence
from typing import Any


def batched(rows: Sequence[Any], size: int, drop_remainder: bool = False) -> list[list[Any]]:
    end = len(rows) - (len(rows) % size if drop_remainder else 0)
    return [list(rows[start : start + size]) for start in range(0, end, size)]


def split(batches: Sequence[list[Any]], replicas: int) -> list[list[list[Any]]]:
    """Return the steps of a distributed dataset: each global batch, split among the replicas.

    The split is not even. Piece sizes are rounded up, so 4 rows on 3 replicas give 2, 2 and 0.
    """
    return [_filled(batched(batch, -(-len(batch) // replicas)), replicas) for batch in batches]


def dealt(batches: Sequence[list[Any]], replicas: int) -> list[list[list[Any]]]:
    """Return the steps of a dataset distributed from a function: one batch for each replica."""
    return [_filled(step, replicas) for step in batched(batches, replicas)]


def _filled(pieces: list[list[Any]], replicas: int) -> list[list[Any]]:
    """Add an empty batch for each replica without data, because all must take every step."""
    return pieces + [[] for _ in range(replicas - len(pieces))]


def next_as_optional(iterator: Any) -> Any:
    """Return a distributed iterator's next step as an optional, which is empty after the end."""
    import tensorflow as tf

    try:
        return iterator.get_next_as_optional()
    except tf.errors.OutOfRangeError:
        # TensorFlow assumes that a repeated dataset is endless, even if the dataset is empty.
        return tf.experimental.Optional.empty(iterator.element_spec)
