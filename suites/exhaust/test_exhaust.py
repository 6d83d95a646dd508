"""What is particular to `exhaust`: its model, its messages and its standalone scripts."""

import contextlib
import inspect
import json
import subprocess
import sys
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

from feedcheck.fixtures import fixtures
from feedcheck.reference import exhaust as model
from feedcheck.runner.judging import script_by_address
from feedcheck.runner.plan import Plan
from feedcheck.runner.settings import Settings, request
from feedcheck.runner.supervised import Supervised

# Runs scripts in one interpreter, which has no feedcheck, since each would import TensorFlow.
RUN_ALL = """
import json, runpy, sys
sys.modules["feedcheck"] = None
endings = {}
for path in sys.argv[1:]:
    try:
        runpy.run_path(path, run_name="__main__")
        endings[path] = ""
    except BaseException as error:
        endings[path] = type(error).__name__
print(json.dumps(endings))
"""
CASES = {
    "exhaust.from-function": {"rows": 6, "from_function": True, "drop_remainder": True},
    "exhaust.empty": {"rows": 0},
}


def test_a_batch_is_not_split_evenly():
    assert model.split([[1, 2, 3, 4]], 3) == [[[1, 2], [3, 4], []]]


def test_replicas_take_turns_at_the_batches_of_a_function():
    assert model.dealt([[1, 2], [3, 4], [5]], 2) == [[[1, 2], [3, 4]], [[5], []]]


@given(st.integers(0, 40), st.integers(1, 9), st.integers(1, 4))
def test_the_model_feeds_every_replica_and_keeps_every_row(rows, batch, replicas):
    for distribute in (model.split, model.dealt):
        steps = distribute(model.batched(range(rows), batch), replicas)
        assert all(len(step) == replicas for step in steps)
        assert [row for step in steps for piece in step for row in piece] == list(range(rows))


@pytest.mark.needs("tensorflow")
def test_an_unusable_subject_is_named(judge, tmp_path):
    (tmp_path / "readers.py").write_text(
        "def two(iterator, strategy): ...\n"
        "def bare(iterator): return next(iterator)\n"
        "class Words:\n"
        "    def __init__(self, iterator): ...\n"
        "    def has_value(self): return True\n"
        "    def get_value(self): return None\n"
    )
    expected = {"two": "fn(iterator)", "bare": "a PerReplica, not an optional", "Words": "value"}
    for name, words in expected.items():
        results = judge("exhaust", f"{tmp_path}/readers.py:{name}", laws=["exhaust.pieces"])
        assert results["exhaust.pieces"].status == "error"
        assert words in results["exhaust.pieces"].reason


@pytest.mark.needs("tensorflow")
def test_a_script_fails_until_the_subject_is_mended(tmp_path):
    with contextlib.closing(Supervised(Settings(), threading.Event())) as worker:
        for mutant in fixtures("mutants", "exhaust"):
            (law,), name = mutant.caught_by, mutant.subject.rpartition(":")[2]
            case = {"rows": 3, "batch": 2, "replicas": 2} | CASES.get(law, {})
            wanted = request("exhaust", mutant.subject, laws=[law], replay=(case, ""))
            plan = Plan(wanted, Settings(), None, in_process=False)
            script = worker.call(script_by_address, plan.job(plan.tasks[0]))
            mend = f"{inspect.getsource(model.next_as_optional)}\nsubject = next_as_optional"
            (tmp_path / f"{name}.py").write_text(script)
            (tmp_path / f"mended_{name}.py").write_text(script.replace(f"subject = {name}", mend))
    names = [path.name for path in tmp_path.glob("*.py")]
    command = [sys.executable, "-c", RUN_ALL, *names]
    output = subprocess.run(command, cwd=tmp_path, capture_output=True, check=True).stdout
    for name, ending in json.loads(output.splitlines()[-1]).items():
        assert ending in ([""] if "mended" in name else ["SystemExit", "OutOfRangeError"]), name
