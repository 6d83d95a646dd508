"""Turns an update's inputs and gradient into plain data, which two runs can be compared by."""

import hashlib
from collections.abc import Sequence
from typing import Any

import torch

from feedcheck.watch.listener import Arrays

# A larger gradient is folded into this many sums. Each value gets a fixed random sign first, which
# keeps the lengths of gradients, and the angles between them, to within about 2%.
_SUMS = 4096
# Preprocessing a larger batch may round the last bits of a float in another way.
_NOISY_BITS = 12


def gradient_of(parameters: Sequence[Any]) -> list[float]:
    """Return the whole gradient, folded. Every rank must call this, in case it is sharded."""
    total = sum(each.numel() for each in parameters)
    sums, start = torch.zeros(min(total, _SUMS), dtype=torch.float64, device="cpu"), 0
    for number, parameter in enumerate(parameters):
        if (gradient := parameter.grad) is not None:
            if hasattr(gradient, "full_tensor"):
                gradient = gradient.full_tensor()
            values = gradient.detach().to_dense().to("cpu").reshape(-1).real.double()
            generator = torch.Generator().manual_seed(number)
            signs = torch.randint(2, values.shape, generator=generator, device="cpu") * 2 - 1
            places = torch.arange(start, start + len(values), device="cpu") % len(sums)
            sums.index_add_(0, places, values * signs)
        start += parameter.numel()
    folded: list[float] = sums.tolist()
    return folded


def rows_of(arrays: Arrays) -> dict[str, Any]:
    """Return the rows of a model's main input, and their shape before padding was taken off.

    A row of tokens is a list of those tokens. Any other row is a list of one digest.
    """
    name = next((each for each in arrays if each.endswith(".input_ids")), next(iter(arrays)))
    array = arrays[name].detach().to_dense().to("cpu")
    shape = [*array.shape[1:]]
    if array.is_floating_point() or array.is_complex() or array.ndim > 2:
        return {"rows": [[_digest(row)] for row in array], "shape": shape}
    mask = arrays.get(name.removesuffix("input_ids") + "attention_mask")
    if mask is not None and array.ndim == 2 and mask.shape == array.shape:
        rows = [row[kept != 0].tolist() for row, kept in zip(array, mask.cpu(), strict=True)]
    else:
        rows = array.long().reshape(len(array), -1).tolist()
    return {"rows": rows, "shape": shape}


def _digest(row: Any) -> int:
    bits = row.real.float().reshape(-1).contiguous().view(torch.int32)
    rounded = ((bits + (1 << _NOISY_BITS - 1)) >> _NOISY_BITS).numpy().tobytes()
    # Zeros at the end are padding, whose length depends on the other rows of the batch.
    return int.from_bytes(hashlib.blake2b(rounded.rstrip(b"\0"), digest_size=6).digest())
