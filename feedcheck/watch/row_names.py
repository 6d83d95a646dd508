"""Names the rows of a batch by their content, and by their dataset index if a loader has one."""

import hashlib
import sys
import weakref
from collections import Counter
from typing import Any, NamedTuple

from feedcheck.watch.listener import Arrays, Batch, Fetch

_VALUES_SHOWN = 4


class Name(NamedTuple):
    # This is a digest of the row, or the row itself if it is a single integer.
    content: int | str
    # These are the row's first values, to show in a failure.
    preview: str
    in_dataset: int | None = None
    sampled: int | None = None


class Namer:
    """Names a batch's rows, and counts a row once even if several backward passes use it."""

    def __init__(self) -> None:
        self._used: weakref.WeakKeyDictionary[Fetch, set[int]] = weakref.WeakKeyDictionary()

    def forget(self) -> None:
        """Allow the same rows to count again, because their gradient was cleared."""
        self._used.clear()

    def names(self, batch: Batch) -> list[Name]:
        if not batch.fetches:
            return [name for inputs in batch.inputs for name in _contents(inputs)]
        # A job may keep its batches in a list, and come back to them in the next epoch.
        self._used = weakref.WeakKeyDictionary({f: self._used.get(f, set()) for f in batch.fetches})
        found = []
        for fetch in batch.fetches:
            names = _fetched(fetch)
            places = _part_given(fetch, batch.inputs, len(names)) or range(len(names))
            found += [names[place] for place in places if place not in self._used[fetch]]
            self._used[fetch].update(places)
        return found


def sliced_names(batch: Batch) -> list[Name]:
    """Name the rows as they were cut out of the job's data, before any augmentation."""
    return [name for each in batch.slices for name in _contents(each.arrays)]


def _fetched(fetch: Fetch) -> list[Name]:
    names = _contents(fetch.arrays)
    if fetch.indices is None or fetch.sampled is None:
        return names
    # A collator may pack the records into fewer rows, or put the batch in another dimension.
    if len(names) != len(fetch.indices):
        names = [Name("", "")] * len(fetch.indices)
    indexed = zip(names, fetch.indices, fetch.sampled, strict=True)
    return [name._replace(in_dataset=index, sampled=sampled) for name, index, sampled in indexed]


def _part_given(fetch: Fetch, inputs: list[Arrays], size: int) -> list[int]:
    """Return the positions of the rows that the model got, or none if it got the whole batch."""
    given = [next(iter(each.values())) for each in inputs]
    if sum(map(len, given)) >= size:
        return []
    wanted = [row.tobytes() for each in given for row in _numpy(each)]
    for array in (each for each in fetch.arrays.values() if len(each) == size):
        rows = [row.tobytes() for row in _numpy(array)]
        # Equal rows cannot be told apart, so a batch that has some is counted whole.
        if len({*rows}) == size and {*wanted} <= {*rows}:
            return [*map(rows.index, wanted)]
    return []


def _contents(arrays: Arrays) -> list[Name]:
    if not arrays:
        return []
    size = Counter(map(len, arrays.values())).most_common(1)[0][0]
    columns = {name: _numpy(each) for name, each in arrays.items() if len(each) == size}
    mask = next((each for name, each in columns.items() if name.endswith("attention_mask")), None)
    names = []
    for place in range(size):
        kept = None if mask is None else mask[place]
        parts = [_unpadded(each[place], kept) for each in columns.values()]
        shown = [f"{each:.3g}" if isinstance(each, float) else str(each) for each in _first(parts)]
        if len(parts) == 1 and parts[0].size == 1 and parts[0].dtype.kind in "iu":
            names.append(Name(parts[0].item(), shown[0]))
        else:
            digest = hashlib.blake2b(b"|".join(each.tobytes() for each in parts), digest_size=8)
            names.append(Name(digest.hexdigest(), " ".join(shown)))
    return names


def _first(parts: list[Any]) -> Any:
    return parts[0].reshape(-1)[:_VALUES_SHOWN].tolist()


def _unpadded(row: Any, mask: Any) -> Any:
    """Strip a row of its padding, whose length depends on the other rows of its batch."""
    if row.ndim != 1 or row.size < 2:
        return row
    if mask is not None and mask.shape == row.shape:
        return row[mask != 0]
    if row.dtype.kind not in "iu":
        return row
    tokens = ((row != 0) & (row != -100)).nonzero()[0]
    return row[: tokens[-1] + 1 if len(tokens) else 0]


def _numpy(array: Any) -> Any:
    import numpy as np

    torch = sys.modules.get("torch")
    if not (torch and isinstance(array, torch.Tensor)):
        return np.asarray(array)
    if hasattr(array, "to_local"):
        array = array.to_local()
    # Without the copy, NumPy would stop the job from resizing its own buffer.
    array = array.detach().to_dense().to("cpu", copy=True)
    return (array.float() if array.dtype == torch.bfloat16 else array).numpy()
