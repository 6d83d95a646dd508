"""Real sources of batches `(x, y)`. Row `i`, counted from 1, is `x = [i]` and `y = [i + 0.5]`.

Nothing here uses feedcheck, so a standalone script can hold these functions as they are.
"""

from collections.abc import Iterator
from typing import Any


def arrays(rows: int) -> tuple[Any, Any]:
    import numpy as np

    x = np.arange(1, rows + 1, dtype="float32")[:, None]
    return x, x + 0.5


def generator(rows: int, batch: int) -> Iterator[tuple[Any, Any]]:
    x, y = arrays(rows)
    for start in range(0, rows, batch):
        yield x[start : start + batch], y[start : start + batch]


def py_dataset(rows: int, batch: int, workers: int = 0) -> Any:
    import keras

    batches = list(generator(rows, batch))

    class Batches(keras.utils.PyDataset):  # type: ignore[misc]
        def __len__(self) -> int:
            return len(batches)

        def __getitem__(self, index: int) -> Any:
            return batches[index]

    return Batches(workers=max(workers, 1))


def tf_data(rows: int, batch: int, drop: bool = False, sized: bool = True) -> Any:
    import tensorflow as tf

    # Freeing an unfinished distributed iterator can wait minutes for the tuner's thread to wake.
    options = tf.data.Options()
    options.autotune.enabled = False
    ds = tf.data.Dataset.from_tensor_slices(arrays(rows)).with_options(options)
    return (ds if sized else ds.filter(lambda x, y: True)).batch(batch, drop_remainder=drop)


def distributed(strategy: Any, **dataset: Any) -> Any:
    return strategy.experimental_distribute_dataset(tf_data(**dataset))


def from_function(strategy: Any, **dataset: Any) -> Any:
    return strategy.distribute_datasets_from_function(lambda _: tf_data(**dataset))


def torch_map(rows: int, batch: int, drop: bool = False, workers: int = 0) -> Any:
    from torch.utils.data import DataLoader

    pairs = list(zip(*arrays(rows), strict=True))
    return DataLoader(pairs, batch_size=batch, drop_last=drop, num_workers=workers)


def torch_iterable(
    rows: int, batch: int, drop: bool = False, sized: bool = True, workers: int = 0
) -> Any:
    from torch.utils.data import DataLoader, IterableDataset, get_worker_info

    class Rows(IterableDataset):  # type: ignore[misc]
        def __iter__(self) -> Iterator[Any]:
            pairs, worker = list(zip(*arrays(rows), strict=True)), get_worker_info()
            return iter(pairs[worker.id :: worker.num_workers] if worker else pairs)

    class SizedRows(Rows):
        def __len__(self) -> int:
            return rows

    dataset = SizedRows() if sized else Rows()
    # Only a fork can pass a local class on, and from Python 3.14 that is not the default.
    how = {"num_workers": workers, "multiprocessing_context": "fork"} if workers else {}
    return DataLoader(dataset, batch_size=batch, drop_last=drop, **how)


def grain_dataset(rows: int, batch: int, drop: bool = False, sized: bool = True) -> Any:
    import grain

    ds = grain.MapDataset.source(list(zip(*arrays(rows), strict=True)))
    return (ds if sized else ds.to_iter_dataset()).batch(batch, drop_remainder=drop)


def grain_loader(rows: int, batch: int, drop: bool = False) -> Any:
    import grain

    return grain.DataLoader(
        data_source=list(zip(*arrays(rows), strict=True)),
        sampler=grain.samplers.IndexSampler(rows, grain.sharding.NoSharding(), num_epochs=1),
        operations=[grain.transforms.Batch(batch, drop_remainder=drop)],
    )
