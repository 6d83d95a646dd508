"""`feedcheck.log` and `feedcheck.log_tokens`, inside a job."""

import functools
import json
import os
import random
import signal
import threading
import warnings

import pytest

import feedcheck
from feedcheck.training_log import writer
from feedcheck.training_log.ranks import rank_and_size
from feedcheck.training_log.tokens import hash_rows


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("FEEDCHECK_LOG", str(tmp_path / "new/log"))
    return tmp_path / "new/log"


def lines_in(folder):
    (path,) = folder.iterdir()
    return [json.loads(line) for line in path.read_text().splitlines()]


class Preempted(Exception):
    pass


def _raises(error, *_):
    raise error


def _forgets_its_arguments(number, frame):
    del number, frame
    raise TimeoutError


def _unsets_itself(number, frame):
    signal.signal(number, signal.SIG_DFL)
    raise RuntimeError


class _Callable:
    def __call__(self, number, frame):
        del frame
        raise ValueError


class _Interrupted:
    """As a loss on a GPU, which keeps the caller waiting until the signal comes."""

    def tolist(self):
        signal.raise_signal(signal.SIGUSR1)
        return 0.5


@pytest.mark.parametrize("diverted", [False, True])
@pytest.mark.parametrize(
    ("handler", "error"),
    [
        (functools.partial(_raises, Preempted), Preempted),
        (functools.partial(_raises, OSError), OSError),
        (_forgets_its_arguments, TimeoutError),
        (_unsets_itself, RuntimeError),
        (_Callable(), ValueError),
    ],
)
def test_a_signal_handlers_exception_reaches_the_job(folder, monkeypatch, handler, error, diverted):
    rows = []
    monkeypatch.setattr(writer, "_diversions", [rows.append] if diverted else [])
    before = signal.signal(signal.SIGUSR1, handler)
    try:
        with pytest.raises(error):
            feedcheck.log([1], 0, state=_Interrupted())
    finally:
        signal.signal(signal.SIGUSR1, before)
    feedcheck.log([2], 1)
    assert [row["ids"] for row in rows or lines_in(folder)[1:]] == [[2]]


def test_diverted_rows_are_not_written(monkeypatch):
    rows = []
    monkeypatch.setattr(writer, "_diversions", [])
    writer.divert(rows.append)
    feedcheck.log_tokens([[1, 2], [3, 4], [1, 2]], 7, source="web")
    feedcheck.log([0.5], 8)
    first, second, third = rows[0]["ids"]
    assert first == third != second and rows[0]["source"] == "web"
    assert "whole numbers" in rows[1]["error"]


def test_log_is_off_by_default_and_imports_nothing(python):
    code = "import sys, feedcheck; m = {*sys.modules}; feedcheck.log(1, 2); "
    assert python("-c", code + "print({*sys.modules} - m)") == "set()\n"


def test_log_imports_only_the_standard_library(python, folder):
    code = (
        "import sys; m = {*sys.modules}; import feedcheck; feedcheck.log_tokens([[1]], 2); "
        "print({n.split('.')[0] for n in {*sys.modules} - m} - sys.stdlib_module_names)"
    )
    assert python("-c", code) == "{'feedcheck'}\n"
    assert len(lines_in(folder)) == 2


def test_threads_share_one_file(folder):
    barrier = threading.Barrier(8)

    def work(n):
        barrier.wait()
        feedcheck.log([n], 0)

    threads = [threading.Thread(target=work, args=(n,)) for n in range(8)]
    [each.start() for each in threads]
    [each.join() for each in threads]
    assert sorted(row["ids"][0] for row in lines_in(folder)[1:]) == [*range(8)]


@pytest.mark.needs("torch")
def test_log_takes_what_trainers_have(folder):
    import numpy
    import torch

    loss = torch.ones((), requires_grad=True) * float("nan")
    feedcheck.log(torch.tensor([[1], [2]]), torch.tensor(0), epoch=0.5, state={"loss": loss})
    feedcheck.log([numpy.array([3.0]), 2**64, "a", b"b\0c", (4, 5)], numpy.int64(1))
    assert [(row["ids"], row.get("epoch"), row.get("state")) for row in lines_in(folder)[1:]] == [
        ([1, 2], 0, {"loss": "nan"}),
        ([3, str(2**64), "a", "b\0c", "(4, 5)"], None, None),
    ]


@pytest.mark.needs("torch")
def test_log_works_inside_one_compiled_graph(folder):
    import torch

    @torch.compile(backend="aot_eager", fullgraph=True)
    def step(ids, n):
        feedcheck.log(ids, n, epoch=n // 2, state={"sum": ids.sum()}, source="web")
        return ids * 2

    for n in range(12):
        step(torch.tensor([n, 1]), n)
    got = [(r["step"], r["ids"], r["epoch"], r["state"], r["source"]) for r in lines_in(folder)[1:]]
    assert got == [(n, [n, 1], n // 2, {"sum": n + 1}, "web") for n in range(12)]


@pytest.mark.parametrize(
    "call",
    [
        lambda step: feedcheck.log([0.5], step),
        lambda step: feedcheck.log_tokens([[0.5, 1.0]], step),
        lambda step: feedcheck.log_tokens(["some text"], step),
        lambda step: feedcheck.log_tokens([[1, 2]], step, source=["a", "b"]),
    ],
)
def test_bad_arguments_warn_once(folder, call):
    with pytest.warns(RuntimeWarning) as caught:
        for step in range(3):
            call(step)
    assert len(caught) == 1


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="it needs /dev/full")
def test_log_does_not_raise_when_even_its_warning_cannot_be_written(folder, monkeypatch):
    folder.parent.touch()
    with open("/dev/full", "wb", buffering=0) as full, warnings.catch_warnings(action="error"):
        monkeypatch.setattr(
            "sys.stderr", type("Full", (), {"write": lambda _, s: full.write(b"x")})()
        )
        feedcheck.log([1], 0)
    assert writer.writer_for(str(folder)).is_off


CLUSTER = {"chief": ["a"], "worker": ["b", "c"], "ps": ["d"]}


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({}, (0, 0)),
        ({"RANK": 3}, (3, 0)),
        ({"SLURM_PROCID": 1, "SLURM_NTASKS": 2}, (1, 2)),
        ({"SLURM_PROCID": 1, "SLURM_NTASKS": 2, "RANK": 9, "WORLD_SIZE": 16}, (9, 16)),
        ({"SLURM_PROCID": 0, "OMPI_COMM_WORLD_RANK": 2, "OMPI_COMM_WORLD_SIZE": 4}, (2, 4)),
        ({"TF_CONFIG": json.dumps({"cluster": CLUSTER, "task": {"type": "chief"}})}, (0, 3)),
        (
            {"TF_CONFIG": json.dumps({"cluster": CLUSTER, "task": {"type": "worker", "index": 1}})},
            (2, 3),
        ),
    ],
)
def test_the_rank_comes_from_the_innermost_launcher(monkeypatch, variables, expected):
    monkeypatch.setattr(os, "environ", {name: str(value) for name, value in variables.items()})
    assert rank_and_size() == expected


def _text(seed, length):
    return random.Random(seed).choices(range(50_000), k=length)


@pytest.mark.needs("torch")
@pytest.mark.parametrize("shape", [(1, 5), (3, 31), (2, 32), (4, 100), (8, 1024)])
def test_lists_arrays_and_tensors_give_the_same_hashes(shape):
    import torch

    rows = torch.tensor(_text(0, shape[0] * shape[1])).reshape(shape)
    rows[0, 0] = -100
    expected = hash_rows(rows.tolist())
    assert len({*expected.ids}) == shape[0]
    for same in (rows, rows.int(), rows.numpy(), [*rows], rows[None], rows.T.contiguous().T):
        assert hash_rows(same) == expected


def test_windows_survive_packing_into_other_rows():
    text = _text(1, 40_000)
    one, other = (
        {*hash_rows([text[at : at + size] for at in range(0, len(text), size)]).windows}
        for size in (1000, 777)
    )
    assert 50 < len(one) < 110 and len(one & other) > 0.85 * len(one)
    assert not one & {*hash_rows([_text(2, 40_000)]).windows}
