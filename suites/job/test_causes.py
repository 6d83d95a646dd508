"""The cause that a failure names, the counting of a stream's epochs, and a job's own numbers."""

import tomllib
from pathlib import Path

import pytest

from feedcheck.suites.job import comparisons, epoch_counts
from feedcheck.suites.job.causes import cause_for_job, cause_of_difference
from feedcheck.suites.job.folder_states import FileEntry, FolderState
from feedcheck.suites.job.job_numbers import integers_in
from feedcheck.suites.job.observed_runs import LoaderPass, ObservedBatch, ObservedRun
from feedcheck.suites.job.run_descriptions import why_no_save

ADVICE = tomllib.loads(Path(__file__).with_name("advice.toml").read_text())
# Each letter is a batch, and each word is an epoch.
WHOLE = "abcdef dbfeac cafbed"


def batches(epochs, accumulate=1, are_numbered=True):
    letters = [(n, letter) for n, epoch in enumerate(epochs.split()) for letter in epoch]
    return {
        0: [
            ObservedBatch(index // accumulate, [letter], epoch if are_numbered else None)
            for index, (epoch, letter) in enumerate(letters)
        ]
    }


@pytest.mark.parametrize(
    ("trained", "cause"),
    [
        ("abcdef db dbfeac cafbed", "epoch-from-start"),
        ("abcdef db dbfeac cafb", "epoch-from-start"),
        ("abcdef db abcdef dbfe", "data-from-start"),
        ("abcdef abcdef dbfeac cafbed", "epoch-repeated"),
        ("abcdef dbffeac cafbed", "batches-repeated"),
        ("abcdef dbeac cafbed", "one-step-skipped"),
        ("abcde dbfeac cafbed", "last-step-skipped"),
        ("abcdef dbac cafbed", "batches-skipped"),
        ("abcdef db cafbed", "rest-of-epoch-skipped"),
        ("abcdef db edcbaf", "rest-of-epoch-skipped"),
        ("abcdef cafbed", "epoch-skipped"),
        ("abcdef dbcdef cafbed", "first-epoch-order"),
        ("abcdef dbaebc cafbed", "other-order"),
    ],
)
def test_the_cause_is_read_from_where_the_restart_went_on(trained, cause):
    assert cause_of_difference(batches(WHOLE), batches(trained)) == cause
    assert cause in ADVICE["job.once"]


def test_a_job_without_epochs_that_rewinds_is_not_told_about_epochs():
    whole, rewound = (batches(each, are_numbered=False) for each in ("abcdefgh", "abcabcde"))
    assert cause_of_difference(whole, rewound) == "data-from-start"


@pytest.mark.parametrize(
    ("whole", "with_replacement", "overshoots", "cause", "fitting"),
    [
        (WHOLE, False, True, "epoch-from-start", "epoch-from-start"),
        (WHOLE, False, True, "data-from-start", "step-count"),
        (WHOLE, True, True, "epoch-from-start", "step-count"),
        (WHOLE, True, False, "other-order", "other-records"),
        ("abcdef", False, True, "epoch-from-start", "step-count"),
        ("abcdef", False, False, "epoch-from-start", "data-from-start"),
        ("abcdef", False, False, "other-order", "other-order"),
        ("abcdef", True, True, "batches-repeated", "batches-repeated"),
    ],
)
def test_only_a_job_with_epochs_is_told_about_epochs(
    whole, with_replacement, overshoots, cause, fitting
):
    how = {"with_replacement": with_replacement, "overshoots": overshoots}
    assert cause_for_job(cause, batches(whole), **how) == fitting
    assert fitting in ADVICE["job.once"]


def test_a_headline_tells_records_from_their_uses():
    def summary(whole, trained):
        return comparisons.same_records(batches(whole), batches(trained)).summary

    assert summary("abc", "abc ab") == "repeated 2 records"
    assert summary("abc", "abc ab ab") == "repeated 2 records (4 extra uses)"
    assert summary("ab ab", "b b") == "lost 1 record (2 missing uses)"
    reshuffled = comparisons.as_good_epochs(batches("ab"), batches("ba ab ab"))
    assert reshuffled.summary == "repeated data (4 extra uses of records)"
    counted = epoch_counts.count_run(batches("ab ab aa"), None, 1, "keep")
    assert counted.anomaly.summary == "repeated 2 records (4 extra uses)"


@pytest.mark.parametrize(
    ("names", "words"),
    [
        ([], "it left no file"),
        (["events.0"], "it wrote only events.0, and"),
        ("abcdef", "it wrote only a, b, c, d and 2 other files, and"),
    ],
)
def test_a_job_that_never_saves_is_told_what_it_wrote(names, words):
    files = dict.fromkeys(names, FileEntry("file")) | {"logs": FileEntry("folder")}
    message = why_no_save(ObservedRun(batches("abc"), folder_states=[FolderState(files, "end")]))
    assert words in message and "run it for more than N steps" in message


def test_part_of_a_step_that_is_skipped_points_at_accumulation():
    cause = cause_of_difference(batches(WHOLE, accumulate=3), batches("abcef dbfeac cafbed"))
    assert cause == "saved-during-accumulation" and cause in ADVICE["job.once"]


def lost_in_stream(epochs, length, workers=0):
    """Count each epoch of an iterable dataset whose rows are letters, in batches of two."""
    pairs = [
        (n, epoch[at : at + 2]) for n, epoch in enumerate(epochs) for at in range(0, len(epoch), 2)
    ]
    watched = [ObservedBatch(n, [*ids], e, contents=[*ids]) for n, (e, ids) in enumerate(pairs)]
    one = LoaderPass(is_whole=True, stream_length=length, workers=workers)
    run = ObservedRun(watched={0: watched}, passes=dict.fromkeys(range(len(epochs)), one))
    tallies = (epoch_counts.count_epoch(e, "auto") for e in epoch_counts.epochs_of(run, None, [0]))
    return ["".join(each.anomaly.records) for each in tallies if each.anomaly]


def test_a_stream_loses_rows_only_if_its_epochs_together_confirm_its_length():
    assert lost_in_stream(["abcd", "cdef"], length=6) == ["ef", "ab"]
    assert lost_in_stream(["abcd", "cdef"], length=None) == []
    # This stream filters its rows, so its length is an upper bound. It also augments two of them.
    assert lost_in_stream(["abcd", "cdAB"], length=8) == []
    # Each of two workers drops a last batch of one row.
    assert lost_in_stream(["abcd", "cdef"], length=6, workers=2) == []


def test_a_jobs_integers_come_from_its_words_its_config_and_its_modules(tmp_path):
    (tmp_path / "run.yaml").write_text("warmup: 300\nrate: 3e-4\nmodel: gpt-2\n")
    (tmp_path / "data.csv").write_text("77,78")
    (tmp_path / "loop.py").write_text("if step > 1_500 and dtype == float32: rate *= 0.25")
    words = ["--steps=40", "-b", "8", f"--config={tmp_path}/run.yaml", f"{tmp_path}/data.csv"]
    found = integers_in(words, [f"{tmp_path}/loop.py", f"{tmp_path}/missing.py"])
    assert found == [40, 8, 300, 1500]
