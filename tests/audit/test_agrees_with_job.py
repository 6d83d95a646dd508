"""`job` and `audit` count by the same rules, so they agree on what one loop logs."""

import subprocess
import sys

import pytest

LOOP = """
import os, random, sys, feedcheck
from pathlib import Path

def train(folder):
    path = Path(folder) / "step"
    start = int(path.read_text()) if path.exists() else 0
    for step in range(start, 15):
        epoch, at = divmod(step + (SHIFT if start else 0), 5)
        batch = random.Random(epoch).sample(range(RECORDS), RECORDS)[4 * at : 4 * at + 4]
        if TOKENS:
            rows = [random.Random(id).choices(range(999), k=40) for id in batch]
            feedcheck.log_tokens(rows, step, epoch=epoch, source="web")
        else:
            feedcheck.log(batch, step, epoch=epoch)
        path.with_name("partial").write_text(str(step + 1))
        path.with_name("partial").replace(path)
        if str(step) == os.environ.get("LAST_STEP"):
            return

if __name__ == "__main__":
    train(sys.argv[1])
"""


@pytest.mark.parametrize(
    ("shift", "records", "tokens", "code"),
    [(0, 23, False, 0), (1, 20, False, 1), (0, 20, True, 0), (-1, 20, True, 1)],
    ids=["drops its last batch", "skips", "tokens", "rewinds its tokens"],
)
def test_both_give_one_verdict(project, tmp_path, shift, records, tokens, code):
    project.write("loop.py", f"SHIFT, RECORDS, TOKENS = {shift}, {records}, {tokens}\n{LOOP}")
    flags = ["--law", "job.once", "--profile", "quick"]
    assert project.run("certify", "job", "loop.py:train", *flags).code == code
    for last_step in ("6", ""):
        environment = project.environment | {"FEEDCHECK_LOG": "log", "LAST_STEP": last_step}
        command = [sys.executable, "loop.py", tmp_path]
        subprocess.run(command, cwd=project.folder, env=environment, check=True)
    assert project.run("audit", "log").code == code
