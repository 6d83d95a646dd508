"""Reads the arrays and tables of numpy, torch, JAX, TensorFlow, SciPy, Arrow and pandas.

No library is imported here. A loader can yield a library's array only after importing it.
"""

import functools
import hashlib
import struct
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

_FEW_IDS = 64
_INT64 = "<i8" if sys.byteorder == "little" else ">i8"


class Array(NamedTuple):
    """An immutable, hashable copy of a dense array from any library."""

    library: str
    dtype: str
    shape: tuple[int, ...]
    # This is the numpy dtype of `data`. It is empty if `data` is only a digest.
    storage: str
    data: bytes

    def numbers(self) -> Any:
        """Return the values as a numpy array, or None if only their digest was kept."""
        if not self.storage:
            return None
        return sys.modules["numpy"].frombuffer(self.data, self.storage).reshape(self.shape)

    def integers(self) -> list[int]:
        numbers = self.numbers()
        return (
            numbers.ravel().tolist() if numbers is not None and numbers.dtype.kind in "iu" else []
        )

    def show(self) -> str:
        numbers = self.numbers()
        if numbers is not None and numbers.size <= 12:
            return str(numbers.tolist())
        return f"<{self.dtype}{list(self.shape)} #{hashlib.sha256(self.data).hexdigest()[:4]}>"


# Each `*_parts` function splits a sparse, ragged, masked or tabular value into plain parts. It
# returns None for a dense array of numbers. Standalone scripts copy these functions.


def numpy_parts(value: Any) -> Any:
    if hasattr(value, "mask") and hasattr(value, "filled"):
        return [value.filled(), sys.modules["numpy.ma"].getmaskarray(value)]
    return [value.tolist()] if value.dtype.kind in "OSUT" or value.dtype.names else None


def torch_parts(value: Any) -> Any:
    if value.is_nested:
        return list(value.unbind())
    if "sparse" not in str(value.layout):
        return None
    entries = value.detach().to_sparse_coo().coalesce()
    return {"shape": str(value.shape), "indices": entries.indices(), "values": entries.values()}


def tensorflow_parts(value: Any) -> Any:
    if hasattr(value, "row_splits"):
        return [value.values, value.row_splits]
    if hasattr(value, "dense_shape"):
        return [value.indices, value.values, value.dense_shape]
    if type(value).__name__ == "PerReplica":
        return list(value.values)
    return [value.numpy()] if value.dtype.name == "string" else None


def scipy_parts(value: Any) -> Any:
    entries = value.tocoo(copy=True)
    entries.sum_duplicates()
    places = [entries.row.tolist(), entries.col.tolist()]
    return {"shape": str(value.shape), "indices": places, "values": entries.data}


def arrow_parts(value: Any) -> Any:
    """Return the values, because a pickled Arrow slice includes all of its parent's buffers."""
    if hasattr(value, "to_pydict"):
        return {"(types)": [str(each) for each in value.schema.types], **value.to_pydict()}
    values = value.to_pylist() if hasattr(value, "to_pylist") else value.as_py()
    return {"(type)": str(value.type), "values": values}


def pandas_parts(value: Any) -> Any:
    columns = value.items() if value.ndim == 2 else [(value.name, value)]
    parts = {"(index)": [str(label) for label in value.index], "(types)": []}
    for name, column in columns:
        parts["(types)"].append(str(column.dtype))
        parts[name if name not in parts else f"{name} {len(parts)}"] = column.tolist()
    return parts


# This maps each known class to the function that splits its instances, if any need splitting.
KINDS: dict[str, Callable[[Any], Any] | None] = {
    "numpy.ndarray": numpy_parts,
    "numpy.generic": numpy_parts,
    "torch.Tensor": torch_parts,
    "jax.Array": None,
    "tensorflow.Tensor": tensorflow_parts,
    "tensorflow.RaggedTensor": tensorflow_parts,
    "tensorflow.SparseTensor": tensorflow_parts,
    "tensorflow.python.distribute.values.PerReplica": tensorflow_parts,
    "scipy.sparse.sparray": scipy_parts,
    "scipy.sparse.spmatrix": scipy_parts,
    **dict.fromkeys(("pyarrow.Table", "pyarrow.RecordBatch", "pyarrow.Scalar"), arrow_parts),
    **dict.fromkeys(("pyarrow.Array", "pyarrow.ChunkedArray"), arrow_parts),
    **dict.fromkeys(("pandas.DataFrame", "pandas.Series"), pandas_parts),
}


@functools.cache
def kind_of(cls: type) -> str:
    """Return the key of `KINDS` that `cls` is a subclass of, or "" if there is none."""
    for kind in KINDS:
        module, _, name = kind.rpartition(".")
        found = getattr(sys.modules.get(module), name, None)
        if isinstance(found, type) and issubclass(cls, found):
            return kind
    return ""


@functools.cache
def _dtype_name(dtype: Any) -> str:
    """Return the dtype's name, which is cached because numpy computes it on every access."""
    return str(dtype.name)


@functools.cache
def _storage(dtype: Any) -> str:
    return str(dtype.str)


@functools.cache
def _integer_type(dtype: Any) -> tuple[str, str] | None:
    return (_dtype_name(dtype), _storage(dtype)) if dtype.kind in "iu" else None


def to_numpy(value: Any) -> tuple[str, str, Any] | None:
    """Return an array's library, dtype name and numpy values, or None if it is not an array."""
    kind = kind_of(value.__class__)
    if kind.startswith("numpy"):
        return "numpy", _dtype_name(value.dtype), sys.modules["numpy"].asarray(value)
    if kind == "torch.Tensor":
        dense = value.detach().cpu().to_dense().resolve_conj().resolve_neg()
        dense = dense.dequantize() if dense.is_quantized else dense
        # numpy has no bfloat16 or float8, and float32 holds all of their values.
        is_narrow = dense.is_floating_point() and dense.element_size() < 4
        # The tensor is cloned, because calling `numpy()` stops a tensor from ever being resized.
        dense = dense.float() if is_narrow else dense.clone()
        return "torch", str(value.dtype).removeprefix("torch."), dense.numpy()
    if kind == "tensorflow.Tensor":
        return "tensorflow", value.dtype.name, sys.modules["numpy"].asarray(value.numpy())
    if kind == "jax.Array":
        jax = sys.modules["jax"]
        is_key = jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key)
        data = jax.random.key_data(value) if is_key else value
        return "jax", str(value.dtype), sys.modules["numpy"].asarray(data)
    return None


def plain_array(value: Any, library: str, whole_up_to: float) -> Array | None:
    """Copy a dense CPU array of numbers by a fast path. Return None for any other array."""
    try:
        if library == "numpy":
            numbers = value
        elif value.dtype is sys.modules["torch"].int64 and (array := _few_ids(value)):
            return array
        elif value.is_neg():  # DLPack cannot represent a lazily negated tensor.
            return None
        else:  # Unlike `numpy()`, DLPack leaves the loader free to resize its buffer.
            numbers = sys.modules["numpy"].from_dlpack(value)
    except (BufferError, TypeError, RuntimeError):
        return None
    if (names := _integer_type(numbers.dtype)) and numbers.nbytes <= whole_up_to:
        return tuple.__new__(Array, (library, names[0], numbers.shape, names[1], numbers.tobytes()))
    if numbers.dtype.kind not in "biuf" or (numbers.itemsize < 4 and numbers.dtype.kind == "f"):
        return None
    return _frozen(library, _dtype_name(numbers.dtype), numbers, whole_up_to)


def _few_ids(tensor: Any) -> Array | None:
    """Copy a short 1-D int64 tensor through a list, which is faster than through numpy."""
    if len(shape := tuple(tensor.shape)) != 1 or shape[0] > _FEW_IDS:
        return None
    data = struct.pack(f"{shape[0]}q", *tensor.tolist())
    return tuple.__new__(Array, ("torch", "int64", shape, _INT64, data))


def frozen_array(value: Any, whole_up_to: float) -> Array | None:
    found = to_numpy(value)
    return _frozen(*found, whole_up_to) if found else None


def _frozen(library: str, dtype: str, numbers: Any, whole_up_to: float) -> Array:
    if numbers.dtype.kind not in "biumM":
        if numbers.dtype.type.__module__ != "numpy":  # Types such as bfloat16 are not numpy's.
            numbers = numbers.astype("float32")
        # NaN has many bit patterns, which must all compare as equal.
        if numbers.dtype.kind in "fc" and (nan := numbers != numbers).any():
            numbers = numbers.copy()
            numbers[nan] = float("nan")
    if numbers.nbytes > whole_up_to:
        data = numbers.ravel().view("u1")  # A contiguous array is not copied.
        return Array(library, dtype, numbers.shape, "", hashlib.sha256(data).digest())
    fields = library, dtype, numbers.shape, _storage(numbers.dtype), numbers.tobytes()
    return tuple.__new__(Array, fields)
