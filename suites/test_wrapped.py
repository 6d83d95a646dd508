"""A verdict does not depend on how slow a loader is, or on how large its batches are."""

import pytest

from feedcheck.fixtures import Fixture, fixtures
from feedcheck.reports.terminal import explanation

WRAPPERS = ("in_batches", "slow_to_read", "slow_to_build")
IN_CI = {
    ("in_batches", "CountsPrefetched"),
    ("in_batches", "OrderedByHash"),
    ("in_batches", "drops_a_step_too_many"),
    ("in_batches", "TrainerSetsEpoch"),
    ("slow_to_read", "ForgetsTheEpoch"),
    ("slow_to_build", "loses_the_tail"),
}
# These get `in_blocks`, because `in_batches` would hide their fault or make a correct one wrong.
BY_BLOCK = {
    "drops_a_step_too_many",
    "pads_a_step_too_many",
    "last_rank_takes_the_rest",
    "RestInAnotherOrder",
}
OUT_OF_REACH = {
    ("in_batches", "WrongAtOneStep"): "no batch of 1,024 ends at its one bad position",
    ("in_batches", "named_by_strings"): "its own data would be one batch",
    ("in_batches", "own_data"): "its own data would be one batch",
    ("slow_to_read", "StepInSixteenBits"): "65,537 steps would take 22 minutes",
}


def short(fixture):
    return fixture.subject.partition(":")[2]


def marks(fixture, wrapper):
    needs = pytest.mark.needs(*fixture.needs)
    return [needs] if (wrapper, short(fixture)) in IN_CI else [needs, pytest.mark.slow]


def each(group):
    return [
        pytest.param(
            contract, one, wrapper, id=f"{wrapper}-{short(one)}", marks=marks(one, wrapper)
        )
        for contract in ("resume", "partition")
        for one in fixtures(group, contract)
        for wrapper in WRAPPERS
        if (wrapper, short(one)) not in OUT_OF_REACH
    ]


@pytest.fixture
def wrapped(tmp_path):
    def wrapped(fixture, wrapper):
        module, _, name = fixture.subject.partition(":")
        wrapper = "in_blocks" if wrapper == "in_batches" and name in BY_BLOCK else wrapper
        (tmp_path / "wrapped.py").write_text(
            f"from feedcheck.fixtures.wrappers import {wrapper}\n"
            f"from {module} import {name}\n"
            f"subject = {wrapper}({name})\n"
        )
        return f"{tmp_path}/wrapped.py:subject"

    return wrapped


@pytest.mark.parametrize(("contract", "fixture", "wrapper"), each("mutants"))
def test_a_wrapped_mutant_is_caught(judge, wrapped, contract, fixture, wrapper):
    asked = {"laws": fixture.caught_by, "options": fixture.options, "profile": "quick"}
    for result in judge(contract, wrapped(fixture, wrapper), **asked).values():
        assert result.status == "fail", result.reason


@pytest.mark.parametrize(("contract", "fixture", "wrapper"), each("correct"))
def test_a_wrapped_correct_subject_passes(judge, pytestconfig, wrapped, contract, fixture, wrapper):
    profile = "quick" if pytestconfig.getoption("--slow") else "brief"
    results = judge(contract, wrapped(fixture, wrapper), options=fixture.options, profile=profile)
    problems = [each for each in results.values() if each.status in ("fail", "error")]
    assert not problems, "\n".join(explanation(problems[0]))
    assert next(iter(results.values())).status == "pass"


@pytest.mark.parametrize(
    "fixture",
    [one for one in fixtures("mutants", "resume") if one.caught_by == ["resume.exact"]],
    ids=short,
)
def test_what_fails_resume_exact_fails_partition_resume(judge, wrapped, fixture):
    asked = {"laws": ["partition.resume"], "options": fixture.options, "profile": "default"}
    result = judge("partition", wrapped(fixture, "with_ranks"), **asked)["partition.resume"]
    assert result.status == "fail", result.reason
    assert result.violation.kind == fixture.kind


def test_an_endless_loop_is_given_records_on_every_rank(judge, wrapped):
    subject = wrapped(Fixture("feedcheck.fixtures.correct.resume:Endless"), "with_ranks")
    result = judge("partition", subject, laws=["partition.resume"])["partition.resume"]
    assert result.status == "pass", explanation(result)
