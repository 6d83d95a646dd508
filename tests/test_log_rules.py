"""The rules that job and audit share."""

import math

from hypothesis import given
from hypothesis import strategies as st

from feedcheck.training_log.rules import allowance, replica_groups, void_from


@given(st.integers(1, 12), st.lists(st.tuples(st.integers(0, 12), st.integers(0, 12)), max_size=4))
def test_a_job_that_resumes_from_any_of_its_saves_keeps_each_step_once(steps, kills):
    lives, saved = [], 0
    for done, redone in kills:
        lives.append(range(saved, min(saved + done, steps)))
        saved = max(lives[-1].stop - redone, 0)
    lives.append(range(saved, steps))
    bounds = void_from([life[0] if life else math.inf for life in lives])
    kept = [step for life, end in zip(lives, bounds, strict=True) for step in life if step < end]
    assert kept == [*range(steps)]


def test_less_than_a_step_may_be_dropped_or_padded_but_not_both():
    auto = allowance("auto", 4)
    assert auto.covers(3, 0) and auto.covers(0, 3)
    assert not any(auto.covers(*counts) for counts in [(4, 0), (0, 4), (1, 1)])
    assert [allowance(each, 4) for each in ("keep", "drop", "pad")] == [(0, 0), (3, 0), (0, 3)]


def test_replicas_are_grouped_by_their_data():
    assert replica_groups(dict(enumerate("abab")), 2) == [[0, 2], [1, 3]]
    assert replica_groups(dict(enumerate("aaaa")), 2) == [[0, 1], [2, 3]]
    assert replica_groups(dict(enumerate("aaab")), 2) is None
