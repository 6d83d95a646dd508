"""Starts ranks as real processes, joined by torch's, JAX's or TensorFlow's distributed runtime."""

import contextlib
import functools
import json
import os
import socket
import sys
from collections.abc import Callable, Sequence
from typing import Any, Literal

from feedcheck.core import Host, Skip, calling
from feedcheck.core.child_group import ChildGroup, group_for, other_hash_seed
from feedcheck.core.exceptions import MissingModule, NoRuntime, Outcome
from feedcheck.core.subject import Trial
from feedcheck.toolkit import torchrun
from feedcheck.toolkit.frameworks import imported_versions, versions_in_ranks
from feedcheck.toolkit.recorder import Recorder

Runtime = Literal["none", "torch", "jax", "tensorflow"]

# Starting is slow when all ranks import their framework at once on a machine with few cores.
START_SECONDS = 180.0
JAX_DEVICES_PER_RANK = 2
_LOOPBACK = "127.0.0.1"


def runtime_host(runtime: str) -> Host:
    if runtime == "none":
        return Host()
    # TensorFlow's servers listen on every interface, whatever TF_CONFIG says.
    return Host(f"{runtime} runtime", private_network=runtime == "tensorflow", one_process=True)


def ranks_for(trial: Trial, runtime: str, size: int) -> ChildGroup:
    """Return a group of `size` rank processes. A group that is already running is reused."""
    if runtime_host(runtime).private_network and trial.host is None:
        raise Skip(
            f"the {runtime} runtime listens on every interface, so it needs the network "
            "namespace that the feedcheck command makes for it",
            unavailable=True,
        )
    return group_for(f"{runtime} {size}", lambda: _start(runtime, size))


def note_runtime(recorder: Recorder, runtime: str, size: int) -> None:
    """Add to a standalone script the ports and the store that its ranks need to join a group."""
    if runtime_host(runtime).private_network:
        recorder.note("# TensorFlow listens on every interface: run this on a closed network.")
    recorder.note(f"free_ports({size})", name="ports")
    recorder.note('tempfile.mkdtemp() + "/store"', name="store")


def rank_environment(rank: int, size: int) -> dict[str, str]:
    """Return the variables that a launcher sets for a rank, which many loaders read directly."""
    return {
        "RANK": str(rank),
        "LOCAL_RANK": str(rank),
        "WORLD_SIZE": str(size),
        "LOCAL_WORLD_SIZE": str(size),
        "MASTER_ADDR": _LOOPBACK,
        "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
        "JAX_PLATFORMS": "cpu",
        "JAX_NUM_CPU_DEVICES": str(JAX_DEVICES_PER_RANK),
        **other_hash_seed(rank),
    }


def _start(runtime: str, size: int) -> ChildGroup:
    group: ChildGroup
    join: Callable[..., None]
    arguments: list[tuple[Any, ...]]
    if runtime == "torch" and size == torchrun.led_job_size():
        group = launched = torchrun.LaunchedRanks()
        join, arguments = torchrun.join, [(launched.generation,)] * size
    else:
        group = ChildGroup([rank_environment(rank, size) for rank in range(size)])
        ports, store = free_ports(size), str(group.folder / "store")
        join, arguments = _join, [(runtime, rank, ports, store) for rank in range(size)]
    try:
        group.each(START_SECONDS, join, arguments)
        versions_in_ranks.update(group.each(START_SECONDS, imported_versions, [(None,)] * size)[0])
    except BaseException as error:
        group.close()
        if isinstance(error, Outcome) and not isinstance(error, MissingModule):
            cause = str(error).partition("\n")[0]
            raise NoRuntime(f"the {runtime} runtime cannot start here: {cause}") from error
        raise
    return group


def free_ports(count: int) -> list[int]:
    with contextlib.ExitStack() as held:
        return [
            held.enter_context(socket.create_server((_LOOPBACK, 0))).getsockname()[1]
            for _ in range(count)
        ]


def _join(runtime: str, rank: int, ports: Sequence[int], store: str) -> None:
    with calling(f"starting rank {rank}", judged=False):
        _JOINS[runtime](rank, ports, store)


def join_torch(rank: int, ports: Sequence[int], store: str) -> None:
    import torch.distributed as dist

    dist.init_process_group("gloo", f"file://{store}", rank=rank, world_size=len(ports))


def join_jax(rank: int, ports: Sequence[int], store: str) -> None:
    import jax
    from jax._src.lib import xla_client

    # By default gloo listens on the host name's address, and JAX has no setting to change that.
    native = xla_client._xla
    native.make_gloo_tcp_collectives = functools.partial(
        native.make_gloo_tcp_collectives, hostname=_LOOPBACK
    )
    address = f"{_LOOPBACK}:{ports[0]}"
    jax.distributed.initialize(
        coordinator_address=address,
        coordinator_bind_address=address,
        num_processes=len(ports),
        process_id=rank,
        local_device_ids=[0],
        cluster_detection_method="deactivate",
    )
    jax.devices()


def join_tensorflow(rank: int, ports: Sequence[int], store: str) -> None:
    workers = [f"{_LOOPBACK}:{port}" for port in ports]
    task = {"type": "worker", "index": rank}
    os.environ["TF_CONFIG"] = json.dumps({"cluster": {"worker": workers}, "task": task})
    import tensorflow as tf

    resolver = tf.distribute.cluster_resolver.TFConfigClusterResolver()
    # From now on, `tf.distribute.get_strategy()` returns this strategy.
    tf.distribute.experimental_set_strategy(tf.distribute.MultiWorkerMirroredStrategy(resolver))


_JOINS: dict[str, Callable[[int, Sequence[int], str], Any]] = {
    "torch": join_torch,
    "jax": join_jax,
    "tensorflow": join_tensorflow,
}
