"""Saved cases: replaying them, running them first, and reading them as people save them."""

import json
import shutil

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from feedcheck.core.exceptions import Evidence
from feedcheck.runner.case_runner import plain
from feedcheck.runner.results import Result
from feedcheck.runner.saved_cases import CaseStore, read_case
from feedcheck.runner.settings import request
from feedcheck.suites.programs.language import Move
from feedcheck.suites.resume.cases import MoveList


@pytest.fixture
def case(project):
    project.loaders("Subject = Skips")
    assert project.certify("Subject").code == 1
    return project.cases[0]


def test_a_case_replays_in_a_clone_until_the_subject_is_fixed(project, case, tmp_path):
    clone = shutil.copytree(project.folder, tmp_path / "clone")
    project.loaders("Subject = Loader")
    assert project.run("replay", clone / case.relative_to(project.folder)).code == 1
    assert project.run("replay", case).code == 0


def test_its_script_does_likewise_where_feedcheck_is_not_installed(project, case):
    assert project.run("replay", case, "--script", "show.py").code == 1
    broken = project.python("-I", "-S", "show.py")
    assert (broken.returncode, broken.stderr) == (1, "expected [2]\ngot      []\n")
    project.loaders("Subject = Loader")
    assert project.python("-I", "-S", "-B", "show.py").returncode == 0


RAISING = """
class InNext(Loader):
    def element(self, record): return 1 // (record != BROKEN)

class InIter:
    def __init__(self, records): self.records = records
    def __iter__(self): return Loader([1 // (each != BROKEN) for each in self.records])

class OnlyNext:
    def __init__(self, records): self.inner = InNext(records)
    def __next__(self): return next(self.inner)
    def get_state(self): return self.inner.get_state()
    def set_state(self, state): self.inner.set_state(state)
"""


@pytest.mark.parametrize("name", ["InNext", "InIter", "OnlyNext"])
def test_a_pipeline_that_raises_before_any_checkpoint_has_a_script_too(project, case, name):
    saved = json.loads(case.read_text())
    saved["case"]["records"] = list(range(1, 9))
    case.write_text(json.dumps(saved))
    project.loaders(f"{RAISING}\nSubject, BROKEN = {name}, 7")
    run = project.run("replay", case, "--script", "show.py")
    assert run.code == 1, run
    assert "ZeroDivisionError" in project.python("-I", "-S", "-B", "show.py").stderr
    project.loaders(f"{RAISING}\nSubject, BROKEN = {name}, None")
    assert project.python("-I", "-S", "-B", "show.py").returncode == 0


def test_a_pipeline_that_dies_before_any_checkpoint_has_none_and_the_error_says_why(project, case):
    project.loaders("import os\nclass Subject(Loader):\n    def __next__(self): os._exit(3)")
    run = project.run("replay", case, "--script", "show.py")
    assert (run.code, (project.folder / "show.py").exists()) == (2, False)
    assert "exit with status 3 in next()" in run.output
    assert "Share the saved case instead." in run.output


def test_a_saved_case_runs_first_and_so_is_a_regression_test(project, case):
    saved = json.loads(case.read_text())
    saved["case"]["records"] = [31337, 4242]
    case.write_text(json.dumps(saved))
    project.loaders(
        "def Subject(records): return (Skips if records == [31337, 4242] else Loader)(records)"
    )
    assert project.certify("Subject").result["case"]["records"] == [31337, 4242]


FORMAT_1 = """{
  "format": 1,
  "contract": "resume",
  "subject": "loaders.py:Skips",
  "law": "resume.chain",
  "options": {"json": "auto", "after_last": "either", "after_end": "either", "global_rng": "fresh",
    "cuts": "auto", "order": "exact", "tolerance": 0.0, "ignore": []},
  "host": "",
  "kind": "lost",
  "exception": "",
  "description": ["records=[1, 2]", "  save before the first element, restart, take 1"],
  "importable": true,
  "timeout": null,
  "versions": {},
  "case": {"records": [1, 2], "params": {}, "seed": 0, "cut": 0, "opened": true, "hops": [1]}
}"""


def test_a_case_of_format_1_replays_in_every_release(project):
    assert project.run("replay", project.write("case.json", FORMAT_1)).code == 1


def test_a_folder_that_cannot_be_written_does_not_change_the_verdict(project):
    project.write(".feedcheck", "a file, so that not even root can make the folder")
    run = project.certify("Skips")
    assert (run.code, run.result["saved_as"]) == (1, None)
    assert "the case was not saved" in run.output


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_case_saved_on_windows_gives_the_same(project, case, encoding):
    text = json.dumps(json.loads(case.read_text()), indent="\t", sort_keys=True)
    case.write_text(text, encoding, newline="\r\n")
    assert project.run("replay", case).code == 1


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda text: text[:-20], "not complete, valid JSON"),
        (lambda text: "", "not complete, valid JSON"),
        (lambda text: text.replace('"format": 1', '"format": 2'), "Upgrade it"),
        (lambda text: text.replace('"options"', '"optoins"'), "Did you mean 'options'?"),
        (lambda text: text.replace('"cut"', '"cutt"'), "Did you mean 'cut'?"),
        (lambda text: text.replace('"cut": 1', '"cut": -1'), "$.cut"),
        (lambda text: text.replace('"cut": 1', '"cut": 1, "cut": 0'), "twice"),
        (lambda text: "[" * 100 + "]" * 100, "limit of 64 levels"),
        (lambda text: "[" * 500_000, "limit of 64 levels"),
        (lambda text: text + " " * 2**20, "larger than the limit"),
    ],
)
def test_a_spoilt_case_is_refused_with_the_file_and_the_cause(project, case, spoil, words):
    case.write_text(spoil(case.read_text()))
    for run in (project.run("replay", case), project.certify("Subject")):
        assert run.code == 2
        assert words in run.output, run
        assert case.name in run.output


def test_a_case_that_no_longer_fits_the_factory_is_not_taken_for_fixed(project, case):
    project.loaders("def Subject(): return Skips([1, 2])")
    run = project.run("replay", case)
    assert run.code == 2
    assert "no longer fits" in run.output


VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False)
    | st.text(st.characters()),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=6,
)
PROGRAMS = st.builds(
    MoveList,
    records=st.none() | st.lists(st.integers(0, 2**15 - 1)),
    params=st.dictionaries(st.text(), VALUES, max_size=3),
    moves=st.lists(
        st.builds(Move, st.just("take"), st.integers(0, 9)) | st.just(Move("rewind", via="json"))
    ),
)


@given(case=PROGRAMS, description=st.lists(st.text(st.characters()), max_size=2))
def test_a_case_comes_back_from_its_file_unchanged(tmp_path_factory, case, description):
    root = tmp_path_factory.mktemp("store")
    wanted = request("resume", "some.module:make", options={"ignore": "a,b.c", "cuts": "1,2"})
    result = Result(subject=wanted.name, law="resume.machine", status="fail", case=plain(case))
    result.violation, result.description = Evidence("lost", ""), description
    CaseStore(root).keep(wanted, result)
    (earlier,) = CaseStore(root).earlier(wanted, "resume.machine", None)
    assert msgspec.convert(earlier.case, MoveList) == case
    (file,) = (root / ".feedcheck" / "cases").iterdir()
    assert read_case(file).replay_request(root).options == wanted.options


def test_a_saved_case_runs_under_another_spelling_and_with_a_new_parameter(project):
    rare = """
        class Rare(Loader):
            def __init__(self, records{}):
                super().__init__(records)

            def set_state(self, state):
                self.position = state["position"]
                if self.records == [70, 71]:
                    self.position += 1
        """
    project.certify("Skips")
    (file,) = project.cases
    saved = json.loads(file.read_text())
    saved["subject"], saved["case"]["records"] = "loaders.py:Rare", [70, 71]
    file.write_text(json.dumps(saved))
    project.loaders(rare.format(", flag: bool"))
    run = project.run("certify", "resume", "loaders:Rare", "--law", "resume.exact")
    assert run.result["case"]["records"] == [70, 71]
