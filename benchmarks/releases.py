"""Today's code beside the first release, and where today's time goes."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
import warnings
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from types import FrameType

import feedcheck
from benchmarks.speed import FEEDCHECK, ROOT
from feedcheck.core.addresses import load

RELEASE = "b3270b4"
_LOADERS = ROOT / "benchmarks/loaders.py"
# The last two use each law's whole time, so two laws stand for all.
_TWO_LAWS = ["--law", "resume.exact", "--law", "resume.chain"]
_WORK = {
    "the README's loader": [f"{_LOADERS}:readme"],
    "a pure-Python packer": ["feedcheck.fixtures.correct.resume:packer"],
    "two workers, two laws": [f"{_LOADERS}:two_workers", *_TWO_LAWS],
    "batches of 8 images, two laws": [f"{_LOADERS}:images", *_TWO_LAWS],
}


@contextlib.contextmanager
def checked_out(commit: str) -> Iterator[str]:
    """A folder with that commit's tree, compiled as an installer would leave it."""
    with tempfile.TemporaryDirectory() as old:
        archive = subprocess.run(
            ["git", "archive", commit], cwd=ROOT, capture_output=True, check=True
        )
        subprocess.run(["tar", "-x", "-C", old], input=archive.stdout, check=True)
        subprocess.run([sys.executable, "-m", "compileall", "-q", old], check=True)
        yield old


def side_by_side() -> None:
    print(f"| `certify resume` on | {RELEASE} | today | times faster |\n|---|---|---|---|")
    with checked_out(RELEASE) as old:
        for name, arguments in _WORK.items():
            runs = [_certify(tree, arguments) for tree in (old, str(ROOT))]
            cells = " | ".join(f"{seconds:.1f} s, {cases:,} cases" for seconds, cases in runs)
            print(f"| {name} | {cells} | {runs[0][0] / runs[1][0]:.1f} |", flush=True)


def _certify(tree: str, arguments: list[str]) -> tuple[float, int]:
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, *FEEDCHECK, "certify", "resume", *arguments, "--json", "r.json"]
        started, variables = time.perf_counter(), {**os.environ, "PYTHONPATH": tree}
        subprocess.run(command, cwd=folder, env=variables, capture_output=True, check=True)
        results = json.loads(Path(folder, "r.json").read_text())["results"]
        return time.perf_counter() - started, sum(each["cases"] for each in results)


def split() -> None:
    """Samples the stack, in one process. Time is the subject's while any of its frames is there."""
    started = time.process_time()
    subject = load(f"{_LOADERS}:readme")
    imported, samples = time.process_time() - started, Counter[bool]()

    def sample(_: int, frame: FrameType | None) -> None:
        while frame and "torchdata" not in frame.f_code.co_filename:
            frame = frame.f_back
        samples[frame is not None] += 1

    signal.signal(signal.SIGPROF, sample)
    signal.setitimer(signal.ITIMER_PROF, 0.004, 0.004)
    with warnings.catch_warnings(action="ignore"):
        feedcheck.certify("resume", subject, keep_cases=False)
    signal.setitimer(signal.ITIMER_PROF, 0)
    total = time.process_time() - started
    inside = (total - imported) * samples[True] / samples.total()
    parts = {"import": imported, "subject": inside, "feedcheck": total - imported - inside}
    print(", ".join(f"{name} {each:.1f} s ({each / total:.0%})" for name, each in parts.items()))
