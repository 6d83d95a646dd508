"""The README's loader, for timing."""

from collections.abc import Sequence
from typing import Any, Literal

from torchdata.stateful_dataloader import StatefulDataLoader


def readme(records: Sequence[int], batch_size: Literal[1, 2, 8], drop_last: bool) -> Any:
    return StatefulDataLoader(records, batch_size=batch_size, drop_last=drop_last)
