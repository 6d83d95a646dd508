"""Arrays of numpy, torch, JAX and TensorFlow. A library that is not loaded has made none."""

import functools
import hashlib
import sys
from typing import Any, NamedTuple


class Array(NamedTuple):
    library: str
    dtype: str
    shape: tuple[int, ...]
    # The numpy type of `data`; empty if `data` is only a digest.
    storage: str
    data: bytes

    def numbers(self) -> Any:
        """The values as a numpy array, or None if only their digest was kept."""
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


_KINDS = (
    "numpy.ma.MaskedArray",
    "numpy.ndarray",
    "numpy.generic",
    "torch.Tensor",
    "jax.Array",
    "tensorflow.Tensor",
    "tensorflow.RaggedTensor",
    "tensorflow.SparseTensor",
)
_kind_by_type: dict[type, str] = {}


def _kind(value: Any) -> str:
    """Which of `_KINDS` a value is, or nothing."""
    if type(value) not in _kind_by_type:
        classes = {
            kind: getattr(sys.modules.get(kind.rpartition(".")[0]), kind.rpartition(".")[2], ())
            for kind in _KINDS
        }
        _kind_by_type[type(value)] = next((k for k in _KINDS if isinstance(value, classes[k])), "")
    return _kind_by_type[type(value)]


@functools.cache
def _dtype_name(dtype: Any) -> str:
    """Cached, since numpy works it out anew each time."""
    return str(dtype.name)


def as_parts(value: Any) -> tuple[str, list[Any]] | None:
    """A label and the parts of an array that is not a block of numbers; else None."""
    name, kind = type(value).__name__, _kind(value)
    if kind == "numpy.ma.MaskedArray":
        return name, [value.filled(), sys.modules["numpy.ma"].getmaskarray(value)]
    if kind.startswith("numpy"):
        opaque = value.dtype.kind in "OSUT" or value.dtype.names
        return ("array", [value.tolist()]) if opaque else None
    if kind == "torch.Tensor":
        return ("nested", list(value.unbind())) if value.is_nested else None
    if kind == "tensorflow.RaggedTensor":
        return name, [value.values, value.row_splits]
    if kind == "tensorflow.SparseTensor":
        return name, [value.indices, value.values, value.dense_shape]
    if kind == "tensorflow.Tensor":
        return ("strings", [value.numpy()]) if value.dtype.name == "string" else None
    if "tensorflow" in sys.modules and name == "PerReplica":
        return name, list(value.values)
    return None


def to_numpy(value: Any) -> tuple[str, str, Any] | None:
    """The library, the dtype's name and the values of an array; None for anything else."""
    kind = _kind(value)
    if kind.startswith("numpy"):
        return "numpy", _dtype_name(value.dtype), sys.modules["numpy"].asarray(value)
    if kind == "torch.Tensor":
        dense = value.detach().cpu().to_dense().resolve_conj().resolve_neg()
        dense = dense.dequantize() if dense.is_quantized else dense
        # numpy has no bfloat16 or float8, and float32 holds all of their values.
        dense = dense.float() if dense.is_floating_point() and dense.element_size() < 4 else dense
        return "torch", str(value.dtype).removeprefix("torch."), dense.numpy()
    if kind == "tensorflow.Tensor":
        return "tensorflow", value.dtype.name, sys.modules["numpy"].asarray(value.numpy())
    if kind == "jax.Array":
        jax = sys.modules["jax"]
        is_key = jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key)
        data = jax.random.key_data(value) if is_key else value
        return "jax", str(value.dtype), sys.modules["numpy"].asarray(data)
    return None


def frozen_array(value: Any, whole_up_to: float) -> Array | None:
    found = to_numpy(value)
    if found is None:
        return None
    library, dtype, numbers = found
    if numbers.dtype.kind not in "biumM":
        if numbers.dtype.type.__module__ != "numpy":  # bfloat16 and its kin
            numbers = numbers.astype("float32")
        # NaN has many spellings in bytes.
        if numbers.dtype.kind in "fc" and (nan := numbers != numbers).any():
            numbers = numbers.copy()
            numbers[nan] = float("nan")
    data = numbers.tobytes()
    if len(data) > whole_up_to:
        return Array(library, dtype, numbers.shape, "", hashlib.sha256(data).digest())
    return Array(library, dtype, numbers.shape, numbers.dtype.str, data)
