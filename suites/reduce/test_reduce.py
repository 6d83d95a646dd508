"""The pure parts of the reduce contract, its errors, and runs that are commands."""

import math
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from feedcheck.runner.settings import command_request
from feedcheck.suites.reduce.arithmetic import differences, scale_between
from feedcheck.suites.reduce.same_records import relation

DOCUMENTS = st.lists(st.lists(st.integers(3, 40), min_size=1, max_size=5), min_size=2, max_size=6)
needs_torch = pytest.mark.needs("torch")
pytestmark = pytest.mark.xdist_group("reduce")


def padded(documents, token, is_left=False):
    fills = [[token] * (max(map(len, documents)) - len(each)) for each in documents]
    return [f + d if is_left else d + f for d, f in zip(documents, fills, strict=True)]


@settings(derandomize=True, max_examples=50)
@given(DOCUMENTS, st.sampled_from([0, 2, 50256]), st.booleans())
def test_padding_and_packing_leave_the_records_the_same(documents, token, is_left):
    whole, first = padded(documents, token, is_left), documents[0]
    assert relation(whole, [first, *padded(documents[1:], token, is_left)]) == "same"
    assert relation(whole, [[each for document in documents for each in document]]) == "same"
    if min(map(len, documents)) > 1 and not is_left:
        assert relation([row[:-1] for row in whole], [row[:-1] for row in documents]) == "same"
    assert relation(documents, [*documents[1:], [*first, 41, first[0]]]) == "other"


@pytest.mark.parametrize("rows", [[[5], [6], [7]], [[5, 5, 5], [6, 0, 0], [7, 7, 0]]])
def test_a_record_of_one_repeated_token_is_not_taken_for_padding(rows):
    assert relation(rows, rows[1:]) == relation(rows, rows[:2]) == "fewer"
    assert relation(rows, [*rows, rows[0]]) == "repeats"


def test_results_differ_only_beyond_rounding_and_never_by_their_timings():
    expected = {"['loss']": [2.0], "['bias']": [1e-9], "['eval_runtime']": [1.0]}
    close = {"['loss']": [2.00001], "['bias']": [-1e-9], "['eval_runtime']": [9.0]}
    assert differences(expected, close, 1e-4) == []
    for wrong in ([2.001], [math.nan], [2.0, 2.0]):
        assert differences(expected, close | {"['loss']": wrong}, 1e-4) == ["['loss']"]
    assert not differences({"": [math.nan, 1.0]}, {"": [math.nan, 1.0]}, 1e-4)
    assert differences({"": [math.nan, 1.0]}, {"": [0.0, 1.0]}, 1e-4)
    assert differences({"['sentiment']": [1.0]}, {"['sentiment']": [2.0]}, 1e-4)


def test_a_gradient_is_called_scaled_only_if_one_factor_explains_it():
    assert scale_between([1, -2, 3], [0.75, -1.5, 2.25], 1e-4) == pytest.approx(0.75)
    assert scale_between([1, -2, 3], [0.75, -1.5, 2.3], 1e-4) is None


EVALUATIONS = """
import random

def constant(records, batch_size): return 1.0
def not_a_number(records, batch_size): return {"loss": float("nan")}
def noisy(records, batch_size): return sum(records) + random.random()
def nothing(records, batch_size): return None
def cannot_be_split(records): return sum(records)
def ignores_everything(batch_size): return 1.0
def raises(records, batch_size): return records["key"]
"""
TRAINING = """
import torch
from torch import nn

def loop(records, batch_size, accumulate, loss, after=lambda model: None):
    model = nn.Linear(6, 6)
    optimizer = torch.optim.SGD(model.parameters())
    batches = torch.sin(torch.tensor(records)[:, None] * torch.arange(1.0, 7.0)).split(batch_size)
    for batch in batches[:accumulate]:
        (loss(model(batch), batch) / len(records)).backward()
    after(model)
    optimizer.step()

def squares(output, batch):
    return output.square().sum()

def contrastive(records, batch_size, accumulate):
    loop(records, batch_size, accumulate, lambda out, x: -(out @ x.T).log_softmax(1).diag().sum())

def noisy(records, batch_size, accumulate):
    torch.manual_seed(0)
    loop(records, batch_size, accumulate, lambda out, x: (out.T * torch.randn(6, len(x))).sum())

def clips_by_hand(records, batch_size, accumulate):
    def clip(model):
        norm = torch.cat([each.grad.flatten() for each in model.parameters()]).norm()
        for each in model.parameters():
            each.grad /= norm
    loop(records, batch_size, accumulate, squares, clip)

def never_accumulates(records, batch_size, accumulate):
    loop(records, batch_size, 1, squares)

def ignores_its_records(records, batch_size, accumulate):
    loop(records, batch_size, accumulate, lambda out, x: out.sum() * 0)
"""


@pytest.fixture(scope="module")
def subjects(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reduce")
    (folder / "evaluations.py").write_text(EVALUATIONS)
    (folder / "training.py").write_text(TRAINING)
    return folder


@pytest.mark.parametrize(
    ("subject", "words"),
    [
        ("evaluations.py:constant", "is constant"),
        ("evaluations.py:not_a_number", "result['loss'] is NaN"),
        ("evaluations.py:noisy", "differs between two identical runs"),
        ("evaluations.py:nothing", "returned no numbers"),
        ("evaluations.py:cannot_be_split", "cannot split"),
        ("evaluations.py:ignores_everything", "batch_size was not a number"),
        ("evaluations.py:raises", "TypeError"),
        pytest.param("training.py:contrastive", "by design", marks=needs_torch),
        pytest.param("training.py:noisy", "draws random numbers", marks=needs_torch),
        pytest.param("training.py:clips_by_hand", "clips or normalises", marks=needs_torch),
        pytest.param("training.py:never_accumulates", "only some of the", marks=needs_torch),
        pytest.param("training.py:ignores_its_records", "gradient is zero", marks=needs_torch),
    ],
)
def test_what_cannot_be_judged_is_an_error_that_says_why(judge, subjects, subject, words):
    law = "reduce.batches" if subject.startswith("evaluations") else "reduce.accumulate"
    result = judge("reduce", f"{subjects}/{subject}", laws=[law], profile="required")[law]
    assert result.status == "error" and words in result.reason, result


@needs_torch
def test_a_failure_gives_the_weight_of_each_record(judge):
    subject = "feedcheck.fixtures.mutants.reduce_torch:averages_micro_batch_means"
    case = {"records": [5, 2], "params": {}, "batch_size": 1, "accumulate": 2}
    result = judge("reduce", subject, laws=["reduce.accumulate"], replay=(case, ""))
    # The two documents have one label and three.
    assert result["reduce.accumulate"].violation.details[-2:] == [
        "Record 5 has a weight of 0.5, and should have 0.25.",
        "Record 2 has a weight of 0.5, and should have 0.75.",
    ]


SCRIPT = """
import sys
import torch

batch_size, accumulate, divisor = int(sys.argv[1]), int(sys.argv[2]), sys.argv[3]
model = torch.nn.Sequential(torch.nn.Linear(3, 8), torch.nn.Dropout(0.5), torch.nn.Linear(8, 1))
optimizer = torch.optim.AdamW(model.parameters())
batches = list(torch.utils.data.DataLoader(torch.randn(12, 3), batch_size, shuffle=True))
for epoch in range(1_000_000):
    for start in range(0, len(batches), accumulate):
        window = batches[start : start + accumulate]
        for batch in window:
            count = len(window) if divisor == "window" else accumulate
            (model(batch).square().mean() / count).backward()
        optimizer.step()
        optimizer.zero_grad()
"""


@needs_torch
@pytest.mark.parametrize("divisor", ["accumulate", pytest.param("window", marks=pytest.mark.slow)])
def test_an_unedited_script_is_stopped_at_its_first_update(judge, tmp_path, divisor):
    (script := tmp_path / "train.py").write_text(SCRIPT)
    command = [sys.executable, script, "{batch_size}", "{accumulate}", divisor]
    result = judge.request(command_request("reduce", command), profile="required")
    result = result["reduce.accumulate"]
    if divisor == "window":
        assert result.status == "pass", result
    else:
        summary = "with accumulate=16 and 12 batches, the update is 0.75 of what it should be"
        assert result.violation.summary == summary
