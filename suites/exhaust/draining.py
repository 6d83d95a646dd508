"""Reads a distributed iterator into plain lists. Standalone scripts copy these functions."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any


def values(ask: Callable[[Any], Any], iterator: Any) -> Iterator[Any]:
    """Call `ask(iterator)` and yield the optional's value, until an optional has no value."""
    while (optional := ask(iterator)).has_value():
        yield optional.get_value()


def rows_of(batch: Any) -> list[Any]:
    """Return a batch's rows. Each is a tuple of its fields, or a bare value for one field."""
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


def joined(pieces: list[list[Any]]) -> list[Any]:
    return [row for piece in pieces for row in piece]


def spare_fault(strategy: Any, value: Any, due: list[list[Any]]) -> tuple[str, ...]:
    """Check a step where some replica has no data. Return a kind, a summary and details, or ()."""
    if value is None:
        return "lost", "lost a step in which some replica has no data"
    batches = strategy.experimental_local_results(value)
    if (fed := sum(batch is not None for batch in batches)) != len(due) or fed != len(batches):
        return "lost", f"a step feeds {fed} of {len(due)} replicas"
    # A global batch may be split in any way, so only the total number of rows is checked.
    if len(joined(got := pieces_of(strategy, value))) > len(joined(due)):
        return "extra", "a replica with no data got rows", f"expected  {due}", f"got       {got}"
    if len({*map(form_of, batches)}) > 1:
        forms = [f"replica {index}  {form_of(batch)}" for index, batch in enumerate(batches)]
        return "changed", "the replicas' batches differ in fields, dtype or rank", *forms
    return ()


def own_rows(strategy: Any, ids_by_worker: list[range], batch: int) -> Any:
    """Return a distributed dataset in which each worker has its own ids."""
    import tensorflow as tf

    def dataset(context: Any) -> Any:
        ids, options = ids_by_worker[context.input_pipeline_id], tf.data.Options()
        options.autotune.enabled = False  # Otherwise freeing the iterator can take minutes.
        return tf.data.Dataset.range(ids.start, ids.stop).batch(batch).with_options(options)

    return strategy.distribute_datasets_from_function(dataset)


def form_of(batch: Any) -> str:
    """Describe a batch's fields with their dtypes and ranks, which a step function relies on."""
    import tensorflow as tf

    return str(tf.nest.map_structure(lambda leaf: f"{leaf.dtype.name}/{len(leaf.shape)}d", batch))


def in_tf_function(ask: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Wrap `ask` in a tf.function that also unpacks the optional, as a training step does."""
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
