"""What is particular to `partition`: pictures, ids, and ranks that are real processes."""

import json
import subprocess
import sys

import psutil
import pytest

import feedcheck
from feedcheck.fixtures.correct import partition as correct
from feedcheck.fixtures.mutants import partition as mutants
from feedcheck.reports.terminal import explanation


def certify(subject, law, **options):
    asked = {"laws": [f"partition.{law}"], "options": options, "profile": "quick"}
    return feedcheck.certify("partition", subject, keep_cases=False, **asked).results[0]


def test_a_failure_shows_which_rank_got_which_record():
    def overlaps(records, rank, world_size):
        return (
            records[max(rank - 1, 0) :: world_size]
            if len(records) > 2
            else records[rank::world_size]
        )

    lines = explanation(certify(overlaps, "cover"))
    start = lines.index("  Expected: Every record reaches some rank.") + 1
    assert lines[start : start + 4] == [
        "  Case: records=[1, 2, 3]  world_size=2",
        "  rank 0   1 3",
        "  rank 1   1 3",
        "  no rank  2",
    ]
    assert {
        cell.mark for row in certify(overlaps, "disjoint").violation.rows for cell in row.cells
    } == {"repeated"}


@pytest.mark.parametrize(
    ("subject", "options", "words"),
    [
        (lambda records, rank, world_size: map(str, records), {}, "--set id_field=PATH"),
        (correct.one_shot_blocks, {}, "integers in several fields (label, meta.id)"),
        (correct.one_shot_blocks, {"id_field": "meta.idd"}, "Did you mean 'meta.id'?"),
    ],
)
def test_elements_without_a_clear_id_are_an_error_that_names_the_option(subject, options, words):
    result = certify(subject, "disjoint", **options)
    assert (result.status, words in result.reason) == ("error", True), result.reason


@pytest.mark.needs("torch")
def test_the_padding_of_distributed_sampler_must_be_declared():
    from torch.utils.data import DistributedSampler

    def make(records, rank, world_size):
        return [records[index] for index in DistributedSampler(records, world_size, rank)]

    assert certify(make, "disjoint", remainder="pad").status == "pass"
    assert "--set remainder=pad" in certify(make, "disjoint").violation.details[0]


@pytest.mark.needs("torch")
def test_a_label_beside_the_record_is_not_taken_for_one():
    from torch.utils.data import DataLoader

    def make(records, rank, world_size):
        return DataLoader([(record, 1) for record in records[rank::world_size]], batch_size=2)

    assert "several fields (0, 1)" in certify(make, "disjoint").reason
    assert certify(make, "disjoint", id_field="0").status == "pass"


def test_an_endless_stream_is_an_error():
    assert certify(lambda records, rank, world_size: iter(lambda: 1, 0), "cover").status == "error"


def test_a_runtime_that_cannot_start_is_an_error():
    result = certify(mutants.ignores_its_rank, "disjoint", runtime="tensorflow")
    assert (result.status, "network namespace" in result.reason) == ("error", True)


RANKS = """
import os, signal, time
import psutil

def note_what_is_running():
    with open("running", "a") as file:
        for each in psutil.Process().net_connections():
            if each.status == "LISTEN":
                file.write(f"{os.getpid()} {each.laddr.ip} {each.laddr.port}\\n")

def correct(records):
    import torch.distributed as dist
    dist.barrier()
    return records[dist.get_rank() :: dist.get_world_size()]

def ignores_its_rank(records):
    return records

def killed(records):
    note_what_is_running()
    if os.environ["RANK"] == "1":
        time.sleep(1)
        os.kill(os.getpid(), signal.SIGKILL)
    time.sleep(999)
    yield

def hangs(records):
    if os.environ["RANK"] == "1":
        time.sleep(999)
    yield from records[::2]
"""


def command(*subjects, runtime="torch"):
    named = [f"ranks.py:{each}" for each in subjects]
    flags = ["--law", "partition.disjoint", "--profile", "quick", "--json", "report.json"]
    return [
        "-m",
        "feedcheck",
        "certify",
        "partition",
        *named,
        "--set",
        f"runtime={runtime}",
        *flags,
    ]


def run_in(folder, *arguments):
    (folder / "ranks.py").write_text(RANKS)
    done = subprocess.run([*arguments], cwd=folder, capture_output=True, text=True, timeout=600)
    assert (folder / "report.json").exists(), done.stdout + done.stderr
    return done, json.loads((folder / "report.json").read_text())["results"]


@pytest.mark.parametrize(
    "runtime", [pytest.param(name, marks=pytest.mark.needs(name)) for name in ("torch", "jax")]
)
def test_ranks_listen_on_loopback_and_a_killed_one_leaves_nothing_behind(tmp_path, runtime):
    _, (result,) = run_in(tmp_path, sys.executable, *command("killed", runtime=runtime))
    assert result["violation"]["summary"] == "rank 1: killed by SIGKILL in next()"
    listeners = [line.split() for line in (tmp_path / "running").read_text().splitlines()]
    assert {address.removeprefix("::ffff:") for _, address, _ in listeners} == {"127.0.0.1"}
    for process in psutil.process_iter(["status"]):
        assert (
            str(process.pid) not in {pid for pid, _, _ in listeners}
            or process.info["status"] == "zombie"
        )


@pytest.mark.needs("torch")
@pytest.mark.slow
def test_under_torchrun_rank_0_gives_the_one_report(tmp_path, own_network):
    launch = (
        "from feedcheck.core.child_main import raise_loopback; raise_loopback();"
        "import os; os.environ['GLOO_SOCKET_IFNAME'] = 'lo';"
        "from torch.distributed.run import main; main()"
    )
    flags = ["--nproc-per-node", "2", "--master-addr", "127.0.0.1", "--master-port", "29500"]
    arguments = [*command("correct", "hangs", "ignores_its_rank"), "--timeout", "5"]
    done, (passed, hung, failed) = run_in(
        tmp_path, *own_network, sys.executable, "-c", launch, *flags, *arguments
    )
    assert done.returncode == 1
    assert done.stdout.count("Does not conform: 2 failed, 1 passed") == 1
    assert "ran on the 2 ranks that torchrun started" in passed["notes"]
    assert hung["violation"]["summary"] == "rank 1: no answer for 5 s in next()"
    assert hung["violation"]["stack"][-1].endswith("in hangs")
    assert failed["violation"]["kind"] == "repeated"


def loses_a_last_shard_of_one(records, rank, world_size):
    is_lone = len(records) > 500 and len(records) % 250 == 1
    return records[: len(records) - is_lone][rank::world_size]


def takes_every_node_for_full(records, rank, world_size):
    nodes, per_node = -(-world_size // 8), min(world_size, 8)
    return records[rank // per_node :: nodes][rank % per_node :: per_node]


@pytest.mark.parametrize("subject", [loses_a_last_shard_of_one, takes_every_node_for_full])
def test_a_quick_subject_gets_sizes_beside_round_numbers_and_many_ranks(subject):
    report = feedcheck.certify("partition", subject, laws=["partition.cover"], keep_cases=False)
    assert report.results[0].status == "fail"
