"""Every rank that is saved at one step and restored yields exactly the rest of its share.

Exits with 1 while that does not hold.
"""

import atexit
import collections.abc
import concurrent.futures
import contextlib
import copy
import fcntl
import functools
import hashlib
import itertools
import multiprocessing
import numpy
import os
import pickle
import pprint
import random
import shutil
import socket
import streaming
import sys
import tempfile
import torch
import types
from collections.abc import Callable
from collections.abc import Sequence
from pathlib import Path
from typing import Any


def seed_globals(seed: int) -> None:
    random.seed(seed)
    if "numpy" in sys.modules:
        sys.modules["numpy"].random.seed(seed % 2**32)
    if "torch" in sys.modules:
        sys.modules["torch"].default_generator.manual_seed(seed)


_LOOPBACK = "127.0.0.1"


def free_ports(count: int) -> list[int]:
    with contextlib.ExitStack() as held:
        return [
            held.enter_context(socket.create_server((_LOOPBACK, 0))).getsockname()[1]
            for _ in range(count)
        ]


def join_torch(rank: int, ports: Sequence[int], store: str) -> None:
    import torch.distributed as dist

    dist.init_process_group("gloo", f"file://{store}", rank=rank, world_size=len(ports))


ROOT_VARIABLE = "FEEDCHECK_DATA"


def written_once(write: Callable[..., object], *args: Any) -> Path:
    folder = root() / hashlib.sha256(ascii(spelt([write, args])).encode()).hexdigest()[:20]
    done = folder.with_suffix(".done")
    with open(folder.with_suffix(".lock"), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        try:
            if not done.exists():
                # In place, since an index may hold absolute paths. A writer may have been killed.
                shutil.rmtree(folder, ignore_errors=True)
                folder.mkdir()
                write(folder, *args)
                done.touch()
        except BaseException:
            shutil.rmtree(folder, ignore_errors=True)
            raise
        finally:  # a worker that was forked meanwhile would keep the lock
            fcntl.flock(lock, fcntl.LOCK_UN)
    return folder


def root() -> Path:
    """That of the run, or else one that lasts as long as this process."""
    if ROOT_VARIABLE not in os.environ:
        path, owner = tempfile.mkdtemp(prefix="feedcheck-data-"), os.getpid()
        # A forked worker that exits must leave it alone.
        atexit.register(lambda: shutil.rmtree(path, True) if os.getpid() == owner else None)
        os.environ[ROOT_VARIABLE] = path
    return Path(os.environ[ROOT_VARIABLE])


def spelt(value: Any) -> Any:
    """A value as plain data that is the same in every interpreter, whatever its hash seed."""
    if type(value) in (int, float, bool, str, bytes, type(None)):
        return value
    if isinstance(value, list | tuple | dict | set | frozenset):
        parts = [*map(spelt, value.items() if isinstance(value, dict) else value)]
        is_set = isinstance(value, set | frozenset)
        return type(value).__name__, sorted(parts, key=ascii) if is_set else parts
    if isinstance(value, functools.partial):
        return spelt([value.func, value.args, value.keywords])
    if isinstance(value, types.MethodType):
        return spelt([value.__func__, value.__self__])
    if isinstance(value, types.FunctionType):
        return spelt_function(value)
    if isinstance(value, types.CodeType):
        place = [os.path.abspath(value.co_filename), value.co_firstlineno]
        return spelt([place, value.co_code, value.co_names, value.co_consts])
    if isinstance(value, type | types.ModuleType):
        return value.__name__
    try:
        return hashlib.sha256(pickle.dumps(value)).hexdigest()
    except Exception as error:
        raise TypeError(
            f"data_folder tells folders apart by their arguments, and cannot read a "
            f"{type(value).__name__} ({error}). Pass plain data, such as the records."
        ) from None


@functools.lru_cache(maxsize=64)
def spelt_function(function: types.FunctionType) -> Any:
    """With what it closed over when it was first seen: that may be the records."""
    closed = [cell.cell_contents for cell in function.__closure__ or ()]
    closed = [each for each in closed if each is not function]
    return spelt([function.__code__, function.__defaults__, function.__kwdefaults__, closed])


data_folder = written_once


def write_shards(folder: Path, records: Sequence[int]) -> None:
    size = max(len(records) * 4, 200)  # in bytes: a few shards, however many records
    with streaming.MDSWriter(out=str(folder), columns={"id": "int"}, size_limit=size) as writer:
        for record in records:
            writer.write({"id": record})


def shards_of(records: Sequence[int]) -> str:
    if not records:
        raise ValueError("a dataset cannot be empty")
    return str(data_folder(write_shards, records))


def subject(records):
    ds = streaming.StreamingDataset(local=shards_of(records), batch_size=1)
    ds = streaming.StreamingDataLoader(ds, batch_size=1)
    return ds


def in_new_process(environment, function, *arguments):
    os.environ.update(environment)
    pool = concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
    return pool.submit(and_end_children, function, *arguments)


def and_end_children(function, *arguments):
    try:
        return function(*arguments)
    finally:  # or this process would wait for them for ever
        for child in multiprocessing.active_children():
            child.kill()


def take(iterator, count):
    return [plain(element) for element in itertools.islice(iterator, count)]


def plain(value):
    """A copy in Python's own types."""
    if hasattr(value, "dtype") and hasattr(value, "shape"):
        array = value if hasattr(value, "tolist") else numpy.asarray(value)
        return str(value.dtype), str(value.shape), array.tolist()
    if isinstance(value, collections.abc.Mapping):
        return {key: plain(part) for key, part in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(plain, value))
    return value


def compare(expected, got):
    if not same(expected, got):
        sys.exit(f"expected {expected}\ngot      {got}")


def same(expected, got):
    return pprint.saferepr(expected) == pprint.saferepr(got)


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
