"""Builds plain tensors and DTensors with each placement. Every rank makes the same calls."""

import functools
from collections.abc import Sequence
from typing import Any

import torch
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import Replicate, Shard, distribute_tensor


def plain(a: Any, devices: Sequence[int]) -> Any:
    return torch.from_numpy(a.copy())


def stacked(a: Any, devices: Sequence[int]) -> Any:
    return distribute_tensor(plain(a, devices), mesh(len(devices)), [Shard(0)])


def replicated(a: Any, devices: Sequence[int]) -> Any:
    return distribute_tensor(plain(a, devices), mesh(len(devices)), [Replicate()])


def split(a: Any, devices: Sequence[int]) -> Any:
    return distribute_tensor(plain(a, devices), mesh(len(devices)), [Shard(a.ndim - 1)])


@functools.cache
def mesh(size: int) -> Any:
    """Split the ranks into meshes of `size`, and return the mesh that this rank is in."""
    shape = (torch.distributed.get_world_size() // size, size)
    return init_device_mesh("cpu", shape, mesh_dim_names=("copy", "x"))["x"]
