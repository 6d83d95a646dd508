"""A state saved at any cut and loaded into a fresh pipeline yields exactly the rest.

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
from collections.abc import Callable
from collections.abc import Sequence
from megatron import energon
from megatron.energon.flavors.jsonl.crude_jsonl_dataset import CrudeJsonlDatasetFactory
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


def write_rows(folder: Path, records: Sequence[int]) -> None:
    (folder / "rows.jsonl").write_text("".join(f'{{"id": {record}}}\n' for record in records))
    CrudeJsonlDatasetFactory.prepare_dataset(folder / "rows.jsonl")


def rows(records: Sequence[int], config: Any) -> Path:
    if len(records) < config.world_size:
        raise ValueError("a rank would have nothing to repeat")
    return data_folder(write_rows, records) / "rows.jsonl"


@energon.stateless  # type: ignore[untyped-decorator]
def cook(sample: Any) -> Any:
    return energon.TextSample(**energon.basic_sample_keys(sample), text=str(sample["json"]["id"]))


class Records(energon.DefaultTaskEncoder):
    cookers = [energon.Cooker(cook)]

    @energon.stateless  # type: ignore[untyped-decorator]
    def encode_batch(self, batch: Any) -> Any:
        return {"id": [int(text) for text in batch.text]}


def subject(records):
    config = energon.WorkerConfig(rank=0, world_size=1, num_workers=0)
    ds = energon.get_train_dataset(
        rows(records, config), worker_config=config, task_encoder=Records(), repeat=False,
        batch_size=1, shuffle_buffer_size=3,
        max_samples_per_sequence=None,
    )
    ds = energon.get_savable_loader(
        ds, gc_collect_every_n_steps=0, watchdog_timeout_seconds=None
    )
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
loader = subject(records=list(records))
iterator = iter(loader)
take(iterator, 3)
state = loader.save_state_rank()
state_2 = copy.deepcopy(state)
expected = take(iterator, 105)

seed_globals(1009)
loader_2 = subject(records=list(records))
loader_2.restore_state_rank(state_2)
iterator = iter(loader_2)
got = take(iterator, 106)
compare(expected, got)
