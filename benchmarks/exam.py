"""Scores the exam: scripts that a model wrote and labelled without sight of feedcheck."""

import subprocess
import sys
import tempfile
from collections import Counter

from benchmarks.speed import FEEDCHECK, ROOT

_VERDICTS = {0: "conforms", 1: "fails", 2: "not judged"}


def score() -> None:
    """A script's name begins with its label."""
    tally = Counter[tuple[str, str]]()
    for script in sorted(ROOT.glob("benchmarks/exams/job/*.py")):
        command = [sys.executable, *FEEDCHECK, "certify", "job", "--", sys.executable, script]
        with tempfile.TemporaryDirectory() as folder:
            done = subprocess.run([*map(str, command), "{folder}"], cwd=folder, capture_output=True)
        tally[script.stem.partition("_")[0], _VERDICTS[done.returncode]] += 1
        print(f"{script.stem}: {_VERDICTS[done.returncode]}", flush=True)
    for label in ("faulty", "correct"):
        print(f"{label}:", ", ".join(f"{tally[label, each]} {each}" for each in _VERDICTS.values()))
