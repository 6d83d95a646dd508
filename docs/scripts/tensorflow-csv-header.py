"""A state saved at any cut and loaded into a fresh pipeline yields exactly the rest.

Exits with 1 while that does not hold.
"""

import atexit
import collections.abc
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
import tensorflow as tf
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


def write_checkpoint(iterator: Any) -> dict[str, bytes]:
    """The files of a `tf.train.Checkpoint`."""
    import tensorflow as tf

    with tempfile.TemporaryDirectory() as folder:
        tf.train.Checkpoint(iterator=iterator).write(f"{folder}/state")
        return {file.name: file.read_bytes() for file in Path(folder).iterdir()}


def read_checkpoint(iterator: Any, files: dict[str, bytes]) -> None:
    import tensorflow as tf

    with tempfile.TemporaryDirectory() as folder:
        for name, content in files.items():
            Path(folder, name).write_bytes(content)
        tf.train.Checkpoint(iterator=iterator).read(f"{folder}/state").assert_consumed()


def lines(path: Path, records: Sequence[object]) -> None:
    path.write_text("".join(f"{record}\n" for record in records))


def csv(path: Path, records: Sequence[int]) -> None:
    lines(path, ["id", *records])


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


Writer = Callable[[Path, Sequence[int]], Any]


def files(write: Writer, records: Sequence[int], count: int) -> list[str]:
    """The records, dealt out over `count` files."""
    if len(records) < count:
        raise ValueError("a file would be empty")
    return sorted(map(str, data_folder(write_parts, write, records, count).iterdir()))


def write_parts(folder: Path, write: Writer, records: Sequence[int], count: int) -> None:
    for index in range(count):
        write(folder / f"part-{index}", tuple(records[index::count]))


def first_id(element: Any) -> Any:
    return tf.reshape(element, [-1])[0]


def subject(records):
    paths = files(csv if True else lines, records, 1)
    ds = tf.data.experimental.CsvDataset(paths, [tf.int64], header=True).map(first_id)
    return ds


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


records = [1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12]

seed_globals(0)
loader = subject(records=list(records))
iterator = iter(loader)
take(iterator, 1)
state = write_checkpoint(iterator)
state_2 = copy.deepcopy(state)
expected = take(iterator, 123)

seed_globals(1009)
loader_2 = subject(records=list(records))
iterator = iter(loader_2)
read_checkpoint(iterator, state_2)
got = take(iterator, 134)
compare(expected, got)
