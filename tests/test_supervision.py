"""Subjects that hang, die, print or leave things behind."""

import gc
import json
import signal
import time

import psutil
import pytest

import feedcheck
from feedcheck.core import calls

FAULTS = {
    "while True: pass": ("hung", "no answer for 1 s"),
    "lock = threading.Lock(); lock.acquire(); lock.acquire()": ("hung", "no answer for 1 s"),
    "ctypes.PyDLL(None).sleep(999)": ("hung", "no answer for 1 s"),
    "ctypes.string_at(0)": ("crashed", "SIGSEGV"),
    "os._exit(0)": ("crashed", "exit with status 0"),
    "sys.exit(0)": ("crashed", "sys.exit(0)"),
    "os.fork() or time.sleep(999); os.abort()": ("crashed", "SIGABRT"),
    "raise KeyError('gone')": ("raised", "KeyError"),
}
CALLS = {"element": "next()", "get_state": "get_state()", "set_state": "set_state()"}
KNOWN_CRASH = """
[[tool.feedcheck.subjects]]
contract = "resume"
subject = "loaders.py:Subject"
known = [{ law = "resume.exact", kind = "crashed", reason = "reported" }]
"""
IMPORTS = "import ctypes, os, signal, subprocess, sys, tempfile, threading, time\n"


def faulty(method, code):
    return IMPORTS + f"class Subject(Loader):\n    def {method}(self, *_):\n        {code}\n"


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.mark.parametrize(("code", "method"), list(zip(FAULTS, [*CALLS] * 3, strict=False)))
def test_a_fault_in_a_call_fails_the_law_with_the_case_the_call_and_the_stack(
    project, code, method
):
    project.loaders(faulty(method, code) + "def small():\n    return Loader([1, 2, 3])")
    run = project.certify("Subject", "loaders.py:small", "--timeout", 1, "--jobs", 1)
    failed, next_subject = run.report["results"]
    kind, words = FAULTS[code]
    assert (run.code, failed["violation"]["kind"]) == (1, kind), run
    assert words in failed["violation"]["summary"]
    assert CALLS[method] in failed["violation"]["summary"]
    assert any("loaders.py" in frame and method in frame for frame in failed["violation"]["stack"])
    assert failed["case"]["records"]
    assert next_subject["status"] == "pass"
    assert project.run("replay", *project.cases).code == 1


@pytest.mark.parametrize(("jobs", "hangs"), [(1, "x"), (2, "xx")])
def test_one_hang_is_paid_for_once_and_once_more_if_it_was_in_a_fork(project, jobs, hangs):
    project.loaders(faulty("set_state", "open('hangs', 'a').write('x'); time.sleep(999)"))
    run = project.certify("Subject", "--timeout", 1, "--jobs", jobs, law=None)
    assert list(run.statuses.values()) == ["fail"] + ["skipped"] * 15
    assert (project.folder / "hangs").read_text() == hangs


def test_the_search_goes_on_past_a_known_crash(project):
    project.loaders(
        IMPORTS + "class Subject(Loader):\n"
        "    def set_state(self, state):\n"
        "        if (len(self.records), state['position']) == (5, 0): os._exit(1)\n"
        "        self.position = 4 if state['position'] == 3 else state['position']\n"
    )
    project.write("pyproject.toml", KNOWN_CRASH)
    result = project.certify("Subject").result
    assert (result["status"], result["violation"]["kind"]) == ("fail", "lost")
    assert result["known"][0]["violation"]["kind"] == "crashed"


def test_a_crash_on_import_is_an_error(project):
    project.loaders(IMPORTS + "os.abort()")
    run = project.certify("Loader", law=None)
    assert (run.code, list(run.statuses.values())[:14]) == (2, ["error"] * 14)
    assert "SIGABRT in importing" in run.output


def test_printing_is_no_fault_and_only_the_tail_of_it_comes_with_a_failure(project):
    noise = "os.write(1, b'\\xff\\x1b[31m' * 500_000 + b'\\n::error::last words\\n')"
    project.loaders(
        f"{IMPORTS}printed = []\n"
        "def noisy(kind):\n"
        "    def make(records):\n"
        f"        printed.count(kind) < 3 and {noise}\n"
        "        print('\\x1b[31m\\n::error::last words')\n"
        "        printed.append(kind)\n"
        "        return kind(records)\n"
        "    return make\n"
        "Quiet, Faulty = noisy(Loader), noisy(Skips)\n"
    )
    correct, wrong = project.certify("Quiet"), project.certify("Faulty")
    assert (correct.code, wrong.code) == (0, 1)
    assert "last words" not in correct.output
    assert "last words" in wrong.output
    assert len(wrong.output) < 5_000
    assert "\x1b" not in wrong.output


def test_a_flood_of_output_is_thrown_away_and_a_failure_says_so(project):
    code = """
        def Subject(records):
            print("x" * 15_000_000)
            return Skips(records)
    """
    project.loaders(code)
    assert "the rest was not kept" in project.certify("Subject").output


def test_a_law_that_the_budget_cuts_off_before_any_case_is_an_error(project):
    project.loaders(faulty("element", "time.sleep(999)"))
    run = project.certify("Subject", "--budget", 1, law=None)
    assert (run.code, list(run.statuses.values())[:14]) == (2, ["error"] * 14)
    assert "budget" in run.output


def test_a_slow_subject_meets_its_most_different_parameters(project):
    project.loaders(
        IMPORTS + "def Subject(records, shuffle: bool, drop: bool):\n"
        "    time.sleep(0 if drop else 0.3)\n"
        "    return (Skips if shuffle and drop else Loader)(records)"
    )
    assert project.certify("Subject").result["case"]["params"] == {"shuffle": True, "drop": True}


def test_a_slow_subject_still_has_its_required_cases_judged(project):
    project.loaders(
        IMPORTS + "def Subject(records):\n    time.sleep(0.3)\n    return Loader(records)"
    )
    result = project.certify("Subject", law="pickle").result
    assert (result["status"], result["complete"], result["stopped_by"]) == ("pass", True, "time")
    assert result["cases"] >= 6  # every cut of five elements


LITTERS = """
class Subject(Loader):
    def set_state(self, state):
        # A daemon in a session of its own, which survives SIGTERM and loses its parent.
        code = "trap '' TERM; sleep 999 & echo $!"
        with tempfile.NamedTemporaryFile("w", delete=False) as litter:
            subprocess.run(code, shell=True, start_new_session=True, stdout=litter)
        with open("left.partial", "w") as left:
            left.write(f"{os.getpid()} {open(litter.name).read()} {litter.name}")
        os.rename("left.partial", "left")
        time.sleep(999)
"""


@pytest.mark.parametrize("ending", [None, signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_nothing_outlives_the_run_however_it_ends(project, ending):
    project.loaders(IMPORTS + LITTERS)
    timeout = "999" if ending else "2"
    # With one child, the first subject has its verdict before the second begins.
    jobs = "1" if ending in (signal.SIGINT, signal.SIGTERM) else "2"
    subjects = ["loaders.py:Skips", "loaders.py:Subject", "--jobs", jobs]
    process = project.start(
        "certify", "resume", *subjects, "--timeout", timeout, "--json", "r.json"
    )
    wait_until((project.folder / "left").exists)
    if ending:
        process.send_signal(ending)
    output, _ = process.communicate(timeout=60)
    child, daemon, file = (project.folder / "left").read_text().split()
    wait_until(lambda: is_gone(int(child)) and is_gone(int(daemon)))
    wait_until(lambda: not (project.folder / file).exists())
    if ending != signal.SIGKILL:
        assert process.returncode == 1
        assert "FAIL resume.exact  loaders.py:Skips" in output
        assert json.loads((project.folder / "r.json").read_text())["interrupted"] == bool(ending)


def test_an_interrupted_run_is_not_green(project):
    project.loaders(IMPORTS + LITTERS)
    subjects = ["loaders.py:Loader", "loaders.py:Subject", "--jobs", "1"]
    process = project.start("certify", "resume", *subjects, "--law", "resume.exact")
    wait_until((project.folder / "left").exists)
    process.send_signal(signal.SIGINT)
    output, _ = process.communicate(timeout=60)
    assert process.returncode == 2
    assert "Interrupted: 1 not judged, 1 passed" in output


def test_a_known_crash_of_a_prerequisite_excuses_only_the_cases_that_it_dies_on(project):
    project.loaders(
        IMPORTS + "class Subject(Loader):\n"
        "    peeked = False\n"
        "    def get_state(self):\n"
        "        self.peeked = True\n"
        "        return super().get_state()\n"
        "    def set_state(self, state):\n"
        "        if self.peeked or (self.records, state['position']) == ([1, 2, 3], 1):\n"
        "            os.abort()\n"
        "        super().set_state(state)\n"
    )
    project.write("pyproject.toml", KNOWN_CRASH)
    run = project.certify("Subject", "--law", "resume.json", "--law", "resume.peek")
    assert run.statuses == {"exact": "known", "json": "pass", "peek": "fail"}


@pytest.mark.parametrize(
    ("fault", "status"), [("time.sleep(999)", "pass"), ("os.abort()", "error")]
)
def test_a_hang_between_calls_gets_one_more_try_and_a_crash_does_not(
    project, monkeypatch, fault, status
):
    monkeypatch.setattr(calls, "MINIMUM_SETUP_SECONDS", 5.0)
    contract = project.write(
        "own_contract.py",
        f"""
        import os, time
        from hypothesis import strategies as st
        from feedcheck.core import Cases, Contract, law

        @law("own.stalls", Cases(lambda _: st.just(0)))
        def stalls(subject, case):
            if not os.path.exists(__file__ + ".tried"):
                open(__file__ + ".tried", "w")
                {fault}

        contract = Contract("own", "", [stalls])
        """,
    )
    report = feedcheck.certify(f"{contract}:contract", "builtins:len", timeout=1, keep_cases=False)
    assert report.results[0].status == status


@pytest.mark.parametrize(
    ("own", "expected"), [("", gc.get_threshold()[0]), ("gc.set_threshold(123)", 123)]
)
def test_a_subject_runs_with_the_collector_as_it_would_be_alone(judge, tmp_path, own, expected):
    (tmp_path / "tuned.py").write_text(
        f"import gc\n{own}\n"
        "def make():\n"
        "    raise ValueError(f'threshold {gc.get_threshold()[0]}.')\n"
    )
    (result,) = judge("resume", f"{tmp_path}/tuned.py:make", laws=["resume.exact"]).values()
    assert f"threshold {expected}." in result.reason


def test_what_it_last_printed_is_from_the_failing_case(project):
    project.loaders("""
        class Talks(Skips):
            def set_state(self, state):
                if state["position"] != 1:
                    print("an earlier case")
                super().set_state(state)
        """)
    assert project.certify("Talks").result["violation"]["output"] == ""
