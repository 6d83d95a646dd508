"""`--with`, `reproduce` and `bisect`, on a toy package in a local index and on real releases."""

import signal
import time
import zipfile

import msgspec
import pytest
import tomli_w
from hypothesis import given
from hypothesis import strategies as st

from feedcheck.core.exceptions import Evidence
from feedcheck.fixtures.regressions import catalogue
from feedcheck.releases.bisection import find_change
from feedcheck.releases.faults import catalogued, verdict
from feedcheck.runner.results import Failure
from feedcheck.runner.status import Findings, Policy, result_of
from feedcheck.toolkit.frameworks import installed_version

TOY = {
    "1.0": "skip = 0",
    "1.1": "skip = 0",
    "1.2": "raise ImportError('too old')",
    "1.3": "skip = 0",
    "1.4": "skip = 1",
    "1.5": None,  # does not install
    "1.6": "skip = 'another failure'",
    "1.7": "skip = 1",
    "2.0": "skip = 0",
}
SUBJECT = """
import toyfeed

class Subject(Loader):
    def set_state(self, state):
        self.position = state["position"] + toyfeed.skip
"""
# A build backend that needs nothing from an index.
BACKEND = """
import pathlib, time, zipfile

def build_wheel(folder, *arguments, **keywords):
    source = pathlib.Path("toyfeed.py").read_text()
    if "slow" in source:
        pathlib.Path(source.split("# slow ")[1]).touch()
        time.sleep(999)
    with zipfile.ZipFile(f"{folder}/toyfeed-9-py3-none-any.whl", "w") as wheel:
        wheel.writestr("toyfeed.py", source)
        for name, text in %r.items():
            wheel.writestr(name, text)
    return "toyfeed-9-py3-none-any.whl"
"""


def metadata_files(version):
    return {
        f"toyfeed-{version}.dist-info/METADATA": "Metadata-Version: 2.1\n"
        f"Name: toyfeed\nVersion: {version}\n",
        f"toyfeed-{version}.dist-info/WHEEL": "Wheel-Version: 1.0\n"
        "Root-Is-Purelib: true\nTag: py3-none-any\n",
        f"toyfeed-{version}.dist-info/RECORD": "",
    }


@pytest.fixture
def toy(project, tmp_path):
    index = tmp_path / "index"
    index.mkdir()
    for version, source in TOY.items():
        with zipfile.ZipFile(index / f"toyfeed-{version}-py3-none-any.whl", "w") as wheel:
            for name, text in (
                {"toyfeed.py": source, **metadata_files(version)} if source else {}
            ).items():
                wheel.writestr(name, text)
    project.environment |= {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(index)}
    project.loaders(SUBJECT)
    project.write(
        "fix/pyproject.toml",
        '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]',
    )
    project.write("fix/backend.py", BACKEND % metadata_files("9"))
    return project


def cached(project):
    return sorted(each.name for each in project.folder.parent.glob("cache/*/*") if each.is_dir())


def test_a_pin_is_installed_once_aside_and_its_version_reported(toy):
    first = toy.certify("Subject", "--with", "toyfeed==1.4")
    assert (first.code, first.report["versions"]["toyfeed"]) == (1, "1.4"), first
    toy.environment["PIP_FIND_LINKS"] = "nowhere"
    second = toy.run("replay", *toy.cases, "--with", "toyfeed==1.4")
    assert (second.code, "installing" in second.output) == (1, False)
    assert toy.run("replay", *toy.cases).code == 2  # the environment itself still has none


def test_a_range_is_resolved_each_time_and_a_wheel_is_taken_as_it_is(toy, tmp_path):
    assert toy.certify("Subject", "--with", "toyfeed>1").report["versions"]["toyfeed"] == "2.0"
    (tmp_path / "index/toyfeed-2.0-py3-none-any.whl").rename(
        toy.folder / "toyfeed-2.0-py3-none-any.whl"
    )
    assert toy.certify("Subject", "--with", "toyfeed>1").report["versions"]["toyfeed"] == "1.7"
    assert toy.certify("Subject", "--with", "toyfeed-2.0-py3-none-any.whl").code == 0


def test_releases_are_listed_though_pip_is_told_to_be_quiet(toy):
    toy.environment["PIP_QUIET"] = "1"
    code = "from feedcheck.releases.index import releases_of as r; print(r('toyfeed')[-1])"
    assert toy.python("-c", code).stdout == "2.0\n"


def test_an_edited_checkout_is_never_judged_stale(toy):
    for source, code, installs in [
        ("skip = 1", 1, True),
        ("skip = 1", 1, False),
        ("skip = 0", 0, True),
    ]:
        toy.write("fix/toyfeed.py", source)
        run = toy.certify("Subject", "--with", "./fix")
        assert (run.code, "installing" in run.output) == (code, installs), run


def test_an_overlay_that_loses_to_another_copy_is_an_error(toy):
    toy.write("toyfeed.py", "skip = 0")
    run = toy.certify("Subject", "--with", "toyfeed==1.4")
    assert run.code == 2
    assert "but toyfeed was imported from" in run.output


def test_an_interrupted_install_and_two_at_once_leave_a_whole_cache(toy):
    toy.write("fix/toyfeed.py", f"skip = 0 # slow {toy.folder / 'building'}")
    certify = ["certify", "resume", "loaders.py:Subject", "--law", "resume.exact", "--with"]
    interrupted = toy.start(*certify, "./fix")
    while not (toy.folder / "building").exists():
        assert interrupted.poll() is None, interrupted.stdout.read()
        time.sleep(0.05)
    interrupted.send_signal(signal.SIGTERM)
    assert interrupted.wait(60) == 2
    assert cached(toy) == []
    both = [toy.start(*certify, "toyfeed==1.0") for _ in range(2)]
    assert sum("installing" in process.communicate()[0] for process in both) == 1
    assert [process.returncode for process in both] == [0, 0]
    assert cached(toy) == ["toyfeed==1.0"]


@pytest.mark.parametrize(
    ("requirement", "words"),
    [
        ("--with=toyfeed=1.0", "is not a requirement"),
        ("--with=--index-url=x", "not an installer's flag"),
        ("--with=./nowhere", "no such file or folder"),
        ("--with=toyfeed==7", "No matching distribution"),
    ],
)
def test_a_bad_requirement_gives_the_cause_in_a_few_lines(toy, requirement, words):
    run = toy.certify("Subject", requirement)
    assert (run.code, words in run.output) == (2, True), run
    assert len(run.output.splitlines()) < 8
    assert cached(toy) == []


def test_bisect_finds_a_change_in_either_direction_and_steps_over_the_rest(toy):
    toy.certify("Subject", "--with", "toyfeed==1.4")
    bisect = ["bisect", *toy.cases, "--package", "toyfeed"]
    fixed = toy.run(*bisect)
    assert fixed.code == 0
    assert "toyfeed 2.0 is the fix: the fault shows on toyfeed 1.7." in fixed.output
    assert (
        "could not be tried: 1.5, 1.6" in fixed.output or "could not be tried: 1.6" in fixed.output
    )
    broken = toy.run(*bisect, "--good", "1.0", "--bad", "1.4")
    assert "toyfeed 1.4 is the break" in broken.output
    assert [each["status"] for each in broken.report["results"]] == [
        "pass",
        "error",
        "pass",
        "fail",
    ]
    wrong = toy.run(*bisect, "--good", "1.7")
    assert (wrong.code, "With --good 1.7, the fault shows." in wrong.output) == (2, True)
    assert "Did you mean '1.4'?" in toy.run(*bisect, "--bad", "1.4.1").output


@pytest.mark.slow
def test_bisect_says_so_when_nothing_changes(toy, tmp_path):
    for version in ("1.0", "1.1", "1.3", "2.0"):
        (tmp_path / f"index/toyfeed-{version}-py3-none-any.whl").unlink()
    toy.certify("Subject", "--with", "toyfeed==1.4")
    run = toy.run("bisect", *toy.cases, "--package", "toyfeed")
    assert (run.code, "No change was found" in run.output) == (2, True)


@given(st.lists(st.booleans(), min_size=2, max_size=60), st.data())
def test_a_single_change_is_found_between_the_nearest_releases_that_run(runs, data):
    change = data.draw(st.integers(1, len(runs) - 1))
    runs[0] = runs[-1] = True
    rising = data.draw(st.booleans())
    asked = []

    def shows(position):
        asked.append(position)
        return (position >= change) == rising if runs[position] else None

    older = max(position for position in range(change) if runs[position])
    assert find_change(len(runs), shows, []) == (older, runs.index(True, change))
    assert len(asked) == len(set(asked))


@pytest.mark.parametrize(
    ("kind", "exception", "expected"),
    [
        ("raised", "ValueError", "shows"),
        ("raised", "AttributeError", "could not be tried"),
        ("changed", "", "could not be tried"),
    ],
)
def test_only_the_catalogued_failure_counts_as_showing(kind, exception, expected):
    found = Findings(failures=[Failure(Evidence(kind, "", exception=exception), {}, [])])
    policy = Policy(expected=catalogued(catalogue()["acme-366"]).request.expected)
    assert verdict(result_of(found, policy, "", "")) == expected


def is_installed(package, version):
    return (installed_version(package) or "").partition("+")[0] == version


def on_release(id, version, *marks):
    entry = catalogue()[id]
    # No environment has sentence-transformers, so these tests get it from `--with` alone.
    needs = pytest.mark.needs(*(each for each in entry.needs if each != "sentence_transformers"))
    return pytest.param(entry, version, id=f"{id}-{version}", marks=[needs, *marks])


OLDER = [("keras-20134", "3.8.0"), ("torchdata-1437", "0.10.1")]
# suites/test_fixtures.py checks every entry on the installed releases.
LISTED = [
    (id, version)
    for id, entry in catalogue().items()
    for version in entry.bad + entry.good
    if not is_installed(entry.package, version)
]


@pytest.fixture
def with_shared_cache(project, tmp_path_factory):
    project.environment["FEEDCHECK_CACHE"] = str(tmp_path_factory.getbasetemp() / "releases")
    return project


def requirement(entry, version):
    """None for the release that is installed anyway: torch and TensorFlow are large."""
    pins = {} if is_installed(entry.package, version) else {entry.package: version} | entry.beside
    return [word for name, pin in pins.items() for word in ("--with", f"{name}=={pin}")]


@pytest.mark.parametrize(
    ("entry", "version"),
    [
        on_release(*each) if each in OLDER else on_release(*each, pytest.mark.slow)
        for each in LISTED
    ],
)
def test_a_regression_shows_on_its_bad_releases_and_not_on_its_good_ones(
    with_shared_cache, entry, version
):
    run = with_shared_cache.run("reproduce", entry.id, *requirement(entry, version))
    assert run.code == (version in entry.bad), run
    assert run.report["versions"][entry.package].partition("+")[0] == version


@pytest.mark.slow
@pytest.mark.parametrize(
    ("entry", "version"),
    [on_release(id, v) for id, e in catalogue().items() for v in e.bad[-1:] + e.good[:1]],
)
def test_a_regression_is_found_with_no_hint_of_its_case(with_shared_cache, entry, version):
    """From a factory for the pipeline alone where there is one, else from the adapter itself."""
    if (entry.id, version) == ("grain-interleave-reload", "0.2.15"):
        pytest.skip("its case passes, but the pipeline has grain-interleave-reload-indices")
    module, _, name = entry.subject.partition(":")
    bound = ", ".join(f"{k}={v!r}" for k, v in entry.case_data.get("params", {}).items())
    make = f"partial({name}, {bound})" if bound else name
    source = f"from functools import partial\nfrom {module} import {name}\nmake = {make}"
    with_shared_cache.write("subject.py", source)
    # An adapter that is not pinned to one pipeline meets its other bugs too.
    others = [e for e in catalogue().values() if e.subject == entry.subject and e is not entry]
    known = [
        msgspec.to_builtins(each) for other in others for each in other.as_known() if not bound
    ]
    # Those releases of Keras refuse Grain, some distributed datasets, and some steps on torch.
    accepted = {"sources": "arrays,generator", "backends": "jax"}
    options = entry.options | (accepted if entry.id == "keras-20402" else {})
    table = {"contract": entry.contract, "subject": "subject.py:make", "options": options}
    config = {"tool": {"feedcheck": {"subjects": [table | {"known": known}]}}}
    with_shared_cache.write("pyproject.toml", tomli_w.dumps(config))
    run = with_shared_cache.run("certify", "--law", entry.law, *requirement(entry, version))
    assert run.code == (version in entry.bad), run


@pytest.mark.slow
@pytest.mark.parametrize(
    ("id", "package", "words"),
    [
        ("keras-20134", "keras", "keras 3.9.0 is the fix"),
        ("grain-interleave-reload", "grain", "grain 0.2.16 is the break"),
    ],
)
def test_bisect_on_real_releases(with_shared_cache, id, package, words):
    run = with_shared_cache.run("bisect", id, "--package", package)
    assert (run.code, words in run.output) == (0, True), run
