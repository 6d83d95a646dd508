"""The torch loaders on which two releases of feedcheck are timed."""

from collections.abc import Sequence
from typing import Any, Literal

import torch
from torchdata.stateful_dataloader import StatefulDataLoader


def readme(records: Sequence[int], batch_size: Literal[1, 2, 8], drop_last: bool) -> Any:
    return StatefulDataLoader(records, batch_size=batch_size, drop_last=drop_last)


def two_workers(records: Sequence[int]) -> Any:
    return StatefulDataLoader(records, batch_size=2, num_workers=2)


def _with_images(ids: list[int]) -> dict[str, Any]:
    pixels = torch.tensor(ids, dtype=torch.float32)[:, None, None, None]
    return {"id": torch.tensor(ids), "image": pixels.repeat(1, 3, 224, 224)}


def images(records: Sequence[int]) -> Any:
    return StatefulDataLoader(records, batch_size=8, collate_fn=_with_images)
