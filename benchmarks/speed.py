"""Times whole processes from start to exit, each in an empty folder with no saved cases."""

import contextlib
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import psutil

ROOT = Path(__file__).resolve().parents[1]
FEEDCHECK = ("-P", "-m", "feedcheck")


class Timing(NamedTuple):
    seconds: float
    # This is the largest resident memory of any one process of the run.
    megabytes: float


def timed(*arguments: str, exit_code: int = 0, repeats: int = 3, memory: bool = False) -> Timing:
    runs = [_once(arguments, exit_code, memory) for _ in range(repeats)]
    return Timing(*map(statistics.median, zip(*runs, strict=True)))


def _once(arguments: tuple[str, ...], exit_code: int, memory: bool) -> Timing:
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+") as output:
        started, peak = time.perf_counter(), 0
        command = [sys.executable, *arguments]
        process = subprocess.Popen(command, cwd=folder, stdout=output, stderr=output)
        while memory and process.poll() is None:
            with contextlib.suppress(psutil.Error):
                family = [top := psutil.Process(process.pid), *top.children(recursive=True)]
                peak = max([peak, *(each.memory_info().rss for each in family)])
            time.sleep(0.02)
        if process.wait() != exit_code:
            output.seek(0)
            sys.exit(f"{command} exited with {process.returncode}:\n{output.read()}")
        return Timing(time.perf_counter() - started, peak / 1e6)


def _row(work: str, ours: float, beside: str, figure: str) -> None:
    print(f"| {work} | {ours:.2f} s | {beside} | {figure} |")


def against_peers() -> None:
    print("| work | time | beside | figure |\n|---|---|---|---|")
    subjects = ROOT / "benchmarks/subjects.py"
    every_cut = (*FEEDCHECK, "certify", "resume", "--law", "resume.exact", "--set", "cuts=all")
    small, large = (
        timed(*every_cut, f"{subjects}:{n}", memory=True) for n in ("thousand", "ten_thousand")
    )
    peer = timed(str(subjects), repeats=1).seconds
    faster = f"{peer / small.seconds:.0f} times faster"
    _row(
        "every cut of 1,000 Grain records", small.seconds, f"Grain's checker, {peer:.0f} s", faster
    )
    growth = f"{large.seconds / small.seconds:.1f} times the time; "
    growth += f"{small.megabytes:.0f} MB to {large.megabytes:.0f} MB"
    _row("every cut of 10,000", large.seconds, "1,000 records", growth)

    packer = f"{ROOT}/examples/grain_packing.py:make_packer"
    found = timed(
        *FEEDCHECK, "certify", "resume", packer, "--law", "resume.json", exit_code=1
    ).seconds
    imported = timed("-c", "import grain").seconds
    _row(
        "Grain's JSON bug found and shrunk",
        found,
        f"`import grain`, {imported:.2f} s",
        f"{found / imported:.1f} times",
    )

    helped, bare = (
        timed(*each, repeats=9).seconds for each in ((*FEEDCHECK, "--help"), ("-c", "pass"))
    )
    _row(
        "`feedcheck --help`",
        helped,
        f"a bare interpreter, {bare:.2f} s",
        f"{helped - bare:.2f} s more",
    )
