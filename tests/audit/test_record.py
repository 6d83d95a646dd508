"""`feedcheck record` on scripts that know nothing of it, and `audit` on what it writes."""

import json
import signal
import subprocess
import sys

import pytest

RECORD = [sys.executable, "-m", "feedcheck", "record"]
# Importing torch takes seconds, so one command forks all the lives of all the jobs.
JOBS = """
import os, pickle, signal, sys, torch, safetensors.torch
import torch.distributed.checkpoint as dcp, torch._dynamo
from torch.utils.data import DataLoader, TensorDataset

def batches(data, start):
    for epoch in range(start // 6, 3):
        order = torch.randperm(24, generator=torch.Generator().manual_seed(epoch)).tolist()
        yield from DataLoader(data, 4, sampler=Rest(order[max(start - 6 * epoch, 0) * 4 :]))

class Rest:
    def __init__(self, order): self.order = order
    def __iter__(self): return iter(self.order)

def save(how, model, path):
    if how == "pickle":
        with open(path, "wb") as file: pickle.dump([p.tolist() for p in model.parameters()], file)
    elif how == "safetensors": safetensors.torch.save_file(dict(model.named_parameters()), path)
    elif how == "dcp": dcp.save(dict(model.named_parameters()), checkpoint_id=path)
    elif how == "bfloat16": torch.save([p.bfloat16() for p in model.parameters()], path)
    else: torch.save([*model.parameters()], path)

def load(how, model, path):
    if how == "dcp": return dcp.load(dict(model.named_parameters()), checkpoint_id=path)
    if how == "pickle": values = map(torch.tensor, pickle.load(open(path, "rb")))
    elif how == "safetensors": values = map(safetensors.torch.load_file(path).get, ["weight"])
    else: values = torch.load(path)
    for parameter, value in zip(model.parameters(), values): parameter.data.copy_(value)

def life(name, start, end, saved=None, how="torch", images=False, skip=0, logs=False, loads=True):
    torch.manual_seed(0)
    rows = torch.randint(500, (24, 48))
    torch.manual_seed(os.getpid())
    model = torch.nn.Linear(48, 2) if images else torch.nn.Embedding(500, 2)
    optimizer, path = torch.optim.SGD(model.parameters(), 0.1), f"checkpoints/{name}"
    if start and loads: load(how, model, path)
    for step, (batch,) in zip(range(start, end), batches(TensorDataset(rows), start + skip)):
        for half in batch.chunk(2):
            model(half / 500 + torch.rand(2, 48) if images else half.clone()).sum().backward()
        if logs:
            import feedcheck
            feedcheck.log(batch[:, 0] * 500 + batch[:, 1], step, epoch=step // 6)
        optimizer.step(); optimizer.zero_grad()
        with torch.no_grad(): model(rows.float() if images else rows)
        if step + 1 == saved: save(how, model, path)

def job(name, saved, killed, skip=0, loads=True, **more):
    os.environ["FEEDCHECK_LOG"] = f"logs/{name}"
    for arguments in ((0, killed, saved, 0, True), (saved, 18 - max(skip, 0), None, skip, loads)):
        if not os.fork():
            life(name, *arguments[:3], skip=arguments[3], loads=arguments[4], **more)
            os.kill(os.getpid(), signal.SIGKILL)
        assert os.wait()[1] == signal.SIGKILL

os.makedirs("checkpoints/named")
for name, arguments in JOBS.items(): job(name, **arguments)
"""
CASES = {
    "redone": ({"saved": 3, "killed": 5}, "confirmed"),
    "preempted": ({"saved": 8, "killed": 8}, "confirmed"),
    "at-an-epochs-end": ({"saved": 6, "killed": 6}, "confirmed"),
    "safetensors": ({"saved": 3, "killed": 5, "how": "safetensors"}, "confirmed"),
    "dcp": ({"saved": 3, "killed": 5, "how": "dcp"}, "confirmed"),
    "bfloat16": ({"saved": 3, "killed": 5, "how": "bfloat16"}, "confirmed"),
    "augmented": ({"saved": 3, "killed": 5, "images": True}, "confirmed"),
    "own-log": ({"saved": 3, "killed": 5, "logs": True}, "confirmed"),
    "skips": ({"saved": 8, "killed": 8, "skip": 2}, "lost data"),
    "skips-images": ({"saved": 8, "killed": 8, "skip": 2, "images": True}, "lost data"),
    "rewinds": ({"saved": 4, "killed": 4, "skip": -4}, "repeated data"),
    "named/folder": ({"saved": 8, "killed": 8, "how": "pickle"}, "confirmed"),
    "unseen-save": ({"saved": 3, "killed": 5, "how": "pickle"}, "not judged"),
    "not-loaded": ({"saved": 3, "killed": 5, "logs": True, "loads": False}, "not judged"),
}


@pytest.fixture(scope="module")
def logs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("jobs")
    jobs = {name: arguments for name, (arguments, _) in CASES.items()}
    (folder / "jobs.py").write_text(f"JOBS = {jobs!r}\n{JOBS}")
    flags = ["--checkpoints", "checkpoints/named"]
    command = [*RECORD, *flags, "logs", "--", sys.executable, "jobs.py"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return folder / "logs"


@pytest.mark.needs("torch", "safetensors")
@pytest.mark.xdist_group("record")
@pytest.mark.parametrize("name", CASES)
def test_a_restart_is_placed_by_its_weights_and_judged(logs, new_log, name):
    arguments, verdict = CASES[name]
    audited = new_log(logs / name).audit()
    code = {"confirmed": 0, "not judged": 2}.get(verdict, 1)
    assert (audited.code, audited.verdicts) == (code, [verdict])
    if name != "unseen-save":
        assert audited.restarts[0]["first_step"] == arguments["saved"]


@pytest.mark.needs("torch", "safetensors")
@pytest.mark.xdist_group("record")
def test_weights_are_read_only_at_the_start_and_at_a_save(logs):
    first = min((logs / "redone").glob("*.jsonl"))
    lines = [*map(json.loads, first.read_text().splitlines())]
    assert {line["after"] for line in lines if "weights" in line} == {None, 2}


def test_the_command_gets_the_signals_and_gives_the_exit_code(tmp_path):
    job = "import signal as s, sys; s.signal(15, lambda *_: sys.exit(7)); print(); input()"
    command = [*RECORD, tmp_path, "--", sys.executable, "-u", "-c", job]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGTERM)
        assert process.wait(30) == 7


@pytest.mark.parametrize(("words", "message"), [([], "no command"), (["--", "./x"], "cannot run")])
def test_a_command_that_cannot_run_is_an_error(tmp_path, words, message):
    done = subprocess.run([*RECORD, "log", *words], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 2 and message in done.stderr


def test_record_says_on_stderr_where_it_logs_and_how_to_audit(tmp_path):
    command = [*RECORD, "my log", "--", "true"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    (line,) = done.stderr.splitlines()
    assert line.endswith("feedcheck audit 'my log'") and not done.stdout


WHOLE_DATASETS = """
import os, torch, torch._dynamo
for name in ("own", "same"):
    for rank in range(2):
        if not os.fork():
            os.environ.update(FEEDCHECK_LOG=f"logs/{name}", RANK=str(rank), WORLD_SIZE="2")
            torch.manual_seed(0)
            model, data = torch.nn.Linear(3, 1), torch.randn(2, 64, 3)
            optimizer = torch.optim.SGD(model.parameters(), 0.1)
            for batch in torch.utils.data.DataLoader(data[rank if name == "own" else 0], 4):
                model(batch).sum().backward()
                optimizer.step()
            os._exit(0)
        os.wait()
"""


@pytest.mark.needs("torch")
def test_ranks_with_a_dataset_each_share_indices_but_no_records(tmp_path, new_log):
    command = [*RECORD, "logs", "--", sys.executable, "-c", WHOLE_DATASETS]
    subprocess.run(command, cwd=tmp_path, check=True)
    assert [new_log(tmp_path / "logs" / name).audit().code for name in ("own", "same")] == [0, 1]
