"""A Grain pipeline that loses a record when its checkpoint is stored as JSON.

feedcheck certify resume examples/grain_packing.py:make_packer
"""

from typing import Literal

import grain
import numpy as np


def make_packer(records: list[int], length: Literal[2, 3, 8]) -> grain.IterDataset:
    rows = grain.MapDataset.source([{"x": np.array([record, record])} for record in records])
    packed = grain.experimental.ConcatThenSplitIterDataset(
        rows.to_iter_dataset(grain.ReadOptions(num_threads=0, prefetch_buffer_size=0)),
        length_struct={"x": length},
    )
    return packed.map(lambda piece: piece["x"])
