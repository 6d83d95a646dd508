"""A state saved at any cut and loaded into a fresh pipeline yields exactly the rest.

This script exits with 1 as long as that is not true.
"""

import copy
import itertools
import numpy
import pathlib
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


def lines(path, records):
    path.write_text("".join(f"{record}\n" for record in records))


def csv(path, records):
    lines(path, ["id", *records])


TEMPORARY = tempfile.TemporaryDirectory()


def data_folder(write, *arguments):
    folder = pathlib.Path(TEMPORARY.name, f"data{hash(repr([write, arguments]))}")
    if not folder.exists():
        folder.mkdir()
        write(folder, *arguments)
    return folder


def files(write, records, count):
    """Deal the records out over `count` files, and return the paths."""
    return sorted(map(str, data_folder(write_parts, write, records, count).iterdir()))


def write_parts(folder, write, records, count):
    for index in range(count):
        write(folder / f"part-{index}", tuple(records[index::count]))


def first_id(element):
    return tf.reshape(element, [-1])[0]


def subject(records):
    paths = files(csv if True else lines, records, 1)
    return tf.data.experimental.CsvDataset(paths, [tf.int64], header=True).map(first_id)


def seed_globals(seed):
    random.seed(seed)
    numpy.random.seed(seed % 2**32)


def take(iterator, count):
    return [element.numpy().tolist() for element in itertools.islice(iterator, count)]


def compare(expected, got):
    if expected != got:
        sys.exit(f"expected {expected}\ngot      {got}")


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
