"""The job contract's checkers on plain data, and its account of training against real models."""

import json
import os
import re
import subprocess
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from feedcheck.suites.job import comparisons
from feedcheck.suites.job.cases import Kills
from feedcheck.suites.job.checkpoint_saves import Saves, newest
from feedcheck.suites.job.folder_states import FolderRecorder, restore
from feedcheck.suites.job.model_history import trace
from feedcheck.suites.job.observed_runs import (
    Fingerprints,
    ObservedBatch,
    ObservedRun,
    Update,
    ids_of,
)
from feedcheck.suites.job.outcomes import JobOutcome
from feedcheck.suites.job.record_names import named

ADAPTERS = "feedcheck.fixtures.adapters"
KILLS = st.lists(st.tuples(st.integers(0, 12), st.integers(0, 12)), max_size=4)


def logged(steps, ending="killed", went_on=False):
    batches = [ObservedBatch(step, [step]) for step in steps]
    return ObservedRun(logged={0: batches} if batches else {}, ending=ending, went_on=went_on)


def held(step):
    return Fingerprints(tuple(f"{p} weights {step}" for p in "abc"), (f"state {step}",) * 3)


def watched(steps, ending="killed", weights_from=None):
    """Return a run in which step n trains on record n. A killed run's last batch has no update."""
    first = steps[0] if weights_from is None else weights_from
    batches = [ObservedBatch(n, [step], contents=[step], update=n) for n, step in enumerate(steps)]
    count = len(steps) - 1 if ending == "killed" else len(steps)
    updates = [
        Update(0, [0.1], None if n else held(first), held(first + n + 1), n + 1)
        for n in range(count)
    ]
    return ObservedRun(watched={0: batches}, updates={0: updates} if updates else {}, ending=ending)


def trained_on(runs, reference=None):
    return ids_of(trace(runs, reference or runs[0]).batches)


@pytest.mark.parametrize("run", [logged, watched])
@given(st.integers(1, 12), KILLS)
def test_whatever_the_kills_a_job_that_resumes_from_its_saves_learns_each_step_once(
    run, steps, kills
):
    runs, saved = [], 0
    for done, redone in kills:
        killed_in = min(saved + done, steps - 1)
        runs.append(run(range(saved, killed_in + 1)))
        saved = max(killed_in - redone, saved)
    runs.append(run(range(saved, steps), "finished"))
    assert trained_on(runs, run(range(steps), "finished")) == [*range(steps)]


def test_a_killed_step_does_not_count_wherever_the_restart_begins():
    assert trained_on([logged([0, 1]), logged([], "finished")]) == [0]
    assert trained_on([logged([0, 1]), logged([2], "finished")]) == [0, 2]
    assert trained_on([logged([0, 1], went_on=True), logged([2], "finished")]) == [0, 1, 2]


def test_the_weights_say_where_a_restart_came_from_whatever_its_data():
    whole, killed = watched(range(5), "finished"), watched(range(4))
    assert trained_on([killed, watched([3, 4], "finished", weights_from=1)], whole) == [0, 3, 4]
    strange = trace([killed, watched([3, 4], "finished", weights_from=99)], whole)
    assert strange.origins[-1].mismatch == "weights"


def test_a_restart_that_makes_more_updates_than_were_left_is_told_so():
    whole, killed = watched(range(6), "finished"), watched(range(5))
    rewound = JobOutcome(whole, [killed, watched(range(6), "finished", weights_from=4)], 1)
    assert rewound.overshoot() == ["The restart made 6 updates, and the job had 2 left."]
    anomaly = comparisons.same_records(rewound.expected, rewound.got)
    assert "Updates are counted from 0" in rewound.violation(anomaly).evidence.details[1]
    assert JobOutcome(whole, [killed, watched(range(4, 6), "finished")], 1).overshoot() == []


def fetched(*rows):
    """Return a run with one row in each batch. A row is given as its index and its content."""
    batches = [
        ObservedBatch(n, [index], contents=[content], previews=[""], sampled=[index])
        for n, (index, content) in enumerate(rows)
    ]
    return ObservedRun(watched={0: batches})


def test_a_record_keeps_its_name_under_augmentation_and_in_a_dataset_of_what_is_left():
    whole = fetched((0, "a"), (1, "b"), (2, "c"))
    for restart in (fetched((1, "b+noise"), (2, "c+noise")), fetched((0, "b"), (1, "c"))):
        first, second = (ids_of(each.watched) for each in named([whole, restart]).runs)
        assert second == first[1:] and len({*first}) == 3


@given(st.permutations(range(6)), st.permutations(range(6)), st.integers(1, 5))
def test_a_restart_may_shuffle_an_unfinished_epoch_anew_but_not_repeat_in_it(one, other, length):
    def run(second_epoch):
        ids = [(0, id) for id in range(6)] + [(1, id) for id in second_epoch]
        return {0: [ObservedBatch(n, [id], epoch) for n, (epoch, id) in enumerate(ids)]}

    expected = run(one[: length + 1])
    assert comparisons.as_good_epochs(expected, run(other[: length + 1])) is None
    assert comparisons.as_good_epochs(expected, run([*other[:length], other[0]])).kind == "lost"
    assert comparisons.as_good_epochs(expected, run(other[:length])).kind == "lost"


@pytest.fixture
def record(tmp_path):
    """Give a function that runs each shell command after a batch, and returns the saves."""
    folder, store = tmp_path / "folder", tmp_path / "store"

    def record(*commands):
        folder.mkdir(), store.mkdir()
        recorder = FolderRecorder(folder, store)
        for command in commands:
            recorder.look("log")
            subprocess.run(command, shell=True, cwd=folder, check=True)
        recorder.look("end")
        recorder.close()
        return Saves(
            ObservedRun(logged={0: [ObservedBatch(0, [0])]}, folder_states=recorder.folder_states)
        )

    def torn_states(saves, call):
        found = []
        for case in saves.tears(Kills(records=None, params={}, calls=[call], how="torn")):
            (copy := tmp_path / f"copy-{call}-{len(found)}").mkdir()
            restore(saves.files_at(case), store, copy)
            found.append({name: (copy / name).read_text() for name in os.listdir(copy)})
        return found

    record.torn_states, record.folder = torn_states, folder
    return record


def test_native_writes_are_torn_in_their_order_and_a_rename_is_whole(record):
    saves = record(
        "printf old > b; printf old > a",
        "printf 1234 > b; printf 5678 > a",
        "printf new > part; mv part a; ln a b2",
    )
    assert record.torn_states(saves, 2) == [
        {"a": "old", "b": ""},
        {"a": "old", "b": "12"},
        {"a": "old", "b": "1234"},
        {"a": "", "b": "1234"},
        {"a": "56", "b": "1234"},
    ]
    states = record.torn_states(saves, 3)
    assert {(each["a"], each.get("b2")) for each in states} == {("5678", None), ("new", None)}


@pytest.mark.parametrize(
    ("save", "causes"),
    [
        ("printf 1234 > a", {"written-in-place"}),
        ("printf 1234 > c", {"unfinished-checkpoint"}),
        ("rm a b; printf 1234 > c", {"removed-first"}),
        ("mv ../x a; mv ../y b", {"files-one-by-one"}),
    ],
)
def test_a_torn_save_is_blamed_on_what_it_was_doing(record, save, causes):
    saves = record("printf old > a; printf old > b; printf 1 > ../x; printf 2 > ../y", save)
    tears = saves.tears(Kills(records=None, params={}, calls=[2], how="torn"))
    assert {*map(saves.cause_of_tear, tears)} == causes


def test_a_growing_log_is_no_save(record):
    step = "mkdir -p logs; echo loss >> logs/train"
    saves = record(step, step, f"{step}; echo 3 > last", step, step)
    assert (saves.calls, saves.logs) == ([3], {"logs/train"})


@pytest.mark.parametrize(
    ("save", "latest"),
    [
        ("echo weights$n > last.pt; echo $n > step", "last.pt"),
        ("echo weights$n > tmp; mv tmp ckpt-$n.pt", "ckpt-10.pt"),
        (
            "mkdir -p all/step-$n; echo $n > all/step-$n/model; echo o > all/step-$n/state",
            "all/step-10",
        ),
        (
            "mkdir -p run/last; echo $n > run/last/model; echo $n$n > run/last/state; "
            "echo . > run/$n.txt; echo . > run/args",
            "run/last",
        ),
        ("mkdir -p run; echo weights$n > run/ckpt-$n.pt", "run/ckpt-10.pt"),
    ],
)
def test_a_checkpoint_is_named_like_what_finished_saves_left(record, save, latest):
    commands = [f"n={n}; {save}; echo step $n of a long and wordy log >> log" for n in (8, 9, 10)]
    globs = record(*commands, "touch ckpt-11.pt.tmp tmp; echo final > model.pt").checkpoint_globs
    assert newest(record.folder, globs, are_learnt=True) == record.folder / latest


NEVER_RESUMES = """
from feedcheck.fixtures.mutants.job import NeverResumes

def train(folder):
    NeverResumes(range(12), folder)
"""


def test_a_job_that_never_resumes_passes_no_law_about_its_restart(judge, tmp_path):
    (tmp_path / "never.py").write_text(NEVER_RESUMES)
    results = judge("job", f"{tmp_path}/never.py:train", profile="required")
    passed = [law[4:] for law, each in results.items() if each.status == "pass"]
    assert passed == ["repeatable", "epochs", "reshuffle", "restart"]
    assert "made to crash" in results["job.restart"].coverage.control


RESHUFFLES = """
import json, random, feedcheck

def train(folder):
    path, order = folder / "step", random.sample(range(10**9), 12)
    for step in range(json.loads(path.read_text()) if path.exists() else 0, 6):
        feedcheck.log(order[2 * step : 2 * step + 2], step, epoch=0)
        (folder / "partial").write_text(str(step + 1))
        (folder / "partial").replace(path)
"""


def test_an_unseeded_restart_that_shuffles_a_huge_epoch_anew_does_not_pass(judge, tmp_path):
    (tmp_path / "huge.py").write_text(RESHUFFLES)
    (result,) = judge("job", f"{tmp_path}/huge.py:train", laws=["job.once"]).values()
    assert result.status == "error" and "an epoch that the job does not finish" in result.reason


def test_a_dropped_last_batch_gets_a_note(judge):
    subject = "feedcheck.fixtures.correct.job:DropsItsLastBatch"
    (result,) = judge("job", subject, laws=["job.epochs"], profile="required").values()
    assert result.status == "pass" and "last step is dropped" in result.notes[0]


@pytest.mark.parametrize(
    ("name", "law", "option"),
    [
        ("SamplesWithReplacement", "job.epochs", "sampling=replacement"),
        ("ShufflesOnce", "job.reshuffle", "shuffle=fixed"),
    ],
)
def test_a_failure_names_the_option_that_would_excuse_it(judge, name, law, option):
    subject = f"feedcheck.fixtures.correct.job:{name}"
    (result,) = judge("job", subject, laws=[law], profile="required").values()
    assert option in " ".join(result.violation.details)


@pytest.mark.needs("torch")
def test_the_reference_survives_a_change_in_its_number_of_ranks(judge):
    case = {"records": [*range(7)], "params": {"save_every": 1}, "calls": [3], "ranks": 3}
    asked = {"laws": ["job.rescale"], "options": {"ranks": 2}, "replay": (case, "")}
    (result,) = judge("job", "feedcheck.reference.job:train", **asked).values()
    assert (result.status, result.reason) == ("pass", "")


WITNESS = """
import contextlib, io, json, os, pathlib, sys, tempfile
os.environ["KERAS_BACKEND"] = sys.argv[3]
from feedcheck.core.addresses import load
from feedcheck.core.subject import Trial
from feedcheck.suites.job.cases import Kills, Options
from feedcheck.suites.job.observed_runs import ids_of
from feedcheck.suites.job.subject import TrainingJob

address, settings = sys.argv[1], json.loads(sys.argv[2])
job = TrainingJob(load(address), Options(), Trial(address=address, host="", timeout=300))
for params in settings:
    for call in (2, 4, 5, 8):
        outcome = job.outcome(Kills(records=[0, 1, 2, 3], params=params, calls=[call]))
        print(json.dumps([ids_of(outcome.got), outcome.runs[-1].output]))
with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()) as output:
    load(address)([0, 1, 2, 3], pathlib.Path(folder), **params)
print(json.dumps([ids_of(outcome.expected), output.getvalue()]))
"""
COMMON = {"batch": 1, "accumulate": 2}
LIGHTNING = COMMON | {"shuffle": False, "until": "epochs", "loader": "stateful"}
HF = COMMON | {"until": "epochs", "loader": "shuffled"}
ACCELERATE = COMMON | {"shuffle": True, "save": "step"}
KERAS = COMMON | {"shuffle": False, "loader": "array"}
KERAS_SETTINGS = [KERAS | {"save": s} for s in ("epoch", "2 steps")]
TRAINERS = [
    ("lightning", "pytorch_lightning", [LIGHTNING | {"save": s} for s in ("step", "timer")]),
    ("trainer", "transformers", [HF | {"save": s} for s in ("step", "epoch")]),
    ("accelerate", "accelerate", [ACCELERATE | {"loader": k} for k in ("skipping", "stateful")]),
    *(("keras", backend, KERAS_SETTINGS) for backend in ("torch", "jax", "tensorflow")),
]


@pytest.mark.parametrize(
    ("name", "needs", "settings"),
    [
        pytest.param(
            name,
            needs,
            settings,
            id=f"{name}-{needs}",
            marks=[pytest.mark.needs("torch", needs), pytest.mark.slow],
        )
        for name, needs, settings in TRAINERS
    ],
)
def test_the_history_agrees_with_a_model_that_counts_its_records(python, name, needs, settings):
    printed = python("-c", WITNESS, f"{ADAPTERS}.{name}_jobs:train", json.dumps(settings), needs)
    runs = [json.loads(line) for line in printed.splitlines()]
    # The last entry has the records of a watched run, and the weights of an unwatched one.
    assert len(runs) == 9
    for ids, output in runs:
        weights = json.loads(re.search(r"learnt: (.*)", output)[1])
        assert weights == [Counter(ids)[record] for record in range(4)]
