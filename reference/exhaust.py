"""What a distributed iterator yields, as plain lists, and a way to read one that never raises."""

from collections.abc import Sequence
from typing import Any


def batched(rows: Sequence[Any], size: int, drop_remainder: bool = False) -> list[list[Any]]:
    end = len(rows) - (len(rows) % size if drop_remainder else 0)
    return [list(rows[start : start + size]) for start in range(0, end, size)]


def split(batches: Sequence[list[Any]], replicas: int) -> list[list[list[Any]]]:
    """The steps of a distributed dataset: each global batch, cut into a piece for each replica.

    The cut is not even. Pieces are rounded up, so 4 rows on 3 replicas are 2, 2 and 0.
    """
    return [_filled(batched(batch, -(-len(batch) // replicas)), replicas) for batch in batches]


def dealt(batches: Sequence[list[Any]], replicas: int) -> list[list[list[Any]]]:
    """The steps of a dataset distributed from a function: each replica takes the next batch."""
    return [_filled(step, replicas) for step in batched(batches, replicas)]


def _filled(pieces: list[list[Any]], replicas: int) -> list[list[Any]]:
    """Every replica must take part in every step, so the spare ones get an empty batch."""
    return pieces + [[] for _ in range(replicas - len(pieces))]


def next_as_optional(iterator: Any) -> Any:
    """The next step of a TensorFlow distributed iterator, or an empty optional after the last."""
    import tensorflow as tf

    try:
        return iterator.get_next_as_optional()
    except tf.errors.OutOfRangeError:
        # TensorFlow takes a repeated dataset to be endless, also when there is nothing to repeat.
        return tf.experimental.Optional.empty(iterator.element_spec)
