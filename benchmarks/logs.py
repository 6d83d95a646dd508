"""What logging costs a training step, and `feedcheck audit` a long run."""

import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import feedcheck
from benchmarks.speed import FEEDCHECK, ROOT

_RELEASE = "61e7185"
_BATCH, _EPOCHS = 256, 4
_ROWS, _LENGTH = 8, 2048
# It prints the median CPU time of a step, which does not grow when another program takes the core.
_TRAINING = f"""
import statistics, time, torch
torch.set_num_threads(1)
layers = [torch.nn.Linear(2, 2) for _ in range(10)]
model = torch.nn.Sequential(torch.nn.Embedding(50_000, 2), torch.nn.AdaptiveAvgPool2d(2), *layers)
optimizer, times = torch.optim.SGD(model.parameters(), 0.01), []
start = time.process_time()
for rows in torch.utils.data.DataLoader(torch.randint(50_000, (8_000, {_LENGTH})), {_ROWS}):
    model(rows.clone()).mean().backward()
    optimizer.step()
    optimizer.zero_grad()
    times.append(time.process_time() - start)
    start = time.process_time()
print(statistics.median(times))
"""


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s | {self.cpu_seconds:.1f} s | {self.megabytes:.0f} MB"


def log_and_audit() -> None:
    logging_cost()
    print("| audit of | time | CPU time | memory |\n|---|---|---|---|")
    beside_the_release()
    many_ranks()
    billion_tokens()
    hundred_million_ids()


def logging_cost() -> None:
    ids = [*range(10**6, 10**6 + _BATCH)]
    off = timeit.timeit(lambda: feedcheck.log(ids, 1), number=100_000) * 10
    with tempfile.TemporaryDirectory() as folder, mock.patch.dict(os.environ, FEEDCHECK_LOG=folder):
        on = timeit.timeit(lambda: feedcheck.log(ids, 1), number=2_000) * 500
    print(f"feedcheck.log: {off:.1f} microseconds when off, {on:.0f} for {_BATCH} ids when on")
    with tempfile.TemporaryDirectory() as folder:
        plain = [sys.executable, "-c", _TRAINING]
        recorded = [sys.executable, *FEEDCHECK, "record", folder, "--", *plain]
        runs = [[float(subprocess.check_output(c)) for c in (plain, recorded)] for _ in range(3)]
    without, with_ = (1000 * statistics.median(times) for times in zip(*runs, strict=True))
    print(f"feedcheck record: a step of {without:.2f} ms takes {with_ - without:.2f} ms more")


def beside_the_release() -> None:
    with tempfile.TemporaryDirectory() as release:
        tree = subprocess.check_output(["git", "archive", _RELEASE], cwd=ROOT)
        subprocess.run(["tar", "-x", "-C", release], input=tree, check=True)
        for scattered in (False, True):
            with tempfile.TemporaryDirectory() as folder:
                name = _write_ids(Path(folder), 10**7, scattered=scattered)
                print(f"| {name} | {_audit(folder)} |")
                print(f"| the same, by {_RELEASE} | {_audit(folder, package=release)} |")


def hundred_million_ids() -> None:
    for scattered in (False, True):
        with tempfile.TemporaryDirectory() as folder:
            print(f"| {_write_ids(Path(folder), 10**8, scattered=scattered)} | {_audit(folder)} |")


def many_ranks(ranks: int = 1000, lives: int = 20) -> None:
    """Each life does 25 steps, 5 of them again."""
    with tempfile.TemporaryDirectory() as folder:
        for life, rank in ((life, rank) for life in range(lives) for rank in range(ranks)):
            steps = range(20 * life, 20 * life + 25)
            rows = ({"step": s, "ids": [s * ranks + rank], "epoch": 0} for s in steps)
            _write(Path(folder), rows, rank, ranks, life)
        print(f"| {ranks:,} ranks and {lives} lives | {_audit(folder)} |")


def billion_tokens(lives: int = 10) -> None:
    """Each life begins where the last one ended, so every step is searched for repeated text."""
    import numpy as np

    steps, draw = 10**9 // (_ROWS * _LENGTH * lives), np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        for life in range(lives):
            with mock.patch.dict(os.environ, FEEDCHECK_LOG=f"{folder}/{life}"):
                for step in range(life * steps, (life + 1) * steps):
                    feedcheck.log_tokens(draw.integers(50_000, size=(_ROWS, _LENGTH)), step)
        size = sum(path.stat().st_size for path in Path(folder).glob("*/*")) / 1e6
        cost = _audit(folder, exit_code=2)
        print(f"| a billion tokens in {lives} lives, a log of {size:.0f} MB | {cost} |")


def _write_ids(folder: Path, total: int, *, scattered: bool) -> str:
    """A prime stride shuffles the records, and needs no list of them."""
    records, stride = total // _EPOCHS, 15_485_863
    factor = 0x9E3779B97F4A7C15 if scattered else 1

    def rows() -> Iterable[dict[str, Any]]:
        starts = range(0, records, _BATCH)
        for epoch in range(_EPOCHS):
            first = random.Random(epoch).randrange(records)
            for step, start in enumerate(starts, epoch * len(starts)):
                places = range(start, min(start + _BATCH, records))
                ids = [(first + n * stride) % records * factor % 2**63 for n in places]
                yield {"step": step, "ids": ids, "epoch": epoch}

    _write(folder, rows())
    return f"{total:,} {'63-bit hashes' if scattered else 'indices'} in {_EPOCHS} shuffled epochs"


def _write(
    folder: Path, rows: Iterable[dict[str, Any]], rank: int = 0, ranks: int = 1, life: int = 0
) -> None:
    """In format 1, which the release reads too."""
    with open(folder / f"{life}-{rank}.feedcheck.jsonl", "w") as file:
        header = {"format": 1, "rank": rank, "world_size": ranks, "started": life + 1}
        print(json.dumps(header), file=file)
        file.writelines(json.dumps(row, separators=(",", ":")) + "\n" for row in rows)


def _audit(folder: str, package: str = str(ROOT), exit_code: int = 0) -> Cost:
    command: Sequence[str] = [sys.executable, *FEEDCHECK, "audit", folder]
    environment, start = os.environ | {"PYTHONPATH": package}, time.perf_counter()
    with tempfile.TemporaryFile("w+") as output:
        process = subprocess.Popen(command, env=environment, stdout=output, stderr=output)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        printed = output.read()
    if process.returncode != exit_code or (exit_code and "restart" not in printed):
        sys.exit(f"{command} exited with {process.returncode}:\n{printed}")
    seconds = time.perf_counter() - start
    return Cost(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6)
