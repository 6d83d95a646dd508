"""The five lines that certify a loader, here one of torchdata's.

feedcheck certify resume examples/stateful_loader.py:make_loader
"""

from typing import Literal

from torchdata.stateful_dataloader import StatefulDataLoader


def make_loader(
    records: list[int], batch_size: Literal[1, 2, 8], drop_last: bool
) -> StatefulDataLoader:
    return StatefulDataLoader(records, batch_size=batch_size, drop_last=drop_last)
