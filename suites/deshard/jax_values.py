"""Builds JAX arrays with each kind of placement on devices."""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec


def plain(a: Any, devices: Sequence[int], variant: int = 0) -> Any:
    if variant:
        return jax.numpy.asarray(a)  # This array is not committed to any device.
    return jax.device_put(a, jax.local_devices(backend="cpu")[devices[0]])


def pmap(a: Any, devices: Sequence[int]) -> Any:
    return identity_on(tuple(devices), out_axes=0)(a)


def stacked(a: Any, devices: Sequence[int], variant: int = 0) -> Any:
    """Place row `i` on the `i`-th device. The variant names every axis in its PartitionSpec."""
    if variant:
        return place(a, devices, ("data",), ["data"] + [None] * (a.ndim - 1))
    return place(a, devices, ("x",), ["x"])


def stacked_on_grid(a: Any, devices: Sequence[int]) -> Any:
    return place(a, np.reshape(devices, (2, -1)), ("x", "y"), [("x", "y")])


def replicated(a: Any, devices: Sequence[int], variant: int = 0) -> Any:
    return place(a, devices, ("x",), [None] * a.ndim if variant else [])


def pmap_replicated(a: Any, devices: Sequence[int]) -> Any:
    return identity_on(tuple(devices), out_axes=None)(a, np.zeros(len(devices)))


def split(a: Any, devices: Sequence[int]) -> Any:
    """Shard the array on its last axis."""
    return place(a, devices, ("x",), [None] * (a.ndim - 1) + ["x"])


def place(a: Any, devices: Any, axes: tuple[str, ...], spec: list[Any]) -> Any:
    sharding = NamedSharding(
        Mesh(np.array(jax.devices("cpu"))[devices], axes), PartitionSpec(*spec)
    )
    if sharding.is_fully_addressable:
        return jax.device_put(a, sharding)
    return jax.make_array_from_callback(a.shape, sharding, lambda index: a[index])


@functools.cache
def identity_on(devices: tuple[int, ...], out_axes: int | None) -> Any:
    chosen = [jax.devices("cpu")[index] for index in devices]
    if out_axes is None:
        return jax.pmap(lambda x, _: x, in_axes=(None, 0), out_axes=None, devices=chosen)
    return jax.pmap(lambda x: x, devices=chosen)
