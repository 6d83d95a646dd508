"""The Grain pipeline that both checkers are timed on. As a script, this runs Grain's checker."""

import functools
from typing import Any

import grain
import numpy as np


@functools.cache
def _records(count: int) -> list[Any]:
    return [np.arange(index, index + 4) for index in range(count)]


def _pipeline(count: int) -> Any:
    no_threads = grain.ReadOptions(num_threads=0, prefetch_buffer_size=0)
    shuffled = grain.MapDataset.source(_records(count)).shuffle(seed=0)
    return shuffled.map(lambda record: record + 1).to_iter_dataset(no_threads)


def thousand() -> Any:
    return _pipeline(1_000)


def ten_thousand() -> Any:
    return _pipeline(10_000)


if __name__ == "__main__":
    grain.experimental.assert_equal_output_after_checkpoint(thousand())
