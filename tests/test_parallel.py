"""The results do not depend on the number of child processes or of shards."""

import json
import signal
import subprocess

import psutil
import pytest

from feedcheck.runner.capacity import default_jobs

QUICK = ["--profile", "quick"]
FAULTY = """
class LosesTuples(Loader):
    def get_state(self):
        return {"position": (self.position,)}

    def set_state(self, state):
        self.position = state["position"][0] if isinstance(state["position"], tuple) else 0


def small():
    return LosesTuples([1, 2, 3])
"""


def verdicts(run):
    return [(each["subject"], each["law"], each["status"]) for each in run.report["results"]]


def test_the_number_of_children_and_of_shards_changes_no_result(project):
    project.loaders(FAULTY)
    subjects = ["certify", "resume", "loaders.py:small", "loaders.py:Skips", *QUICK]
    whole = project.run(*subjects, "--jobs", 1)
    assert whole.code == 1
    assert ("loaders.py:small", "resume.json", "fail") in verdicts(whole)
    assert ("loaders.py:small", "resume.machine", "pass") in verdicts(whole)
    assert verdicts(project.run(*subjects, "--jobs", 3)) == verdicts(whole)
    parts = [f"{number}.json" for number in range(1, 5)]
    for number, part in enumerate(parts, 1):
        project.run(*subjects, "--shard", f"{number}/4", "--json", part)
    joined = project.run("report", *parts[::-1])
    assert (joined.code, verdicts(joined)) == (1, verdicts(whole))
    without = project.run("report", *parts[:2], parts[3])
    assert without.code == 2 and "shard 3/4 is missing" in without.output


def test_ctrl_c_leaves_no_child_and_no_folder(project, tmp_path):
    (temporary := tmp_path / "t").mkdir()
    project.environment["TMPDIR"] = str(temporary)
    code = """
        import os, time

        class Stuck(Loader):
            def set_state(self, state):
                os.makedirs(f"stuck/{os.getpid()}")
                time.sleep(999)
    """
    project.loaders(code)
    laws = ["--law", "resume.json", "--law", "resume.peek"]
    process = project.start("certify", "resume", "loaders.py:Stuck", "--jobs", "2", *laws)
    while len([*project.folder.glob("stuck/*")]) < 2:
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(0.05)
    family = psutil.Process(process.pid).children(recursive=True)
    process.send_signal(signal.SIGINT)
    assert "Interrupted: 2 not judged" in process.communicate(timeout=60)[0]
    assert all(not each.is_running() or each.status() == "zombie" for each in family)
    assert [*temporary.iterdir()] == []


def test_an_empty_shard_passes_and_a_join_that_judged_nothing_does_not(project):
    for number in "12":
        flags = ["--shard", f"{number}/2", "--json", f"{number}.json"]
        assert project.certify("Loader", *flags, law="epochs").code == 0
    assert json.loads((project.folder / "2.json").read_text())["results"] == []
    assert project.run("report", "1.json", "2.json").code == 2


@pytest.mark.parametrize("shard", ["0/4", "5/4", "1/0", "2", "a/b", "-1/2"])
def test_a_shard_out_of_range_is_refused(project, shard):
    run = project.certify("Loader", f"--shard={shard}")
    assert run.code == 2 and "--shard takes K/N" in run.output


COUNTS_IMPORTS = """
with open("imports", "a") as file:
    file.write("x")
"""


@pytest.mark.parametrize(
    ("code", "imports"),
    [
        ("", 1),
        ("held = open(__file__)", 2),
        ("import threading, time; threading.Thread(target=time.sleep, args=[999]).start()", 2),
    ],
)
def test_a_subject_is_imported_once_where_a_fork_is_safe(project, code, imports):
    project.loaders(COUNTS_IMPORTS + code)
    laws = [word for law in ("json", "peek", "reload") for word in ("--law", f"resume.{law}")]
    assert project.certify("Loader", "--jobs", 2, *laws).code == 0
    assert len((project.folder / "imports").read_text()) == imports


CLASHES = {
    "a lock": """
        import fcntl, functools

        @functools.cache
        def lock():
            fcntl.flock(file := open("lock", "w"), fcntl.LOCK_EX | fcntl.LOCK_NB)
            return file

        def make(records):
            lock()
            return Loader(records)
    """,
    "a path": """
        import os, pathlib

        class make(Loader):
            def __init__(self, records):
                super().__init__(records)
                pathlib.Path("cache").write_text(str(os.getpid()))

            def element(self, record):
                return record, pathlib.Path("cache").read_text() == str(os.getpid())
    """,
    "memory": """
        import fcntl, functools, os

        @functools.cache
        def allocate():
            try:
                fcntl.flock(file := open("memory", "w"), fcntl.LOCK_EX | fcntl.LOCK_NB)
            except OSError:
                os.kill(os.getpid(), 9)
            return file

        class make(Loader):
            def element(self, record):
                allocate()
                return record
    """,
}


@pytest.mark.parametrize("shared", CLASHES)
def test_what_goes_wrong_only_beside_others_is_not_reported(project, shared):
    project.loaders(CLASHES[shared])
    laws = [word for law in ("json", "peek", "reload") for word in ("--law", f"resume.{law}")]
    run = project.certify("make", "--jobs", 2, *laws, law=None)
    assert (run.code, project.cases) == (0, []), run
    assert "but not alone" in run.output


TWO_LAWS = """
import os, time
from hypothesis import strategies as st
from feedcheck.core import Cases, Contract, Violation, calling, law

# Case 0 is required, and case 1 comes after it.
CASES = Cases(lambda _: st.just(0), boundary=lambda _: [1], required=lambda _: [0])

def wait_for(name):
    with calling("waiting"):
        while not os.path.exists(name):
            time.sleep(0.01)

@law("own.first", CASES)
def first(subject, case):
    {first}

@law("own.second", CASES, {relation})
def second(subject, case):
    os.makedirs("second-started", exist_ok=True)
    {second}

contract = Contract("own", "", [first, second])
"""
FAILS_LATE = "if case == 1: wait_for('second-started'); raise Violation('lost', 'lost 1')"


def two_laws(project, first, second, relation=""):
    project.write("own.py", TWO_LAWS.format(first=first, second=second, relation=relation))
    return project.run("certify", "own.py:contract", "builtins:len", "--jobs", 2)


def test_wrong_data_that_shows_only_beside_others_and_has_no_explanation_is_an_error(project):
    once = "if not os.path.exists('raced'): os.mkdir('raced'); raise Violation('lost', 'lost 1')"
    run = two_laws(project, f"wait_for('second-started')\n    {once}", "wait_for('raced')")
    assert (run.code, run.statuses, project.cases) == (2, {"first": "error", "second": "pass"}, [])
    assert "lost 1" in run.output and "--jobs 1" in run.output


def test_a_running_law_is_stopped_when_its_prerequisite_fails(project):
    second = "time.sleep(20); os.mkdir('ran-on')"
    run = two_laws(project, FAILS_LATE, second, "needs=['own.first']")
    assert run.statuses == {"first": "fail", "second": "skipped"}
    assert run.results["own.first"]["violation"]["kind"] == "lost"
    assert not (project.folder / "ran-on").exists()


def test_a_law_that_relied_on_one_that_then_failed_is_run_again(project):
    second = "if subject.holds('own.first', case): raise Violation('lost', 'the same fault')"
    run = two_laws(project, FAILS_LATE, second)
    assert (run.statuses, len(project.cases)) == ({"first": "fail", "second": "pass"}, 1)


@pytest.mark.parametrize(
    "files", [{"cpu.max": "50000 100000"}, {"cpu.max": "max 100000", "memory.max": "1500000000"}]
)
def test_a_containers_limits_bound_the_number_of_children(tmp_path, files):
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert default_jobs(tmp_path) == 1


def test_a_failure_beside_others_is_tried_alone_even_after_the_budget(project):
    project.loaders("""
        import fcntl, functools, os, time

        @functools.cache
        def has_the_lock():
            try:
                fcntl.flock(os.open("lock", os.O_CREAT), fcntl.LOCK_EX | fcntl.LOCK_NB)
            except OSError:
                return False
            return True

        class Subject(Loader):
            def set_state(self, state):
                if not has_the_lock():
                    raise BlockingIOError
                if not os.path.exists("slept"):
                    open("slept", "w").close()
                    time.sleep(60)  # until the budget ends, so that the other must wait
                super().set_state(state)
    """)
    laws = ["--law", "resume.reload", "--law", "resume.peek"]
    run = project.certify("Subject", "--jobs", 2, "--budget", 3, *laws, law=None)
    assert (run.code, {*run.statuses.values()}, project.cases) == (2, {"error"}, []), run
