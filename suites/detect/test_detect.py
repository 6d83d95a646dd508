"""Tests of behaviour that only the `detect` contract has."""

import pytest

from feedcheck.fixtures import fixtures


def test_the_references_answer_without_importing_a_framework(script_fails):
    assert not script_fails("""
import importlib, sys
detect = importlib.import_module("feedcheck.reference.detect")
detectors = [detect.is_tensorflow_dataset, detect.is_torch_loader, detect.is_grain_dataset]
assert [detector([1]) for detector in detectors] == [False] * 3
assert not {"tensorflow", "torch", "grain", "numpy", "hypothesis"} & set(sys.modules)
""")


@pytest.mark.needs("torch")
def test_an_answer_that_is_no_truth_value_is_named(judge):
    results = judge("detect", "builtins:repr", laws=["detect.local"], options={"family": "torch"})
    assert results["detect.local"].status == "error"
    assert "a str. It must return True or False" in results["detect.local"].reason


@pytest.mark.needs("tensorflow")
@pytest.mark.slow
def test_a_script_fails_on_its_mutant_and_passes_on_the_reference(judge, script_endings):
    reference, scripts = "feedcheck.reference.detect:is_tensorflow_dataset", {}
    for mutant in fixtures("mutants", "detect"):
        (found,) = judge("detect", mutant.subject, laws=mutant.caught_by).values()
        name = mutant.subject.rpartition(":")[2]
        scripts[name] = judge.script("detect", mutant.subject, found)
        scripts[f"fixed_{name}"] = judge.script("detect", reference, found)
    for name, ending in script_endings(scripts).items():
        assert bool(ending) != ("fixed" in name) and ending != "NameError", name
