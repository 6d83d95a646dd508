"""Dataset detectors that never import a framework.

An object of a framework can exist only once that framework has been imported, so a framework
that is not in `sys.modules` settles the question. Otherwise `isinstance` against the public
classes does. Matching names instead misses classes that are added later, and accepts strangers.
"""

import sys


def is_tensorflow_dataset(candidate: object) -> bool:
    """True for tf.data datasets, and those distributed from a dataset or from a function."""
    tf = sys.modules.get("tensorflow")
    return tf is not None and isinstance(
        candidate, tf.data.Dataset | tf.distribute.DistributedDataset
    )


def is_torch_loader(candidate: object) -> bool:
    data = sys.modules.get("torch.utils.data")
    return data is not None and isinstance(candidate, data.DataLoader)


def is_grain_dataset(candidate: object) -> bool:
    grain = sys.modules.get("grain.python") or sys.modules.get("grain")
    return grain is not None and isinstance(
        candidate, grain.MapDataset | grain.IterDataset | grain.DataLoader
    )
