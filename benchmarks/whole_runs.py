"""Whole runs of `certify` at the default profile, and where the time of one goes."""

import json
import signal
import tempfile
import time
import warnings
from collections import Counter
from pathlib import Path
from types import FrameType

import feedcheck
from benchmarks.speed import FEEDCHECK, ROOT, timed
from feedcheck.core.addresses import load

_LOADERS = ROOT / "benchmarks/loaders.py"
_WORK = {
    "the README's loader": ("resume", f"{_LOADERS}:readme"),
    "a packing loader in Python": ("resume", "feedcheck.fixtures.correct.resume:packer"),
    "a mixer in Python": ("mix", "feedcheck.reference.mix:mixture"),
    "a tiny Llama on Trainer, on one rank": ("reduce", f"{ROOT}/benchmarks/trainer_run.py:train"),
}


def certify_each() -> None:
    """Time each run beside the import of its subject, which no checker can avoid."""
    print("| subject | contract | cases | time | its import alone |\n|---|---|---|---|---|")
    for name, (contract, subject) in _WORK.items():
        with tempfile.TemporaryDirectory() as folder:
            report = Path(folder, "report.json")
            seconds = timed(
                *FEEDCHECK, "certify", contract, subject, "--json", str(report), repeats=1
            ).seconds
            cases = sum(each["cases"] for each in json.loads(report.read_text())["results"])
        code = f"from feedcheck.core.addresses import load; load({subject!r})"
        imported = timed("-c", code, repeats=1).seconds
        print(
            f"| {name} | `{contract}` | {cases:,} | {seconds:.1f} s | {imported:.1f} s |",
            flush=True,
        )


def split() -> None:
    """Sample the stack. A sample counts for the loader if any of torchdata's frames is in it."""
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
