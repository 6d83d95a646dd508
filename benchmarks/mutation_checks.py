"""Lists the checks that must notice a mutant: laws for a reference, and tests for our own code."""

import contextlib
import functools
import importlib
import io
from collections.abc import Callable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import hypothesis
import pytest

import feedcheck
from feedcheck.core.addresses import load
from feedcheck.runner.settings import find_contract
from feedcheck.suites.deliver.options import NEEDS

_TESTS = Path(__file__).resolve().parents[1] / "tests"
# For each contract, this lists the reference subjects and their options.
_SUBJECTS: dict[str, dict[str, dict[str, Any]]] = {
    "resume": {"fixtures.correct.resume:packer": {"json": "required"}},
    "count": {"reference.count:CountingPipe": {}},
    "partition": {
        "fixtures.correct.partition:share": {"balance": "within-one"},
        "fixtures.correct.partition:even_share": {"remainder": "drop", "balance": "equal"},
    },
    "detect": {
        "reference.detect:is_tensorflow_dataset": {},
        "reference.detect:is_torch_loader": {"family": "torch"},
        "reference.detect:is_grain_dataset": {"family": "grain"},
    },
    "deshard": {
        "reference.deshard:first_replica": {},
        "reference.deshard:first_tensorflow_replica": {"framework": "tensorflow"},
    },
    "exhaust": {"reference.exhaust:next_as_optional": {}},
    # A DataLoader's workers would be forked from a process in which TensorFlow runs.
    "deliver": {"reference.deliver:Adapter": {"sources": [k for k in NEEDS if k != "torch"]}},
}
# A child process would run the original code beside the mutant, and the two would differ.
_IN_CHILDREN = {"resume.process", "partition.process", "exhaust.workers"}
_DEVICES = 4


class Check(NamedTuple):
    name: str
    # This function raises if the code under test is wrong.
    run: Callable[[], object]


def laws(reference: ModuleType) -> Iterator[Check]:
    """Make one check for each law, which fails if the law's status on a reference changes."""
    contract = reference.__name__.rpartition(".")[2]
    if contract in ("detect", "deshard", "exhaust", "deliver"):
        _start_frameworks()
    for subject, options in _SUBJECTS[contract].items():
        for law in find_contract(contract).laws:
            if law.id not in _IN_CHILDREN:
                yield Check(f"{law.id} on {subject}", _law(contract, law.id, subject, options))
    if contract == "partition":  # `resume` judges how one rank's stream is saved.
        subject = "fixtures.correct.resume:one_rank"
        yield Check(f"resume.exact on {subject}", _law("resume", "resume.exact", subject, {}))


def _law(contract: str, law: str, subject: str, options: dict[str, Any]) -> Callable[[], None]:
    statuses = []

    def run() -> None:
        asked: dict[str, Any] = {"laws": [law], "options": options, "keep_cases": False}
        report = feedcheck.certify(contract, load(f"feedcheck.{subject}"), profile="quick", **asked)
        (result,) = report.results
        statuses.append(result.status)
        # The first run is on the original code.
        assert result.status == statuses[0] in ("pass", "skipped"), result

    return run


@functools.cache
def _start_frameworks() -> None:
    import jax
    import tensorflow as tf

    tf.get_logger().setLevel("ERROR")
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", _DEVICES)
    (cpu,) = tf.config.list_physical_devices("CPU")
    devices = [tf.config.LogicalDeviceConfiguration()] * _DEVICES
    tf.config.set_logical_device_configuration(cpu, devices)


class _Collector:
    def __init__(self) -> None:
        self.checks: list[Check] = []

    def pytest_sessionstart(self) -> None:
        # These tests run for many mutants, so they get few examples and no shrinking.
        hypothesis.settings.register_profile(
            "mutation", hypothesis.settings(), max_examples=20, phases=[hypothesis.Phase.generate]
        )
        hypothesis.settings.load_profile("mutation")

    def pytest_itemcollected(self, item: Any) -> None:
        for marker in item.iter_markers("needs"):
            importlib.import_module(*marker.args)
        arguments = item.callspec.params if hasattr(item, "callspec") else {}
        if "tmp_path" in "".join(item.fixturenames):
            return
        self.checks.append(Check(item.name, functools.partial(item.obj, **arguments)))


def tests(module: ModuleType) -> list[Check]:
    """Make one check for each test function that needs no files."""
    is_verdict = not module.__name__.startswith("feedcheck.toolkit")
    return _collected(*(["verdicts"] if is_verdict else ["values", "checkers", "arrays"]))


@functools.cache
def _collected(*names: str) -> list[Check]:
    collector = _Collector()
    files = [str(_TESTS / f"test_{name}.py") for name in names]
    with contextlib.redirect_stdout(io.StringIO()) as output:
        failed = pytest.main(["--collect-only", "-p", "no:cacheprovider", *files], [collector])
    if failed:
        raise SystemExit(output.getvalue())
    return collector.checks
