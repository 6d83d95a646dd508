"""Dataset detectors that never import a framework.

An object of a framework can exist only after that framework has been imported. So the answer is
False if the framework is not in `sys.modules`, and otherwise `isinstance` decides. Matching class
names would miss classes that are added later, and accept unrelated classes of the same name.
"""

import sys


def is_tensorflow_dataset(candidate: object) -> bool:
    """Return whether the object is a tf.data dataset, plain or distributed in either way."""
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
