"""Taking the first replica of each leaf of a tree, and an iterator that puts it to use.

What a leaf needs follows from how it is laid out, never from its shape alone: a batch of four on
a host of four devices is no stack of replicas. The frameworks are imported on first use.
"""

from collections.abc import Mapping
from typing import Any


def first_replica(tree: Any) -> Any:
    """Row 0 of each JAX array that has one row on each device. Other leaves come back as is."""
    import jax

    return jax.tree.map(_first_replica_of_leaf, tree)


def _first_replica_of_leaf(leaf: Any) -> Any:
    import jax

    if not isinstance(leaf, jax.Array) or leaf.ndim == 0:
        return leaf
    # On one device everything counts as replicated; only the class marks a plain array.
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
    """The first replica's own value of each per-replica or mirrored value."""
    import tensorflow as tf

    def first(leaf: Any) -> Any:
        return leaf.values[0] if isinstance(leaf, tf.distribute.DistributedValues) else leaf

    return tf.nest.map_structure(first, tree)


def whole_tensors(tree: Any) -> Any:
    """Each DTensor as a plain tensor. Every rank must make this call, since it may gather."""
    from torch.distributed.tensor import DTensor
    from torch.utils._pytree import tree_map_only

    return tree_map_only(DTensor, lambda leaf: leaf.full_tensor(), tree)


class RandomSamples:
    """Endless random batches of in-memory data, drawn under pmap on one device or several.

        batch, step = next(RandomSamples({"x": features, "y": labels}, batch_size=8, seed=0))

    Each device draws its share of a batch and they gather the whole, so every output is a stack
    of equal replicas. So is the step, which comes back as a scalar.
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
