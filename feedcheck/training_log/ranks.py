"""Finds this process's rank without importing a framework or starting its runtime."""

import json
import os
import sys
from typing import Any

# Launchers can be nested, such as torchrun inside srun, so the innermost launcher comes first.
_VARIABLES = [
    ("RANK", "WORLD_SIZE"),
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("PMI_RANK", "PMI_SIZE"),
    ("SLURM_PROCID", "SLURM_NTASKS"),
]


def rank_and_size() -> tuple[int, int]:
    """Return this process's rank and the world size. The world size is 0 if it is unknown.

    An initialised process group takes priority over environment variables.
    """
    return _from_torch() or _from_jax() or _from_tf_config() or _from_variables() or (0, 0)


def _from_torch() -> tuple[int, int] | None:
    dist: Any = sys.modules.get("torch.distributed")
    if dist and dist.is_available() and dist.is_initialized():
        return dist.get_rank(), dist.get_world_size()
    return None


def _from_jax() -> tuple[int, int] | None:
    """Return JAX's process index and count, but only if asking will not start JAX's backend."""
    bridge: Any = sys.modules.get("jax._src.xla_bridge")
    if bridge and bridge.backends_are_initialized() and bridge.process_count() > 1:
        return bridge.process_index(), bridge.process_count()
    distributed: Any = sys.modules.get("jax._src.distributed")
    if distributed and distributed.global_state.client is not None:
        return distributed.global_state.process_id, distributed.global_state.num_processes
    return None


def _from_tf_config() -> tuple[int, int] | None:
    """Return the rank and the world size from `TF_CONFIG`, counting the chief and the workers."""
    if "RANK" in os.environ or not (text := os.environ.get("TF_CONFIG")):
        return None
    config = json.loads(text)
    cluster, task = config.get("cluster", {}), config.get("task", {})
    chiefs = len(cluster.get("chief") or cluster.get("master") or ())
    size = chiefs + len(cluster.get("worker", ()))
    if not size:
        return None
    first = chiefs if task.get("type") == "worker" else 0
    return first + int(task.get("index", 0)), size


def _from_variables() -> tuple[int, int] | None:
    for rank, size in _VARIABLES:
        if os.environ.get(rank):
            return int(os.environ[rank]), int(os.environ.get(size) or 0)
    return None
