"""len(), asked after set_epoch, is the number of elements in that pass.

Exits with 1 while that does not hold.
"""

import collections.abc
import itertools
import numpy
import random
import sys
import torch
from accelerate.data_loader import prepare_data_loader
from torch.utils.data import DataLoader
from typing import Any


def seed_globals(seed: int) -> None:
    random.seed(seed)
    if "numpy" in sys.modules:
        sys.modules["numpy"].random.seed(seed % 2**32)
    if "torch" in sys.modules:
        sys.modules["torch"].default_generator.manual_seed(seed)
    if cuda := cuda_in_use():
        cuda.manual_seed_all(seed)


def cuda_in_use() -> Any:
    """`torch.cuda` once something has started it, which we must not."""
    cuda = sys.modules.get("torch.cuda")
    return cuda if cuda and cuda.is_initialized() else None


def subject(records):
    ds = prepare_data_loader(
        DataLoader(records, 2), num_processes=2, process_index=1,
        split_batches=True, even_batches=False,
    )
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


records = [0, 1, 2]

seed_globals(0)
loader = subject(records=list(records))
loader.set_epoch(0)
claimed = len(loader)
loader.set_epoch(0)
iterator = iter(loader)
epoch_0 = take(iterator, 1012)
if claimed != len(epoch_0):
    sys.exit(f"len() is {claimed}")
loader.set_epoch(1)
claimed_2 = len(loader)
loader.set_epoch(1)
iterator = iter(loader)
epoch_1 = take(iterator, 1012)
if claimed_2 != len(epoch_1):
    sys.exit(f"len() is {claimed_2}")
loader.set_epoch(2)
claimed_3 = len(loader)
loader.set_epoch(2)
iterator = iter(loader)
epoch_2 = take(iterator, 1012)
if claimed_3 != len(epoch_2):
    sys.exit(f"len() is {claimed_3}")
