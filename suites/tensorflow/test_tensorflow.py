"""Tests of the messages of `tensorflow`, and of its laws that need other hardware."""

import types

import pytest

import feedcheck


def certify(subject, law):
    return feedcheck.certify(
        "tensorflow", subject, laws=[f"tensorflow.{law}"], keep_cases=False
    ).results[0]


def library(**parts):
    """Return the smallest object that the contract accepts as TensorFlow."""
    return types.SimpleNamespace(constant=None, function=None, **parts)


def with_gpu(details):
    config = types.SimpleNamespace(
        list_physical_devices=lambda kind: [types.SimpleNamespace(name="GPU:0")],
        experimental=types.SimpleNamespace(get_device_details=lambda device: details),
    )
    return library(config=config, test=types.SimpleNamespace(is_built_with_rocm=lambda: False))


def test_a_subject_that_is_not_like_the_module_is_named():
    result = certify(len, "optional")
    assert result.status == "error"
    assert "no attribute 'constant'" in result.reason


def test_a_missing_api_fails_by_name():
    violation = certify(library(), "optional").violation
    assert (violation.kind, violation.summary) == (
        "missing",
        "there is no tf.experimental.Optional",
    )


@pytest.mark.parametrize(
    ("details", "status"),
    [
        ({"device_name": "NVIDIA H100", "compute_capability": (9, 0)}, "pass"),
        ({"device_name": "NVIDIA H100", "compute_capability": "9.0"}, "fail"),
        ({"compute_capability": (9, 0)}, "fail"),
        ("NVIDIA H100", "error"),
    ],
)
def test_what_is_asked_of_a_gpus_details(monkeypatch, details, status):
    monkeypatch.setattr("sys.platform", "linux")
    assert certify(with_gpu(details), "gpu-details").status == status


def test_the_tpu_law_calls_nothing_and_says_so():
    class Resolver:
        def __init__(self):
            raise AssertionError("constructed")

        @staticmethod
        def connect(tpu=None, zone=None, project=None, *, later=0):
            raise AssertionError("called")

    resolvers = types.SimpleNamespace(TPUClusterResolver=Resolver)
    subject = library(distribute=types.SimpleNamespace(cluster_resolver=resolvers))
    result = certify(subject, "tpu-connect")
    assert result.status == "pass"
    assert "only the signature" in result.notes[0]


@pytest.mark.needs("numpy")
def test_a_numpy_outside_the_declared_range_fails(tmp_path):
    info = tmp_path / "tensorflow-2.0.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: tensorflow\nVersion: 2.0\nRequires-Dist: numpy<1\n")
    subject = library(__file__=str(tmp_path / "tensorflow" / "__init__.py"), float32=None)
    assert "outside the declared numpy<1" in certify(subject, "numpy-abi").violation.summary
