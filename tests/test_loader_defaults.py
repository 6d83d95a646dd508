"""What a user who sets nothing is told by `resume`, `partition` and `epoch`."""

import itertools
import random
from typing import Literal

import pytest
from hypothesis import given
from hypothesis import strategies as st

import feedcheck
from feedcheck.fixtures.correct import epoch, partition, resume
from feedcheck.fixtures.mutants import epoch as epoch_mutants
from feedcheck.fixtures.mutants import partition as partition_mutants
from feedcheck.fixtures.mutants import resume as resume_mutants
from feedcheck.reports.terminal import explanation
from feedcheck.reports.timelines import as_text
from feedcheck.toolkit.stream_windows import beyond_the_loss


def judged(subject, law, **options):
    asked = {"laws": [law], "options": options, "profile": "required", "keep_cases": False}
    return feedcheck.certify(law.partition(".")[0], subject, **asked).results[0]


def padded_share(records, rank, world_size):
    return (records * world_size)[: len(records) + -len(records) % world_size][rank::world_size]


def pads_with_zero(records):
    return [*records, 0]


@pytest.mark.parametrize(
    ("subject", "law", "option", "price"),
    [
        (epoch.ShuffledOnce, "epoch.reshuffle", "shuffle=fixed", "the same batches"),
        (epoch_mutants.throws_its_shuffle_away, "epoch.seed", "shuffle=off", "unnoticed"),
        (epoch.Weighted, "epoch.once", "sampling=replacement", "unnoticed"),
        (epoch.PadsTheTail, "epoch.once", "remainder=pad", "skews an evaluation"),
        (epoch.DropsTheTail, "epoch.once", "remainder=drop", "skews an evaluation"),
        (epoch.own_splits, "epoch.once", "data_params=NAME", "unnoticed"),
        (epoch.SkipsBadRecords, "epoch.errors", "errors=skip", "lost without an exception"),
        (epoch_mutants.fills_from_the_test_set, "epoch.once", "padding=IDS", "unnoticed"),
        (epoch.RepeatsPrompts, "epoch.once", "times=generations", "each read everything"),
        (
            lambda records: records * 2,
            "epoch.once",
            "endless=true",
            "number of laps is not checked",
        ),
        (pads_with_zero, "epoch.once", "padding=0", "not counted"),
        (padded_share, "partition.disjoint", "remainder=pad", "skews an evaluation"),
        (partition.even_share, "partition.cover", "remainder=drop", "skews an evaluation"),
        (partition.whole_files, "partition.balance", "balance=off", "hangs"),
        (partition.in_replica_groups, "partition.disjoint", "replicas=2", "counts once"),
        (partition.weighted, "partition.cover", "sampling=replacement", "unnoticed"),
        (resume.GlobalNoise, "resume.exact", "global_rng=restored", "hides this fault"),
    ],
)
def test_a_hint_that_names_an_option_says_what_it_gives_up(subject, law, option, price):
    result = judged(subject, law)
    assert result.status == "fail", result.reason
    hints = [line for line in result.violation.details if f"--set {option}" in line]
    assert hints and price in hints[0], explanation(result)


def test_a_buffer_that_mixes_laps_fails_until_its_overlap_is_declared():
    result = judged(epoch.buffer_across_laps, "epoch.once", endless=True)
    assert any("--set overlap=N" in line for line in result.violation.details)


@pytest.mark.parametrize(
    ("subject", "options", "words"),
    [
        (epoch.Looping, {}, "--set endless=true"),
        (epoch.Batches, {"endless": True}, "leave option endless out"),
        (epoch.Batches, {"overlap": 4}, "--set endless=true"),
        (epoch.RepeatsPrompts, {"times": "generation"}, "'generations'?"),
    ],
)
def test_an_option_about_laps_that_does_not_fit_is_an_error(subject, options, words):
    result = judged(subject, "epoch.once", **options)
    assert result.status == "error" and words in result.reason


def test_padding_is_not_taken_for_replicas():
    assert "replicas" not in "".join(explanation(judged(padded_share, "partition.disjoint")))


def test_a_weighted_loader_must_not_swallow_an_error_either():
    class Swallows(epoch.Weighted, epoch_mutants.EndsAtAnError):
        pass

    assert judged(Swallows, "epoch.errors", sampling="replacement").violation.kind == "swallowed"


def labels_only():
    return [(0.5, index % 2) for index in range(100)]


def test_own_data_whose_integers_are_labels_is_an_error_and_no_failure():
    result = judged(labels_only, "epoch.once")
    assert (result.status, "--set id_field" in result.reason) == ("error", True)


@pytest.mark.needs("torch")
@pytest.mark.parametrize(
    ("arguments", "options", "status"),
    [
        ({"shuffle": True}, {}, "pass"),
        ({"sampler": range(30)}, {}, "fail"),
        ({"sampler": range(30)}, {"remainder": "subset"}, "pass"),
        ({"drop_last": True}, {}, "fail"),
        ({"drop_last": True, "shuffle": True}, {"remainder": "drop"}, "pass"),
    ],
)
def test_own_data_is_counted_against_its_dataset(arguments, options, status):
    from torch.utils.data import DataLoader

    result = judged(lambda: DataLoader(range(47), 8, **arguments), "epoch.once", **options)
    assert result.status == status, explanation(result)


def test_named_records_may_drop_another_tail_in_each_epoch():
    class Named(epoch.DropsTheTail):
        def read(self, indices):
            return [f"clip-{index}" for index in indices]

    assert judged(Named, "epoch.once", remainder="drop", id_field=".").status == "pass"


def test_a_field_that_holds_no_record_is_not_taken_for_strange_ids():
    def with_lengths(records):
        return [{"id": record, "length": 100_000 + record} for record in records]

    assert judged(with_lengths, "epoch.once").status == "pass"


def test_data_params_must_name_a_parameter():
    assert "'split'?" in judged(epoch.own_splits, "epoch.once", data_params="splt").reason


def test_own_keys_in_a_fixed_order_are_no_shuffle_but_own_indices_are():
    def own_data(among):
        return lambda: random.Random(0).sample(range(among), 40)

    assert judged(own_data(10**9), "epoch.reshuffle").status == "skipped"
    assert judged(own_data(40), "epoch.reshuffle").status == "fail"


def test_a_seed_that_shuffles_only_large_shards_is_not_called_unused():
    def shards(records, seed):
        parts = [records[start : start + 1_000] for start in range(0, len(records), 1_000)]
        return [*itertools.chain(*random.Random(seed).sample(parts, len(parts)))]

    assert judged(shards, "epoch.seed").status == "skipped"


def test_a_full_batch_that_loses_a_record_fails():
    def loses_one(records, size: Literal[1, None]):
        return [[record] for record in records] if size else [records[1:]]

    assert judged(loses_one, "epoch.once").violation.kind == "lost"


def test_replicas_need_a_runtime_with_several_groups():
    result = judged(partition.asks_torch, "partition.cover", runtime="torch", replicas=2)
    assert (result.status, "--set ranks=4" in result.reason) == ("error", True)


@pytest.mark.parametrize(
    ("subject", "words"),
    [
        (resume.Loader, "resumes to an empty pass"),
        (resume.StraightIntoNextEpoch, "resumes to the next epoch"),
        (resume_mutants.ForgetsAtTheEnd, "--set after_last=empty"),
    ],
)
def test_a_pass_says_which_convention_ends_an_epoch(subject, words):
    (note,) = judged(subject, "resume.exact").notes
    assert note.endswith(words)


def test_steps_that_differ_by_one_pass_with_a_note():
    result = judged(partition.share, "partition.balance")
    assert result.status == "pass" and "--set balance=equal" in result.notes[0]
    assert judged(partition_mutants.last_rank_takes_the_rest, "partition.balance").status == "fail"


def endless(jump, batch=0):
    """It goes round its records, and a restart in mid-stream moves it by `jump` records."""

    class Jumps(resume.Endless):
        def __next__(self):
            records = [resume.Endless.__next__(self)[1] for _ in range(batch or 1)]
            return records if batch else records[0]

        def set_state(self, state):
            self.step = max(state["step"] + jump, 0) if state else 0

    def make(records):
        if len(records) < 5:
            raise ValueError("too few records")
        return Jumps(records)

    return make


@pytest.mark.parametrize(
    ("jump", "batch", "summary", "note"),
    [
        (1, 0, "lost 1 record", "record 2 is lost"),
        (2, 0, "lost 2 records", "record 2 is lost"),
        (-1, 0, "repeated 1 record", "record 1 is repeated"),
        (1, 3, "lost 1 record", "this element differs"),
    ],
)
def test_an_endless_stream_shows_and_names_its_first_difference(jump, batch, summary, note):
    violation = judged(endless(jump, batch), "resume.exact").violation
    assert violation.summary == summary
    cells = [
        (column, cell) for row in violation.rows for column, cell in enumerate(row.cells, row.start)
    ]
    assert [cell.note for _, cell in cells if cell.note] == [note]
    assert min(column for column, cell in cells if cell.note) <= 1


@pytest.mark.parametrize(("jump", "kind"), [(3, None), (4, "lost"), (-1, "repeated")])
def test_may_lose_bounds_the_loss_of_an_endless_stream(jump, kind):
    result = judged(endless(jump), "resume.exact", may_lose=3)
    assert result.status == ("fail" if kind else "pass")
    assert kind == (result.violation and result.violation.kind)


@given(st.integers(1, 60), st.integers(1, 8), st.integers(0, 80), st.integers(0, 99))
def test_losing_a_shuffle_buffer_is_never_beyond_its_size(size, held, cut, seed):
    draw = random.Random(seed)
    source = [record for _ in range(400 // size + 2) for record in draw.sample(range(size), size)]

    def through_a_buffer(start):
        buffer = source[start : start + held]
        for record in source[start + held :]:
            buffer.append(record)
            yield buffer.pop(draw.randrange(len(buffer)))

    whole = [*itertools.islice(through_a_buffer(0), cut + 200)]
    got = [*itertools.islice(through_a_buffer(cut + held), 200)]
    assert beyond_the_loss(whole[:cut], whole[cut:], got, held) is None


@pytest.mark.parametrize("same_ends", [False, True])
def test_a_timeline_of_token_batches_is_narrow_and_tells_them_apart(same_ends):
    class Tokens(resume.Loader):
        def element(self, record):
            tokens = [50_000 + 100 * record + index for index in range(64)]
            tokens = [50_256, *tokens, 50_256] if same_ends else tokens
            return {"attention_mask": [[1] * 64] * 2, "input_ids": [tokens] * 2}

        def load_state_dict(self, state):
            super().load_state_dict(state)
            if self.position == 4:
                self.position += 1

    rows = judged(Tokens, "resume.exact").violation.rows
    assert max(map(len, as_text(rows))) <= 100
    batches = [cell.text for cell in rows[0].cells if cell.mark != "gap"]
    assert len(batches) == len({*batches}) > 1 and all(text.startswith("[50") for text in batches)
