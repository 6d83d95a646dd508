"""A standalone script fails exactly when its case does.

The contracts that need TensorFlow test their scripts in their own folders, to share one import.
"""

import sys

import pytest

from feedcheck.core import CannotJudge
from feedcheck.fixtures import fixtures

CORRECT = "feedcheck.fixtures.correct"
USUAL = {
    "resume": f"{CORRECT}.resume:Loader",
    "partition": f"{CORRECT}.partition:share",
    "epoch": f"{CORRECT}.epoch:Batches",
    "mix": f"{CORRECT}.mix:cycling",
    "pack": f"{CORRECT}.pack:packed",
    "count": "feedcheck.reference.count:CountingPipe",
    "deshard": "feedcheck.reference.deshard:first_replica",
    "exhaust": "feedcheck.reference.exhaust:next_as_optional",
}
FIXED = {
    "positions_start_over": f"{CORRECT}.pack:shifted_with_own_names",
    "rolls_its_labels": f"{CORRECT}.pack:shifted_with_own_names",
    "TupleMarkerPacker": f"{CORRECT}.resume:packer",
    "EndlessForgetsItsLap": f"{CORRECT}.resume:Endless",
    "StepInSixteenBits": f"{CORRECT}.resume:Endless",
    "WaitsForAnEmptyPass": f"{CORRECT}.resume:StraightIntoNextEpoch",
    "drops_batches_rank_by_rank": f"{CORRECT}.partition:even_share",
    "replicas_shuffle_apart": f"{CORRECT}.partition:in_pairs",
    "counts_in_batches": f"{CORRECT}.partition:rescalable",
    "every_group_reads_all": f"{CORRECT}.partition:in_pairs",
    "own_shares_in_every_worker": f"{CORRECT}.partition:own_shares",
    "own_shares_sharded_twice": f"{CORRECT}.partition:own_shares",
    "own_data_in_every_worker": f"{CORRECT}.epoch:own_data_by_workers",
    "own_data_sharded_twice": f"{CORRECT}.epoch:own_data_by_workers",
    "defaults_to_equal_shares": f"{CORRECT}.mix:follows_the_sizes",
    "replicas_choose_apart": f"{CORRECT}.mix:in_pairs",
    "ForgetsItsWeightsAfterAnEpoch": f"{CORRECT}.mix:StopsAtFirstExhaustion",
    "LoopsInSourceOrder": f"{CORRECT}.epoch:Looping",
    "LoopsOverOneShuffle": f"{CORRECT}.epoch:Looping",
    "RestartsLapsAtOne": f"{CORRECT}.epoch:Looping",
    "buffers_all_but_the_last": f"{CORRECT}.epoch:buffer_across_laps",
    "DrawsOneViewTwice": f"{CORRECT}.epoch:TwoViews",
    "torch_without_sampler": f"{CORRECT}.partition:asks_torch",
    "jax_by_local_device": f"{CORRECT}.partition:asks_jax",
    "tensorflow_without_shard": f"{CORRECT}.partition:asks_tensorflow",
    "last_tensorflow_replica": "feedcheck.reference.deshard:first_tensorflow_replica",
    "local_piece_of_dtensor": "feedcheck.reference.deshard:whole_tensors",
}
ON_LOOPBACK = (
    "import os, sys; from feedcheck.core.child_main import raise_loopback; raise_loopback();"
    "os.execv(sys.executable, [sys.executable, sys.argv[1]])"
)
# The scripts of other mutants that import a framework run only with --slow.
WITH_A_FRAMEWORK_IN_CI = {"torch_without_sampler"}


def marks(mutant):
    # The group is that of test_fixtures.py, whose search for the mutant is reused here.
    module, _, name = mutant.subject.partition(":")
    found = [pytest.mark.xdist_group(module), pytest.mark.needs(*mutant.needs)]
    if mutant.needs and name not in WITH_A_FRAMEWORK_IN_CI:
        found.append(pytest.mark.slow)
    return found


@pytest.mark.parametrize(
    ("contract", "mutant"),
    [
        pytest.param(contract, one, id=one.name, marks=marks(one))
        for contract in USUAL
        for one in fixtures("mutants", contract)
        if contract != "exhaust" or "runtime" in one.options
    ],
)
def test_a_script_fails_on_its_mutant_and_passes_on_a_correct_subject(
    judge, script_fails, request, contract, mutant
):
    law, name, options = mutant.caught_by[0], mutant.subject.partition(":")[2], dict(mutant.options)
    python = [sys.executable]
    if options.get("runtime") == "tensorflow":
        python = [*request.getfixturevalue("own_network"), sys.executable, "-c", ON_LOOPBACK]
    result = judge.mutant(contract, mutant)[law]
    script = judge.script(contract, mutant.subject, result, options=options)
    # ForgetsItsSeed shuffles without a seed, so one run of its script may pass by luck.
    assert any(script_fails(script, python) for _ in range(30 if name == "ForgetsItsSeed" else 1))
    options |= {"remainder": "pad"} if name == "torch_without_sampler" else {}
    usual = "feedcheck.reference.rescale:Rescalable" if "rescale" in options else USUAL[contract]
    fixed = FIXED.get(name, usual)
    options |= {"fields": ["input_ids:x", "labels:y"]} if "own_names" in fixed else {}
    script = judge.script(contract, fixed, result, options=options)
    assert not script_fails(script, python)


SUBJECTS = """
import enum, os
from feedcheck.fixtures.correct.resume import Loader

class Order(enum.Enum):
    UP = 1
    DOWN = -1

class Skips(Loader):
    def load_state_dict(self, state):
        super().load_state_dict(state)
        if self.position == 1 and "FIXED" not in os.environ:
            self.position = 2

def positional(records, flag: bool, /):
    return Skips(records)

def with_enum(records, order: Order):
    return Skips(records[:: order.value])

class Sparse(Skips):
    def element(self, record):
        import scipy.sparse
        return scipy.sparse.csr_matrix([[0, record]])

class TurnsToFloats(Loader):
    def load_state_dict(self, state):
        super().load_state_dict(state)
        self.element = int if "FIXED" in os.environ else float

class StartsOver(Loader):
    def load_state_dict(self, state):
        super().load_state_dict(state)
        if self.position == len(self.records) and "FIXED" not in os.environ:
            self.position = 0

class StuckInItsEpoch(Loader):
    loaded = None

    def load_state_dict(self, state):
        super().load_state_dict(state)
        self.loaded = None if "FIXED" in os.environ else self.epoch

    def state_dict(self):
        return {**super().state_dict(), **({} if self.loaded is None else {"epoch": self.loaded})}

def has_no_code(records, order: __import__("typing").Literal[os.getcwd]):
    return Skips(records)
"""


@pytest.mark.parametrize(
    ("name", "law", "kind"),
    [
        ("positional", "exact", "lost"),
        ("with_enum", "exact", "lost"),
        pytest.param("Sparse", "exact", "lost", marks=pytest.mark.needs("scipy")),
        ("TurnsToFloats", "exact", "changed"),
        ("StartsOver", "exact", "repeated"),
        ("StuckInItsEpoch", "machine", None),
    ],
)
def test_one_script_fails_until_its_subject_is_fixed(
    judge, script_fails, tmp_path, monkeypatch, name, law, kind
):
    (tmp_path / "subjects.py").write_text(SUBJECTS)
    subject = f"{tmp_path}/subjects.py:{name}"
    (result,) = judge("resume", subject, laws=[f"resume.{law}"]).values()
    assert kind in (None, result.violation.kind)
    script = judge.script("resume", subject, result)
    assert script.startswith(f'"""{result.statement[:40]}')
    assert script_fails(script)
    monkeypatch.setenv("FIXED", "1")
    assert not script_fails(script)


def test_a_script_that_cannot_be_written_says_why(judge, tmp_path):
    (tmp_path / "subjects.py").write_text(SUBJECTS)
    subject = f"{tmp_path}/subjects.py:has_no_code"
    result = judge("resume", subject, laws=["resume.exact"])["resume.exact"]
    with pytest.raises(CannotJudge, match="cannot be written as code"):
        judge.script("resume", subject, result)
