"""What `feedcheck.log` costs a training step, and `feedcheck audit` a long run."""

import os
import random
import tempfile
import timeit
from unittest import mock

import feedcheck
from benchmarks.speed import FEEDCHECK, timed

_BATCH, _EPOCHS = 256, 4


def log_and_audit() -> None:
    ids = [*range(10**6, 10**6 + _BATCH)]
    off = timeit.timeit(lambda: feedcheck.log(ids, 1), number=100_000) * 10
    with tempfile.TemporaryDirectory() as folder, mock.patch.dict(os.environ, FEEDCHECK_LOG=folder):
        on = timeit.timeit(lambda: feedcheck.log(ids, 1), number=2_000) * 500
    print(f"feedcheck.log: {off:.1f} microseconds when off, {on:.0f} for {_BATCH} ids when on")
    for total in (10**7, 10**8):
        with tempfile.TemporaryDirectory() as folder:
            with mock.patch.dict(os.environ, FEEDCHECK_LOG=folder):
                _train(total // _EPOCHS)
            seconds, megabytes = timed(*FEEDCHECK, "audit", folder, repeats=1, memory=True)
        print(f"audit of {total:,} ids: {seconds:.0f} s, {megabytes:.0f} MB")


def _train(records: int) -> None:
    step = 0
    for epoch in range(_EPOCHS):
        # A prime stride shuffles the records, and needs no list of them.
        first, stride = random.Random(epoch).randrange(records), 15_485_863
        for start in range(0, records, _BATCH):
            places = range(start, min(start + _BATCH, records))
            feedcheck.log([(first + n * stride) % records for n in places], step, epoch=epoch)
            step += 1
