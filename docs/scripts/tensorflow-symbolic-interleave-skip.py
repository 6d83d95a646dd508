"""A state saved at any cut and loaded into a fresh pipeline yields exactly the rest.

This script exits with 1 as long as that is not true.
"""

import copy
import itertools
import numpy
import random
import sys
import tempfile
import tensorflow as tf
from pathlib import Path


def write_checkpoint(iterator):
    """Save a tf.data iterator with `tf.train.Checkpoint`, and return the files by name."""
    import tensorflow as tf

    with tempfile.TemporaryDirectory() as folder:
        tf.train.Checkpoint(iterator=iterator).write(f"{folder}/state")
        return {file.name: file.read_bytes() for file in Path(folder).iterdir()}


def read_checkpoint(iterator, files):
    import tensorflow as tf

    with tempfile.TemporaryDirectory() as folder:
        for name, content in files.items():
            Path(folder, name).write_bytes(content)
        tf.train.Checkpoint(iterator=iterator).read(f"{folder}/state").assert_consumed()


Dataset = tf.data.Dataset


def first_id(element):
    return tf.reshape(element, [-1])[0]


def uneven_row(element):
    """Return a row of one to three tokens."""
    return tf.fill([1 + first_id(element) % 3], first_id(element))


def tokens(element):
    return Dataset.from_tensor_slices(uneven_row(element))


def symbolic():
    options = tf.data.Options()
    options.experimental_symbolic_checkpoint = True
    return options


def subject(records):
    ds = Dataset.from_tensor_slices(tf.constant(records, tf.int64))
    ds = ds.interleave(tokens, 2, block_length=1)
    ds = ds.skip(3)
    return ds.with_options(symbolic())


def seed_globals(seed):
    random.seed(seed)
    numpy.random.seed(seed % 2**32)


def take(iterator, count):
    return [element.numpy().tolist() for element in itertools.islice(iterator, count)]


def compare(expected, got):
    if expected != got:
        sys.exit(f"expected {expected}\ngot      {got}")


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
