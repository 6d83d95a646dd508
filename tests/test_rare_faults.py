"""Faults that need an unusual state, many records or particular ones."""

import itertools
import random
import zlib

import pytest

import feedcheck
from feedcheck.fixtures.correct.resume import CarriesOver, Loader
from feedcheck.reports.terminal import explanation
from feedcheck.runner.settings import PROFILES, Profile


@pytest.fixture(autouse=True)
def patient_profiles(monkeypatch):
    """No generated cases, and time that does not end, so that only listed cases can find these."""
    monkeypatch.setitem(PROFILES, "listed", Profile(0, 600.0))
    monkeypatch.setitem(PROFILES, "fresh", PROFILES["thorough"]._replace(generated=0))


def one(subject, law, profile="listed", **asked):
    contract = law.partition(".")[0]
    report = feedcheck.certify(
        contract, subject, laws=[law], profile=profile, keep_cases=False, **asked
    )
    return report.results[0]


class CarryUnderIntegerKeys(CarriesOver):
    def state_dict(self):
        state = super().state_dict()
        return state | {"carried": dict(enumerate(state["carried"]))}

    def load_state_dict(self, state):
        carried = state["carried"]
        super().load_state_dict(state | {"carried": [carried[0]] if 0 in carried else []})


class ForgetsWhatItCarries(CarriesOver):
    def load_state_dict(self, state):
        super().load_state_dict(state | {"carried": []})


class EmptyPassFirst(Loader):
    """Its end state holds the next epoch's number, which it takes from a key that JSON changes."""

    def __iter__(self):
        yield from super().__iter__()
        self.has_ended = self.epoch

    def state_dict(self):
        state = super().state_dict()
        is_over = getattr(self, "has_ended", None) == self.epoch
        return state | {"epoch": 7, "ended": {0: self.epoch}} if is_over else state

    def load_state_dict(self, state):
        super().load_state_dict(state | {"epoch": state.get("ended", {}).get(0, state["epoch"])})


@pytest.mark.parametrize("subject", [CarryUnderIntegerKeys, EmptyPassFirst])
def test_a_state_from_the_end_of_an_epoch_goes_through_a_store(subject):
    assert one(subject, "resume.epoch-end", "required").status == "pass"
    result = one(subject, "resume.json", "required")
    assert result.status == "fail" and result.case["ended"]
    assert "after the StopIteration of epoch 0" in "\n".join(explanation(result))


@pytest.mark.parametrize("law", ["resume.json", "resume.pickle", "resume.recheckpoint"])
def test_a_fault_of_that_state_itself_is_left_to_its_own_law(law):
    assert one(ForgetsWhatItCarries, "resume.epoch-end", "required").status == "fail"
    assert one(ForgetsWhatItCarries, law, "required").status == "pass"


class CountsFinishedEpochs(Loader):
    """Shuffles by the passes that have begun, but saves those that have ended."""

    finished = 0

    def elements(self):
        yield from super().elements()
        self.finished += 1

    def state_dict(self):
        is_over = self.finished > self.epoch
        return {"epoch": self.finished - is_over, "position": self.position}

    def load_state_dict(self, state):
        super().load_state_dict(state)
        self.finished = self.epoch


class RefusesToLeaveAnEpoch(Loader):
    def __iter__(self):
        if not self.continuing and self.position < len(self.records):
            raise RuntimeError("finish the epoch first")
        return super().__iter__()


def test_an_earlier_epoch_is_left_unfinished():
    result = one(CountsFinishedEpochs, "resume.epochs", "required")
    assert result.status == "fail" and result.case["left_after"] == 1
    assert "leave each earlier epoch after 1 element" in "\n".join(explanation(result))
    assert one(RefusesToLeaveAnEpoch, "resume.epochs", "required").status == "pass"


class SavesTheEpochLate(Loader):
    def state_dict(self):
        return {"epoch": max(self.epoch - (not self.position), 0), "position": self.position}


class KeepsItsPositionUntilTheFirstElement(Loader):
    """Correct for any trainer that saves after a step, or before it sets the next epoch."""

    def set_epoch(self, epoch):
        self.epoch = epoch

    def order(self):
        return super().order() * (1 + self.epoch)

    def __iter__(self):
        self.position, self.continuing = self.position * self.continuing, False
        yield from self.elements()


def test_a_later_epoch_is_cut_before_its_first_element():
    result = one(SavesTheEpochLate, "resume.epochs", "required")
    assert result.status == "fail" and (result.case["epoch"], result.case["cut"]) == (1, 0)
    assert one(KeepsItsPositionUntilTheFirstElement, "resume.epochs", "required").status == "pass"


class EachSaveEndsTheEpoch(Loader):
    is_over = False

    def elements(self):
        self.is_over = False
        yield from super().elements()
        self.is_over = True

    def state_dict(self):
        if self.is_over:
            self.epoch, self.position, self.continuing = self.epoch + 1, 0, True
        return super().state_dict()


class KeepsTheNextPlan(Loader):
    """Plans an epoch at the last element of the one before, and a load does not drop that."""

    planned = current = None

    def __iter__(self):
        self.current = None if self.continuing else self.planned
        return super().__iter__()

    def order(self):
        return self.current or super().order()

    def element(self, record):
        if self.position == len(self.records):
            self.planned = random.Random(self.epoch + 1).sample(self.records, len(self.records))
        return record


class ForgetsLateEpochs(Loader):
    """A restart plans three epochs, and then goes round them."""

    last = None

    def order(self):
        is_late = self.last is not None and self.epoch > self.last
        return list(self.records) if is_late else super().order()

    def load_state_dict(self, state):
        super().load_state_dict(state)
        self.last = self.epoch + 2


@pytest.mark.parametrize(
    ("subject", "law"),
    [
        (EachSaveEndsTheEpoch, "resume.observe"),
        (KeepsTheNextPlan, "resume.rewind"),
    ],
)
def test_the_epochs_after_a_save_are_compared(subject, law):
    assert one(subject, law).status == "fail"


def test_a_fault_in_the_epochs_after_a_plain_restart_is_left_to_its_own_law():
    assert one(ForgetsLateEpochs, "resume.epochs").status == "fail"
    assert one(ForgetsLateEpochs, "resume.pickle").status == "pass"


def test_a_late_epoch_has_records_left_over():
    def stops_padding(records, rank, world_size):
        class Share:
            def set_epoch(self, epoch):
                self.is_late = epoch > 5

            def __iter__(self):
                own = records[rank::world_size]
                short = len(own) * world_size < len(records)
                return iter(own + records[:1] if short and not self.is_late else own)

        return Share()

    options = {"remainder": "pad", "balance": "equal"}
    result = one(stops_padding, "partition.balance", "required", options=options)
    assert result.status == "fail" and result.case["epoch"] == 6


SALTED = """
from feedcheck.fixtures.correct.resume import Loader

class LateEpochsByHash(Loader):
    def order(self):
        return sorted(self.records, key=lambda r: hash(f"{r}") if self.epoch > 2 else r)

class TiesByHash(Loader):
    def order(self):
        return sorted(self.records, key=lambda r: (r - 1 if r % 700 == 0 else r, hash(f"{r}.wav")))

def files_in_a_set(records, rank, world_size):
    files = {f"part-{i}": records[i : i + 4000] for i in range(0, len(records), 4000)}
    return [record for name in set(files) for record in files[name]][rank::world_size]
"""


@pytest.mark.parametrize(
    ("name", "law"), [("TiesByHash", "resume.process"), ("files_in_a_set", "partition.process")]
)
def test_processes_are_compared_on_long_streams(judge, tmp_path, name, law):
    (tmp_path / "salted.py").write_text(SALTED)
    asked = {"laws": [law], "profile": "listed"}
    result = judge(law.partition(".")[0], f"{tmp_path}/salted.py:{name}", **asked)[law]
    assert result.status == "fail" and len(result.case["records"]) >= 700


def test_another_process_reads_on_into_later_epochs(judge, tmp_path, script_fails):
    subject = f"{tmp_path}/salted.py:LateEpochsByHash"
    (tmp_path / "salted.py").write_text(SALTED)
    case = {"records": [1, 2, 3, 4, 5], "params": {}, "cut": 1, "epochs_after": 3}
    result = judge("resume", subject, laws=["resume.process"], replay=(case, ""))["resume.process"]
    assert result.status == "fail" and "This is epoch 3." in result.violation.details
    assert script_fails(judge.script("resume", subject, result))


@pytest.mark.parametrize("group", [3, 20])
@pytest.mark.parametrize("flat", [False, True])
def test_groups_that_are_shared_out_whole_meet_the_unlucky_numbers(group, flat):
    def bounds_in_floats(records, rank, world_size):
        groups = [records[start : start + group] for start in range(0, len(records), group)]
        share = len(groups) / world_size
        own = groups[int(share * rank) : int(share * (rank + 1))]
        return itertools.chain(*own) if flat else own

    result = one(bounds_in_floats, "partition.cover")
    assert result.status == "fail" and result.case["world_size"] == 7


def is_rare(record, odds):
    return record > 5000 and zlib.crc32(str(record).encode()) % odds == 0


def repeats_a_rare_first_record(records, rank, world_size):
    own = records[rank::world_size]
    return own + records[:1] if rank == 1 and is_rare(records[0], 200) else own


class SkipsOneOfRareRecords(Loader):
    def load_state_dict(self, state):
        super().load_state_dict(state)
        if self.records and is_rare(self.records[0], 20):
            self.position += 1


@pytest.mark.parametrize(
    ("subject", "law"),
    [(repeats_a_rare_first_record, "partition.disjoint"), (SkipsOneOfRareRecords, "resume.exact")],
)
def test_the_thorough_profile_tries_other_records(subject, law):
    assert one(subject, law, "fresh").status == "fail"


def test_a_repeated_record_is_named_without_colour():
    result = one(lambda records, rank, world_size: records, "partition.disjoint", "required")
    assert "^ record 1 is repeated" in "\n".join(explanation(result))
