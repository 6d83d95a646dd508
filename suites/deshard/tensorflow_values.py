"""Builds TensorFlow values with each kind of placement that tf.distribute has."""

import functools
from collections.abc import Sequence
from typing import Any

import tensorflow as tf


def plain(a: Any, devices: Sequence[int], variant: int = 0) -> Any:
    with tf.device(f"CPU:{devices[0]}"):
        return tf.Variable(a) if variant else tf.identity(a)


def stacked(a: Any, devices: Sequence[int], variant: int = 0) -> Any:
    """Give row `i` to replica `i`, from a value function or as the result of `strategy.run`."""
    strategy = mirrored(tuple(devices))
    values = strategy.experimental_distribute_values_from_function(
        lambda context: tf.constant(a[context.replica_id_in_sync_group])
    )
    return strategy.run(tf.identity, (values,)) if variant else values


def batch(a: Any, devices: Sequence[int]) -> Any:
    """Give row `i` to replica `i` as its batch from a distributed dataset."""
    dataset = mirrored(tuple(devices)).distribute_datasets_from_function(
        lambda _: tf.data.Dataset.from_tensor_slices(a)
    )
    return next(iter(dataset))


def replicated(a: Any, devices: Sequence[int]) -> Any:
    with mirrored(tuple(devices)).scope():
        return tf.Variable(a)


@functools.cache
def mirrored(devices: tuple[int, ...]) -> Any:
    return tf.distribute.MirroredStrategy([f"CPU:{index}" for index in devices])
