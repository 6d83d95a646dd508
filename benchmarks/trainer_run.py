"""A tiny job on Hugging Face's Trainer, on one rank, for timing `reduce`."""

from collections.abc import Sequence
from pathlib import Path

from transformers import Trainer, TrainingArguments

from feedcheck.fixtures.adapters import tiny_llama
from feedcheck.fixtures.adapters.trainer_updates import collate


def train(records: Sequence[int], folder: Path, batch_size: int, accumulate: int) -> None:
    arguments = tiny_llama.arguments(folder, batch_size, accumulate)
    settings = TrainingArguments(remove_unused_columns=False, **arguments)
    Trainer(tiny_llama.make_model(), settings, collate, records).train()
