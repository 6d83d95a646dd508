"""Measures what logging costs a training step, and how long `feedcheck audit` takes."""

import contextlib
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
from subprocess import PIPE
from typing import Any, NamedTuple
from unittest import mock

import feedcheck
from benchmarks.speed import FEEDCHECK

_BATCH, _EPOCHS = 256, 4
_ROWS, _LENGTH = 8, 2048
# For each line that this job reads, it does 20 steps and prints the median CPU time of one.
_TRAINING = f"""
import statistics, sys, time, torch
torch.set_num_threads(1)
layers = [torch.nn.Linear(2, 2) for _ in range(10)]
model = torch.nn.Sequential(torch.nn.Embedding(50_000, 2), torch.nn.AdaptiveAvgPool2d(2), *layers)
optimizer = torch.optim.SGD(model.parameters(), 0.01)
loader = torch.utils.data.DataLoader(torch.randint(50_000, (20 * {_ROWS}, {_LENGTH})), {_ROWS})
for _ in sys.stdin:
    ends = [time.process_time()]
    for rows in loader:
        model(rows.clone()).mean().backward()
        optimizer.step()
        optimizer.zero_grad()
        ends.append(time.process_time())
    print(statistics.median(end - start for start, end in zip(ends, ends[1:])), flush=True)
"""


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s | {self.cpu_seconds:.1f} s | {self.megabytes:.0f} MB"


def log_and_audit() -> None:
    logging_cost()
    recording_cost()
    print("| audit of | time | CPU time | memory |\n|---|---|---|---|")
    many_ids(10**7)
    many_ranks()
    billion_tokens()
    many_ids(10**8)


def logging_cost() -> None:
    ids = [*range(10**6, 10**6 + _BATCH)]
    off = timeit.timeit(lambda: feedcheck.log(ids, 1), number=100_000) * 10
    with tempfile.TemporaryDirectory() as folder, mock.patch.dict(os.environ, FEEDCHECK_LOG=folder):
        on = timeit.timeit(lambda: feedcheck.log(ids, 1), number=2_000) * 500
    print(f"feedcheck.log: {off:.1f} microseconds when off, {on:.0f} for {_BATCH} ids when on")


def recording_cost() -> None:
    """Time a step with and without `record`. The two jobs take turns, to share the load alike."""
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        plain = [sys.executable, "-c", _TRAINING]
        jobs = [
            stack.enter_context(subprocess.Popen(command, stdin=PIPE, stdout=PIPE, bufsize=0))
            for command in (plain, [sys.executable, *FEEDCHECK, "record", folder, "--", *plain])
        ]
        turns = [[*map(_step_milliseconds, jobs)] for _ in range(100)]
    without = statistics.median(turn[0] for turn in turns)
    extra = statistics.median(turn[1] - turn[0] for turn in turns)
    print(f"feedcheck record: a step of {without:.2f} ms takes {extra:.2f} ms more")


def _step_milliseconds(job: "subprocess.Popen[bytes]") -> float:
    assert job.stdin and job.stdout
    job.stdin.write(b"\n")
    return 1000 * float(job.stdout.readline())


def many_ids(total: int) -> None:
    for scattered in (False, True):
        with tempfile.TemporaryDirectory() as folder:
            print(f"| {_write_ids(Path(folder), total, scattered=scattered)} | {_audit(folder)} |")


def many_ranks(ranks: int = 1000, attempts: int = 20) -> None:
    """Audit a run whose restarts each repeat 5 steps and then do 20 new ones."""
    with tempfile.TemporaryDirectory() as folder:
        for attempt, rank in (
            (attempt, rank) for attempt in range(attempts) for rank in range(ranks)
        ):
            steps = range(20 * attempt, 20 * attempt + 25)
            rows = ({"step": s, "ids": [s * ranks + rank], "epoch": 0} for s in steps)
            _write(Path(folder), rows, rank, ranks, attempt)
        print(f"| {ranks:,} ranks and {attempts} attempts | {_audit(folder)} |")


def billion_tokens(attempts: int = 10) -> None:
    """Audit a run that redoes no step, so that every step is searched for repeated text."""
    import numpy as np

    steps, draw = 10**9 // (_ROWS * _LENGTH * attempts), np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        for attempt in range(attempts):
            with mock.patch.dict(os.environ, FEEDCHECK_LOG=f"{folder}/{attempt}"):
                for step in range(attempt * steps, (attempt + 1) * steps):
                    feedcheck.log_tokens(draw.integers(50_000, size=(_ROWS, _LENGTH)), step)
        size = sum(path.stat().st_size for path in Path(folder).glob("*/*")) / 1e6
        cost = _audit(folder, exit_code=2)
        print(f"| a billion tokens in {attempts} attempts, a log of {size:.0f} MB | {cost} |")


def _write_ids(folder: Path, total: int, *, scattered: bool) -> str:
    """Write a log of `total` ids, which a prime stride shuffles, and return its description."""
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
    folder: Path, rows: Iterable[dict[str, Any]], rank: int = 0, ranks: int = 1, attempt: int = 0
) -> None:
    with open(folder / f"{attempt}-{rank}.feedcheck.jsonl", "w") as file:
        header = {"format": 1, "rank": rank, "world_size": ranks, "started": attempt + 1}
        print(json.dumps(header), file=file)
        file.writelines(json.dumps(row, separators=(",", ":")) + "\n" for row in rows)


def _audit(folder: str, exit_code: int = 0) -> Cost:
    command: Sequence[str] = [sys.executable, *FEEDCHECK, "audit", folder]
    start = time.perf_counter()
    with tempfile.TemporaryFile("w+") as output:
        process = subprocess.Popen(command, stdout=output, stderr=output)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        printed = output.read()
    if process.returncode != exit_code or (exit_code and "restart" not in printed):
        sys.exit(f"{command} exited with {process.returncode}:\n{printed}")
    seconds = time.perf_counter() - start
    return Cost(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6)
