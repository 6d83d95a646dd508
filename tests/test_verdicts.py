"""From the results of hosts to a law's, and from those to the exit code."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from feedcheck.core.known_failures import Known
from feedcheck.core.outcomes import Evidence
from feedcheck.runner.results import WORST_FIRST, Report, Result, Sighting, merged


def result(status, **fields):
    return Result(subject="s", law="l", status=status, **fields)


@pytest.mark.parametrize(
    ("statuses", "code"),
    [
        ("pass", 0),
        ("known", 0),
        ("pass skipped", 0),
        ("fail", 1),
        ("pass error fail", 1),
        ("pass error", 2),
        ("skipped", 2),
        ("", 2),
    ],
)
def test_the_exit_code(statuses, code):
    results = [result(status) for status in statuses.split()]
    report = Report(results=results, seed=0, profile="quick")
    assert (report.exit_code, report.passed) == (code, code == 0)
    report.interrupted = True
    assert report.exit_code == (code or 2)


@given(st.lists(st.sampled_from(WORST_FIRST), min_size=1, max_size=4))
def test_a_law_passes_only_if_it_passes_on_every_host(statuses):
    status = merged([result(each) for each in statuses]).status
    assert (status == "pass") == (set(statuses) == {"pass"})
    assert (status == "fail") == ("fail" in statuses)


def test_the_worst_host_is_named_and_the_others_are_added_up():
    gone, still = Known("l", "lost", "a"), Known("l", "repeated", "b")
    seen = Sighting(still, Evidence("repeated", ""), None, [])
    hosts = [
        result(
            "pass", host="one", cases=2, set_aside={"x": 1}, stale=[gone, still], seconds=1.0001
        ),
        result(
            "known", host="two", cases=3, set_aside={"x": 2}, known=[seen], reason="b", notes=["n"]
        ),
        result("skipped", host="four", reason="no devices", versions={"jax": "1"}, seconds=0.25),
    ]
    assert merged(hosts) == result(
        "known",
        reason="b",
        host="two",
        hosts=["one", "two", "four"],
        cases=5,
        set_aside={"x": 3},
        known=[seen],
        stale=[gone],
        notes=["n", "pass on one", "skipped on four: no devices"],
        versions={"jax": "1"},
        seconds=1.25,
    )
    passed = merged([result("pass", host="one"), result("pass", host="two")])
    assert (passed.host, passed.notes) == ("", [])
    assert merged([result("fail", host="one"), result("fail", host="two")]).notes == []


def test_a_known_violation_on_another_host_is_kept_beside_a_failure():
    seen = Sighting(Known("l", "lost", "a"), Evidence("lost", ""), None, [])
    verdict = merged([result("known", known=[seen]), result("fail", host="two")])
    assert (verdict.status, verdict.known, verdict.notes) == ("fail", [seen], [])
