"""Tests of the options, the messages and the standalone scripts of `deliver`."""

import inspect

import pytest

import feedcheck
from feedcheck.fixtures import fixtures
from feedcheck.reference.deliver import Adapter
from feedcheck.suites.deliver import options

pytestmark = pytest.mark.needs("numpy")


def certify(subject, law="batches", **chosen):
    asked = {"laws": [f"deliver.{law}"], "options": {"sources": ["arrays"]} | chosen}
    return feedcheck.certify(
        "deliver", subject, profile="quick", keep_cases=False, **asked
    ).results[0]


class CountIsAMethod(Adapter):
    def num_batches(self):
        return 1


@pytest.mark.parametrize(
    ("subject", "law", "words"),
    [
        (lambda source, targets: source, "batches", "fn(source)"),
        (lambda source: None, "batches", "returned a NoneType"),
        (lambda source: ["text"], "batches", "reading a str as a batch"),
        (CountIsAMethod, "num-batches", "num_batches is a method"),
    ],
)
def test_an_unusable_subject_is_named(subject, law, words):
    result = certify(subject, law)
    assert result.status == "error"
    assert words in result.reason


@pytest.mark.parametrize(
    ("law", "chosen", "words"),
    [
        ("num-batches", {}, "no num_batches"),
        ("epochs", {"reiterable": False}, "reiterable"),
        ("epochs", {"sources": ["generator"]}, "none of the sources"),
        ("fit", {}, "end_to_end"),
    ],
)
def test_a_law_that_does_not_apply_is_skipped(law, chosen, words):
    result = certify(lambda source: list(Adapter(source)), law, **chosen)
    assert result.status == "skipped"
    assert words in result.reason


def test_an_adapter_that_drops_sample_weights_fails_unless_that_is_declared():
    def drops_weights(source):
        return [batch[:2] for batch in Adapter(source)]

    assert "sample_weights=false" in certify(drops_weights, "weights").violation.details[-1]
    assert certify(drops_weights, "weights", sample_weights=False).status == "skipped"
    assert certify(Adapter, "weights").status == "pass"


def test_an_adapter_may_reject_sample_weights_only_before_its_first_batch():
    def takes_pairs(source):
        return ((x, y) for x, y in Adapter(source))

    def raises_later(source):
        for number, batch in enumerate(Adapter(source, batch_size=2)):
            if number and len(batch) == 3:
                raise ValueError("too many values")
            yield batch

    assert certify(takes_pairs, "weights").status == "skipped"
    assert certify(raises_later, "weights").violation.kind == "raised"


def test_a_refused_source_fails_and_names_the_option():
    def arrays_only(source):
        if not isinstance(source, tuple):
            raise ValueError("Unrecognized data type")
        return Adapter(source)

    assert certify(arrays_only).status == "pass"
    result = certify(arrays_only, sources=["arrays", "generator"])
    assert result.status == "fail"
    assert "option sources" in result.violation.details[-1]


def test_an_endless_adapter_fails():
    def endless(source):
        while True:
            yield from Adapter(source)

    assert certify(endless).violation.kind == "repeated"


def test_a_source_without_its_framework_is_never_passed_in_silence(monkeypatch):
    for kind in options.NEEDS.keys() - {"arrays"}:
        monkeypatch.setitem(options.NEEDS, kind, ["no_such_framework"])
    by_default = certify(Adapter, sources="installed")
    assert by_default.status == "pass"
    assert any("not tried: generator" in note for note in by_default.notes)
    for sources in (["grain"], ["arrays", "grain"]):
        named = certify(Adapter, sources=sources)
        assert named.status == "error"
        assert "no_such_framework" in named.reason
    assert certify(lambda source: [], sources=["arrays", "grain"]).status == "fail"


@pytest.mark.needs("keras", "torch")
@pytest.mark.slow
def test_a_script_fails_until_the_subject_is_fixed(judge, script_endings):
    reference, scripts = inspect.getsource(inspect.getmodule(Adapter)), {}
    for mutant in fixtures("mutants", "deliver"):
        name, options = mutant.subject.rpartition(":")[2], mutant.options
        # Keras does not accept the reference adapter, so the fix gives it the source unchanged.
        to_keras = "end_to_end" in options
        fix = "subject = lambda x, **_: x" if to_keras else f"{reference}\nsubject = Adapter"
        for law, found in judge(
            "deliver", mutant.subject, laws=mutant.caught_by, options=options
        ).items():
            script = scripts[f"{name}-{law}"] = judge.script(
                "deliver", mutant.subject, found, options=options
            )
            scripts[f"fixed-{name}-{law}"] = script.replace(f"subject = {name}", fix)
    for name, ending in script_endings(scripts).items():
        assert ending == ("" if "fixed" in name else "SystemExit"), name
