"""From plain findings to a status, from hosts to a law, and from laws to the exit code."""

import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from feedcheck.core.exceptions import Evidence
from feedcheck.core.known_failures import CaseSummary, Known, fits, matching
from feedcheck.runner.blocking import blocked
from feedcheck.runner.results import WORST_FIRST, Failure, Report, Result, Sighting
from feedcheck.runner.status import Findings, Policy, across_hosts, decide, result_of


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
    assert (report.exit_code, report.passed, bool(report)) == (code, code == 0, code == 0)
    report.interrupted = True
    assert report.exit_code == (code or 2)


@given(st.lists(st.sampled_from(WORST_FIRST), min_size=1, max_size=4))
def test_a_law_passes_only_if_it_passes_on_every_host(statuses):
    status = across_hosts([result(each) for each in statuses]).status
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
    assert across_hosts(hosts) == result(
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
    passed = across_hosts([result("pass", host="one"), result("pass", host="two")])
    assert (passed.host, passed.notes) == ("", [])
    assert across_hosts([result("fail", host="one"), result("fail", host="two")]).notes == []


def test_a_known_violation_on_another_host_is_kept_beside_a_failure():
    seen = Sighting(Known("l", "lost", "a"), Evidence("lost", ""), None, [])
    verdict = across_hosts([result("known", known=[seen]), result("fail", host="two")])
    assert (verdict.status, verdict.known, verdict.notes) == ("fail", [seen], [])


def test_a_subject_with_no_law_judged_is_not_carried_by_another():
    skipped = Result(subject="other", law="l", status="skipped")
    report = Report(results=[result("pass"), skipped], seed=0, profile="quick")
    assert (report.exit_code, report.unjudged_subjects) == (2, ["other"])


@pytest.mark.parametrize(
    ("prerequisite", "outcome"),
    [
        ({"status": "fail"}, ("skipped", "blocked by first")),
        ({"status": "error", "reason": "no import"}, ("error", "no import")),
        ({"status": "error", "error_is_by_policy": True}, None),
        ({"status": "known"}, None),
        ({"status": "skipped"}, None),
    ],
)
@pytest.mark.parametrize("own", ["pass", "fail", "error"])
def test_a_prerequisite_blocks_a_law_whatever_that_law_found(prerequisite, outcome, own):
    earlier = [Result(subject="s", law="first", **prerequisite)]
    found = blocked(result(own, needs=["first"], can_be_blocked=True), earlier)
    assert (found and (found.status, found.reason)) == outcome
    assert blocked(result(own, needs=["other"], can_be_blocked=True), earlier) is None


def test_two_hangs_in_one_place_block_every_law_that_was_not_named():
    def hang(law, call):
        return Result(subject="s", law=law, status="fail", violation=Evidence("hung", call))

    earlier = [hang("a", "next()"), hang("b", "save()"), hang("c", "next()")]
    later = result("pass", can_be_blocked=True)
    assert blocked(later, earlier[:2]) is None
    assert blocked(later, earlier).reason == "blocked by a and c, which hung"
    assert blocked(result("pass"), earlier) is None


EARNED = {"judged": 9, "complete": True, "control": "caught"}
LOST = Failure(Evidence("lost", "lost 1"), None, [])
KNOWN = Known("l", "lost", "a reason")
SEEN = Sighting(KNOWN, LOST.violation, None, [])


@pytest.mark.parametrize(
    ("found", "usual", "strict"),
    [
        (EARNED, "pass", "pass"),
        (EARNED | {"complete": False}, "error", "error"),
        (EARNED | {"control": "missed"}, "error", "error"),
        (EARNED | {"control": "untried"}, "error", "error"),
        (EARNED | {"error": "the budget ran out"}, "error", "error"),
        (EARNED | {"error": "the budget ran out", "failures": [LOST]}, "fail", "fail"),
        (EARNED | {"refusal": "one size was refused"}, "pass", "pass"),
        (EARNED | {"stale": [KNOWN]}, "pass", "error"),
        (EARNED | {"known": [SEEN]}, "known", "known"),
        ({"known": [SEEN]}, "known", "error"),
        ({"complete": True, "refusal": "ValueError"}, "error", "error"),
        ({"complete": True, "exemption": "JSON is refused"}, "skipped", "skipped"),
        ({"skip": "option json is off"}, "skipped", "skipped"),
        ({"skip": "jax is not installed", "wants": "something"}, "skipped", "error"),
        ({"skip": "gloo cannot start", "wants": "runtime"}, "error", "error"),
    ],
)
def test_the_status_of_findings(found, usual, strict):
    statuses = [decide(Findings(**found), Policy(each))[0] for each in (False, True)]
    assert statuses == [usual, strict]


@given(
    st.builds(
        Findings,
        judged=st.integers(0, 2),
        complete=st.booleans(),
        control=st.sampled_from(["untried", "missed", "caught"]),
        failures=st.sampled_from([[], [LOST]]),
        known=st.sampled_from([[], [SEEN]]),
        **{
            name: st.sampled_from(["", "why"]) for name in ("error", "skip", "refusal", "exemption")
        },
    ),
    st.booleans(),
)
def test_a_pass_is_earned_and_a_failure_is_never_hidden(found, strict):
    status, reason = decide(found, Policy(strict))
    is_earned = found.complete and found.control == "caught"
    assert (status == "pass") == (
        is_earned and not (found.failures or found.known or found.error or found.skip)
    )
    assert (status == "fail") == bool(found.failures)
    assert bool(reason) == (status not in ("pass", "fail"))


def test_a_law_whose_every_case_was_excused_says_so():
    notes = [result_of(Findings(judged=n, known=[SEEN]), Policy(), "s", "l").notes for n in (1, 2)]
    assert notes == [["every case showed a known failure, so the law checked nothing else"], []]


CASE = CaseSummary({"cut": 2, "params": {"width": 8}}, ["width=8", "  save"], {"backend": "jax"})


@pytest.mark.parametrize(
    ("declared", "matches"),
    [
        ({}, True),
        ({"law": "other"}, False),
        ({"kind": "lost"}, False),
        ({"exception": "KeyError"}, True),
        ({"exception": "IndexError"}, False),
        ({"kind": "any", "when": "width=8.*save"}, True),
        ({"when": "width=4"}, False),
        ({"where": {"cut": {"min": 1}, "params": {"width": [4, 8]}, "backend": "jax"}}, True),
        ({"where": {"cut": {"max": 1}}}, False),
        ({"where": {"epoch": 0}}, False),
    ],
)
def test_a_known_failure_matches_on_all_that_it_declares(declared, matches):
    known = Known(**{"law": "l", "kind": "raised", "reason": "r"} | declared)
    assert (matching([known], "l", "raised", "KeyError", CASE) is known) == matches


@given(st.lists(st.integers(0, 3), max_size=6), st.lists(st.integers(0, 3), max_size=3))
def test_has_is_a_subsequence_and_not_is_its_opposite(items, wanted):
    expected = tuple(wanted) in itertools.combinations(items, len(wanted))
    assert fits({"has": wanted}, items) == expected != fits({"not": {"has": wanted}}, items)
