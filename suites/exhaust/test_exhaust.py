"""Tests of the model, the messages and the standalone scripts of `exhaust`."""

import inspect

import pytest
from hypothesis import given
from hypothesis import strategies as st

from feedcheck.fixtures import fixtures
from feedcheck.reference import exhaust as model
from feedcheck.runner.results import Result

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
@pytest.mark.slow
def test_a_script_fails_until_the_subject_is_fixed(judge, script_endings):
    fix, scripts = f"{inspect.getsource(model.next_as_optional)}\nsubject = next_as_optional", {}
    for mutant in (
        each for each in fixtures("mutants", "exhaust") if "runtime" not in each.options
    ):
        (law,), name = mutant.caught_by, mutant.subject.rpartition(":")[2]
        case = {"rows": 3, "batch": 2, "replicas": 2} | CASES.get(law, {})
        found = Result(subject=name, law=law, status="fail", case=case)
        scripts[name] = judge.script("exhaust", mutant.subject, found)
        scripts[f"fixed_{name}"] = scripts[name].replace(f"subject = {name}", fix)
    for name, ending in script_endings(scripts).items():
        assert ending in ([""] if "fixed" in name else ["SystemExit", "OutOfRangeError"]), name
