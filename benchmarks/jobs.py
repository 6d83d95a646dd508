"""`certify job` on a small torch script, beside the last release and beside ckpt-chaos."""

import contextlib
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping

import psutil

from benchmarks.releases import checked_out
from benchmarks.speed import FEEDCHECK, ROOT

RELEASE = "61e7185"
_SCRIPT = [sys.executable, str(ROOT / "benchmarks/train_script.py")]
_CERTIFY = [sys.executable, *FEEDCHECK, "certify", "job", "--", *_SCRIPT, "{folder}"]


def _timed(command: list[str], variables: Mapping[str, str]) -> float:
    with tempfile.TemporaryDirectory() as folder:
        started, environment = time.perf_counter(), {**os.environ, **variables}
        subprocess.run(command, cwd=folder, env=environment, capture_output=True, check=True)
        return time.perf_counter() - started


def beside_peers() -> None:
    today = _timed(_CERTIFY, {})
    times = {"today, with no edit": today}
    with checked_out(RELEASE) as old:
        times[f"{RELEASE}, with a log line"] = _timed([*_CERTIFY, "--log"], {"PYTHONPATH": old})
    if rival := shutil.which("ckpt-chaos"):
        command = [rival, "run", "--result-file", "{out}/final.pt", "--", *_SCRIPT, "{out}"]
        times["ckpt-chaos"] = _timed(command, {})
    times["the script alone, once"] = _timed([*_SCRIPT, "."], {})
    print("| check | time | against today |\n|---|---|---|")
    for name, seconds in times.items():
        print(f"| {name} | {seconds:.1f} s | {seconds / today:.1f} |")
    _split()


def _split() -> None:
    """The job's runs are children of one child of ours, which also imports torch for the forks."""
    own: dict[int, float] = {}
    job = 0.0
    with tempfile.TemporaryDirectory() as folder:
        command = psutil.Popen(_CERTIFY, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        while command.poll() is None:
            with contextlib.suppress(psutil.Error):
                for process in (command, *command.children()):
                    times = process.cpu_times()
                    own[process.pid] = times.user + times.system
                    if process is not command:
                        job = max(job, times.children_user + times.children_system)
            time.sleep(0.05)
    print(f"processor time: {job:.1f} s in the job's runs, {sum(own.values()):.1f} s in feedcheck")
