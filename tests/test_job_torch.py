"""The torch jobs among the fixtures, all judged in one interpreter that imports torch only once.

Each is given as a closure, so all its runs are forks. With --slow, suites/test_fixtures.py judges
them again by their addresses, which also starts new interpreters.
"""

import json
import subprocess
import sys

import pytest

from feedcheck.fixtures import fixtures

pytestmark = [pytest.mark.needs("torch"), pytest.mark.xdist_group(__name__)]

SERVER = """
import json, sys
import msgspec, torch, torch._dynamo, torch.distributed
import feedcheck
from feedcheck.core.addresses import load
from feedcheck.core.subject import signature_of
from feedcheck.runner.settings import PROFILES, Profile

PROFILES["required"] = Profile(generated=0, seconds=0.0)
for line in sys.stdin:
    address, asked = json.loads(line)
    target = load(address)
    job = lambda **given: target(**given)
    job.__signature__ = signature_of(target)
    report = feedcheck.certify("job", job, profile="required", keep_cases=False, jobs=1, **asked)
    print(msgspec.json.encode(report.results).decode(), flush=True)
"""
CAUSES = {
    "ClearsItsGradientsInEachBatch": "gradients-cleared",
    "EveryRankReadsEverything": "ranks-read-the-same",
    "SavesBeforeTheUpdate": "saved-before-update",
    "DoesNotLoadTheWeights": "not-loaded",
    "LoadsOnlyOneLayer": "other-weights",
    "SavesItsAveragedWeights": "other-weights",
    "ForgetsTheOptimizer": "optimizer",
    "ForgetsTheSecondOptimizer": "optimizer",
    "ForgetsTheSchedule": "scheduler",
    "StartsOneStepLate": "one-step-skipped",
    "DrawsItsFirstBatchesAgain": "data-from-start",
    "SavesInPlace": "written-in-place",
    "ReplicasDisagree": "replicas",
    "MarksItsSaveDoneForAllRanks": "one-rank",
}


@pytest.fixture(scope="module")
def certify(tmp_path_factory):
    with subprocess.Popen(
        [sys.executable, "-c", SERVER],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        cwd=tmp_path_factory.mktemp("jobs"),
        text=True,
    ) as server:

        def certify(address, **asked):
            print(json.dumps([address, asked]), file=server.stdin, flush=True)
            return json.loads(server.stdout.readline())

        yield certify


def name_of(fixture):
    return fixture.subject.partition(":")[2]


@pytest.mark.parametrize("mutant", [f for f in fixtures("mutants", "job") if f.needs], ids=name_of)
def test_a_mutant_is_caught_and_its_cause_is_named(certify, mutant):
    (result,) = certify(mutant.subject, laws=mutant.caught_by, options=mutant.options)
    assert result["status"] == "fail", result["reason"]
    assert result["violation"]["kind"] == mutant.kind
    assert len(result["case"]["records"] or ()) <= mutant.records_needed
    if name_of(mutant) in CAUSES:
        assert result["violation"]["cause"] == CAUSES[name_of(mutant)]


@pytest.mark.parametrize("name", ["Everything", "SkipsAStep", "MixesSlicesOfATensor"])
def test_a_correct_job_fails_no_law(certify, name):
    (fixture,) = (each for each in fixtures("correct", "job") if name_of(each) == name)
    results = [each for each in certify(fixture.subject) if each["skip_cause"] != "opt-in"]
    others = {each["law"]: each["status"] for each in results if each["status"] != "pass"}
    assert others == dict.fromkeys(fixture.skips, "skipped"), [each["reason"] for each in results]


UNSEEN = """
import torch

def train(folder, rate, uses_module):
    model = torch.nn.Linear(1, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=rate)
    for step in range(4):
        rows = torch.full((1, 1), float(step))
        (model(rows) if uses_module else rows @ model.weight + model.bias).sum().backward()
        optimizer.step()
        (folder / "step").write_text(str(step))

def frozen(folder):
    train(folder, 0.0, True)

def raw(folder):
    train(folder, 1.0, False)
"""


@pytest.mark.parametrize(
    ("name", "cause"), [("frozen", "weights never change"), ("raw", "saw no data")]
)
def test_a_job_in_which_too_little_is_seen_is_an_error(certify, tmp_path, name, cause):
    (tmp_path / f"{name}.py").write_text(UNSEEN)
    results = certify(f"{tmp_path}/{name}.py:{name}")
    assert {each["status"] for each in results if each["skip_cause"] != "opt-in"} == {"error"}
    assert cause in results[0]["reason"] and "feedcheck.log(ids, step)" in results[0]["reason"]
