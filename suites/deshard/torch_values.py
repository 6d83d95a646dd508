"""Each way in which torch can place a tensor. Every rank runs the same calls."""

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
    """This rank's mesh, when the job is divided into meshes of `size` ranks."""
    shape = (torch.distributed.get_world_size() // size, size)
    return init_device_mesh("cpu", shape, mesh_dim_names=("copy", "x"))["x"]
