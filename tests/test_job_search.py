"""How far `job` searches beyond its required cases, and what its controls do to a job."""

import sys

import pytest

from feedcheck.runner.settings import command_request

# The thorough profile has so much time that a busy machine still reaches these faults.
JOBS = """
import json, pathlib, sys
from typing import Annotated
from hypothesis import strategies as st
from feedcheck.fixtures.correct.job import PlainJob
from feedcheck.toolkit.parameters import Edges

ONLY_2_IS_REQUIRED = Edges([2], lambda _: [])

class LosesABatchLateInAnEpoch(PlainJob):
    save_every = 8

    def load(self, state):
        self.state = state
        if state["position"] > 5 * 9:
            state["position"] += 1

class ForgetsItsPlaceAfterSeveralRestarts(PlainJob):
    def load(self, state):
        self.state = state | {"restarts": state.get("restarts", 0) + 1}
        if self.state["restarts"] > 6:
            self.state["position"] = 0

class ForgetsALateEpoch(PlainJob):
    def __init__(self, folder, epochs: Annotated[int, st.integers(2, 50), ONLY_2_IS_REQUIRED]):
        self.epochs = epochs
        super().__init__(range(4), folder)

    def load(self, state):
        self.state = state | {"epoch": 9} if state["epoch"] > 9 else state

class ForgetsItsPlaceUnderOnePairOfSettings(PlainJob):
    def __init__(self, records, folder, fast: bool, light: bool):
        self.forgets = fast and not light
        super().__init__(records, folder)

    def load(self, state):
        self.state = state | {"position": 0} if self.forgets else state

class FitsOnlyFewRecords(PlainJob):
    def fit(self):
        assert len(self.records) < 40
        super().fit()
"""
SCRIPT = """
import os, pathlib, sys, feedcheck
path, steps, warmup = pathlib.Path(sys.argv[1], "step"), int(sys.argv[2]), WARMUP
first = int(path.read_text()) if path.exists() else 0
for step in range(first, steps):
    feedcheck.log([step + 1 if first == warmup else step], step)
    if step % 3 == 2:
        path.with_name("partial").write_text(str(step + 1))
        path.with_name("partial").replace(path)
"""


@pytest.fixture(scope="module")
def jobs(tmp_path_factory):
    (file := tmp_path_factory.mktemp("search") / "jobs.py").write_text(JOBS)
    return file


def test_a_function_gets_more_records_until_a_late_position_is_reached(judge, jobs):
    subject, asked = f"{jobs}:LosesABatchLateInAnEpoch", {"laws": ["job.once"]}
    result = judge("job", subject, profile="thorough", **asked)["job.once"]
    assert (result.status, result.violation.kind) == ("fail", "lost")
    assert len(result.case["records"]) > 45


def test_a_chain_of_kills_grows_and_is_then_shortened(judge, jobs):
    subject = f"{jobs}:ForgetsItsPlaceAfterSeveralRestarts"
    result = judge("job", subject, laws=["job.chain"], profile="thorough")["job.chain"]
    assert (result.status, result.violation.kind) == ("fail", "repeated")
    assert len(result.case["calls"]) in (7, 8)


def test_a_drawn_integer_that_lengthens_the_job_is_raised(judge, jobs):
    result = judge("job", f"{jobs}:ForgetsALateEpoch", laws=["job.once"], profile="thorough")
    assert result["job.once"].status == "fail" and result["job.once"].case["params"]["epochs"] == 17


def test_every_pair_of_listed_values_is_required(judge, jobs):
    subject = f"{jobs}:ForgetsItsPlaceUnderOnePairOfSettings"
    result = judge("job", subject, laws=["job.once"], profile="required")["job.once"]
    assert result.case["params"] == {"fast": True, "light": False}


def test_a_job_that_is_unfit_for_more_records_passes_and_the_report_says_so(judge, jobs):
    subject = f"{jobs}:FitsOnlyFewRecords"
    result = judge("job", subject, laws=["job.epochs"], profile="thorough")["job.epochs"]
    assert result.status == "pass" and "longer runs of the job" in result.coverage.not_reached[0]
    assert result.coverage.furthest == {"records": 33}


@pytest.mark.parametrize(
    ("steps", "warmup", "words", "kill"),
    [(110, "int(sys.argv[3][9:])", ["--warmup=45"], 46), (10**9, "201", [], 202)],
    ids=["among its words", "in its script, beyond where it is stopped"],
)
def test_a_command_is_killed_at_its_own_numbers(judge, tmp_path, steps, warmup, words, kill):
    (script := tmp_path / "train.py").write_text(SCRIPT.replace("WARMUP", warmup))
    command = [sys.executable, script, "{folder}", steps, *words]
    wanted = command_request("job", command, laws=["job.once"])
    result = judge.request(wanted, profile="thorough")["job.once"]
    assert (result.status, result.case["calls"]) == ("fail", [kill])


def test_a_result_that_does_not_depend_on_training_earns_no_pass(judge, tmp_path):
    code = """
from feedcheck.fixtures.correct.job import PlainJob

def train(folder):
    (folder / "config.json").write_text("{}")
    PlainJob(range(4), folder)
"""
    (tmp_path / "constant.py").write_text(code)
    for result, status in (("config.json", "error"), ("checkpoint.json", "pass")):
        asked = {"laws": ["job.weights"], "options": {"result": result}, "profile": "required"}
        found = judge("job", f"{tmp_path}/constant.py:train", **asked)["job.weights"]
        assert found.status == status
        assert "stopped in its first batch" in found.reason + found.coverage.control
