"""A training step and an evaluation in which each token counts the same, however they are split.

The idea is the same in both: add up sums and counts, and divide once, by the count of everything.
"""

import contextlib
from collections.abc import Sequence
from typing import Any

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader, DistributedSampler

VOCABULARY, IGNORED = 31, -100


def make_model() -> Any:
    torch.manual_seed(0)
    layers = (
        torch.nn.Embedding(VOCABULARY, 8),
        torch.nn.Dropout(0.1),
        torch.nn.Linear(8, VOCABULARY),
    )
    return torch.nn.Sequential(*layers)


def collate(records: Sequence[int]) -> tuple[Any, Any]:
    """Turn each record into a document of 1 to 5 tokens, and pad them to one length."""
    documents = [(record + 3 * torch.arange(2 + record % 5)) % 30 + 1 for record in records]
    inputs = pad_sequence([each[:-1] for each in documents], batch_first=True)
    labels = pad_sequence([each[1:] for each in documents], True, padding_value=IGNORED)
    return inputs, labels


def summed_loss(model: Any, inputs: Any, labels: Any) -> Any:
    logits = model(inputs).flatten(0, 1)
    return torch.nn.functional.cross_entropy(logits, labels.flatten(), reduction="sum")


def batches_of(records: Sequence[int], batch_size: int, rank: int, world_size: int) -> list[Any]:
    """Return this rank's batches, with no labels on the records that only pad the rank."""
    sampler = DistributedSampler(records, world_size, rank, shuffle=False)
    batches = list(DataLoader(records, batch_size, sampler=sampler, collate_fn=collate))
    # The sampler repeats at most one record on each rank, and that record comes last.
    if len(sampler) > len(range(rank, len(records), world_size)):
        _, labels = batches[-1]
        labels[-1] = IGNORED
    return batches


def train(
    records: Sequence[int], batch_size: int, accumulate: int, rank: int, world_size: int
) -> None:
    model = DistributedDataParallel(make_model())
    optimizer = torch.optim.AdamW(model.parameters())
    batches = batches_of(records, batch_size, rank, world_size)
    for start in range(0, len(batches), accumulate):
        window = batches[start : start + accumulate]
        tokens = sum((labels != IGNORED).sum() for _, labels in window)
        dist.all_reduce(tokens)
        for number, (inputs, labels) in enumerate(window, 1):
            with model.no_sync() if number < len(window) else contextlib.nullcontext():
                # DistributedDataParallel divides the gradient by world_size, which this undoes.
                (summed_loss(model, inputs, labels) * world_size / tokens).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 0.1)
        optimizer.step()
        optimizer.zero_grad()


@torch.no_grad()  # type: ignore[untyped-decorator]
def evaluate(records: Sequence[int], batch_size: int, rank: int, world_size: int) -> float:
    model, totals = make_model().eval(), torch.zeros(2, dtype=torch.float64)
    for inputs, labels in batches_of(records, batch_size, rank, world_size):
        totals[0] += summed_loss(model, inputs, labels)
        totals[1] += (labels != IGNORED).sum()
    dist.all_reduce(totals)
    return float(totals[0] / totals[1])
