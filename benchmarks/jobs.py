"""`certify job` on a small torch script, beside ckpt-chaos."""

import contextlib
import shutil
import subprocess
import sys
import tempfile
import time

import psutil

from benchmarks.speed import FEEDCHECK, ROOT

_SCRIPT = [sys.executable, str(ROOT / "benchmarks/train_script.py")]
_CERTIFY = [sys.executable, *FEEDCHECK, "certify", "job", "--", *_SCRIPT, "{folder}"]


def _timed(command: list[str]) -> float:
    with tempfile.TemporaryDirectory() as folder:
        started = time.perf_counter()
        subprocess.run(command, cwd=folder, capture_output=True, check=True)
        return time.perf_counter() - started


def beside_peers() -> None:
    ours = _timed(_CERTIFY)
    times = {"feedcheck": ours}
    if rival := shutil.which("ckpt-chaos"):
        command = [rival, "run", "--result-file", "{out}/final.pt", "--", *_SCRIPT, "{out}"]
        times["ckpt-chaos"] = _timed(command)
    times["the script alone, once"] = _timed([*_SCRIPT, "."])
    print("| check | time | against feedcheck |\n|---|---|---|")
    for name, seconds in times.items():
        print(f"| {name} | {seconds:.1f} s | {seconds / ours:.1f} |")
    _split()


def _split() -> None:
    """Split the CPU time. The job's runs are the children of feedcheck's one child process."""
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
