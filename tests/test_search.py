"""The programs of `resume`, and the cases that its search runs."""

import random
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import feedcheck
from feedcheck.fixtures.correct import resume as correct
from feedcheck.fixtures.correct.resume import Loader
from feedcheck.runner.case_runner import CaseRunner
from feedcheck.runner.settings import PROFILES, Profile
from feedcheck.suites.programs.language import RESTART, SAVE, STEP, Move
from feedcheck.suites.programs.short_programs import (
    ROUND,
    assembled,
    extra_steps,
    short_programs,
)
from feedcheck.suites.resume.cases import MoveList
from feedcheck.suites.resume.options import Options
from feedcheck.suites.resume.sequences import machine
from feedcheck.suites.resume.subject import Resumable
from feedcheck.toolkit import Trial

CORRECT = [
    Loader,
    correct.StraightIntoNextEpoch,
    correct.TrainerSetsEpoch,
    correct.CleansUp,
    correct.CarriesOver,
    correct.UnseededShuffle,
    correct.Endless,
]


@pytest.fixture(autouse=True)
def few_drawn_cases(monkeypatch):
    monkeypatch.setitem(PROFILES, "some", Profile(25, 30.0))


def result_of(subject, law):
    report = feedcheck.certify("resume", subject, laws=[law], profile="some", keep_cases=False)
    return report.results[0]


def test_short_programs_are_listed_once_and_have_no_idle_move():
    programs = [tuple(moves) for extra in range(3) for moves in short_programs(5, extra)]
    assert len(programs) == len({*programs})
    assert programs[0] == (STEP, SAVE, RESTART)
    assert (STEP, SAVE, RESTART, Move("open"), SAVE, RESTART) in programs
    assert all(assembled([moves]) == [*moves] for moves in programs)


@given(st.lists(st.sampled_from(extra_steps(4)), max_size=12), st.sampled_from(CORRECT))
@settings(max_examples=100)
def test_no_program_fails_a_correct_loader(steps, loader):
    subject = Resumable(loader, Options(), Trial(law="resume.machine"))
    case = MoveList(records=[1, 2, 3, 4], params={}, moves=assembled([*steps, ROUND]))
    subject.judge(machine.check, case)


def test_a_fault_of_saving_twice_is_not_held_against_another_law():
    class WrongAfterOneSave(Loader):
        saves = 0

        def state_dict(self):
            self.saves += 1
            return {**super().state_dict(), "position": self.position if self.saves == 1 else 0}

    assert result_of(WrongAfterOneSave, "resume.peek").status == "pass"
    assert result_of(WrongAfterOneSave, "resume.machine").status == "fail"


def test_a_seed_that_gives_another_stream_is_tried():
    class KeepsItsShuffle(Loader):
        def __init__(self, records):
            super().__init__(random.sample(records, len(records)))

        def state_dict(self):
            return {**super().state_dict(), "records": self.records}

        def load_state_dict(self, state):
            super().load_state_dict(state)
            self.records = state["records"]

    seeded, unseeded = (result_of(each, "resume.peek") for each in (KeepsItsShuffle, Loader))
    assert seeded.status == unseeded.status == "pass"
    assert seeded.cases > unseeded.cases


def test_no_case_is_run_or_counted_twice(monkeypatch):
    cases, run = [], CaseRunner.run
    monkeypatch.setattr(CaseRunner, "run", lambda self, c: (cases.append(repr(c)), run(self, c)))
    assert result_of(Loader, "resume.peek").cases <= len(cases) == len({*cases})


def test_a_jump_beyond_the_window_is_called_a_loss():
    class JumpsAhead(Loader):
        def load_state_dict(self, state):
            super().load_state_dict(state)
            if self.position == 64:
                self.position += 100

    result = result_of(JumpsAhead, "resume.peek")
    assert (result.violation.kind, result.other_failures) == ("lost", [])


def test_the_furthest_cut_that_is_reported_has_been_tried():
    loaded = set()

    class SlowToEnd(Loader):
        def elements(self):
            yield from super().elements()
            if len(self.records) == 5:
                time.sleep(0.03)

        def load_state_dict(self, state):
            super().load_state_dict(state)
            loaded.add(self.position)

    assert result_of(SlowToEnd, "resume.peek").coverage.furthest["cuts"] in loaded


UNEVEN = """
class Subject(Loader):
    def element(self, record):
        return [record] * (20_000 if record == self.records[0] else 1)
"""


def test_another_interpreter_keeps_digests_where_the_first_did(project):
    project.loaders(UNEVEN)
    assert project.certify("Subject", law="process").result["status"] == "pass"


def test_a_loader_may_have_only_so_many_epochs():
    class Scheduled(Loader):
        def order(self):
            return super().order()[:: ([1] * 20)[self.epoch]]

    assert result_of(Scheduled, "resume.epochs").status == "pass"
