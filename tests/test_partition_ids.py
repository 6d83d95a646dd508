"""`partition` on endless streams, on a loader's own data, with string ids and with padding."""

import itertools
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from feedcheck.reports.terminal import explanation
from feedcheck.suites.partition.first_lap import shared_in_first_lap
from feedcheck.toolkit import MOST_RECORDS, run_of

SUBJECTS = """
import itertools, os, random

BROKEN = "FIXED" not in os.environ

def round_robin(records, rank, world_size):
    return itertools.islice(itertools.cycle(records), rank, None, world_size)

def whole_files(records, rank, world_size):
    files = [records[:1], records[1:4], records[4:]]
    return itertools.cycle([record for file in files[rank::world_size] for record in file])

def token_rows(records, rank, world_size):
    tokens = (record for record in itertools.cycle(records[rank::world_size]) for _ in range(7))
    return iter(lambda: [*itertools.islice(tokens, 3)], [])

def endless_own_data(rank, world_size):
    return whole_files([*range(200)], rank, world_size)

def endless_overlap(records, rank, world_size):
    size = -(-len(records) // world_size)
    overlap = 1 if BROKEN else 0
    return itertools.cycle(records[rank * size : (rank + 1) * size + overlap])

def endless_own_seed(records, rank, world_size):
    order = random.Random(rank if BROKEN else 0).sample(records, len(records))
    return itertools.cycle(order[rank::world_size])

def endless_loses_the_tail(records, rank, world_size):
    usable = len(records) - len(records) % world_size if BROKEN else len(records)
    return itertools.cycle(records[rank:usable:world_size])

def own_data(rank, world_size):
    return [7, *range(100, 141)][rank::world_size]

def own_data_loses(rank, world_size):
    return range(41)[rank : (41 - 41 % world_size if BROKEN else 41) : world_size]

def keys(records, rank, world_size):
    return [{"__key__": b"k%d" % i, "label": 1} for i in range(len(records))][rank::world_size]

def keys_overlap(records, rank, world_size):
    return keys(records, rank // 2 if BROKEN else rank, world_size)

def keys_lose_one_everywhere(records, rank, world_size):
    return keys(records[1:] if BROKEN else records, rank, world_size)

def pads_with_zero(records, rank, world_size):
    return [*records[rank::world_size], 0, 0]

def pads_with_another(records, rank, world_size):
    return [*records[rank::world_size], *([-1, -2] if BROKEN else [-1])]

def pads_one_more(records, rank, world_size):
    own = records[rank::world_size]
    return [*own, *records[:1]] if rank == 1 else own

def repeats_early(records, rank, world_size):
    own = records[rank::world_size]
    return [*records[:1], *own] if rank == 1 and BROKEN else own

def epoch_on_the_sampler(records, rank, world_size):
    class Loader:
        class sampler:
            epoch = 0

            @classmethod
            def set_epoch(cls, epoch):
                cls.epoch = epoch

        def __iter__(self):
            seed = self.sampler.epoch * (rank + 1 if BROKEN else 1)
            return iter(random.Random(seed).sample(records, len(records))[rank::world_size])

    return Loader()
"""
ENDLESS, KEYS = {"endless": True}, {"id_field": "__key__"}


@pytest.fixture(scope="module")
def subjects(tmp_path_factory):
    (path := tmp_path_factory.mktemp("ids") / "subjects.py").write_text(SUBJECTS)
    return path


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("round_robin", ENDLESS),
        ("whole_files", ENDLESS),
        ("token_rows", ENDLESS),
        ("endless_own_data", ENDLESS),
        ("own_data", {"balance": "within-one"}),
        ("keys", KEYS),
        ("pads_with_zero", {"padding": "0"}),
        ("pads_one_more", {"remainder": "pad", "balance": "off"}),
    ],
)
def test_a_correct_subject_passes(judge, subjects, name, options):
    results = judge("partition", f"{subjects}:{name}", options=options, profile="brief")
    wrong = [explanation(each) for each in results.values() if each.status in ("fail", "error")]
    assert not wrong, "\n".join(wrong[0])
    assert results["partition.process"].status == "pass"


@pytest.mark.parametrize(
    ("name", "options", "law", "kind"),
    [
        ("endless_overlap", ENDLESS, "disjoint", "repeated"),
        ("endless_own_seed", ENDLESS, "disjoint", "repeated"),
        ("endless_loses_the_tail", ENDLESS, "cover", "lost"),
        ("own_data_loses", {}, "cover", "lost"),
        ("keys_overlap", KEYS, "disjoint", "repeated"),
        ("pads_with_another", {"padding": "-1"}, "cover", "extra"),
        ("repeats_early", {"remainder": "pad"}, "disjoint", "repeated"),
        ("epoch_on_the_sampler", {}, "cover", "lost"),
    ],
)
def test_a_faulty_one_fails_and_so_does_its_script(
    judge, script_fails, subjects, tmp_path, monkeypatch, name, options, law, kind
):
    subject, asked = f"{subjects}:{name}", {"options": options, "laws": [f"partition.{law}"]}
    (result,) = judge("partition", subject, profile="required", **asked).values()
    assert (result.status, result.violation.kind) == ("fail", kind)
    script = judge.script("partition", subject, result, options=options)
    (tmp_path / "subjects.py").write_text(SUBJECTS)
    assert script_fails(script)
    monkeypatch.setenv("FIXED", "1")
    assert not script_fails(script)


@pytest.mark.parametrize(
    ("name", "options", "status", "words"),
    [
        ("keys_lose_one_everywhere", KEYS, "fail", "lost 1 record"),
        ("pads_with_another", {}, "pass", "taken for padding: [-1, -2]"),
        ("round_robin", {}, "error", "--set endless=true"),
        ("own_data", ENDLESS, "error", "every rank's stream ends"),
        ("keys", {"id_field": "key"}, "error", "option id_field: there is no field 'key'"),
    ],
)
def test_what_the_report_says(judge, subjects, name, options, status, words):
    asked = {"options": options, "laws": ["partition.cover"], "profile": "required"}
    (result,) = judge("partition", f"{subjects}:{name}", **asked).values()
    assert result.status == status
    assert words in "\n".join([*explanation(result), *result.notes])


@given(st.integers(1, 6), st.integers(6, 40), st.integers(0, 3), st.integers(0, 999))
def test_laps_that_are_dealt_out_anew_in_any_shares_never_overlap(ranks, records, tail, seed):
    draw, streams = random.Random(seed), [[] for _ in range(ranks)]
    for _ in range(12):
        order = draw.sample(range(records + tail), records)
        ends = [0, *sorted(draw.sample(range(1, records), ranks - 1)), records]
        for stream, (start, end) in zip(streams, itertools.pairwise(ends), strict=True):
            stream += order[start:end]
    assert shared_in_first_lap(streams, tail) == []


def test_records_stay_within_their_range_however_many_are_asked_for():
    assert run_of(MOST_RECORDS + 10_000) == list(range(MOST_RECORDS))
