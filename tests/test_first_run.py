"""What a new user meets: `init`, the output, and files that must not be lost."""

import re
import signal
import subprocess
import sys
import time
from pathlib import Path
from xml.etree import ElementTree

import psutil
import pytest

from feedcheck.cli.init import FILE, starters
from feedcheck.core import Violation
from feedcheck.runner.advice import best_fitting, contract_advice, general_advice
from feedcheck.runner.settings import find_contract
from feedcheck.suites import BUNDLED


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(
            name,
            marks=[
                pytest.mark.needs(*each["needs"]),
                *([] if name == "python" else [pytest.mark.slow]),
            ],
        )
        for name, each in starters().items()
    ],
)
def test_a_starter_runs_as_it_stands(project, name):
    assert project.run("init", name).code == 0
    run = project.run("certify", "--profile", "quick")
    assert run.code == 0, run


@pytest.mark.parametrize(
    "before", [b"", b'[project]\r\nname = "x"', b"\xef\xbb\xbf[tool.feedcheck]\n"]
)
def test_init_adds_to_the_config_and_overwrites_nothing(project, before):
    (config := project.folder / "pyproject.toml").write_bytes(before)
    (inside := project.folder / "a b").mkdir()
    assert project.run("init", "python", cwd=inside).code == 0
    assert (after := config.read_bytes()).startswith(before)
    assert project.run("certify", "--law", "resume.peek", "--profile", "quick").code == 0
    (inside / FILE).write_text("mine")
    assert project.run("init", cwd=inside).code == 2
    assert ((inside / FILE).read_text(), config.read_bytes()) == ("mine", after)


def test_init_writes_nothing_where_it_cannot_add(project):
    project.write("pyproject.toml", "[tool.feedcheck]\nsubjects = []\n")
    assert project.run("init", "python").code == 2
    assert "Did you mean 'torch'" in project.run("init", "torhc").output
    assert not (project.folder / FILE).exists()


def test_a_pass_is_a_few_lines_and_says_what_was_not_tested(project):
    lines = project.run("certify", "resume", "loaders.py:Loader", "--profile", "quick", "--jobs", 1)
    subject, passed, tested, *caveats, _, verdict = [
        e for e in lines.output.splitlines() if e[:3] != "..."
    ]
    assert subject == "loaders.py:Loader  resume: 13 passed, 3 skipped"
    assert passed.startswith("  Passed: resume.exact, resume.json, ")
    assert re.fullmatch(r"  Tested on [\d,]+ cases, with up to [\d,]+ batches\.", tested)
    no_epochs, opt_in = caveats
    assert re.fullmatch(r"  Skipped: the loader has no epochs.*\. \[resume\.epochs\]", no_epochs)
    assert opt_in == (
        "  Skipped: off by default. To run such a law, name it with --law. "
        "[resume.torch-save, resume.dcp]"
    )
    assert verdict.startswith("Conforms")


def test_a_failure_ends_with_its_cause_and_fix(project):
    failure = project.run("certify", "resume", "loaders.py:Skips").output.split("\n\n")[0]
    assert re.search(r"\n  Likely cause: .*\n  Usual fix: .*$", failure)


def test_every_law_that_can_fail_has_advice_and_every_error_its_section(checkout):
    sections = {*general_advice()["errors"].values()}
    for name in BUNDLED:
        by_law = dict(contract_advice(name))
        if "troubleshooting" in by_law:
            sections.add(by_law.pop("troubleshooting"))
        assert by_law.keys() == {law.id for law in find_contract(name).laws}
        for law, tables in by_law.items():
            assert "any" in tables, law
            assert all(table.keys() == {"cause", "fix"} for table in tables.values()), law
    headings = re.findall("^## (.*)", (checkout / "docs/troubleshooting.md").read_text(), re.M)
    assert sections <= {each.lower().replace(" ", "-") for each in headings}


def test_advice_is_chosen_by_the_cause_then_the_kind_and_a_laws_own_table_wins():
    tables = {name: {"cause": name} for name in ("any", "lost", "tail", "crashed")}

    def chosen(kind, cause=""):
        return best_fitting(tables, Violation(kind, "", cause=cause).evidence)["cause"]

    assert chosen("lost", cause="tail") == "tail"
    assert chosen("lost") == chosen("lost", cause="unlisted") == "lost"
    assert chosen("crashed") == "crashed"
    assert chosen("hung") == general_advice()["kinds"]["hung"]["cause"]
    assert chosen("repeated") == "any"


def test_no_report_or_script_overwrites_a_subject_a_config_or_a_case(project):
    project.write("pyproject.toml", "")
    project.certify("Skips")
    (case,) = project.cases
    (project.folder / "link").symlink_to("loaders.py")
    (copy := project.folder / "bug.json").write_bytes(case.read_bytes())
    files = [project.folder / name for name in ("loaders.py", "pyproject.toml", "link")]
    before = {path: path.read_bytes() for path in [*files, case, copy]}
    for path in before:
        for run in (
            project.certify("Skips", "--html", path),
            project.run("replay", case, "--script", path),
        ):
            assert run.code == 2 and "would overwrite" in run.output
    assert {path: path.read_bytes() for path in before} == before
    assert [project.run("replay", case, "--script", "show.py").code for _ in "12"] == [1, 1]


def test_stray_files_among_the_cases_are_passed_over_and_a_damaged_case_is_not(project):
    project.certify("Skips")
    (case,) = project.cases
    case.with_name(f"._{case.name}").write_bytes(b"\0\5\x16\7\xff")
    case.with_name("notes.json").write_text("[1, 2")
    case.with_name("old.json").mkdir()
    assert project.certify("Loader").code == 0
    case.write_text("")
    assert project.certify("Loader").code == 2


def test_a_key_under_the_wrong_heading_is_named_as_that(project):
    config = '[[tool.feedcheck.subjects]]\ncontract = "resume"\nprofile = "quick"\n'
    project.write("pyproject.toml", config)
    assert "'profile' does not belong under subjects[0]" in project.run("certify").output


def test_githubs_summary_is_added_to_and_junit_keeps_to_its_schema(project):
    summary = project.write("summary", "An earlier command's.\n")
    project.environment["GITHUB_STEP_SUMMARY"] = str(summary)
    project.certify("Loader", "--markdown", summary, "--junit", "junit.xml")
    assert summary.read_text().startswith("An earlier command's.\n\n## feedcheck: Conforms")
    assert "skipped" not in ElementTree.parse(project.folder / "junit.xml").getroot().attrib


def test_pytests_own_exceptions_are_not_the_subjects_faults(project):
    test = """
        import feedcheck, pytest, signal, time
        from loaders import Loader

        def needs_more(records):
            pytest.importorskip("no_such_module")

        class Slow(Loader):
            def element(self, record):
                signal.signal(signal.SIGALRM, lambda *_: pytest.fail("Timeout (>1s)"))
                signal.raise_signal(signal.SIGALRM)

        @feedcheck.parametrize_with_laws("resume", needs_more, laws=["resume.exact"])
        def test_skips(law):
            law.check()

        @feedcheck.parametrize_with_laws("resume", Slow, laws=["resume.exact"])
        def test_times_out(law):
            law.check()
    """
    project.write("test_it.py", test)
    output = project.python("-m", "pytest", "-q").stdout
    assert "1 failed, 1 skipped" in output and "Timeout (>1s)" in output
    assert "FAIL resume" not in output and not project.cases


@pytest.mark.skipif(sys.platform != "linux", reason="it looks in /dev/shm")
def test_after_sigkill_no_child_and_no_shared_memory_is_left(project):
    code = """
        import os, pathlib, signal
        from multiprocessing import shared_memory

        class Stuck(Loader):
            def element(self, record):
                signal.signal(signal.SIGTERM, signal.SIG_IGN)
                memory = shared_memory.SharedMemory(create=True, size=8)
                pathlib.Path("partial").write_text(f"{os.getpid()} {memory.name}")
                os.rename("partial", "started")
                sum(range(10**15))  # which never lets go of the GIL
    """
    project.loaders(code)
    with project.start("certify", "resume", "loaders.py:Stuck") as command:
        while not (started := project.folder / "started").exists():
            with pytest.raises(subprocess.TimeoutExpired):
                command.wait(0.05)
        command.send_signal(signal.SIGKILL)
    pid, name = started.read_text().split()

    def is_left():
        running = (p.pid for p in psutil.process_iter(["status"]) if p.info["status"] != "zombie")
        return int(pid) in running or Path("/dev/shm", name).exists()

    patience = time.monotonic() + 60
    while is_left() and time.monotonic() < patience:
        time.sleep(0.1)
    assert not is_left()


@pytest.mark.parametrize(
    ("code", "section"),
    [
        ("raise KeyError", "the-subject-does-not-import"),
        ("def make(records): raise KeyError", "the-factory-raises"),
        ("def make(records, size): pass", "a-parameter-cannot-be-drawn"),
        ("def make(records): return records", "the-loader-cannot-be-saved"),
        ("def make(records): raise ValueError", "no-case-can-tell"),
    ],
)
def test_an_error_names_its_section_for_each_law_that_it_stops(project, code, section):
    project.loaders(code)
    results = project.certify("make", "--jobs", 1, law=None).results
    for law in ("resume.exact", "resume.json"):
        assert f"#{section} " in results[law]["advice"][0]
