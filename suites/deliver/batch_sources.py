"""Builds real sources of batches. Standalone scripts copy these functions.

Row `i`, counted from 1, is `x = [i]` and `y = [i + 0.5]`. If it has a weight, that is `i + 0.25`.
"""

from collections.abc import Iterator
from typing import Any


def arrays(rows: int, weighted: bool = False) -> tuple[Any, ...]:
    import numpy as np

    x = np.arange(1, rows + 1, dtype="float32")[:, None]
    return (x, x + 0.5, x[:, 0] + 0.25) if weighted else (x, x + 0.5)


def records(rows: int, weighted: bool) -> list[tuple[Any, ...]]:
    return list(zip(*arrays(rows, weighted), strict=True))


def generator(rows: int, batch: int, weighted: bool = False) -> Iterator[tuple[Any, ...]]:
    columns = arrays(rows, weighted)
    for start in range(0, rows, batch):
        yield tuple(column[start : start + batch] for column in columns)


def py_dataset(rows: int, batch: int, workers: int = 0, weighted: bool = False) -> Any:
    import keras

    batches = list(generator(rows, batch, weighted))

    class Batches(keras.utils.PyDataset):  # type: ignore[misc]
        def __len__(self) -> int:
            return len(batches)

        def __getitem__(self, index: int) -> Any:
            return batches[index]

    return Batches(workers=max(workers, 1))


def tf_data(
    rows: int, batch: int, drop: bool = False, sized: bool = True, weighted: bool = False
) -> Any:
    import tensorflow as tf

    # With autotuning, freeing an unfinished distributed iterator can block for minutes.
    options = tf.data.Options()
    options.autotune.enabled = False
    ds = tf.data.Dataset.from_tensor_slices(arrays(rows, weighted)).with_options(options)
    return (ds if sized else ds.filter(lambda *row: True)).batch(batch, drop_remainder=drop)


def distributed(strategy: Any, **dataset: Any) -> Any:
    return strategy.experimental_distribute_dataset(tf_data(**dataset))


def from_function(strategy: Any, **dataset: Any) -> Any:
    return strategy.distribute_datasets_from_function(lambda _: tf_data(**dataset))


def torch_map(
    rows: int, batch: int, drop: bool = False, workers: int = 0, weighted: bool = False
) -> Any:
    from torch.utils.data import DataLoader

    return DataLoader(records(rows, weighted), batch, drop_last=drop, num_workers=workers)


def torch_iterable(
    rows: int,
    batch: int,
    drop: bool = False,
    sized: bool = True,
    workers: int = 0,
    weighted: bool = False,
) -> Any:
    from torch.utils.data import DataLoader, IterableDataset, get_worker_info

    class Rows(IterableDataset):  # type: ignore[misc]
        def __iter__(self) -> Iterator[Any]:
            found, worker = records(rows, weighted), get_worker_info()
            return iter(found[worker.id :: worker.num_workers] if worker else found)

    class SizedRows(Rows):
        def __len__(self) -> int:
            return rows

    dataset = SizedRows() if sized else Rows()
    # A local class reaches the workers only by fork, which Python 3.14 no longer uses by default.
    how = {"num_workers": workers, "multiprocessing_context": "fork"} if workers else {}
    return DataLoader(dataset, batch_size=batch, drop_last=drop, **how)


def grain_dataset(
    rows: int, batch: int, drop: bool = False, sized: bool = True, weighted: bool = False
) -> Any:
    import grain

    ds = grain.MapDataset.source(records(rows, weighted))
    return (ds if sized else ds.to_iter_dataset()).batch(batch, drop_remainder=drop)


def grain_loader(rows: int, batch: int, drop: bool = False, weighted: bool = False) -> Any:
    import grain

    return grain.DataLoader(
        data_source=records(rows, weighted),
        sampler=grain.samplers.IndexSampler(rows, grain.sharding.NoSharding(), num_epochs=1),
        operations=[grain.transforms.Batch(batch, drop_remainder=drop)],
    )
