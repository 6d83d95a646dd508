"""pytest set-up for this repository."""

import dataclasses
import os
import threading

import hypothesis
import pytest

from feedcheck.runner.schedule import run
from feedcheck.runner.settings import Settings, request
from feedcheck.runner.supervised import Supervised, pool_key
from feedcheck.suites.frameworks import missing

# Before any framework is imported. Tests that need other device counts start children.
os.environ.setdefault("JAX_PLATFORMS", "cpu")
os.environ.setdefault("JAX_NUM_CPU_DEVICES", "2")
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")

hypothesis.settings.register_profile(
    "repeatable", derandomize=True, database=None, deadline=None, max_examples=150
)
hypothesis.settings.load_profile("repeatable")


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="also run the tests marked slow")
    parser.addoption("--seeds", type=int, default=1, help="seeds for mutants and correct subjects")
    parser.addoption("--profile", default="quick", help="the profile for bundled subjects")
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
            if item.config.getoption("--require-frameworks"):
                pytest.fail(reason, pytrace=False)
            pytest.skip(reason)


class KeptChildren:
    """A worker whose last few children outlive a run, so that tests share their imports."""

    in_process = False
    key = ""

    def __init__(self):
        self.workers = {}

    def run(self, job, on_update):
        key = pool_key(job.address, job.host)
        worker = self.workers.pop(key, None) or Supervised(Settings(), threading.Event())
        self.workers[key] = worker
        while len(self.workers) > 4:
            self.workers.pop(next(iter(self.workers))).close()
        return worker.run(job, on_update)

    def close(self):
        pass


@pytest.fixture(scope="session")
def judge(pytestconfig):
    """judge(contract, "module:name", laws=..., options=...) gives the results by law id."""
    children = KeptChildren()

    def judge(contract, subject, *, seed=0, profile=None, budget=None, **asked):
        settings = Settings(profile or pytestconfig.getoption("--profile"), seed, budget=budget)
        settings = dataclasses.replace(settings, keep_cases=False)
        report = run([request(contract, subject, **asked)], settings, worker=children)
        return {result.law: result for result in report.results}

    yield judge
    for worker in children.workers.values():
        worker.close()
