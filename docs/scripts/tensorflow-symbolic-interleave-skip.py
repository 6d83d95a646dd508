"""A state saved at any cut and loaded into a fresh pipeline yields exactly the rest.

Exits with 1 while that does not hold.
"""

import collections.abc
import copy
import itertools
import numpy
import pprint
import random
import sys
import tempfile
import tensorflow as tf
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


Dataset = tf.data.Dataset


def first_id(element: Any) -> Any:
    return tf.reshape(element, [-1])[0]


def uneven_row(element: Any) -> Any:
    """From one to three tokens."""
    return tf.fill([1 + first_id(element) % 3], first_id(element))


def tokens(element: Any) -> Any:
    return Dataset.from_tensor_slices(uneven_row(element))


def symbolic() -> Any:
    options = tf.data.Options()
    options.experimental_symbolic_checkpoint = True
    return options


def subject(records):
    ds = Dataset.from_tensor_slices(tf.constant(records, tf.int64))
    ds = ds.interleave(tokens, 2, block_length=1)
    ds = ds.skip(3)
    ds = ds.with_options(symbolic())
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


records = [0, 1, 2]

seed_globals(0)
loader = subject(records=list(records))
iterator = iter(loader)
take(iterator, 1)
state = write_checkpoint(iterator)
state_2 = copy.deepcopy(state)
expected = take(iterator, 105)

seed_globals(1009)
loader_2 = subject(records=list(records))
iterator = iter(loader_2)
read_checkpoint(iterator, state_2)
got = take(iterator, 107)
compare(expected, got)
