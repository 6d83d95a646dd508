"""Tests of behaviour that only the `deshard` contract has."""

import pytest

from feedcheck.fixtures import fixtures

pytestmark = [
    pytest.mark.needs("jax"),
    pytest.mark.xdist_group("feedcheck.fixtures.mutants.deshard"),
]

MUTANTS = {each.subject.partition(":")[2]: each for each in fixtures("mutants", "deshard")}


def test_first_shard_then_squeeze_is_right_on_stacks(judge):
    result = judge("deshard", MUTANTS["first_shard_squeezed"].subject, laws=["deshard.stacked"])
    assert result["deshard.stacked"].status == "pass"
    assert result["deshard.stacked"].hosts == ["2 devices", "4 devices"]


@pytest.mark.parametrize(
    ("name", "devices"), [("shortcut_for_one_device", 1), ("needs_all_devices", 4)]
)
def test_a_failure_names_the_one_host_that_shows_it(judge, name, devices):
    (result,) = judge("deshard", MUTANTS[name].subject, laws=MUTANTS[name].caught_by).values()
    assert (result.case["devices"], result.host[0]) == (devices, str(devices))
    assert (
        len([note for note in result.notes if note.startswith("pass on")]) == len(result.hosts) - 1
    )


def test_a_host_that_cannot_be_set_up_is_a_skip(judge, tmp_path):
    (tmp_path / "fixed.py").write_text(
        "import jax\njax.config.update('jax_num_cpu_devices', 2)\n"
        "from feedcheck.reference.deshard import first_replica"
    )
    (result,) = judge(
        "deshard", f"{tmp_path}/fixed.py:first_replica", laws=["deshard.stacked"]
    ).values()
    assert result.status == "skipped"
    assert "a host of 4 devices cannot be set up" in result.reason


@pytest.mark.parametrize("devices", [1, 4])
def test_random_samples_come_back_whole_on_any_host(script_fails, devices, monkeypatch):
    monkeypatch.setenv("JAX_NUM_CPU_DEVICES", str(devices))
    assert not script_fails("""
import importlib, numpy
RandomSamples = importlib.import_module("feedcheck.reference.deshard").RandomSamples
x = numpy.arange(3000).reshape(1000, 3)
samples = RandomSamples({"x": x, "id": numpy.arange(1000)}, batch_size=8, seed=0)
(first, step), (second, next_step) = next(samples), next(samples)
assert (step.shape, step, next_step) == ((), 1, 2)
assert first["x"].shape == (8, 3) and (first["x"] == x[first["id"]]).all()
assert len({*first["id"].tolist(), *second["id"].tolist()}) > 12
""")
