"""Restore, take one element or more, save and restore again: nothing is lost or repeated.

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


def joined(*elements):
    return tf.concat([tf.reshape(element, [-1]) for element in elements], axis=0)


def symbolic():
    options = tf.data.Options()
    options.experimental_symbolic_checkpoint = True
    return options


def subject(records):
    ds = Dataset.from_tensor_slices(tf.constant(records, tf.int64))
    ds = Dataset.choose_from_datasets([ds, ds.skip(1)], Dataset.range(2).repeat(4), False)
    ds = Dataset.zip(ds, ds.skip(1)).map(joined)
    return ds.with_options(symbolic())


def seed_globals(seed):
    random.seed(seed)
    numpy.random.seed(seed % 2**32)


def take(iterator, count):
    return [element.numpy().tolist() for element in itertools.islice(iterator, count)]


def compare(expected, got):
    if expected != got:
        sys.exit(f"expected {expected}\ngot      {got}")


records = [1, 2, 3]

seed_globals(0)
loader = subject(records=list(records))
iterator = iter(loader)
take(iterator, 1)
state = write_checkpoint(iterator)
state_2 = copy.deepcopy(state)
expected = take(iterator, 108)

seed_globals(1009)
loader_2 = subject(records=list(records))
iterator = iter(loader_2)
read_checkpoint(iterator, state_2)
got = take(iterator, 1)
state_3 = write_checkpoint(iterator)
state_4 = copy.deepcopy(state_3)

seed_globals(2018)
loader_3 = subject(records=list(records))
iterator = iter(loader_3)
read_checkpoint(iterator, state_4)
got_2 = take(iterator, 109)
compare(expected, got + got_2)
