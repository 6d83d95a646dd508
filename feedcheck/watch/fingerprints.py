"""Computes short digests of weights, to tell whether two models are exactly equal."""

import hashlib
import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Literal

Precision = Literal["", "bfloat16", "float16"]
# This is a prime, so that neighbouring rows of a matrix do not fall into the same sums.
_SUMS_FOR_EACH_TENSOR = 251


def fingerprint(values: Iterable[Any], precision: Precision = "") -> str:
    """Return one digest of torch tensors, other frameworks' arrays and plain numbers."""
    digest, torch = hashlib.blake2b(digest_size=8), sys.modules.get("torch")
    by_device: dict[Any, list[Any]] = {}
    for value in values:
        if torch and isinstance(value, torch.Tensor):
            for tensor in _plain_tensors(torch, value.detach()):
                by_device.setdefault(tensor.device, []).append(_sums(torch, tensor, precision))
        elif isinstance(value, int | float):
            digest.update(repr(float(value)).encode())
        else:
            digest.update(_array_bytes(value, precision))
    for sums in by_device.values():
        assert torch
        digest.update(repr(torch.cat(sums).tolist()).encode())
    return digest.hexdigest()


def rounded(values: Sequence[Any]) -> list[Iterator[Any]]:
    """Return float32 weights as they would be after a save in bfloat16, and in float16."""
    torch = sys.modules.get("torch")
    if not (torch and any(getattr(each, "dtype", None) is torch.float32 for each in values)):
        return []

    def through(dtype: Any) -> Iterator[Any]:
        return (each.detach().to(dtype).to(each.dtype) for each in values)

    return [through(torch.bfloat16), through(torch.float16)]


def _plain_tensors(torch: Any, tensor: Any) -> Iterator[Any]:
    """Yield the plain tensors inside a sharded or quantized one, without asking other ranks."""
    if not hasattr(tensor, "__tensor_flatten__"):
        yield tensor.to_dense() if tensor.is_sparse else tensor
        return
    for name in tensor.__tensor_flatten__()[0]:
        if isinstance(inner := getattr(tensor, name), torch.Tensor):
            yield from _plain_tensors(torch, inner.detach())


def _sums(torch: Any, tensor: Any, precision: Precision) -> Any:
    """Add up the tensor's bit patterns as integers, on the device that holds the tensor.

    Every element counts, since an update of an embedding moves only a few rows. Integers add up
    to the same in any order, which floats do not.
    """
    if precision and tensor.is_floating_point():
        tensor = tensor.to(getattr(torch, precision))
    integer = {1: torch.int8, 2: torch.int16}.get(tensor.element_size(), torch.int32)
    bits = tensor.contiguous().view(-1).view(integer)
    whole = len(bits) - len(bits) % _SUMS_FOR_EACH_TENSOR
    if whole > _SUMS_FOR_EACH_TENSOR:
        columns = bits[:whole].view(-1, _SUMS_FOR_EACH_TENSOR).sum(0, dtype=integer)
        columns[: len(bits) - whole] += bits[whole:]
        bits = columns
    return bits.int()


def _array_bytes(value: Any, precision: Precision) -> bytes:
    import numpy as np

    array = np.asarray(value)
    # Keras brings ml_dtypes, which gives NumPy the name bfloat16.
    if precision and array.dtype.kind == "f":
        with np.errstate(over="ignore"):
            array = array.astype(precision)
    return bytes(array.tobytes())
