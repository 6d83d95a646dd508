"""What `resume`, `partition` and `epoch` share: the checker, the shrinker and the sizes."""

import json
import pickle
import random
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

import feedcheck
from feedcheck.core import Violation
from feedcheck.fixtures.correct.resume import Loader
from feedcheck.runner.settings import PROFILES, Profile
from feedcheck.suites.partition.cases import Rescaling, Resize
from feedcheck.suites.programs.checker import comparisons
from feedcheck.suites.programs.ladders import HIGHEST_TOP, Ladders
from feedcheck.suites.programs.options import RestartOptions
from feedcheck.suites.programs.shrinking import smaller
from feedcheck.suites.programs.transcript import Restart, Transcript, Uninterrupted
from feedcheck.suites.resume import contract
from feedcheck.suites.resume.cases import Cut
from feedcheck.suites.resume.every_cut import ScanLimit, is_plain
from feedcheck.suites.resume.long_streams import CutLadders
from feedcheck.suites.resume.options import Options
from feedcheck.suites.resume.subject import Resumable
from feedcheck.toolkit import MOST_RECORDS, Equality, Event, Trial
from feedcheck.toolkit.checkers import same_stream


def take(elements, ended=True):
    return Event("take", name="take", count=len(elements), elements=[*elements], ended=ended)


def first_fault(cut, got, later=None, **options):
    """Judge a restart at `cut` of a loader whose epochs are [1, 2, 3] and then [3, 1, 2]."""
    epoch = [1, 2, 3]
    reference = Uninterrupted(
        [take(epoch[:cut], False)], [take(epoch[cut:])], [take([3, 1, 2])], True
    )
    restart = Restart([], [take(got)], later_epochs=[] if later is None else [take(later)])
    transcript = Transcript(reference=reference, restarts=[restart])
    for each in comparisons(transcript, RestartOptions(**options), Equality()):
        if anomaly := same_stream(each.expected, each.got, Equality(), each.before):
            return anomaly.kind, each.cause
    return None


@pytest.mark.parametrize(
    ("cut", "got", "later", "options", "fault"),
    [
        (1, [2, 3], [3, 1, 2], {}, None),
        (1, [3], None, {}, ("lost", "")),
        (1, [1, 2, 3], None, {}, ("repeated", "")),
        (1, [2, 3], [1, 2], {}, ("lost", "later-epoch")),
        (3, [], [3, 1, 2], {}, None),
        (3, [3, 1, 2], None, {}, None),
        (3, [1, 2, 3], None, {}, ("repeated", "end-of-epoch")),
        (3, [], None, {"after_last": "next-epoch"}, ("lost", "end-of-epoch")),
        (3, [3, 1, 2], None, {"after_last": "empty"}, ("repeated", "end-of-epoch")),
    ],
)
def test_the_checker_needs_only_a_transcript(cut, got, later, options, fault):
    assert first_fault(cut, got, later, **options) == fault


def test_a_wrong_element_is_reported_before_an_exception_that_follows_it():
    class SkipsAndThenRaises(Loader):
        def load_state_dict(self, state):
            super().load_state_dict({**state, "position": state.pop("position") + 1})

    asked = {"laws": ["resume.reload"], "profile": "required", "keep_cases": False}
    (result,) = feedcheck.certify("resume", SkipsAndThenRaises, **asked).results
    assert result.violation.kind == "lost"


def test_the_shrinker_reaches_numbers_inside_lists_and_leaves_fixed_fields_alone():
    changes = [Resize(9, 5, {"width": 2}), Resize(1, 3)]
    case = Rescaling(records=[1], params={}, world_size=4, epoch=3, changes=changes)
    others = list(smaller(Resumable(Loader, Options(), Trial()), case, ["world_size"]))
    assert {other.epoch for other in others} == {0, 2, 3}
    for simpler in (
        [changes[1]],
        [Resize(1, 5, {"width": 2}), changes[1]],
        [Resize(9, 5), changes[1]],
    ):
        assert simpler in [other.changes for other in others]
    sizes = {each.world_size for other in others for each in (other, *other.changes)}
    assert case not in others and sizes == {3, 4, 5}


KEYS = st.sampled_from(["a", "1"]) | st.integers(0, 3)
STATES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | KEYS,
    lambda parts: (
        st.lists(parts, max_size=3) | st.tuples(parts) | st.dictionaries(KEYS, parts, max_size=3)
    ),
    max_leaves=5,
)


@given(STATES)
def test_a_state_that_the_scan_skips_comes_back_from_a_store_unchanged(state):
    if is_plain(state, set()):
        assert repr(json.loads(json.dumps(state))) == repr(state)
        assert repr(pickle.loads(pickle.dumps(state))) == repr(state)


def test_a_string_or_a_shared_list_is_not_plain():
    shared = [1]
    assert is_plain({"a": [1], "b": [1], "c": None}, set())
    assert not is_plain({"a": shared, "b": shared}, set()) and not is_plain({"a": "mode"}, set())


@pytest.mark.parametrize(
    ("cpu", "sleep", "stall", "pieces"),
    [(1, 0, 0, 1_000), (1, 0, 30, 1_000), (4, 0, 30, 501), (0, 20, 0, 101)],
    ids=["quick", "quick on a busy machine", "computing", "sleeping"],
)
def test_the_scan_is_limited_by_its_own_work(monkeypatch, cpu, sleep, stall, pieces):
    clocks = {"monotonic": 0, "process_time": 0}
    for name in clocks:
        monkeypatch.setattr(time, name, lambda name=name: clocks[name])
    allowance, done = ScanLimit(2_000, seconds_left=15_000), 0
    while done < 1_000 and not allowance.is_spent:
        clocks["process_time"] += cpu
        clocks["monotonic"] += cpu + sleep + (stall if done % 4 == 3 else 0)
        allowance.count("restart")
        done += 1
    assert done == pieces


def wraps_its_ids(records):
    return [record % 2**16 for record in records]


def looks_its_ids_up(records):
    return [range(MOST_RECORDS)[record] for record in records]


@pytest.mark.parametrize(
    ("factory", "is_given_more"),
    [(lambda records: records, True), (wraps_its_ids, False), (looks_its_ids_up, False)],
)
def test_only_a_loader_that_takes_large_ids_gets_more_records_than_an_int16_holds(
    factory, is_given_more
):
    subject = Resumable(factory, Options(), Trial(seconds=1e6))
    ladders = Ladders(subject, Cut(records=[1, 2, 3], params={}), 0.1, is_first=True)
    lists = [ladders.with_records(n).records for n in ladders.climb_records("records", HIGHEST_TOP)]
    assert max(map(max, lists)) == (HIGHEST_TOP + 1 if is_given_more else MOST_RECORDS - 1)


def test_a_position_that_wraps_at_sixteen_bits_is_found_in_a_finite_stream():
    class Wraps(Loader):
        def order(self):
            return self.records

        def state_dict(self):
            return {"epoch": self.epoch, "position": self.position & int("ffff", 16)}

    subject = Resumable(Wraps, Options(), Trial(law="resume.exact", seconds=1e6))
    ladders = CutLadders(subject, Cut(records=[1, 2, 3, 4, 5], params={}), 0.1, is_first=True)
    furthest = max(ladders.later_cuts(HIGHEST_TOP), key=lambda case: case.cut)
    with pytest.raises(Violation):
        subject.judge(contract.law("resume.exact").check, furthest)


class Shuffles:
    def __init__(self, records, seed, order):
        self.records, self.seed, self.order, self.epoch = records, seed, order, 0

    def set_epoch(self, epoch):
        self.epoch = epoch

    def __iter__(self):
        return iter(self.order(self.records, self.seed, self.epoch))


def shuffled(records, key):
    return random.Random(key).sample(records, len(records))


def reshuffle_of(monkeypatch, order):
    monkeypatch.setitem(PROFILES, "listed", Profile(0, 600.0))
    asked = {"laws": ["epoch.reshuffle"], "profile": "listed", "keep_cases": False}
    make = lambda records, seed: Shuffles(records, seed, order)  # noqa: E731
    return feedcheck.certify("epoch", make, **asked).results[0]


@pytest.mark.parametrize("family", ["bits", "product"])
def test_a_seed_that_loses_the_epoch_is_found(monkeypatch, family):
    unlucky = random.Random(family).randint(100, 10_000)

    def order(records, seed, epoch):
        key = (seed | epoch) if family == "bits" else (seed - unlucky) * (epoch + 1)
        return shuffled(records, key)

    result = reshuffle_of(monkeypatch, order)
    assert result.status == "fail" and result.violation.cause == "one-seed"
    assert result.case["seed"] == (1 if family == "bits" else unlucky)


@pytest.mark.parametrize("shards", [2, 5])
def test_a_loader_with_few_orders_for_each_seed_may_repeat_them(monkeypatch, shards):
    def order(records, seed, epoch):
        parts = [shuffled(records, seed)[start::shards] for start in range(shards)]
        return [record for part in shuffled(parts, f"{seed} {epoch}") for record in part]

    assert reshuffle_of(monkeypatch, order).status == "pass"


def test_streams_that_differ_only_in_their_ids_have_one_layout():
    def layouts(factory):
        subject = Resumable(factory, Options(), Trial())
        lists = [[1, 2, 3], [8, 5, 4], [0, 1, 2]]
        return [subject.stream(Cut(records=each, params={})).layout for each in lists]

    one, other, with_zero = layouts(Loader)
    assert one == other != with_zero
    assert len({*layouts(lambda records: Loader([[n] * (1 + n % 3) for n in records]))}) == 3
    assert len({*layouts(lambda records: Loader([str(n) for n in records]))}) == 3
