"""Loaders as trainers store and drive them, and the shapes that need no wrapper."""

import pytest

import feedcheck
from feedcheck.fixtures.correct.resume import Loader
from feedcheck.fixtures.mutants import resume as mutants
from feedcheck.reports.terminal import explanation, render

SUBJECTS = """
import collections, os, random
from feedcheck.fixtures.correct.resume import Loader

BROKEN = "FIXED" not in os.environ

class OwnNames:
    def __init__(self, records):
        self.inner = Loader(records)
        self.save_state_rank = self.inner.state_dict

    def __iter__(self):
        return iter(self.inner)

    def restore_state_rank(self, state):
        self.inner.load_state_dict(state)

class OwnNamesSkips(OwnNames):
    def restore_state_rank(self, state):
        super().restore_state_rank(state)
        if self.inner.position == 2 and BROKEN:
            self.inner.position += 1

def yields_its_state(records, state=None):
    for index in range(state["next"] if state else 0, len(records)):
        yield records[index], {"next": index + 1}

def yields_in_a_dict(records, state=0):
    for index in range(state, len(records)):
        yield {"id": records[index], "meta": {"state": index + 1}}

def yields_a_late_state(records, state):
    for index in range(state or 0, len(records)):
        yield records[index], index if BROKEN else index + 1

class Buffered:
    '''A shuffle buffer of three, which a restart loses. Batches of two.'''
    size, skips = 3, 0

    def __init__(self, records):
        self.records, self.read = records, 0

    def one_by_one(self):
        buffer = []
        while buffer or self.read < len(self.records):
            while len(buffer) <= self.size and self.read < len(self.records):
                buffer.append(self.records[self.read])
                self.read += 1
            yield buffer.pop(random.Random(self.read).randrange(len(buffer)))

    def __iter__(self):
        rows = self.one_by_one()
        yield from ([row, *[other for _, other in zip([0], rows)]] for row in rows)
        self.read = 0

    def state_dict(self):
        return self.read

    def load_state_dict(self, state):
        self.read = max(state + self.skips if BROKEN else state, 0)

class LosesMore(Buffered):
    skips = 1

class Repeats(Buffered):
    skips = -4

class Sampler:
    epoch = 0

    def set_epoch(self, epoch):
        self.epoch = epoch

class EpochOnTheSampler(Loader):
    '''Its state has no epoch, since the trainer tells the sampler.'''

    def __init__(self, records):
        super().__init__(records)
        self.sampler = Sampler()

    def order(self):
        return random.Random(self.sampler.epoch).sample(self.records, len(self.records))

class NeedsItsEpochFirst(Loader):
    told = loaded_blind = False

    def set_epoch(self, epoch):
        self.told = True

    def load_state_dict(self, state):
        super().load_state_dict(state if self.told or not BROKEN else {**state, "position": 0})

class DrawsInIter(Loader):
    '''A restart draws from the global generator once more than an uninterrupted run.'''

    def __iter__(self):
        if BROKEN:
            random.random()
        return super().__iter__()

    def element(self, record):
        return record, random.random()
"""
METHODS = {"methods": "save_state_rank,restore_state_rank"}


@pytest.fixture(scope="module")
def subjects(tmp_path_factory):
    (path := tmp_path_factory.mktemp("trainers") / "subjects.py").write_text(SUBJECTS)
    return path


def certify(subject, **asked):
    return feedcheck.certify("resume", subject, profile="required", keep_cases=False, **asked)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("OwnNames", METHODS),
        ("yields_its_state", {"state_field": "1"}),
        ("yields_its_state", {"state_field": "-1"}),
        ("yields_in_a_dict", {"state_field": "meta.state"}),
        ("Buffered", {"may_lose": 3}),
        ("EpochOnTheSampler", {}),
        ("NeedsItsEpochFirst", {}),
        ("DrawsInIter", {"global_rng": "restored"}),
    ],
)
def test_a_correct_loader_of_this_shape_passes(judge, subjects, name, options):
    results = judge("resume", f"{subjects}:{name}", options=options, profile="brief")
    wrong = [explanation(each) for each in results.values() if each.status in ("fail", "error")]
    assert not wrong, "\n".join(wrong[0])
    assert results["resume.machine"].status == "pass"


@pytest.mark.parametrize(
    ("name", "options", "kind"),
    [
        ("OwnNamesSkips", METHODS, "lost"),
        ("yields_a_late_state", {"state_field": "1"}, "repeated"),
        ("LosesMore", {"may_lose": 3}, "lost"),
        ("Repeats", {"may_lose": 3}, "repeated"),
        ("NeedsItsEpochFirst", {"trainer": "lightning"}, "repeated"),
        ("DrawsInIter", {"trainer": "accelerate"}, "changed"),
    ],
)
def test_a_faulty_one_fails_and_so_does_its_script(
    judge, script_fails, subjects, tmp_path, monkeypatch, name, options, kind
):
    subject = f"{subjects}:{name}"
    (result,) = judge("resume", subject, laws=["resume.exact"], options=options).values()
    assert (result.status, result.violation.kind) == ("fail", kind)
    script = judge.script("resume", subject, result, options=options)
    (tmp_path / "subjects.py").write_text(SUBJECTS)
    assert script_fails(script)
    monkeypatch.setenv("FIXED", "1")
    assert not script_fails(script)


@pytest.mark.parametrize(
    ("name", "options", "words"),
    [
        ("OwnNames", {}, "may be meant for checkpoints: restore_state_rank, save_state_rank"),
        ("OwnNames", {"methods": "save_state_rank,restore"}, "option methods names 'restore'"),
        ("yields_its_state", {"state_field": "2"}, "option state_field is '2'"),
        ("Buffered", {"state_field": "1"}, "must take the argument `state`"),
        (
            "yields_in_a_dict",
            {"state_field": "meta.state", "may_lose": 1, "id_field": "i"},
            "'id'?",
        ),
    ],
)
def test_a_wrong_name_is_an_error(judge, subjects, name, options, words):
    (result,) = judge(
        "resume", f"{subjects}:{name}", laws=["resume.exact"], options=options
    ).values()
    assert (result.status, words in result.reason) == ("error", True), result.reason


@pytest.mark.parametrize(
    "options",
    [
        {"methods": "a,b", "state_field": "1"},
        {"trainer": "grain", "json": "off"},
        {"trainer": "torchtitan", "state_field": "1"},
        {"may_lose": 1, "tolerance": 0.1},
    ],
)
def test_options_that_contradict_each_other_are_refused_by_name(options):
    with pytest.raises(feedcheck.CannotJudge, match="contradict") as raised:
        certify(Loader, options=options)
    assert all(name in str(raised.value) for name in options)


@pytest.mark.needs("torch")
@pytest.mark.parametrize(
    ("name", "options", "failing"),
    [
        ("KeysAppearLater", {}, []),
        ("KeysAppearLater", {"stores": "torch-save,dcp"}, ["resume.dcp"]),
        ("KeysAppearLater", {"trainer": "torchtitan"}, ["resume.dcp"]),
        ("DequeInState", {"trainer": "lightning"}, ["resume.torch-save"]),
        ("DequeInState", {"trainer": "grain"}, ["resume.json"]),
    ],
)
def test_the_laws_about_stores_are_opt_in(judge, name, options, failing):
    results = judge("resume", f"{mutants.__name__}:{name}", options=options, profile="required")
    assert [law for law, each in results.items() if each.status in ("fail", "error")] == failing
    if not options:
        assert "--set stores=dcp" in results["resume.dcp"].reason
    if failing == ["resume.dcp"]:
        assert "state lacks:  offsets.a" in "\n".join(explanation(results["resume.dcp"]))


@pytest.mark.parametrize(
    "name", ["LiveState", "PopsFromState", "PeekStartsThePass", "SkipsForwardOnly"]
)
def test_the_restart_tier_leaves_out_what_a_restart_does_not_rely_on(name):
    assert "--tier restart leaves" in render(certify(getattr(mutants, name)))
    report = certify(getattr(mutants, name), tier="restart")
    assert report.passed and len(report.results) == 12


def test_a_failure_within_the_tier_is_not_talked_down():
    report = certify(mutants.CountsSinceRestart, tier="restart")
    assert not report.passed and "--tier" not in render(report)
