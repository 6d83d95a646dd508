"""Takes the first replica of each leaf of a tree, in JAX, TensorFlow and torch.

A leaf's sharding decides what to do, never its shape alone: a batch of four rows on a machine with
four devices is not a stack of replicas. Each framework is imported on first use.
"""

from collections.abc import Mapping
from typing import Any


def first_replica(tree: Any) -> Any:
    """Return the tree with row 0 in place of each JAX array that has one row on each device."""
    import jax

    return jax.tree.map(_first_replica_of_leaf, tree)


def _first_replica_of_leaf(leaf: Any) -> Any:
    import jax

    if not isinstance(leaf, jax.Array) or leaf.ndim == 0:
        return leaf
    # Every array on one device counts as replicated, so only its sharding's class marks it plain.
    if isinstance(leaf.sharding, jax.sharding.SingleDeviceSharding):
        return leaf
    if leaf.sharding.shard_shape(leaf.shape) != (1, *leaf.shape[1:]):
        return leaf
    if leaf.shape[0] != len(leaf.sharding.device_set):
        return leaf
    if not leaf.is_fully_addressable:
        # Row 0 may live in another process, so all of them must make this call.
        everywhere = jax.sharding.NamedSharding(leaf.sharding.mesh, jax.sharding.PartitionSpec())
        return jax.jit(lambda rows: rows[0], out_shardings=everywhere)(leaf)
    # The first shard in the list need not be the one with row 0.
    return next(shard.data for shard in leaf.addressable_shards if not shard.index[0].start)[0]


def first_tensorflow_replica(tree: Any) -> Any:
    """Return the tree with the first replica's value in place of each distributed value."""
    import tensorflow as tf

    def first(leaf: Any) -> Any:
        return leaf.values[0] if isinstance(leaf, tf.distribute.DistributedValues) else leaf

    return tf.nest.map_structure(first, tree)


def whole_tensors(tree: Any) -> Any:
    """Return the tree with each DTensor gathered into a plain tensor. Every rank must call it."""
    from torch.distributed.tensor import DTensor
    from torch.utils._pytree import tree_map_only

    return tree_map_only(DTensor, lambda leaf: leaf.full_tensor(), tree)


class RandomSamples:
    """An endless iterator of random batches from in-memory data, drawn under pmap.

        batch, step = next(RandomSamples({"x": features, "y": labels}, batch_size=8, seed=0))

    Each device draws its share of a batch, and then gathers the whole batch. So the batch and the
    step are stacks of equal replicas, of which `first_replica` returns one.
    """

    def __init__(self, data: Mapping[str, Any], batch_size: int, seed: int) -> None:
        import jax

        self._devices = jax.local_device_count()
        if batch_size % self._devices:
            raise ValueError(f"batch_size must be a multiple of the {self._devices} devices")
        (size,) = {len(column) for column in data.values()}
        self._data = jax.tree.map(jax.numpy.asarray, dict(data))
        self._key = jax.random.key(seed)
        self._step = 0

        def draw(key: Any, columns: Any, step: Any) -> Any:
            own = jax.random.randint(key, (batch_size // self._devices,), 0, size)
            chosen = jax.lax.all_gather(own, "devices", tiled=True)
            return jax.tree.map(lambda column: column[chosen], columns), step

        self._draw = jax.pmap(draw, "devices", in_axes=(0, None, None))

    def __iter__(self) -> "RandomSamples":
        return self

    def __next__(self) -> tuple[dict[str, Any], Any]:
        import jax

        keys = jax.random.split(jax.random.fold_in(self._key, self._step), self._devices)
        self._step += 1
        batch, step = first_replica(self._draw(keys, self._data, self._step))
        return batch, step
