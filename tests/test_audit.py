"""`feedcheck.log`, and `feedcheck audit` on what it writes."""

import itertools
import json
import warnings

import pytest
from hypothesis import given
from hypothesis import strategies as st

import feedcheck
from feedcheck.cli import main


class Run:
    """Writes a log as a job would, and audits it."""

    def __init__(self, folder):
        self.folder, self.clock = folder, itertools.count(1)
        folder.mkdir(exist_ok=True)

    def life(self, rows, rank=0, world_size=1, **header):
        """Each row is a step, an epoch and ids."""
        lines = [{"format": 1, "rank": rank, "world_size": world_size, "started": next(self.clock)}]
        lines += [{"step": s, "epoch": e, "ids": i, "time": next(self.clock)} for s, e, i in rows]
        lines[0] |= header
        path = self.folder / f"{next(self.clock)}.feedcheck.jsonl"
        path.write_text("".join(json.dumps(line) + "\n" for line in lines))
        return path

    def audit(self, *settings):
        report = self.folder / "report.json"
        report.unlink(missing_ok=True)
        flags = [word for each in settings for word in ("--set", each)]
        code = main(["audit", str(self.folder), "--json", str(report), *flags])
        results = json.loads(report.read_text())["results"] if report.exists() else []
        return code, [each["law"][6:] for each in results if each["status"] in ("fail", "error")]


@pytest.fixture
def run(tmp_path):
    return Run(tmp_path / "log")


def steps(first, last, rank=0, size=1, epochs=True):
    """Of a job with six records in a step, and three steps in an epoch."""
    return [
        (n, n // 3 if epochs else None, [*range(n % 3 * 6, n % 3 * 6 + 6)][rank::size])
        for n in range(first, last)
    ]


@given(
    st.lists(
        st.tuples(st.integers(1, 5), st.integers(1, 3), st.sampled_from([1, 2, 3])), min_size=1
    ),
    st.booleans(),
)
def test_a_correct_run_passes_whatever_its_deaths_and_sizes(tmp_path_factory, lives, epochs):
    run, saved = Run(tmp_path_factory.mktemp("log")), 0
    for done, redone, size in lives[:5]:
        for rank in range(size):
            run.life(steps(saved, saved + done, rank, size, epochs), rank, size)
        saved = max(saved, saved + done - redone)
    assert run.audit() == (0, [])


@pytest.mark.parametrize(
    ("restart", "wrong", "excuse"),
    [
        ([(4, 1, [*range(6)]), *steps(5, 7)], ["once", "cover", "order"], None),
        ([(4, 1, [*range(12, 18)]), (5, 1, [*range(6, 12)]), *steps(6, 7)], ["order"], "order=any"),
        ([*steps(4, 5), (5, 1, [12, 13]), *steps(6, 7)], ["cover"], "remainder=drop"),
        ([*steps(4, 6), (6, 1, [0, 1])], ["once"], "remainder=pad"),
        ([*steps(4, 5), (5, 2, [*range(6)])], ["cover"], None),
    ],
)
def test_each_fault_is_named(run, restart, wrong, excuse):
    run.life(steps(0, 5))
    run.life(restart)
    assert run.audit() == (1, wrong)
    for setting in ("order=any", "remainder=drop", "remainder=pad"):
        assert run.audit(setting)[0] == (setting != excuse)


def test_ranks_that_read_the_same_records_fail(run):
    for rank in range(2):
        run.life(steps(0, 2), rank, 2)
    assert run.audit() == (1, ["once"])


def test_without_epochs_a_record_may_not_come_again_before_the_others(run):
    run.life(steps(0, 2, epochs=False))
    run.life([(n + 2, None, ids) for n, _, ids in steps(0, 3)])
    assert run.audit() == (1, ["once"])
    assert run.audit("remainder=drop") == (2, ["once"])


def test_a_log_that_begins_in_the_middle_of_a_run_loses_nothing(run):
    run.life(steps(31, 37))
    assert run.audit() == (0, [])


def test_a_log_as_it_may_arrive(run):
    path = run.life(steps(0, 7))
    whole = path.read_bytes()
    (run.folder / f"._{path.name}").write_bytes(b"\0\5\x16\7\n")
    (run.folder / "0.feedcheck.jsonl").write_bytes(whole[:9])
    for copy in (whole[:-9], whole + b"\0" * 50, b"\xef\xbb\xbf" + whole.replace(b"\n", b"\r\n")):
        path.write_bytes(copy)
        assert run.audit() == (0, [])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"step": 1,', '"step": 1', "line 3, is damaged"),
        ('"step": 2,', '"step": "2",', "line 4, is damaged"),
        ('"step": 2,', '"step": 0,', "line 4: the step falls from 1 to 0"),
        ('"format": 1', '"format": 3', "has format 3"),
    ],
)
def test_a_damaged_row_is_named(run, capsys, old, new, message):
    path = run.life(steps(0, 7))
    path.write_text(path.read_text().replace(old, new))
    assert run.audit() == (2, [])
    assert message in (error := capsys.readouterr().err) and path.name in error


@pytest.mark.parametrize(
    ("second", "message"),
    [({"program": "other.py"}, "different jobs"), ({"started": 2}, "at the same time")],
)
def test_no_log_and_two_jobs_are_refused(run, capsys, second, message):
    assert run.audit() == (2, []) and "has no log" in capsys.readouterr().err
    run.life(steps(0, 7))
    run.life(steps(0, 7), **second)
    assert run.audit() == (2, []) and message in capsys.readouterr().err


@pytest.mark.parametrize(("folder", "ids"), [("file/log", [1]), ("log", [0.5])])
def test_a_log_that_cannot_be_written_warns_once(tmp_path, monkeypatch, capsys, folder, ids):
    (tmp_path / "file").touch()
    monkeypatch.setenv("FEEDCHECK_LOG", str(tmp_path / folder))
    with warnings.catch_warnings(action="error"):
        for step in range(3):
            feedcheck.log(ids, step)
    assert capsys.readouterr().err.count("is now off") == 1
    assert main(["audit", str(tmp_path)]) == 2


@pytest.mark.parametrize("epochs", [1, 2, 3])
def test_one_constant_id_cannot_be_judged_however_many_epochs_it_spans(run, epochs):
    run.life([(n, n, [7]) for n in range(epochs)])
    code, not_held = run.audit()
    assert code != 0
    assert "once" in not_held
