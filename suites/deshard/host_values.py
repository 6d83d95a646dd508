"""Builds the numpy arrays behind every framework's leaves, and reads results back to numpy."""

import sys
from collections import OrderedDict, namedtuple
from collections.abc import Iterator
from typing import Any

import numpy as np

__all__ = ["OrderedDict", "Pair", "as_host", "flatten", "rows"]

Pair = namedtuple("Pair", ["first", "second"])


def rows(shape: tuple[int, ...], dtype: str) -> Any:
    """Return an array whose first row differs from every other row."""
    numbers = np.arange(1, 1 + np.prod(shape, dtype=int)).reshape(shape)
    if dtype == "bool":
        return np.asarray(numbers <= np.prod(shape[1:], dtype=int))
    if dtype == "key":
        import jax

        return jax.random.wrap_key_data(np.stack([numbers, numbers], axis=-1).astype("uint32"))
    if dtype == "bfloat16":
        import ml_dtypes

        return np.asarray(numbers, dtype=ml_dtypes.bfloat16)
    if dtype == "float16":  # The last value is infinite, which spoils any sum over rows.
        return np.where(numbers > max(numbers.size - 1, 1), np.inf, numbers).astype(dtype)
    # A narrower dtype, or a conversion through float32, would change these values.
    offset = {"uint32": 2**31, "int64": 2**40, "float64": 0.1, "float32": 0.1, "complex64": 1j}
    return np.asarray(numbers + offset.get(dtype, 0), dtype=dtype)


def other_rows(shape: tuple[int, ...], dtype: str) -> Any:
    """Return an array like `rows(shape, dtype)`, but with other values."""
    return rows((2, *shape), dtype)[1, ...]


def as_host(value: Any) -> tuple[str, tuple[int, ...], Any]:
    """Return the dtype, shape and values of any library's leaf, which the laws compare."""
    if "key<" in str(getattr(value, "dtype", "")):
        return str(value.dtype), value.shape, as_host(sys.modules["jax"].random.key_data(value))[2]
    if not getattr(value, "is_fully_addressable", True):
        from jax.experimental.multihost_utils import process_allgather

        value = process_allgather(value, tiled=True)
    if hasattr(value, "to_local"):  # A DTensor that is still sharded counts as its local piece.
        value = value.to_local()
    array = np.asarray(value.numpy() if hasattr(value, "numpy") else value)
    return array.dtype.name, array.shape, array.tolist()


def flatten(tree: Any, path: str = "tree") -> Iterator[tuple[str, Any]]:
    """Yield each path in the tree, with its leaf or with the type of its container."""
    if isinstance(tree, dict):
        yield path, type(tree)
        for key in tree if isinstance(tree, OrderedDict) else sorted(tree):
            yield from flatten(tree[key], f"{path}[{key!r}]")
    elif isinstance(tree, list | tuple):
        yield path, type(tree)
        for index, child in enumerate(tree):
            yield from flatten(child, f"{path}[{index}]")
    else:
        yield path, type(None) if tree is None else tree
