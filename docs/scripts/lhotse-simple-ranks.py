"""Every rank that is saved at one step and restored yields exactly the rest of its share.

Exits with 1 while that does not hold.
"""

import atexit
import copy
import fcntl
import functools
import hashlib
import itertools
import numpy
import os
import pickle
import pprint
import random
import shutil
import sys
import tempfile
import torch
import types
import warnings
from collections.abc import Callable
from collections.abc import Iterator
from collections.abc import Sequence
from lhotse import CutSet
from lhotse import MonoCut
from lhotse.dataset import sampling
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


def write_manifest(folder: Path, records: Sequence[int]) -> None:
    cuts = (MonoCut(str(record), 0, 1.0 + record % 3, channel=0) for record in records)
    CutSet.from_cuts(cuts).to_file(folder / "cuts.jsonl")


def manifest(records: Sequence[int], lazy: bool) -> Any:
    if not records:
        raise ValueError("a manifest cannot be empty")
    cuts = CutSet.from_jsonl_lazy(data_folder(write_manifest, records) / "cuts.jsonl")
    return cuts if lazy else cuts.to_eager()


class Batches:
    """A sampler's batches as records. A cut that pads a step is named after the one it copies."""

    def __init__(self, sampler: Any) -> None:
        warnings.simplefilter("ignore")
        self.sampler = sampler

    def __iter__(self) -> Iterator[list[int]]:
        return ([int(cut.id.partition("_")[0]) for cut in batch] for batch in self.sampler)

    def state_dict(self) -> Any:
        return self.sampler.state_dict()

    def load_state_dict(self, state: Any) -> None:
        self.sampler.load_state_dict(copy.deepcopy(state))  # it empties it, as its docs say


def subject(records, rank, world_size):
    ds = Batches(sampling.SimpleCutSampler(manifest(records, False), max_cuts=1, shuffle=False, rank=rank, world_size=world_size))
    return ds


def take(iterator, count):
    return [copy.deepcopy(element) for element in itertools.islice(iterator, count)]


def compare(expected, got):
    if not same(expected, got):
        sys.exit(f"expected {expected}\ngot      {got}")


def same(expected, got):
    return pprint.saferepr(expected) == pprint.saferepr(got)


records = [0, 1, 2, 3]

seed_globals(0)
loader = subject(records=list(records), rank=0, world_size=2)
loader.sampler.set_epoch(0)
iterator = iter(loader)
take(iterator, 1)
state = loader.state_dict()
state_2 = copy.deepcopy(state)
expected = take(iterator, 107)

seed_globals(1009)
loader_2 = subject(records=list(records), rank=0, world_size=2)
loader_2.sampler.set_epoch(0)
loader_2.load_state_dict(state_2)
loader_2.sampler.set_epoch(0)
iterator = iter(loader_2)
got = take(iterator, 108)
compare(expected, got)

seed_globals(0)
loader_3 = subject(records=list(records), rank=1, world_size=2)
loader_3.sampler.set_epoch(0)
iterator = iter(loader_3)
take(iterator, 1)
state_3 = loader_3.state_dict()
state_4 = copy.deepcopy(state_3)
expected_2 = take(iterator, 107)

seed_globals(1009)
loader_4 = subject(records=list(records), rank=1, world_size=2)
loader_4.sampler.set_epoch(0)
loader_4.load_state_dict(state_4)
loader_4.sampler.set_epoch(0)
iterator = iter(loader_4)
got_2 = take(iterator, 108)
compare(expected_2, got_2)
