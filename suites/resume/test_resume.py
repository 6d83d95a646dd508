"""What is particular to `resume`. suites/test_fixtures.py runs its mutants and adapters."""

import itertools
import multiprocessing
import threading
import tracemalloc
from typing import Literal

import pytest

import feedcheck
from feedcheck.fixtures import fixtures
from feedcheck.fixtures.correct import resume as correct
from feedcheck.fixtures.mutants import resume as mutants
from feedcheck.fixtures.regressions import catalogue
from feedcheck.releases.faults import catalogued
from feedcheck.suites.resume import contract
from feedcheck.suites.resume.options import Options
from feedcheck.suites.resume.subject import Resumable
from feedcheck.toolkit import Trial

MUTANTS = {each.subject.partition(":")[2]: each for each in fixtures("mutants", "resume")}
CORRECT = "feedcheck.fixtures.correct.resume"


def certify(subject, law, profile="quick", **options):
    laws = [f"resume.{law}"]
    (result,) = feedcheck.certify(
        "resume", subject, laws=laws, options=options, profile=profile, keep_cases=False
    ).results
    return result


@pytest.mark.parametrize(
    "name",
    [
        "CountsPrefetched",
        "IntegerKeys",
        "LambdaInState",
        "LiveState",
        "PopsFromState",
        "CountsSinceRestart",
        "SavingReseeds",
        "SkipsForwardOnly",
        "ReplaysFinishedEpoch",
        "OrderedByHash",
    ],
)
def test_one_fault_gives_one_failure(judge, name):
    results = judge("resume", MUTANTS[name].subject, profile="required")
    assert [law for law, each in results.items() if each.status == "fail"] == MUTANTS[
        name
    ].caught_by


@pytest.mark.parametrize(
    "entry",
    [
        pytest.param(
            entry,
            id=id,
            marks=[
                pytest.mark.needs(*entry.needs),
                *([] if id == "grain-1433" else [pytest.mark.slow]),
            ],
        )
        for id, entry in catalogue().items()
        if entry.contract in ("resume", "partition") and entry.kind != "hung"
    ],
)
def test_the_script_of_a_regression_agrees_with_its_law(judge, script_fails, entry):
    result = judge.request(catalogued(entry).request)[entry.law]
    result.case = entry.case_data
    script = judge.script(entry.contract, entry.subject, result, options=entry.options)
    assert script_fails(script) == (result.status == "fail"), script


@pytest.mark.parametrize(
    ("subject", "law", "options", "kind"),
    [
        (correct.Loader, "exact", {"after_last": "next-epoch"}, "lost"),
        (correct.Loader, "epoch-end", {"after_end": "next-epoch"}, "lost"),
        (correct.StraightIntoNextEpoch, "exact", {"after_last": "empty"}, "repeated"),
        (correct.StraightIntoNextEpoch, "epoch-end", {"after_end": "empty"}, "repeated"),
        (correct.RefusesJson, "json", {"json": "required"}, "raised"),
        (correct.GlobalNoise, "exact", {}, "global-rng"),
        (correct.RoundsDifferently, "exact", {"tolerance": 1e-12}, "changed"),
        (correct.RestInAnotherOrder, "exact", {}, "reordered"),
        (mutants.CountsPrefetched, "exact", {"order": "any"}, "lost"),
        (mutants.WrongAtOneStep, "exact", {"cuts": [174]}, "lost"),
    ],
)
def test_an_option_is_held_to(subject, law, options, kind):
    assert certify(subject, law, **options).violation.kind == kind


def test_listed_cuts_take_the_place_of_sampled_ones():
    loaded = set()

    class Notes(correct.Loader):
        def load_state_dict(self, state):
            super().load_state_dict(state)
            loaded.add(self.position)

    assert certify(lambda: Notes(range(400)), "exact", cuts=[3, 173]).status == "pass"
    assert {position for position in loaded if 5 < position < 399} == {173}
    assert certify(correct.own_data, "exact", cuts=[999]).status == "error"


def test_a_loud_refusal_of_json_skips_the_law_but_hides_no_silent_case():
    class RefusesAtFirst(mutants.IntegerKeys):
        def state_dict(self):
            return {**super().state_dict(), "early": b"" if self.position < 3 else None}

    assert "through JSON, and says so (TypeError" in certify(correct.RefusesJson, "json").reason
    assert certify(RefusesAtFirst, "json").case["cut"] == 3


def test_fresh_pipelines_that_differ_skip_the_law_that_compares_them():
    result = certify(correct.UnseededShuffle, "observe")
    assert (result.status, "two new loaders differ" in result.reason) == ("skipped", True)


def test_an_endless_stream_is_cut_off_and_the_report_says_so():
    result = certify(lambda: correct.Endless([1, 2, 3]), "reload")
    assert result.status == "pass"
    assert "the end of a stream of 2,048 elements or more" in result.coverage.not_reached[0]


@pytest.mark.needs("numpy")
@pytest.mark.slow
def test_large_elements_neither_fill_memory_nor_make_a_stream_endless():
    import numpy

    class Heavy(correct.Loader):
        """80 MB in each epoch, in arrays that are small enough to be kept whole."""

        def __len__(self):
            return len(self.records)

        def element(self, record):
            return [numpy.full(2000, record)] * 100

    tracemalloc.start()
    try:
        result = certify(lambda: Heavy(range(50)), "epoch-end", "required")
        assert tracemalloc.get_traced_memory()[1] < 40e6
    finally:
        tracemalloc.stop()
    assert (result.status, result.coverage.not_reached) == ("pass", [])


class Long(correct.Endless):
    """2,000 elements of its own. After a restore at `bad_cut`, the one at `bad_step` is wrong."""

    def __init__(self, bad_cut=(), bad_step=None):
        super().__init__(range(2000))
        self.bad_cut, self.bad_step, self.restored_at = bad_cut, bad_step, None

    def __next__(self):
        if self.step == 2000:
            raise StopIteration
        wrong = self.restored_at in self.bad_cut and self.step == self.bad_step
        return {"id": super().__next__()[1], "wrong": wrong}

    def set_state(self, state):
        super().set_state(state)
        self.restored_at = self.step


def test_a_long_stream_is_tried_at_every_cut_and_the_report_says_how_far():
    assert (
        "8 elements after each of 2,000 cuts"
        in certify(lambda: Long(), "exact", cuts="all").notes[0]
    )
    assert certify(lambda: Long([1234], 1241), "exact", cuts="all").case["cut"] == 1234


def test_a_fault_at_the_very_end_of_a_long_stream_is_still_found():
    result = certify(lambda: Long(range(2, 1900), 1999), "exact", "default", cuts="all")
    assert result.violation.details == ["first difference, in element 1999:  wrong  False -> True"]


def test_each_of_many_combinations_is_tried_before_any_long_run():
    def make(records, a: Literal[0, 1, 2, 3], b: Literal[0, 1, 2, 3]):
        return correct.Loader(records)

    short = itertools.islice(
        contract.law("resume.exact").cases.boundary(Resumable(make, Options(), Trial())), 16
    )
    assert len({(case.params["a"], case.params["b"]) for case in short}) == 16


def test_threads_are_shut_down_after_each_case():
    class Prefetching(correct.Endless):
        def __init__(self, records):
            super().__init__(records)
            self.stop = threading.Event()
            self.thread = threading.Thread(target=self.stop.wait, daemon=True)
            self.thread.start()
            counts.append(threading.active_count())

        def close(self):
            self.stop.set()
            self.thread.join()

    counts = []
    assert certify(Prefetching, "peek").status == "pass"
    assert max(counts) <= min(counts) + 2


@pytest.mark.needs("torchdata")
@pytest.mark.filterwarnings("ignore")
def test_worker_processes_are_shut_down_after_each_case():
    from torchdata.stateful_dataloader import StatefulDataLoader

    def make():
        counts.append(len(multiprocessing.active_children()))
        return StatefulDataLoader(range(3), num_workers=1, persistent_workers=True)

    counts = []
    assert certify(make, "reload", cuts=[1, 2]).status == "pass"
    assert (max(counts), multiprocessing.active_children()) == (2, [])  # the law builds three


def test_the_reference_packs_as_it_says():
    from feedcheck.reference.resume import Packer

    assert list(Packer([[1, 1, 1], [], [2, 2]], length=2)) == [[1, 1], [1, 2], [2, 0]]
    assert list(itertools.chain(*Packer([[1], [2]], length=3, padding=-1))) == [1, 2, -1]
    with pytest.raises(ValueError, match="at least 1"):
        Packer([], length=0)


@pytest.mark.parametrize("name, named", [("CountsPrefetched", True), ("LambdaInState", False)])
def test_a_failure_names_a_prerequisite_that_fails_on_its_case_too(name, named):
    result = certify(getattr(mutants, name), "pickle")
    assert result.status == "fail"
    assert ("resume.exact, which this law relies" in str(result.violation.details)) == named


EMPTIES_ITS_STATE = """
from feedcheck.fixtures.correct.resume import TrainerSetsEpoch

class Loader(TrainerSetsEpoch):
    def state_dict(self):
        return {"position": self.position}

    def load_state_dict(self, state):
        self.position = state.pop("position")
"""


def test_a_loader_may_empty_the_state_that_it_loads_at_an_epochs_end(judge, tmp_path):
    (tmp_path / "loader.py").write_text(EMPTIES_ITS_STATE)
    laws = ["resume.epoch-end", "resume.reload"]
    results = judge("resume", f"{tmp_path}/loader.py:Loader", laws=laws, profile="required")
    assert [results[law].status for law in laws] == ["pass", "fail"]
