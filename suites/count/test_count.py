"""Tests of behaviour that only the `count` contract has."""

import pytest

REFERENCE = "feedcheck.reference.count:CountingPipe"


@pytest.mark.needs("torch")
def test_torchs_own_wrapper_passes_every_law(judge):
    results = judge("count", "torch.utils.data.datapipes.iter:IterableWrapper", profile="brief")
    assert {result.status for result in results.values()} == {"pass"}


def test_the_reference_has_every_ability(judge):
    assert {result.status for result in judge("count", REFERENCE).values()} == {"pass"}


def test_each_pair_of_listed_values_is_a_required_case(judge):
    subject = "feedcheck.fixtures.mutants.count:never_counts_in_one_setting"
    result = judge("count", subject, laws=["count.yields"], profile="required")["count.yields"]
    assert result.case["params"] == {"copy": True, "prefetch": False}


def test_a_law_about_an_ability_that_the_pipe_lacks_is_skipped(judge):
    results = judge(
        "count", "feedcheck.fixtures.correct.count:Batches", options={"counter": "steps"}
    )
    skipped = [law for law, result in results.items() if result.status == "skipped"]
    assert skipped == ["count.stale", "count.pickle", "count.fast-forward", "count.items"]
