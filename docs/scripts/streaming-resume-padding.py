"""Every rank that is saved at one step and restored yields exactly the rest of its share.

This script exits with 1 as long as that is not true.
"""

import concurrent.futures
import contextlib
import copy
import fcntl
import hashlib
import itertools
import multiprocessing
import numpy
import os
import pathlib
import pickle
import random
import socket
import streaming
import sys
import tempfile
import torch


_LOOPBACK = "127.0.0.1"


def free_ports(count):
    with contextlib.ExitStack() as held:
        return [
            held.enter_context(socket.create_server((_LOOPBACK, 0))).getsockname()[1]
            for _ in range(count)
        ]


def join_torch(rank, ports, store):
    import torch.distributed as dist

    dist.init_process_group("gloo", f"file://{store}", rank=rank, world_size=len(ports))


TEMPORARY = tempfile.TemporaryDirectory()
ROOT = os.environ.setdefault("SCRIPT_DATA", TEMPORARY.name)  # All processes use one folder.


def data_folder(write, *arguments):
    folder = pathlib.Path(ROOT, hashlib.sha256(pickle.dumps([write, arguments])).hexdigest())
    with open(f"{folder}.lock", "w") as lock:
        fcntl.lockf(lock, fcntl.LOCK_EX)
        if not folder.exists():
            folder.mkdir()
            write(folder, *arguments)
    return folder


def write_shards(folder, records):
    size = max(len(records) * 4, 200)  # This many bytes gives a few shards for any dataset.
    with streaming.MDSWriter(out=str(folder), columns={"id": "int"}, size_limit=size) as writer:
        for record in records:
            writer.write({"id": record})


def shards_of(records):
    return str(data_folder(write_shards, records))


def subject(records):
    ds = streaming.StreamingDataset(local=shards_of(records), batch_size=1)
    return streaming.StreamingDataLoader(ds, batch_size=1)


def seed_globals(seed):
    random.seed(seed)
    numpy.random.seed(seed % 2**32)
    torch.manual_seed(seed)


def in_new_process(environment, function, *arguments):
    os.environ.update(environment)
    pool = concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
    return pool.submit(and_end_children, function, *arguments)


def and_end_children(function, *arguments):
    try:
        return function(*arguments)
    finally:  # Otherwise this process would wait for its workers for ever.
        for child in multiprocessing.active_children():
            child.kill()


def take(iterator, count):
    return [as_lists(element) for element in itertools.islice(iterator, count)]


def as_lists(value):
    if isinstance(value, dict):
        return {key: as_lists(part) for key, part in value.items()}
    if isinstance(value, (list, tuple)):
        return type(value)(map(as_lists, value))
    return value.tolist() if hasattr(value, "tolist") else value


def compare(expected, got):
    if expected != got:
        sys.exit(f"expected {expected}\ngot      {got}")


def process_0(ports, records, store):
    join_torch(0, ports, store)

    seed_globals(0)
    loader = subject(records=list(records))
    iterator = iter(loader)
    take(iterator, 5)
    state = loader.state_dict()
    state_2 = copy.deepcopy(state)
    expected = take(iterator, 107)

    seed_globals(1009)
    loader_2 = subject(records=list(records))
    loader_2.load_state_dict(state_2)
    iterator = iter(loader_2)
    got = take(iterator, 108)
    compare(expected, got)


def process_1(ports, records, store):
    join_torch(1, ports, store)

    seed_globals(0)
    loader = subject(records=list(records))
    iterator = iter(loader)
    take(iterator, 5)
    state = loader.state_dict()
    state_2 = copy.deepcopy(state)
    expected = take(iterator, 107)

    seed_globals(1009)
    loader_2 = subject(records=list(records))
    loader_2.load_state_dict(state_2)
    iterator = iter(loader_2)
    got = take(iterator, 108)
    compare(expected, got)


def main():
    records = [1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11]
    ports = free_ports(2)
    store = tempfile.mkdtemp() + "/store"
    job_0 = in_new_process({'RANK': '0', 'LOCAL_RANK': '0', 'WORLD_SIZE': '2', 'LOCAL_WORLD_SIZE': '2', 'MASTER_ADDR': '127.0.0.1', 'GLOO_SOCKET_IFNAME': 'lo', 'JAX_PLATFORMS': 'cpu', 'JAX_NUM_CPU_DEVICES': '2', 'PYTHONHASHSEED': '2'}, process_0, ports, records, store)
    job_1 = in_new_process({'RANK': '1', 'LOCAL_RANK': '1', 'WORLD_SIZE': '2', 'LOCAL_WORLD_SIZE': '2', 'MASTER_ADDR': '127.0.0.1', 'GLOO_SOCKET_IFNAME': 'lo', 'JAX_PLATFORMS': 'cpu', 'JAX_NUM_CPU_DEVICES': '2', 'PYTHONHASHSEED': '3'}, process_1, ports, records, store)
    job_0.result()
    job_1.result()


if __name__ == "__main__":
    in_new_process({'PYTHONHASHSEED': '1'}, main).result()
