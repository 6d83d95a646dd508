"""No verdict from cases that are too few, too small or timed, or from a fault that is forgotten."""

import itertools
import os
import random
import time
from typing import Literal

import pytest

import feedcheck
from feedcheck.fixtures.correct.resume import Endless, Loader
from feedcheck.reference.count import CountingPipe
from feedcheck.reference.pack import pack
from feedcheck.reports import terminal
from feedcheck.runner.case_runner import CaseRunner, plain


def certify(subject, *laws, contract="resume", profile="required", known=(), **options):
    asked = {"laws": [f"{contract}.{law}" for law in laws], "options": options, "known": known}
    return feedcheck.certify(contract, subject, profile=profile, keep_cases=False, **asked)


def one(subject, law="exact", **asked):
    return certify(subject, law, **asked).results[0]


def batches(records, size):
    return [records[start : start + size] for start in range(0, len(records), size)]


class NeverLoads(Loader):
    def load_state_dict(self, state):
        pass


@pytest.mark.parametrize("size", [512, 8192])
def test_large_batches_get_enough_records(size):
    assert one(lambda records: NeverLoads(batches(records, size))).status == "fail"
    assert one(lambda records: Loader(batches(records, size))).status == "pass"


def typo(records):
    first, second = records
    return Loader([first, second])


class Alike(Endless):
    def __next__(self):
        return 0


class PositionInTheClass(Loader):
    """It resumes whether or not a state is loaded."""

    saved = None

    def __init__(self, records):
        super().__init__(records)
        if PositionInTheClass.saved:
            super().load_state_dict(PositionInTheClass.saved)
        PositionInTheClass.saved = None

    def state_dict(self):
        PositionInTheClass.saved = super().state_dict()
        return PositionInTheClass.saved


def one_value_is_broken(records, mode: Literal["a", "b"]):
    return Loader(records[: {"a": None}[mode] if mode == "a" else int(mode)])


@pytest.mark.parametrize(
    ("subject", "words"),
    [
        (typo, "ValueError: too many values to unpack"),
        (Alike, "cannot be told apart"),
        (lambda records: Loader([sum(records)]), "has 1 element, even with 32,768 records"),
        (one_value_is_broken, "mode='b' could not be judged: the factory refused: ValueError"),
        (PositionInTheClass, "on purpose (each load was skipped)"),
    ],
)
def test_what_cannot_be_judged_is_an_error_with_its_cause(subject, words):
    report = certify(subject, "json")
    assert (report.exit_code, bool(report)) == (2, False)
    assert words in report.results[0].reason


@pytest.mark.parametrize("size", [7, 97, 512])
def test_a_factory_that_refuses_some_sizes_is_still_judged(size):
    def make(kind):
        def factory(records):
            if len(records) % size:
                raise ValueError(f"it takes a multiple of {size}")
            return kind(batches(records, size))

        return factory

    assert [one(make(kind)).status for kind in (Loader, NeverLoads)] == ["pass", "fail"]


class WrongInOnePlace(Loader):
    def __init__(self, records, epoch, position):
        super().__init__(records)
        self.place = (epoch, position)

    def load_state_dict(self, state):
        super().load_state_dict(state)
        if (self.epoch, self.position) == self.place:
            self.position += 1


CUTTING = [
    "exact",
    "json",
    "pickle",
    "snapshot",
    "reload",
    "chain",
    "recheckpoint",
    "peek",
    "rewind",
    "epochs",
]


@pytest.mark.parametrize("law", CUTTING)
@pytest.mark.parametrize("place", [(0, 4), (1, 1), (2, 2)])
def test_every_law_cuts_a_short_stream_everywhere_and_in_later_epochs(law, place):
    assert one(lambda records: WrongInOnePlace(records, *place), law).status == "fail"


def test_own_data_is_cut_at_its_end_in_later_epochs_and_where_it_is_asked():
    def make(*place):
        return lambda: WrongInOnePlace(range(1000), *place)

    assert [one(make(*place), "json").status for place in [(0, 999), (1, 1)]] == ["fail", "fail"]
    assert one(make(0, 500), "json", cuts=[0, 500]).case["cut"] == 500
    assert "names 1,001" in one(make(0, 500), cuts=[0, 1001]).reason


def test_all_cuts_go_on_past_the_usual_limit():
    result = one(lambda: WrongInOnePlace(range(2200), 0, 2150), cuts="all")
    assert result.case["cut"] == 2150


@pytest.mark.slow
def test_a_quick_subject_gets_streams_longer_than_a_shard():
    class OffsetInShard(Endless):
        def __next__(self):
            if self.step == len(self.records):
                raise StopIteration
            return super().__next__()

        def set_state(self, state):
            super().set_state(state)
            self.step %= 2048 if self.step < len(self.records) else self.step + 1

    assert len(one(OffsetInShard, profile="thorough").case["records"]) > 2048


def test_the_same_cases_run_however_the_clock_goes(monkeypatch):
    runs, run, clock = [], CaseRunner.run, itertools.count(time.monotonic(), 0.01)
    monkeypatch.setattr(
        CaseRunner, "run", lambda self, c: (runs[-1].append(plain(c)), run(self, c))
    )
    for _ in range(2):
        runs.append([])
        report = certify(lambda records: Loader(records))
        monkeypatch.setattr(time, "monotonic", lambda: next(clock))
    assert runs[0] == runs[1]
    assert sum(each.coverage.required for each in report.results) > 100
    assert all(each.complete for each in report.results if each.status == "pass")


def test_a_stream_is_counted_once_for_all_laws():
    read = []

    class Counts(Endless):
        def __next__(self):
            read.append(self.step)
            return super().__next__()

    assert certify(lambda: Counts(range(9)), "json", "pickle", "peek")
    assert read.count(2000) == 1


def test_a_budget_that_ends_among_the_required_cases_is_an_error():
    def make(records):
        time.sleep(0.2)
        return Loader(records)

    (result,) = feedcheck.certify("resume", make, laws=["resume.json"], budget=1).results
    assert (result.status, result.complete, result.stopped_by) == ("error", False, "budget")


class TwoFaults(WrongInOnePlace):
    def __init__(self, records):
        super().__init__(records, 0, 1 if len(records) > 2 else -1)

    def load_state_dict(self, state):
        super().load_state_dict(state if len(self.records) > 1 else {})


def test_shrinking_keeps_its_fault_and_reports_another():
    report = certify(TwoFaults, "exact")
    (result,) = report.results
    assert (result.violation.kind, result.case["records"]) == ("lost", [1, 2, 3])
    assert [each.violation.exception for each in result.other_failures] == ["KeyError"]
    assert "The law also fails in another way: KeyError" in terminal.render(report)


@pytest.mark.parametrize(("exception", "status"), [("KeyError", "known"), ("IndexError", "fail")])
def test_a_known_exception_excuses_no_other(exception, status):
    class Raises(Loader):
        def load_state_dict(self, state):
            state["index"]

    known = [{"law": "resume.exact", "kind": "raised", "reason": "r", "exception": exception}]
    assert one(Raises, known=known).status == status


@pytest.mark.parametrize("period", [3, 40])
def test_an_empty_epoch_is_not_the_end(period):
    class Filtered(Loader):
        def order(self):
            return [] if self.epoch % period else list(self.records)

    assert certify(Filtered, profile="brief")
    assert certify(Filtered, "machine", profile="quick")


@pytest.mark.needs("pyarrow")
def test_equal_rows_at_other_offsets_are_equal():
    import pyarrow

    class Slices(Loader):
        def elements(self):
            rest = self.order()[self.position :]
            table = pyarrow.table({"id": rest, "score": [float("nan")] * len(rest)})
            return (table.slice(row, 1) for row, _ in enumerate(super().elements()))

    assert certify(lambda: Slices(range(6)), "exact")


def test_a_forked_helper_does_not_run_the_laws():
    class Forks(Loader):
        def state_dict(self):
            if not (child := os.fork()):
                raise SystemExit
            os.waitpid(child, 0)
            return super().state_dict()

    assert certify(Forks, "json")


def test_the_machine_names_the_moves_that_it_leaves_out():
    known = [{"law": "resume.rewind", "kind": "lost", "reason": "r"}]
    result = one(Loader, "machine", known=known)
    assert result.coverage.not_reached == [
        "loads into a used loader, because resume.rewind failed or is left out"
    ]


def test_the_summary_says_what_was_shown():
    def make(records, width: Literal[1, 4]):
        return Loader(batches(records, width))

    text = terminal.render(certify(make, "exact"), verbose=True)
    assert "required cases ran, and 0 more" in text and "enough data to show a fault" in text
    assert "The longest stream had 1,030 batches." in text
    assert "from 0: 0, 1, 2." in text and "Values of width tried: 1, 4." in text


def only_alone(records, rank, world_size):
    return records if world_size == 1 else int("cuda:0")


def late_seed_for_each_rank(records, rank, world_size):
    class Share:
        def set_epoch(self, epoch):
            self.order = random.Random(rank if epoch > 4 else 0).sample(records, len(records))

        def __iter__(self):
            return iter(self.order[rank::world_size])

    return Share()


@pytest.mark.parametrize(
    ("subject", "law", "options", "status"),
    [
        (lambda records, rank, world_size: batches(records, 512), "disjoint", "pad", "fail"),
        (
            lambda records, rank, world_size: [] if rank else batches(records[::world_size], 128),
            "cover",
            "drop",
            "fail",
        ),
        (
            lambda records, rank, world_size: records[rank % 8 :: world_size],
            "cover",
            "keep",
            "fail",
        ),
        (late_seed_for_each_rank, "cover", "keep", "fail"),
        (only_alone, "cover", "keep", "error"),
        (
            lambda records, rank, world_size: records[[0, 1, 2, 3].index(rank) :: world_size],
            "cover",
            "keep",
            "error",
        ),
        (
            lambda records, rank, world_size: records[rank :: [2, 8].index(world_size) * 6 + 2],
            "cover",
            "keep",
            "pass",
        ),
    ],
)
def test_partition_needs_ranks_that_take_several_steps(subject, law, options, status):
    result = one(subject, law, contract="partition", remainder=options)
    assert result.status == status
    assert status != "error" or "ValueError" in result.reason


def test_a_subject_with_only_skips_fails_the_run_beside_another(project):
    fine = "feedcheck.fixtures.correct.resume:Loader"
    run = project.run("certify", "resume", fine, "loaders.py:Loader", "--law", "resume.epochs")
    assert run.code == 2 and "No law was judged for loaders.py:Loader" in run.output


def test_strict_refuses_a_skip_for_want_of_something():
    for strict, status in ((False, "skipped"), (True, "error")):
        asked = {"laws": ["resume.process"], "strict": strict, "keep_cases": False}
        assert (
            feedcheck.certify("resume", lambda: Loader("abc"), **asked).results[0].status == status
        )


@pytest.mark.parametrize(
    ("contract", "law"),
    [
        ("partition", "cover"),
        ("partition", "resume"),
        ("epoch", "once"),
        ("epoch", "abandon"),
        ("pack", "tokens"),
        ("count", "yields"),
    ],
)
@pytest.mark.parametrize("failures", [0, 1])
def test_an_exception_in_the_first_read_alone_is_no_pass(contract, law, failures):
    left = [OSError("the cache is cold")] * failures

    def cold(items):
        for item in items:
            if left:
                raise left.pop()
            yield item

    class ColdList(list):
        def __iter__(self):
            return cold(super().__iter__())

    class Cold(Loader):
        def __iter__(self):
            return cold(super().__iter__())

    subject = {
        "partition": lambda records, rank, world_size: Cold(records[rank::world_size]),
        "epoch": lambda records: ColdList(records),
        "pack": lambda documents, length: cold(pack(documents, length)),
        "count": lambda items: CountingPipe(ColdList(items)),
    }[contract]
    asked = {"laws": [f"{contract}.{law}"], "profile": "brief"}
    (result,) = feedcheck.certify(contract, subject, keep_cases=False, **asked).results
    assert result.status == ("error" if failures else "pass"), result.reason
    assert not failures or "OSError: the cache is cold" in result.reason


def slips_at(position, times):
    """Loses a record on the first `times` loads at one position."""
    # As text, the position is not among the subject's numbers, which get cases of their own.
    left, position = [1] * times, str(position)

    class Slips(Loader):
        def load_state_dict(self, state):
            super().load_state_dict(state)
            if str(self.position) == position and left:
                self.position += left.pop()

    return Slips


@pytest.mark.parametrize(
    ("law", "position", "status"),
    [("json", 3, "fail"), ("exact", 137, "error")],
    ids=["in a case", "in one pass over every cut"],
)
def test_a_record_that_is_lost_only_once_is_no_pass(law, position, status):
    for times, expected in [(0, "pass"), (1, status)]:
        loader = slips_at(position, times)
        result = one(lambda loader=loader: loader(range(200)), law, profile="default")
        assert result.status == expected, result.reason
    assert status == "fail" or f"cut {position}" in result.reason


def test_a_save_that_raises_only_once_is_no_pass():
    left = [OSError("the disk is busy")]

    class Busy(Loader):
        def state_dict(self):
            if str(self.position) == "137" and left:
                raise left.pop()
            return super().state_dict()

    result = one(lambda: Busy(range(200)), "json", profile="default")
    assert result.status == "error" and "OSError: the disk is busy" in result.reason


@pytest.mark.parametrize(("law", "length"), [("json", 40), ("exact", 200)])
def test_a_fault_of_saving_twice_is_left_to_its_own_law(law, length):
    class WearsOut(Loader):
        saves = 0

        def state_dict(self):
            self.saves += 1
            return super().state_dict() | ({"position": 0} if self.saves == 7 else {})

    result = one(lambda: WearsOut(range(length)), law, profile="quick")
    assert result.status == "pass", result.reason
    assert one(lambda: WearsOut(range(length)), "machine", profile="default").status == "fail"
