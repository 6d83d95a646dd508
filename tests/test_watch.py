"""The watcher: what it sees of a torch job, and that it changes nothing."""

import json

import pytest

from feedcheck import watch

pytestmark = pytest.mark.needs("torch")

LISTENER = """
import json, os
from feedcheck import watch
from feedcheck.watch.listener import Listener
from feedcheck.watch.row_names import Namer

class Printer(Listener):
    follows_transforms, namer = True, Namer()

    def batch(self, batch):
        names = self.namer.names(batch)
        print("rows", json.dumps([each.in_dataset for each in names]))

    def discarded(self):
        print("rows", json.dumps("discarded"))

    def after_update(self, model):
        model.weights("bfloat16"), model.state()
        if os.environ.get("BREAKS"):
            raise KeyError("our own fault")

    def failed(self, cause):
        print("failed:", cause.splitlines()[-1])

def start():
    watch.start(Printer())
"""
SHAPES = """
import itertools, torch
from torch import nn
from torch.utils.data import DataLoader, Subset
from torch.utils.checkpoint import checkpoint

model = nn.Sequential(nn.Linear(1, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
data = torch.arange(8.0)[:, None] + 100

def step(loss):
    loss.sum().backward()
    optimizer.step()
    optimizer.zero_grad()

print("case a step that only makes the optimizer's state")
from torch.distributed.checkpoint.state_dict import get_optimizer_state_dict
get_optimizer_state_dict(model, optimizer)

print("case fetched ahead, skipped and transformed")
batches = itertools.islice(DataLoader(data, 2, num_workers=1), 1, None)
for now, ahead in itertools.pairwise(batches):
    step(model(now / 255 + torch.rand_like(now)))

print("case cut into micro-batches, of a Subset")
for part in next(iter(DataLoader(Subset(data, [7, 5, 3, 1]), 4))).chunk(2):
    step(model(part))

print("case evaluated, then two calls for one loss")
first, second, third, _ = DataLoader(data, 2)
model(first)
step(model(second) + model(third))

print("case no module, and a closure")
def closure():
    (first @ model[0].weight).sum().backward()
optimizer.step(closure)

print("case a backward pass inside another")
step(checkpoint(model, second.clone().requires_grad_(), use_reentrant=True))

print("case a batch of the job's own class, and sparse gradients")
class Graph:
    def __init__(self, rows):
        self.store, self.itself = {"nodes": torch.stack(rows).long()}, self
class Network(nn.Module):
    table = nn.Embedding(200, 1, sparse=True)
    def forward(self, graph):
        return self.table(graph.store["nodes"])
sparse = torch.optim.SparseAdam(Network.table.parameters())
for graph in DataLoader(data, 4, collate_fn=Graph):
    Network()(graph).sum().backward()
    sparse.step()
    sparse.zero_grad(set_to_none=False)

print("case cleared")
model(first).sum().backward()
optimizer.zero_grad(set_to_none=False)
step(model(third))

print("case compiled")
class Outer(nn.Module):
    def forward(self, rows):
        return model(rows)
(in_place := Outer()).compile(backend="eager", fullgraph=True)
for compiled in (torch.compile(model, backend="eager", fullgraph=True), in_place):
    step(compiled(first))
    step(compiled(second))
"""
SEEN = {
    "a step that only makes the optimizer's state": [],
    "fetched ahead, skipped and transformed": [[2, 3], [4, 5]],
    "cut into micro-batches, of a Subset": [[7, 5], [3, 1]],
    "evaluated, then two calls for one loss": [[2, 3, 4, 5]],
    "no module, and a closure": [[0, 1]],
    "a backward pass inside another": [[2, 3]],
    "a batch of the job's own class, and sparse gradients": [[0, 1, 2, 3], [4, 5, 6, 7]],
    "cleared": [[0, 1], "discarded", [4, 5]],
    "compiled": [[0, 1], [2, 3], [0, 1], [2, 3]],
}
TRAINS = """
import pathlib, sys, tempfile, torch
from feedcheck.fixtures.correct import job_torch
for name in ("Everything", "SkipsAStep", "SavesInBfloat16", "HasNoLoader"):
    with tempfile.TemporaryDirectory() as folder:
        job = getattr(job_torch, name)(pathlib.Path(folder))
        print("weights", [each.tolist() for each in job.model.parameters()], torch.rand(1).item())
"""


@pytest.fixture
def watched(project):
    project.write("own/listener.py", LISTENER)
    project.write("own/sitecustomize.py", "print('own sitecustomize')")

    def watched(code, **more):
        variables = watch.variables("listener:start")
        variables["PYTHONPATH"] += f":{project.folder / 'own'}"
        project.environment |= variables | more
        done = project.python("-c", code)
        assert done.returncode == 0, done.stderr
        return done.stdout.splitlines()

    return watched


def test_only_the_rows_that_reach_a_gradient_are_seen(watched):
    first, *lines = watched(SHAPES)
    seen = {}
    for word, rest in (line.split(" ", 1) for line in lines):
        if word == "case":
            rows = seen[rest] = []
        else:
            rows.append(json.loads(rest))
    assert (first, seen) == ("own sitecustomize", SEEN)


def test_a_watched_job_ends_with_the_weights_of_an_unwatched_one(project, watched):
    alone = project.python("-c", TRAINS).stdout.splitlines()
    lines = watched(TRAINS)
    assert len(alone) == 4 and [each for each in lines if each.startswith("weights")] == alone
    assert sum(each.startswith("rows") for each in lines) > 32


def test_a_fault_of_the_watcher_turns_it_off_and_the_job_goes_on(watched):
    lines = watched(SHAPES.partition('print("case compiled")')[0], BREAKS="1")
    assert lines[3:5] == ["rows [2, 3]", "failed: KeyError: 'our own fault'"]
    assert lines[-1] == "case cleared"
