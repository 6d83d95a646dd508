"""Reading one distributed iterator into plain lists.

Nothing here makes a strategy or uses feedcheck, so it serves any strategy and standalone scripts.
"""

import itertools
from collections.abc import Callable, Iterator
from typing import Any


def values(ask: Callable[[Any], Any], iterator: Any, limit: int) -> Iterator[Any]:
    """The values of the optionals that `ask` gives, up to the first without one."""
    for _ in range(limit):
        optional = ask(iterator)
        if not optional.has_value():
            return
        yield optional.get_value()


def rows_of(batch: Any) -> list[Any]:
    """A row is a tuple with a part for each field, or that part alone if there is one field."""
    import tensorflow as tf

    columns = []
    for leaf in tf.nest.flatten(batch):
        leaf = tf.sparse.to_dense(leaf) if isinstance(leaf, tf.SparseTensor) else leaf
        if isinstance(leaf, tf.RaggedTensor):
            columns.append(leaf.to_list())
        else:
            columns.append(tf.convert_to_tensor(leaf).numpy().tolist())
    return list(columns[0] if len(columns) == 1 else itertools.zip_longest(*columns))


def pieces_of(strategy: Any, value: Any) -> list[list[Any]]:
    return [rows_of(piece) for piece in strategy.experimental_local_results(value)]


def drain(ask: Callable[[Any], Any], strategy: Any, iterator: Any, limit: int) -> list[Any]:
    """For each step, for each local replica, its rows."""
    return [pieces_of(strategy, value) for value in values(ask, iterator, limit)]


def joined(steps: list[Any]) -> list[list[Any]]:
    return [[row for piece in step for row in piece] for step in steps]


def form_of(batch: Any) -> str:
    """The fields of a batch, each with its dtype and rank: what a step function relies on."""
    import tensorflow as tf

    return str(tf.nest.map_structure(lambda leaf: f"{leaf.dtype.name}/{len(leaf.shape)}d", batch))


def in_tf_function(ask: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """`ask` in a graph, which also opens the optional, as a training step does."""
    import tensorflow as tf

    def step(iterator: Any) -> Any:
        optional, found = ask(iterator), []

        def full() -> Any:
            found.append(tf.experimental.Optional.from_value(optional.get_value()))
            return found[0]

        def empty() -> Any:
            return tf.experimental.Optional.empty(found[0].element_spec)

        return tf.cond(tf.convert_to_tensor(optional.has_value()), full, empty)

    return tf.function(step)  # type: ignore[no-any-return]
