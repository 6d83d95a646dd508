"""pytest set-up for this repository."""

import json
import os
import re
import subprocess
import sys
import threading

import hypothesis
import pytest

from feedcheck.core import data_folders
from feedcheck.runner.law_runner import script_by_address
from feedcheck.runner.plan import Plan
from feedcheck.runner.schedule import run
from feedcheck.runner.settings import PROFILES, Profile, Settings, request
from feedcheck.runner.supervised import Supervised, pool_key
from feedcheck.toolkit.frameworks import missing

# Before any framework is imported. Tests that need other device counts start children.
os.environ.setdefault("JAX_PLATFORMS", "cpu")
os.environ.setdefault("JAX_NUM_CPU_DEVICES", "2")
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")

hypothesis.settings.register_profile(
    "repeatable", derandomize=True, database=None, deadline=None, max_examples=150
)
hypothesis.settings.load_profile("repeatable")

# Generated cases can meet a new upstream bug on any run, so they are left to `tox -e survey`.
# With no time, just the required cases run, which are the same on a machine of any speed.
PROFILES["required"] = Profile(generated=0, seconds=0.0)
# With a little, a correct subject also meets the code that only the further cases run.
PROFILES["brief"] = Profile(generated=3, seconds=0.15)
# These cannot share the pins of the others, so each has a tox environment.
OWN_ENVIRONMENTS = {"megatron.energon", "streaming"}


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="also run the tests marked slow")
    parser.addoption("--seeds", type=int, default=1, help="seeds for mutants and correct subjects")
    parser.addoption("--profile", default="quick", help="the profile for correct subjects")
    parser.addoption(
        "--require-frameworks",
        action="store_true",
        help="fail, rather than skip, a test whose framework is not installed",
    )
    parser.addoption("--require-browser", action="store_true", help="likewise for Chromium")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--slow"):
        config.hook.pytest_deselected(items=[i for i in items if i.get_closest_marker("slow")])
        items[:] = [item for item in items if not item.get_closest_marker("slow")]


def pytest_runtest_setup(item):
    for marker in item.iter_markers("needs"):
        if reason := missing(marker.args):
            is_apart = not OWN_ENVIRONMENTS.isdisjoint(marker.args)
            if item.config.getoption("--require-frameworks") and not is_apart:
                pytest.fail(reason, pytrace=False)
            pytest.skip(reason)


class KeptChildren:
    """A worker whose last few children outlive a run, so that tests share their imports."""

    in_process = False
    key = ""

    def __init__(self):
        self.workers = {}

    def run(self, job, on_update):
        return self.worker_for(job).run(job, on_update)

    def worker_for(self, job):
        key = pool_key(job.address, job.host)
        worker = self.workers.pop(key, None) or Supervised(Settings(), threading.Event())
        self.workers[key] = worker
        while len(self.workers) > 4:
            self.workers.pop(next(iter(self.workers))).close()
        return worker

    def close(self):
        pass


class Judge:
    """Runs laws in children that the tests share. Results come by law id."""

    def __init__(self, profile):
        self.profile = profile
        self.children = KeptChildren()

    def __call__(self, contract, subject, *, seed=0, profile=None, budget=None, **asked):
        return self.request(request(contract, subject, **asked), seed, profile, budget)

    def request(self, wanted, seed=0, profile=None, budget=None):
        settings = Settings(profile or self.profile, seed, budget=budget, keep_cases=False)
        return {each.law: each for each in run([wanted], settings, worker=self.children).results}

    def script(self, contract, subject, result, **asked):
        """The standalone script for a result's case, with `subject` as its subject."""
        replay = (result.case, result.host)
        wanted = request(contract, subject, laws=[result.law], replay=replay, **asked)
        plan = Plan(wanted, Settings(), None, in_process=False)
        job = plan.assignment(plan.tasks[0])
        return self.children.worker_for(job).call(script_by_address, job)


@pytest.fixture(scope="session")
def judge(pytestconfig):
    judge = Judge(pytestconfig.getoption("--profile"))
    with data_folders.for_one_run():  # the children outlive each run
        yield judge
        for worker in judge.children.workers.values():
            worker.close()


@pytest.fixture
def script_fails(tmp_path):
    """Run a program that does not import feedcheck, and tell whether it failed."""

    def script_fails(code, python=(sys.executable,)):
        assert "import feedcheck" not in code and "from feedcheck" not in code
        (tmp_path / "show.py").write_text(code)
        done = subprocess.run(
            [*python, "show.py"], cwd=tmp_path, capture_output=True, text=True, timeout=600
        )
        print(code, done.stderr)
        broken = r"^(Name|Syntax|Indentation|Import|ModuleNotFound)Error"
        assert not re.search(broken, done.stderr, re.MULTILINE)
        assert done.returncode in (0, 1)
        return bool(done.returncode)

    return script_fails


RUN_ALL = """
import json, runpy, sys
sys.modules["feedcheck"] = None
endings = {}
for path in sys.argv[1:]:
    try:
        runpy.run_path(path, run_name="__main__")
        endings[path] = ""
    except BaseException as error:
        endings[path] = type(error).__name__
print(json.dumps(endings))
"""


@pytest.fixture
def script_endings(tmp_path):
    """Run scripts in one interpreter, for those that import TensorFlow. Gives what each raised."""

    def script_endings(scripts):
        for name, code in scripts.items():
            (tmp_path / name).write_text(code)
        command = [sys.executable, "-c", RUN_ALL, *scripts]
        output = subprocess.run(command, cwd=tmp_path, capture_output=True, check=True).stdout
        return json.loads(output.splitlines()[-1])

    return script_endings


@pytest.fixture
def python(tmp_path):
    """Run an interpreter that must succeed, and give what it printed."""

    def python(*arguments):
        done = subprocess.run(
            [sys.executable, *arguments], cwd=tmp_path, capture_output=True, text=True, timeout=900
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    return python
