"""Scores the exams: subjects that a model wrote and labelled without sight of feedcheck."""

import os
import subprocess
import sys
import tempfile
from collections import Counter

from benchmarks.speed import FEEDCHECK, ROOT

_VERDICTS = {0: "conforms", 1: "fails", 2: "not judged"}


def score() -> None:
    """Run each exam file under the contract that its folder names, and tally the verdicts."""
    tally = Counter[tuple[str, str]]()
    for file in sorted(ROOT.glob(f"benchmarks/exams/{os.environ.get('CONTRACT', '*')}/*.py")):
        contract = file.parent.name
        subject = (
            ["--", sys.executable, str(file), "{folder}"] if contract == "job" else [f"{file}:make"]
        )
        command = [sys.executable, *FEEDCHECK, "certify", contract, *subject]
        with tempfile.TemporaryDirectory() as folder:
            done = subprocess.run(command, cwd=folder, capture_output=True)
        tally[file.stem.partition("_")[0], _VERDICTS[done.returncode]] += 1
        print(f"{contract} {file.stem}: {_VERDICTS[done.returncode]}", flush=True)
    for label in ("faulty", "correct"):
        print(f"{label}:", ", ".join(f"{tally[label, each]} {each}" for each in _VERDICTS.values()))
