"""Families of faults that need one law's steps and a rare size, which each test draws.

A family is given its size as a number, which the search can read, or as text, which it cannot.
"""

import functools
import random

import pytest

import feedcheck
from feedcheck.fixtures.correct.resume import Loader
from feedcheck.runner.settings import PROFILES, Profile
from feedcheck.suites.resume.state_changes import Shapes


@pytest.fixture(autouse=True, scope="module")
def patient_profile():
    """No generated cases, and time that does not end, so that every machine searches as far."""
    PROFILES["patient"] = Profile(0, 600.0)
    yield
    del PROFILES["patient"]


def drawn(pytestconfig, name, least, most):
    seeds = range(pytestconfig.getoption("--seeds"))
    return [random.Random(f"{name} {seed}").randint(least, most) for seed in seeds]


def result_of(subject, law, **options):
    asked = {"laws": [law], "profile": "patient", "keep_cases": False, "options": options}
    return feedcheck.certify(law.partition(".")[0], subject, **asked).results[0]


class Family(Loader):
    def __init__(self, records, size):
        super().__init__(records)
        self.given = size

    @property
    def size(self):
        return int(self.given)

    def order(self):
        turn = self.epoch % max(len(self.records), 1)
        return self.records[turn:] + self.records[:turn]


class TupleAtOnePosition(Family):
    def state_dict(self):
        return {**super().state_dict(), "marker": ()}

    def load_state_dict(self, state):
        super().load_state_dict(state)
        if state["marker"] != () and self.position == self.size:
            self.position += 1


class SortsShardsAsText(Family):
    """Names its shard and the next. After JSON, "10" sorts before "9"."""

    def state_dict(self):
        shard, offset = divmod(self.position, self.size)
        return {"epoch": self.epoch, "open": {shard: offset, shard + 1: 0}}

    def load_state_dict(self, state):
        shard, offset = min(state["open"].items())
        super().load_state_dict({**state, "position": int(shard) * self.size + offset})


class DrainsItsRetries(Family):
    def state_dict(self):
        return {**super().state_dict(), "retry": [0] if self.position == self.size else []}

    def load_state_dict(self, state):
        super().load_state_dict(state)
        if self.position == self.size:
            self.position += not state["retry"]
            state["retry"].clear()


class SkipsAtANewShard(Family):
    def state_dict(self):
        return {"epoch": self.epoch, "place": divmod(self.position, self.size)}

    def load_state_dict(self, state):
        shard, offset = state["place"]
        super().load_state_dict({**state, "position": shard * self.size + (offset or bool(shard))})


class KeepsItsCache(Family):
    cached = (0, [])

    def elements(self):
        for _ in super().elements():
            block, offset = divmod(self.position - 1, self.size)
            if block != self.cached[0] or not block:
                self.cached = block, self.order()[self.size * block :][: self.size]
            yield self.cached[1][offset]


class LosesOneSave(Family):
    saves = 0

    def state_dict(self):
        self.saves += 1
        return {**super().state_dict(), **({"position": 0} if self.saves == self.size else {})}


class WearsOutByRestarts(Family):
    restarts = 0

    def state_dict(self):
        return {**super().state_dict(), "restarts": self.restarts}

    def load_state_dict(self, state):
        super().load_state_dict(state)
        self.restarts = state["restarts"] + 1
        if self.restarts == self.size:
            self.position += 1


class SkipsInOneEpoch(Family):
    def load_state_dict(self, state):
        super().load_state_dict(state)
        if self.epoch == self.size:
            self.position += 1


class SkipsWithSoManyRecords(Family):
    def load_state_dict(self, state):
        super().load_state_dict(state)
        if len(self.records) == self.size:
            self.position += 1


@pytest.mark.parametrize(
    ("family", "law", "sizes", "given_as"),
    [
        (TupleAtOnePosition, "json", (6, 1_000), str),
        (TupleAtOnePosition, "json", (1_000, 5_000), int),
        (SortsShardsAsText, "json", (120, 400), str),
        (DrainsItsRetries, "reload", (300, 4_000), str),
        (SkipsAtANewShard, "exact", (1_100, 4_000), str),
        (KeepsItsCache, "rewind", (20, 100), str),
        (LosesOneSave, "machine", (10, 100), str),
        (WearsOutByRestarts, "chain", (10, 60), str),
        (WearsOutByRestarts, "chain", (70, 120), int),
        (SkipsInOneEpoch, "exact", (12, 1_000), int),
        (SkipsWithSoManyRecords, "exact", (20, 5_000), int),
    ],
)
def test_it_is_found(pytestconfig, family, law, sizes, given_as):
    for size in drawn(pytestconfig, family.__name__, *sizes):
        result = result_of(functools.partial(family, size=given_as(size)), f"resume.{law}")
        assert result.status == "fail", size
        assert "relies on" not in " ".join(result.violation.details)


def test_a_count_that_only_rises_is_no_change_and_one_that_wraps_is():
    rising, wrapping = Shapes(), Shapes()
    assert [n for n in range(500) if rising.change_in({"step": n})] == [0, 1]
    assert 100 in [n for n in range(500) if wrapping.change_in({"offset": n % 100})]


def test_a_loader_whose_first_twenty_epochs_are_empty_is_not_failed():
    class CarriesItsTail(Loader):
        def order(self):
            return super().order() if (self.epoch + 1) * len(self.records) >= 21 else []

    report = feedcheck.certify("resume", CarriesItsTail, laws=["resume.machine"], keep_cases=False)
    assert report.results[0].status == "pass"


@pytest.mark.parametrize(
    ("dimension", "sizes"), [("records", (200, 9_000)), ("ranks", (70, 120)), ("epoch", (20, 900))]
)
def test_a_share_that_is_wrong_at_one_size_is_found(pytestconfig, dimension, sizes):
    class Share:
        def __init__(self, records, rank, world_size):
            self.own = records[rank::world_size]
            self.sizes = {"records": len(records), "ranks": world_size}

        def set_epoch(self, epoch):
            self.sizes["epoch"] = epoch

        def __iter__(self):
            return iter(self.own[1:] if self.sizes[dimension] == size else self.own)

    for size in drawn(pytestconfig, dimension, *sizes):
        assert result_of(Share, "partition.cover").status == "fail", size


@pytest.mark.parametrize(("dimension", "sizes"), [("records", (200, 9_000)), ("epoch", (40, 200))])
def test_a_pass_that_is_wrong_at_one_size_is_found(pytestconfig, dimension, sizes):
    class Passes:
        def __init__(self, records):
            self.records, self.sizes = records, {"records": len(records), "epoch": -1}

        def __iter__(self):
            self.sizes["epoch"] += 1
            return iter(self.records[1:] if self.sizes[dimension] == size else self.records)

    for size in drawn(pytestconfig, dimension, *sizes):
        assert result_of(Passes, "epoch.once").status == "fail", size
