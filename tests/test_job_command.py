"""Jobs as users bring them: commands, unusual functions, several ranks, and broken ones."""

import subprocess
import sys
import uuid

import psutil
import pytest

import feedcheck
from feedcheck.core import CannotJudge
from feedcheck.reports import terminal

SCRIPT = """
import json, os, pathlib, random, subprocess, sys, time
import feedcheck

def train(folder, fault=""):
    path = pathlib.Path(folder, "state")
    saved = json.loads(path.read_text()) if path.exists() else [0, 0]
    for step, position in enumerate(range(0 if fault == "repeats" else saved[1], 4), saved[0]):
        if fault == "hangs" and step == 1:
            subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)", sys.argv[-1]],
                             start_new_session=True)
            print("waiting for a lock")
            time.sleep(600)
        if fault != "mute":
            record = 0 if fault == "alike" else position
            feedcheck.log([record], -step if fault == "falls" else step)
        if fault == "raises":
            raise KeyError("no such column")
        if fault == "only logs":
            print(step, file=open(path.with_name("log"), "a"), flush=True)
        elif fault != "no folder":
            path.with_name("partial").write_text(json.dumps([step + 1, position + 1]))
            path.with_name("partial").replace(path)
    print("done")

if __name__ == "__main__":
    train(*sys.argv[1:3])
"""
COMMAND = [sys.executable, "train.py", "{folder}"]


@pytest.fixture
def certify(project):
    project.write("train.py", SCRIPT)

    def certify(*words, flags=()):
        report = project.folder.parent / "report.json"
        flags = ["--profile", "quick", "--json", report, *flags]
        return project.run("certify", "job", *flags, "--", *COMMAND, *words)

    return certify


@pytest.fixture
def judged(project, monkeypatch):
    """Give a function that judges the script's required cases, without starting the command."""
    project.write("train.py", SCRIPT)
    monkeypatch.chdir(project.folder)

    def judged(*words, **asked):
        report = feedcheck.certify("job", [*COMMAND, *words], profile="required", jobs=1, **asked)
        return report, terminal.render(report)

    return judged


def test_a_command_fails_with_its_timeline_and_is_replayed(project, certify):
    run = certify("repeats")
    assert (run.code, run.statuses["once"], run.statuses["order"]) == (1, "fail", "skipped")
    timeline = """
  step           0 1 2 3 4
  uninterrupted  0 1 2 3 (end)
  first run      0 1 | killed
  checkpoint       | state
  restarted        0 1 2 3 (end)
"""
    assert timeline in run.output and "Usual fix: " in run.output
    (case,) = project.cases
    assert project.run("replay", case).code == 1
    fixed = certify()
    assert (fixed.code, fixed.statuses["once"]) == (0, "pass")


def test_a_command_in_the_config_and_in_python(project, judged):
    config = f"""
        [[tool.feedcheck.subjects]]
        contract = "job"
        command = {[*COMMAND, "repeats"]}
        laws = ["job.once"]
        known = [{{ law = "job.once", kind = "repeated", reason = "soon" }}]
    """
    project.write("pyproject.toml", config)
    assert project.run("certify", "--profile", "quick").statuses == {"once": "known"}
    assert judged(laws=["job.once"])[0].passed
    test = f"""
        import feedcheck, train

        @feedcheck.parametrize_with_laws("job", {COMMAND}, laws=["job.once"], profile="quick")
        def test_command(law):
            law.check()

        @feedcheck.parametrize_with_laws("job", train.train, laws=["job.once"], profile="quick")
        def test_function(law):
            law.check()

        @feedcheck.parametrize_with_laws(
            "job", lambda folder: train.train(folder, "repeats"), laws=["job.once"]
        )
        def test_closure(law):
            law.check()
    """
    project.write("test_train.py", test)
    output = project.python("-m", "pytest", "-q").stdout
    assert "1 failed, 2 passed" in output and "repeated 1 record" in output


@pytest.mark.parametrize(
    ("fault", "cause", "printed"),
    [
        ("mute", "call feedcheck.log(ids, step) in the training step", "| done"),
        (
            "raises",
            "raised KeyError before feedcheck had killed it",
            "| KeyError: 'no such column'",
        ),
        ("falls", "the logged step went back from 0 to -1", ""),
        ("no folder", "wrote nothing to the folder", "| done"),
        ("alike", "all on the same records", ""),
    ],
)
def test_a_job_that_cannot_be_followed_is_an_error(judged, fault, cause, printed):
    report, output = judged(fault)
    assert report.exit_code == 2 and "pass" not in {each.status for each in report.results}
    assert cause in output and printed in output and "troubleshooting.md#" in output


def test_a_job_that_never_saves_is_an_error(judged):
    report, output = judged("only logs")
    (once,) = (each for each in report.results if each.law == "job.once")
    assert (report.exit_code, once.status) == (2, "error") and "never saves" in output


def test_a_silent_job_is_timed_out_and_leaves_no_process(judged):
    token = uuid.uuid4().hex
    report, output = judged("hangs", token, timeout=2, laws=["job.restart"])
    assert report.exit_code == 2 and "no batch and no save" in output
    assert "| waiting for a lock" in output
    assert "rank 0 is stuck at:" in output and 'train.py", line 13 in train' in output
    assert not [p for p in psutil.process_iter(["cmdline"]) if token in (p.info["cmdline"] or ())]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["job", "--"], "the command is empty"),
        (["job", "loaders.py:Loader", "--", "true"], "but not both"),
        (["job", "--", "python train.py"], "a word of its own"),
        (["job", "loaders.py:Loader"], "needs a parameter named `folder`"),
    ],
)
def test_wrong_usage(project, words, message):
    done = project.python("-m", "feedcheck", "certify", *words)
    assert done.returncode == 2 and message in done.stdout + done.stderr


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"result": "/tmp/model"}, "a glob within the job's folder"),
        ({"on_restart": "it's"}, "cannot be split into words"),
        ({"also": ["rescale"]}, "--set ranks=2"),
    ],
)
def test_a_wrong_option_is_refused_before_the_job_runs(judged, options, message):
    with pytest.raises(CannotJudge, match=message):
        judged(options=options)


def test_a_seed_that_is_set_at_import_holds_in_each_fork(project, judge):
    code = """
        import random
        from feedcheck.fixtures.correct.job import PlainJob
        random.seed(3)

        class Job(PlainJob):
            def fit(self):
                self.records = random.sample(self.records, len(self.records))
                super().fit()
    """
    subject = f"{project.write('job.py', code)}:Job"
    (result,) = judge("job", subject, laws=["job.order"], profile="required").values()
    assert (result.status, result.notes) == ("pass", [])


RANKS = """
import os, sys, pathlib
import torch.distributed as dist
import feedcheck

def train(folder, fault=False):
    dist.init_process_group("gloo", *([f"file://{sys.argv[3]}"] if len(sys.argv) > 3 else []),
                            rank=int(os.environ["RANK"]), world_size=2)
    rank, path = dist.get_rank(), pathlib.Path(folder, "step")
    first = int(path.read_text()) if path.exists() else 0
    for step in range(first, 6):
        position = step - first if fault and first < 3 and step < 3 else step % 3
        feedcheck.log([2 * position + rank], step, epoch=step // 3)
        if step == int(os.environ.get("DIES_IN", -1)):
            dist.barrier()
            os.kill(os.getpid(), 9)
        dist.barrier()
        if rank == 0:
            path.with_name("partial").write_text(str(step + 1))
            path.with_name("partial").replace(path)
        dist.barrier()

def faulty(folder):
    train(folder, True)

if __name__ == "__main__":
    train(sys.argv[1], sys.argv[2] == "faulty")
"""


@pytest.mark.slow
@pytest.mark.needs("torch")
@pytest.mark.parametrize(("name", "code"), [("train", 0), ("faulty", 1)])
def test_two_ranks_are_killed_and_audit_agrees(project, tmp_path, name, code):
    project.write("ranks.py", RANKS)
    flags = ["--set", "ranks=2", "--law", "job.once", "--profile", "quick"]
    assert project.run("certify", "job", f"ranks.py:{name}", *flags).code == code
    for attempt, dies_in in enumerate(["1", "-1"]):
        variables = {"FEEDCHECK_LOG": "log", "DIES_IN": dies_in, "GLOO_SOCKET_IFNAME": "lo"}
        ranks = [
            subprocess.Popen(
                [sys.executable, "ranks.py", tmp_path, name, tmp_path / f"store-{attempt}"],
                cwd=project.folder,
                env=project.environment | variables | {"RANK": rank, "WORLD_SIZE": "2"},
            )
            for rank in "01"
        ]
        assert [each.wait(300) != 0 for each in ranks] == [attempt == 0] * 2
    assert project.run("audit", "log").code == code


@pytest.mark.slow
@pytest.mark.needs("torch")
@pytest.mark.parametrize(
    "launcher",
    [
        "torch.distributed.run --nproc-per-node 2 --master-addr 127.0.0.1",
        pytest.param(
            "accelerate.commands.launch --multi_gpu --num_processes 2 --main_process_ip 127.0.0.1",
            marks=pytest.mark.needs("accelerate"),
        ),
    ],
)
def test_an_unedited_script_is_watched_through_its_launcher(project, own_network, launcher):
    script = """
        import pathlib, sys
        import torch.distributed as dist
        from feedcheck.fixtures.mutants.job_torch import ForgetsTheOptimizer

        dist.init_process_group("gloo")
        ForgetsTheOptimizer(pathlib.Path(sys.argv[1]), dist.get_rank(), 2)
    """
    project.write("train.py", script)
    main = "import feedcheck.core.child_main as m, feedcheck.cli as c; m.raise_loopback(); c.main()"
    words = ["certify", "job", "--law", "job.epochs", "--law", "job.weights", "--", sys.executable]
    done = subprocess.run(
        [*own_network, sys.executable, "-c", main, *words, "-m", *launcher.split(), *COMMAND[1:]],
        cwd=project.folder,
        env=project.environment | {"GLOO_SOCKET_IFNAME": "lo"},
        capture_output=True,
        text=True,
    )
    assert "optimizer's state was not restored" in done.stdout, done
    assert "update of rank 0" in done.stdout and "1 failed, 1 passed" in done.stdout
