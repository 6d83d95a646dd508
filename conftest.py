"""The pytest options, marks and fixtures that the tests in suites/ and tests/ share."""

import json
import os
import re
import subprocess
import sys
import threading

import hypothesis
import pytest
from msgspec.structs import replace

from feedcheck.core import Host, data_folders
from feedcheck.core.child_process import wait_for_news
from feedcheck.runner.law_runner import script_by_address, warm_up
from feedcheck.runner.plan import Plan
from feedcheck.runner.schedule import run
from feedcheck.runner.settings import PROFILES, Profile, Settings, request
from feedcheck.runner.supervised import Supervised, pool_key
from feedcheck.runner.warm_parents import WarmParents
from feedcheck.suites import CONTRACTS
from feedcheck.toolkit.frameworks import missing

# Frameworks read these on import. A test that needs another number of devices starts a child.
os.environ.setdefault("JAX_PLATFORMS", "cpu")
os.environ.setdefault("JAX_NUM_CPU_DEVICES", "2")
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")

hypothesis.settings.register_profile(
    "repeatable", derandomize=True, database=None, deadline=None, max_examples=150
)
hypothesis.settings.load_profile("repeatable")

# This profile runs only the required cases, which are the same on a machine of any speed.
# Generated cases can find a new bug in a library on any run, so `tox -e survey` runs those.
PROFILES["required"] = Profile(generated=0, seconds=0.0)
# This profile adds a few generated cases, so that the code which generates them runs too.
PROFILES["brief"] = Profile(generated=3, seconds=0.15)
# These libraries need versions that conflict with constraints.txt, so tox tests them apart.
OWN_ENVIRONMENTS = {"megatron.energon", "sentence_transformers", "streaming"}
# This maps each framework that is slow to import to the `needs` marks that imply it.
FRAMEWORKS = {
    "tensorflow": {"tensorflow"},
    "grain": {"grain"},
    "torch": {"torch", "torchdata", "accelerate", "lhotse", "litdata"},
    "jax": {"jax", "flax"},
}
KEPT_CHILDREN = 4
IMPORT_SECONDS = 600
# A mutant of these contracts may be correct on one host, where a search would use up all its time.
WITH_SEVERAL_HOSTS = {"deliver", "deshard"}


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="also run the tests marked slow")
    parser.addoption("--seeds", type=int, default=1, help="how many seeds each fixture gets")
    parser.addoption("--profile", default="quick", help="the default profile of `judge`")
    parser.addoption(
        "--require-frameworks",
        action="store_true",
        help="fail, rather than skip, a test whose framework is not installed",
    )
    parser.addoption(
        "--require-browser",
        action="store_true",
        help="fail, rather than skip, a test that needs Chromium if it is not installed",
    )


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--slow"):
        config.hook.pytest_deselected(items=[i for i in items if i.get_closest_marker("slow")])
        items[:] = [item for item in items if not item.get_closest_marker("slow")]


def pytest_runtest_setup(item):
    for marker in item.iter_markers("needs"):
        if reason := missing(marker.args):
            is_optional = not OWN_ENVIRONMENTS.isdisjoint(marker.args)
            if item.config.getoption("--require-frameworks") and not is_optional:
                pytest.fail(reason, pytrace=False)
            pytest.skip(reason)


class Parents:
    """Processes that have imported the contracts and one framework, from which tests fork children.

    The runner's own parents import one subject each. These import none, so all subjects share them.
    """

    def __init__(self):
        self.started = WarmParents()
        self.framework = self.assignment = None

    def child(self, _key, start, _warm_up):
        return self.started.child(self.framework, start, self.import_modules)

    def import_modules(self, parent):
        modules = [f"feedcheck.suites.{name}" for name in CONTRACTS]
        if self.framework:
            modules.append(self.framework)
        for module in modules:
            parent.start(IMPORT_SECONDS, warm_up, replace(self.assignment, address=module))
            while not parent.done:
                wait_for_news([parent])
            assert not parent.error, f"{module} could not be imported: {parent.error}"
            if not parent.value:
                return False
        return True


class KeptChildren:
    """A worker for the runner that keeps its last few children, so that later tests reuse them."""

    in_process = False
    key = ""

    def __init__(self):
        self.workers = {}
        self.parents = Parents()

    def run(self, assignment, on_update):
        return self.worker_for(assignment).run(assignment, on_update)

    def worker_for(self, assignment):
        # A child that has imported a framework writes scripts that import it too, which is slow.
        key = pool_key(assignment.address, assignment.host), self.parents.framework
        worker = self.workers.pop(key, None) or Supervised(Settings(), threading.Event())
        # Any other host needs an interpreter that starts with the host's own settings.
        if assignment.host == Host():
            worker.parents, self.parents.assignment = self.parents, assignment
        self.workers[key] = worker
        while len(self.workers) > KEPT_CHILDREN:
            self.workers.pop(next(iter(self.workers))).close()
        return worker

    def close(self):
        """Keep the children. The runner calls this at the end of each run."""

    def close_all(self):
        for worker in self.workers.values():
            worker.close()
        self.parents.started.close()


class Judge:
    """Runs a contract's laws on a subject, and returns a dictionary from law id to result.

    Tests share the child processes, which keep the environment and the folder they started with.
    """

    def __init__(self, profile):
        self.profile = profile
        self.children = KeptChildren()
        self.searched = {}

    def __call__(self, contract, subject, *, seed=0, profile=None, budget=None, **asked):
        return self.request(request(contract, subject, **asked), seed, profile, budget)

    def request(self, wanted, seed=0, profile=None, budget=None):
        settings = Settings(profile or self.profile, seed, budget=budget, keep_cases=False)
        return {each.law: each for each in run([wanted], settings, worker=self.children).results}

    def mutant(self, contract, mutant, seed=0):
        """Run the laws that should catch a bundled mutant, or return the results of an earlier run.

        Give the tests of one mutant the same `xdist_group`, so that they share one search.
        """
        key = (contract, repr(mutant), seed)
        if key not in self.searched:
            profile = "required" if contract in WITH_SEVERAL_HOSTS else "default"
            asked = {"laws": mutant.caught_by, "options": mutant.options, "profile": profile}
            self.searched[key] = self(contract, mutant.subject, seed=seed, **asked)
        return self.searched[key]

    def script(self, contract, subject, result, **asked):
        """Return the standalone script that runs a result's case on `subject`."""
        replay = (result.case, result.host)
        wanted = request(contract, subject, laws=[result.law], replay=replay, **asked)
        plan = Plan(wanted, Settings(), None, in_process=False)
        assignment = plan.assignment(plan.tasks[0])
        return self.children.worker_for(assignment).call(script_by_address, assignment)


@pytest.fixture(scope="session")
def shared_judge(pytestconfig):
    judge = Judge(pytestconfig.getoption("--profile"))
    # The children outlive each run, so their data folder must too.
    with data_folders.for_one_run():
        yield judge
        judge.children.close_all()


@pytest.fixture
def judge(shared_judge, request):
    """A `Judge` whose new children have already imported the framework that the test needs."""
    needs = [module for marker in request.node.iter_markers("needs") for module in marker.args]
    frameworks = [name for name, users in FRAMEWORKS.items() if not users.isdisjoint(needs)]
    shared_judge.children.parents.framework = frameworks[0] if frameworks else None
    return shared_judge


@pytest.fixture
def own_network():
    """The start of a command line that runs a program in a network namespace of its own.

    Use it for servers that listen on every interface, such as torchrun's and TensorFlow's.
    """
    command = ["unshare", "--map-root-user", "--net"]
    if sys.platform != "linux" or subprocess.run([*command, "true"]).returncode:
        pytest.skip("this machine does not allow a new network namespace")
    return command


@pytest.fixture
def script_fails(tmp_path):
    """A function that runs a script without feedcheck in it, and tells whether it failed."""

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
    """A function that runs many scripts in one interpreter, to import TensorFlow only once.

    It returns the name of the exception that each script raised, or "" if it raised none.
    """

    def script_endings(scripts):
        for name, code in scripts.items():
            (tmp_path / name).write_text(code)
        command = [sys.executable, "-c", RUN_ALL, *scripts]
        output = subprocess.run(command, cwd=tmp_path, capture_output=True, check=True).stdout
        return json.loads(output.splitlines()[-1])

    return script_endings


@pytest.fixture
def python(tmp_path):
    """A function that runs a new interpreter, checks that it succeeds and returns its output."""

    def python(*arguments):
        done = subprocess.run(
            [sys.executable, *arguments], cwd=tmp_path, capture_output=True, text=True, timeout=900
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    return python
