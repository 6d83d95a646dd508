"""The package as users get it: from a wheel or from git, into an empty environment."""

import os
import shutil
import subprocess
import sys
import tomllib
import zipfile

import pytest

pytestmark = pytest.mark.xdist_group("packaging")


def run(*command, cwd=None):
    # The installs are not compiled, so let Python keep the bytecode of the modules that it imports.
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}
    words = [*map(str, command)]
    return subprocess.run(words, cwd=cwd, env=environment, capture_output=True, text=True)


def succeed(*command, cwd=None):
    done = run(*command, cwd=cwd)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def environment_with(folder, *requirements):
    succeed(sys.executable, "-m", "venv", "--without-pip", folder)
    pip = [sys.executable, "-m", "pip", "--python", folder / "bin/python"]
    succeed(*pip, "install", "--no-compile", *requirements)
    return folder / "bin"


@pytest.fixture(scope="module")
def source(checkout, tmp_path_factory):
    """A copy of the working tree in a new git repository, so that builds leave no files here."""
    copy = tmp_path_factory.mktemp("source")
    for name in ("feedcheck", "fixtures", "reference", "suites"):
        shutil.copytree(checkout / name, copy / name, True, shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(checkout / name, copy)
    author = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for command in (["init"], ["add", "."], [*author, "commit", "--no-gpg-sign", "-m", "All"]):
        succeed("git", *command, cwd=copy)
    return copy


@pytest.fixture(scope="module")
def wheel(source, tmp_path_factory):
    """The wheel. It is built from the sdist, so it lacks any file that either one leaves out."""
    folder = tmp_path_factory.mktemp("dist")
    succeed(sys.executable, "-P", "-m", "build", "--outdir", folder, source)
    return next(folder.glob("*.whl"))


@pytest.fixture(scope="module")
def installed(wheel, checkout, tmp_path_factory):
    pins = ["--constraint", checkout / "constraints.txt"]
    return environment_with(tmp_path_factory.mktemp("venv"), *pins, wheel, "pytest-xdist")


def test_the_lowest_constraints_are_the_lower_bounds_of_the_base_install(checkout):
    project = tomllib.loads((checkout / "pyproject.toml").read_text())["project"]
    pins = (checkout / "constraints-lowest.txt").read_text().splitlines()[1:]
    assert pins == [each.replace(">=", "==") for each in project["dependencies"]]


def test_the_wheel_holds_the_whole_tree_under_one_name(wheel, source):
    names = zipfile.ZipFile(wheel).namelist()
    expected = {
        file.relative_to(source).as_posix().removeprefix("feedcheck/")
        for top in ("feedcheck", "fixtures", "reference", "suites")
        for file in (source / top).rglob("*")
        if file.is_file()
    }
    assert {name for name in names if ".dist-info/" not in name} == {
        f"feedcheck/{name}" for name in expected
    }
    assert "feedcheck/py.typed" in names


def test_the_wheel_judges_a_loader_with_no_framework(installed, project):
    command = [installed / "feedcheck", "certify", "resume", "--profile", "quick"]
    assert "13 passed" in succeed(*command, "loaders.py:Loader", cwd=project.folder)
    assert run(*command, "loaders.py:Skips", cwd=project.folder).returncode == 1


def init_and_certify(scripts, folder):
    assert "for python" in succeed(scripts / "feedcheck", "init", cwd=folder)
    assert "14 passed" in succeed(
        scripts / "feedcheck", "certify", "--profile", "quick", cwd=folder
    )


def test_the_wheel_has_its_starters(installed, project):
    init_and_certify(installed, project.folder)


@pytest.mark.slow
def test_an_install_from_git_has_its_starters_and_judges_a_loader(source, project, tmp_path):
    scripts = environment_with(tmp_path / "venv", f"git+{source.as_uri()}")
    init_and_certify(scripts, project.folder)
    command = [scripts / "feedcheck", "certify", "resume", "--law", "resume.exact"]
    assert "1 passed" in succeed(*command, "loaders.py:Loader", cwd=project.folder)
    (packages,) = (tmp_path / "venv/lib").glob("*/site-packages")
    assert not {"suites", "reference", "fixtures", "tests"} & {
        each.name for each in packages.iterdir()
    }


@pytest.mark.parametrize(
    ("arguments", "code", "words"),
    [
        ("certify resume needs_grain.py:make", 2, "pip install 'feedcheck[grain]'"),
        ("certify deshard copy:copy", 2, "pip install 'feedcheck[jax]'"),
        ("certify detect builtins:callable", 2, "pip install 'feedcheck[tensorflow]'"),
        ("certify tensorflow", 2, "pip install 'feedcheck[tensorflow]'"),
        ("survey count --profile quick", 0, "skipped: torch is not installed"),
        ("survey deshard", 2, "No law was judged"),
        ("reproduce grain-1433", 2, "pip install 'feedcheck[grain]'"),
        ("reproduce pytorch-79657", 1, "a faulty copy of our code"),
        ("reproduce", 2, "not installed"),
    ],
)
def test_a_missing_framework_is_named_and_is_never_a_pass(
    installed, project, arguments, code, words
):
    project.write("needs_grain.py", "import grain")
    done = run(installed / "feedcheck", *arguments.split(), cwd=project.folder)
    assert (done.returncode, words in done.stdout) == (code, True), done.stdout + done.stderr
    assert "Traceback" not in done.stdout + done.stderr


def test_the_example_project_passes_and_fails_readably_once_broken(
    installed, checkout, tmp_path, pytestconfig
):
    ignore = shutil.ignore_patterns(".*", "__pycache__")
    folder = shutil.copytree(
        checkout / "examples/downstream", tmp_path / "downstream", ignore=ignore
    )
    if not pytestconfig.getoption("--slow"):
        test = folder / "test_loaders.py"
        test.write_text(test.read_text().replace("options=", 'profile="quick", options='))
    assert "14 passed, 2 skipped" in succeed(installed / "pytest", "-n", "2", cwd=folder)
    loaders = folder / "loaders.py"
    loaders.write_text(loaders.read_text().replace('= state["epoch"], ', "= 0, "))
    broken = run(installed / "pytest", "-n", "2", "-k", "exact or epochs", cwd=folder)
    assert "2 failed" in broken.stdout
    assert "FAIL resume.epochs  loaders.py:make_loader" in broken.stdout
    assert (
        run(installed / "feedcheck", "certify", "--law", "resume.epochs", cwd=folder).returncode
        == 1
    )
