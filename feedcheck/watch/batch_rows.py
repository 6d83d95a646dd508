"""Turns a watched batch into a row of the log, without waiting for the GPU that holds it.

Tokens are named by their content, which stays right when a job slices or shards its dataset.
Other data is often augmented, so it is named by its dataset indices where a loader tells them.
"""

import sys
from dataclasses import dataclass, field
from typing import Any, Literal

from feedcheck.training_log.ranks import rank_and_size
from feedcheck.training_log.rows import Row
from feedcheck.training_log.tokens import hash_rows
from feedcheck.watch.listener import Arrays, Batch, Fetch

# A vector of at least this many integers is one packed row, and not a batch of labels or ids.
_PACKED_TOKENS = 1024
# About this many values are hashed from each record that does not consist of tokens.
_VALUES_HASHED = 256


@dataclass
class PendingRow:
    ids: list[int] = field(default_factory=list)
    # These rows of integers are in CPU memory once the CUDA event `copied` has been reached.
    arrays: list[Any] = field(default_factory=list)
    are_tokens: bool = False
    copied: Any = None

    def is_ready(self) -> bool:
        return self.copied is None or bool(self.copied.query())

    def row(self) -> Row:
        if not self.arrays:
            return {"ids": self.ids}
        if self.copied is not None:
            self.copied.synchronize()
        parts = [*map(hash_rows, self.arrays)]
        return {
            "ids": [id for part in parts for id in part.ids],
            "windows": [each for part in parts for each in part.windows if self.are_tokens],
            "every": max(part.every for part in parts),
        }


class BatchRows:
    """Names a process's records by tokens, indices or content, whichever suits its first batch."""

    def __init__(self) -> None:
        self.kind: Literal["", "tokens", "indices", "content"] = ""
        self._last: list[Fetch] = []
        # This is the size of the dataset, or 0 if no loader tells it.
        self.records = 0

    def pending(self, batch: Batch) -> PendingRow:
        tokens = [rows for rows in map(_tokens_in, batch.inputs) if rows is not None]
        if not self.kind:
            has_indices = any(fetch.indices is not None for fetch in batch.fetches)
            self.records = sum(fetch.epoch.records or 0 for fetch in batch.fetches[:1])
            # If each rank reads a whole dataset, the datasets may differ, so an index does not
            # identify a record.
            if rank_and_size()[1] > 1 and any(fetch.epoch.reads_all for fetch in batch.fetches):
                has_indices, self.records = False, 0
            self.kind = "tokens" if tokens else "indices" if has_indices else "content"
        if self.kind == "indices":
            # A batch that is cut into micro-batches counts once.
            new = [fetch for fetch in batch.fetches if fetch not in self._last]
            self._last = batch.fetches or self._last
            return PendingRow([index for fetch in new for index in fetch.indices or ()])
        if self.kind == "content":
            firsts = [next(iter(each.values())) for each in batch.inputs if each]
            # A later stage of a pipeline is given activations, which ask for their gradient.
            tokens = [_bits_of(a) for a in firsts if not getattr(a, "requires_grad", False)]
        return _on_the_way(tokens, are_tokens=self.kind == "tokens")


def _tokens_in(inputs: Arrays) -> Any:
    """Return the model's `input_ids` or first input if it is rows of integers, or else None."""
    if not inputs:
        return None
    name = next((each for each in inputs if each.endswith(".input_ids")), next(iter(inputs)))
    array = _local(inputs[name])
    # Images are often bytes.
    if not any(kind in str(array.dtype) for kind in ("int16", "int32", "int64")):
        return None
    if array.shape[-1] < (2 if array.ndim > 1 else _PACKED_TOKENS):
        return None
    mask = inputs.get(name.removesuffix("input_ids") + "attention_mask")
    if mask is not None and _is_tensor(mask) and mask.shape == array.shape:
        # Padding depends on a batch's other rows. A token of -1 adds nothing to a row's hash.
        return array.long().masked_fill(_local(mask) == 0, -1)
    return array


def _bits_of(array: Any) -> Any:
    array = _local(array)
    rows = array.reshape(len(array), -1)
    sample = rows[:, :: rows.shape[1] // _VALUES_HASHED + 1]
    if _is_tensor(sample):
        return sample.float().contiguous().view(sys.modules["torch"].int32)
    return sample.astype("float32", order="C").view("int32")


def _is_tensor(value: Any) -> bool:
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor)


def _local(array: Any) -> Any:
    if not _is_tensor(array):
        return sys.modules["numpy"].asarray(array)
    return array.to_local() if hasattr(array, "to_local") else array


def _on_the_way(arrays: list[Any], *, are_tokens: bool) -> PendingRow:
    """Start copying a GPU's batch to the CPU. The log's row is written after the copy ends."""
    on_gpu = [each for each in arrays if _is_tensor(each) and each.is_cuda]
    if not on_gpu:
        return PendingRow(arrays=arrays, are_tokens=are_tokens)
    cuda = sys.modules["torch"].cuda
    if cuda.is_current_stream_capturing():
        raise RuntimeError(
            "record cannot see the steps of a CUDA graph. Call feedcheck.log instead"
        )
    copies = [each.to("cpu", non_blocking=True) for each in on_gpu]
    copied = cuda.current_stream(on_gpu[0].device).record_event()
    return PendingRow(arrays=copies, are_tokens=are_tokens, copied=copied)
