"""After all ranks save and a job of another size goes on, every record has come once.

Exits with 1 while that does not hold.
"""

import atexit
import collections
import collections.abc
import copy
import fcntl
import functools
import hashlib
import itertools
import numpy
import os
import pickle
import random
import shutil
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


def litdata(rank: int = 0, world_size: int = 1) -> Any:
    """The library, which learns its rank from the environment, and must not ask for updates."""
    os.environ.update(WORLD_SIZE=str(world_size), GLOBAL_RANK=str(rank))
    os.environ["LITDATA_DISABLE_VERSION_CHECK"] = "1"
    import litdata.helpers

    litdata.helpers._get_newer_version = lambda _: None  # old releases ignore the variable
    return litdata


def write_chunks(folder: Path, records: Sequence[int], size: int) -> None:
    cache = litdata().streaming.Cache(str(folder), chunk_size=size)
    for index, record in enumerate(records):
        cache[index] = record
    cache.done()
    cache.merge()


def chunks(records: Sequence[int], size: int) -> str:
    if not records:
        raise ValueError("litdata's writer hangs on no records")
    # A long stream gets larger chunks, since each is a file.
    return str(data_folder(write_chunks, records, size * (1 + len(records) // 200)))


def subject(records, rank, world_size):
    paths, ld = [chunks(records, 2)], litdata(rank, world_size)
    parts = [ld.StreamingDataset(each, shuffle=False, drop_last=False) for each in paths]
    ds = parts[0]
    ds = ld.StreamingDataLoader(ds, batch_size=1, num_workers=0)
    return ds


def take(iterator, count):
    return [ids(plain(element)) for element in itertools.islice(iterator, count)]


def ids(value, path=()):
    if isinstance(value, dict):
        return ids(value.get(path[0]), path[1:]) if path else ids(list(value.values()), path)
    if isinstance(value, tuple) and path and path[0].isdigit():
        return ids(value[int(path[0])], path[1:])
    if isinstance(value, (list, tuple)):
        return [number for part in value for number in ids(part, path)]
    return [value] if type(value) in (int,) and not path else []


def plain(value):
    """A copy in Python's own types."""
    if isinstance(value, list) and all(hasattr(part, "shape") for part in value):
        value = tuple(value)
    if hasattr(value, "dtype") and hasattr(value, "shape"):
        array = value if hasattr(value, "tolist") else numpy.asarray(value)
        return array.tolist()
    if isinstance(value, collections.abc.Mapping):
        return {key: plain(part) for key, part in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(plain, value))
    return value


records = list(range(0, 16))

seed_globals(0)
loader = subject(records=list(records), rank=0, world_size=2)
loader.dataset.set_epoch(0)
iterator = iter(loader)
job_1_rank_0 = take(iterator, 6)
state = loader.state_dict()
state_2 = copy.deepcopy(state)
state_of_job_1_rank_0 = state_2

seed_globals(0)
loader_2 = subject(records=list(records), rank=1, world_size=2)
loader_2.dataset.set_epoch(0)
iterator = iter(loader_2)
job_1_rank_1 = take(iterator, 6)
state_3 = loader_2.state_dict()
state_4 = copy.deepcopy(state_3)

seed_globals(2018)
loader_3 = subject(records=list(records), rank=0, world_size=4)
state_5 = copy.deepcopy(state_of_job_1_rank_0)
loader_3.dataset.set_epoch(0)
loader_3.load_state_dict(state_5)
loader_3.dataset.set_epoch(0)
iterator = iter(loader_3)
job_2_rank_0 = take(iterator, 1064)

seed_globals(2018)
loader_4 = subject(records=list(records), rank=1, world_size=4)
state_6 = copy.deepcopy(state_of_job_1_rank_0)
loader_4.dataset.set_epoch(0)
loader_4.load_state_dict(state_6)
loader_4.dataset.set_epoch(0)
iterator = iter(loader_4)
job_2_rank_1 = take(iterator, 1064)

seed_globals(2018)
loader_5 = subject(records=list(records), rank=2, world_size=4)
state_7 = copy.deepcopy(state_of_job_1_rank_0)
loader_5.dataset.set_epoch(0)
loader_5.load_state_dict(state_7)
loader_5.dataset.set_epoch(0)
iterator = iter(loader_5)
job_2_rank_2 = take(iterator, 1064)

seed_globals(2018)
loader_6 = subject(records=list(records), rank=3, world_size=4)
state_8 = copy.deepcopy(state_of_job_1_rank_0)
loader_6.dataset.set_epoch(0)
loader_6.load_state_dict(state_8)
loader_6.dataset.set_epoch(0)
iterator = iter(loader_6)
job_2_rank_3 = take(iterator, 1064)
wanted = collections.Counter(records)
seen = collections.Counter(itertools.chain(*job_1_rank_0 + job_1_rank_1 + job_2_rank_0 + job_2_rank_1 + job_2_rank_2 + job_2_rank_3))
if (lost := wanted - seen).total() > 0:
    sys.exit(f"lost {[*lost]}")
if len((again := [n for n in (seen - wanted).elements() if n in wanted])) > 0:
    sys.exit(f"repeated {again}")
