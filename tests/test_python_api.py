"""`feedcheck.certify` and `feedcheck.parametrize_with_laws`."""

import random
import time

import hypothesis
import pytest

import feedcheck
from feedcheck.fixtures.correct.resume import Loader
from feedcheck.fixtures.mutants.resume import IntegerKeys

QUICK = {"profile": "quick", "keep_cases": False}


def test_certify_returns_data_and_leaves_the_process_as_it_was(capfd):
    random.seed(1)
    before = random.getstate(), repr(hypothesis.settings.default)
    report = feedcheck.certify("resume", lambda records: IntegerKeys(records), **QUICK)
    assert (random.getstate(), repr(hypothesis.settings.default)) == before
    assert capfd.readouterr() == ("", "")
    others = {each.law: each.status for each in report.results if each.status != "pass"}
    assert others == {
        "resume.json": "fail",
        **{f"resume.{law}": "skipped" for law in ("process", "torch-save", "dcp")},
    }
    assert (report.exit_code, report.passed) == (1, False)


@pytest.mark.needs("numpy", "torch")
def test_certify_keeps_the_global_generators_of_numpy_and_torch():
    import numpy
    import torch

    before = repr(numpy.random.get_state()), torch.get_rng_state().tolist()
    assert feedcheck.certify("resume", Loader, laws=["resume.exact"], **QUICK).passed
    assert (repr(numpy.random.get_state()), torch.get_rng_state().tolist()) == before


def test_certify_takes_options_and_known_failures():
    known = [{"law": "resume.json", "kind": "repeated", "reason": "soon"}]
    report = feedcheck.certify("resume", IntegerKeys, laws=["resume.json"], known=known, **QUICK)
    assert (report.passed, report.results[0].status) == (True, "known")
    off = feedcheck.certify(
        "resume", IntegerKeys, laws=["resume.json"], options={"json": "off"}, **QUICK
    )
    assert off.exit_code == 2
    with pytest.raises(feedcheck.CannotJudge, match="Did you mean 'json'"):
        feedcheck.certify("resume", IntegerKeys, options={"jsn": "off"})


def test_a_hang_in_the_callers_process_is_interrupted():
    class Sleeps(Loader):
        def load_state_dict(self, state):
            time.sleep(999)

    result, *others = feedcheck.certify("resume", Sleeps, timeout=0.5, **QUICK).results
    assert result.violation.kind == "hung"
    assert "load_state_dict" in result.violation.stack[-1]
    assert {each.status for each in others} == {"skipped"}


TESTS = """
import feedcheck
from loaders import Loader, Skips

QUICK = {"profile": "quick", "laws": ["resume.exact", "resume.epochs", "resume.process"]}
KNOWN = [{"law": "resume.exact", "kind": "lost", "reason": "soon"}]

@feedcheck.parametrize_with_laws("resume", Loader, **QUICK)
def test_named(law):
    law.check()

@feedcheck.parametrize_with_laws("resume", lambda records: Skips(records), **QUICK)
def test_lambda(law):
    law.check()

@feedcheck.parametrize_with_laws("resume", Skips, known=KNOWN, **QUICK)
def test_known(law):
    law.check()
"""


def run_pytest(project, *arguments):
    return project.python("-m", "pytest", "-v", *arguments).stdout


def test_each_law_is_a_test_under_xdist_and_last_failed(project):
    project.write("test_it.py", TESTS)
    output = run_pytest(project, "-n", "2")
    assert "1 failed, 3 passed, 4 skipped, 1 xfailed" in output, output
    assert "FAILED test_it.py::test_lambda[resume.exact]" in output
    assert "^ record 2 is lost" in output
    assert "1 failed, 8 deselected" in run_pytest(project, "--lf", "test_it.py")


def test_selecting_one_law_does_not_turn_its_failure_into_a_skip(project):
    project.write(
        "test_it.py",
        TESTS.replace(', "laws": ["resume.exact", "resume.epochs", "resume.process"]', ""),
    )
    assert "1 failed, 47 deselected" in run_pytest(project, "-k", "lambda and json")


def test_pdb_opens_where_the_subject_raised(project):
    project.loaders("class Skips(Loader):\n    def set_state(self, state):\n        raise KeyError")
    project.write("test_it.py", TESTS)
    project.write(".pdbrc", "p ('in', type(self).__name__, state)\nquit\n")
    assert "('in', 'Skips', {'position': 0})" in run_pytest(
        project, "--pdb", "-k", "lambda and exact"
    )


def test_a_contract_from_outside_the_package_runs_under_pytest(project, checkout):
    file = checkout / "examples" / "batching_contract.py"
    project.write(
        "test_it.py",
        f"""
        import feedcheck

        @feedcheck.parametrize_with_laws("{file}:contract", "{file}:singles")
        def test_batches(law):
            law.check()
        """,
    )
    assert "1 failed, 1 passed" in run_pytest(project)


@pytest.mark.needs("jax")
def test_a_law_that_needs_more_devices_is_skipped_and_the_count_is_left_alone(project):
    project.environment["JAX_NUM_CPU_DEVICES"] = "1"
    project.write(
        "test_it.py",
        """
        import feedcheck, jax
        from feedcheck.reference.deshard import first_replica

        LAWS = ["deshard.stacked", "deshard.python-leaf"]

        @feedcheck.parametrize_with_laws("deshard", first_replica, laws=LAWS)
        def test_first_replica(law):
            law.check()
            assert jax.device_count() == 1
        """,
    )
    output = run_pytest(project, "-rs")
    assert "1 passed, 1 skipped" in output, output
    assert "needs two or more devices" in output


def test_an_unrelated_pytest_run_imports_nothing_of_ours(project):
    project.write(
        "test_it.py",
        "import sys\n"
        "def test(): assert not {'feedcheck', 'hypothesis', 'numpy'} & set(sys.modules)",
    )
    assert "1 passed" in project.python("-m", "pytest").stdout
