"""What real scripts do beside training: helpers, files of their own, launchers, long runs."""

import json
import sys
import uuid
import venv

import psutil
import pytest

HABITS = """
import json, os, pathlib, signal, subprocess, sys, time
import feedcheck

folder, habit, *more = sys.argv[1:]
rank = int(os.environ.get("RANK", os.environ.get("SLURM_PROCID", 0)))
size = int(os.environ.get("WORLD_SIZE", os.environ.get("SLURM_NTASKS", 1)))
saved = [*pathlib.Path(folder).glob(f"rank{rank}-*.json")]
if habit == "words":
    saved = more[1:] if more[:1] == ["--resume"] else []
first = max((json.loads(pathlib.Path(each).read_text()) for each in saved), default=0)
if habit == "sidecar":
    subprocess.Popen([sys.executable, "-S", "-c", "import time; time.sleep(600)", *more],
                     start_new_session=True, env={})
if habit == "worker":
    worker = subprocess.Popen(["sleep", "600"])
    ends = open("ends", "a", 1)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(print(worker.wait(5), file=ends)))
for step in range(first, 10**9 if habit == "long" else 6):
    position = step - first if habit == "forgets" and rank else step
    if habit == "long" and more and first:
        position += 1
    feedcheck.log([position * size + rank], step)
    if habit != "long" or step % 50 == 49:
        pathlib.Path(folder, f"partial{rank}").write_text(json.dumps(step + 1))
        os.replace(f"{folder}/partial{rank}", f"{folder}/rank{rank}-{step + 1}.json")
    if habit == "history":
        history = json.loads(pathlib.Path("history.json").read_text())
        pathlib.Path("history.json").write_text(json.dumps([*history, step]))
"""


@pytest.fixture
def habit(project):
    project.write("habits.py", HABITS)

    def habit(*words, flags=(), before=(sys.executable, "habits.py")):
        flags = ["--profile", "quick", "--json", project.folder.parent / "report.json", *flags]
        return project.run("certify", "job", *flags, "--", *before, "{folder}", *words)

    return habit


def test_a_script_that_needs_other_words_to_resume(habit):
    run = habit("words", flags=["--law", "job.progress"])
    assert run.code == 1 and "--set on_restart=" in run.output and "rank0-5.json" in run.output
    run = habit("words", flags=["--set", "on_restart=--resume {checkpoint}"])
    assert (run.code, run.statuses["torn"]) == (0, "pass"), run
    flags = ["--set", "on_restart=--resume {checkpoint}", "--set", "checkpoints=partial*"]
    assert habit("words", flags=[*flags, "--law", "job.progress"]).code == 1


def test_a_file_outside_the_folder_is_never_damaged(project, habit):
    history = project.write("history.json", '["mine"]')
    run = habit("history", flags=["--jobs", 4])
    assert (run.code, run.statuses["torn"]) == (0, "pass"), run
    assert json.loads(history.read_text())[:2] == ["mine", 0]


def test_a_long_tmpdir_and_an_interpreter_that_lacks_feedcheck(project, habit, tmp_path):
    (long := tmp_path / ("long" * 25)).mkdir()
    project.environment["TMPDIR"] = str(long)
    venv.create(tmp_path / "bare")
    run = habit(
        "correct", flags=["--law", "job.once"], before=[tmp_path / "bare/bin/python", "habits.py"]
    )
    assert run.code == 0, run
    assert not [*long.iterdir()]


def test_a_process_with_a_clean_environment_does_not_outlive_the_run(habit):
    token = uuid.uuid4().hex
    assert habit("sidecar", token, flags=["--law", "job.once"]).code == 0
    assert not [p for p in psutil.process_iter(["cmdline"]) if token in (p.info["cmdline"] or ())]


def test_sigterm_reaches_the_whole_process_group(project, habit):
    assert habit("worker", flags=["--law", "job.preempt"]).code == 0
    assert {*(project.folder / "ends").read_text().split()} == {"-15"}


def test_a_job_that_would_train_for_hours_is_stopped_and_judged(habit):
    run = habit("long", flags=["--law", "job.once"])
    assert run.code == 0 and "followed for 150 steps and 3 saves" in run.output
    run = habit("long", "skips a batch", flags=["--law", "job.once"])
    assert run.result["violation"]["summary"] == "lost 1 record"


def test_ranks_are_started_once_whoever_starts_them(project, habit):
    assert habit("correct", flags=["--set", "ranks=2", "--law", "job.torn"]).code == 0
    flags = ["--set", "ranks=2", "--law", "job.once"]
    assert habit("forgets", "--strategy", "deepspeed", flags=flags).code == 1
    slurm = "env -u RANK -u WORLD_SIZE SLURM_NTASKS=2 SLURM_PROCID=$n"
    each = f'{slurm} "{sys.executable}" habits.py "$@" &'
    project.write("both.sh", f"for n in 0 1; do {each} done; wait")
    assert habit("forgets", flags=flags, before=["sh", "both.sh"]).code == 1
    # Started once for each rank, one copy of this finds the work done, and so never clashes.
    project.write("late.sh", '[ "$RANK" = 1 ] && sleep 1; exec sh both.sh "$@"')
    assert habit("forgets", flags=flags, before=["sh", "late.sh"]).code == 1
    project.write("srun", f'#!/bin/sh\nexec "{sys.executable}" habits.py "$@"').chmod(0o755)
    run = habit("forgets", flags=flags, before=["./srun"])
    assert run.code == 2 and "trained on 1 rank, and option ranks is 2" in run.output


UNSEEN = """
import pathlib, sys, torch
model = torch.nn.Linear(1, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=float(sys.argv[2]))
for step in range(4):
    rows = torch.full((1, 1), float(step))
    (model(rows) if sys.argv[3] == "module" else rows @ model.weight + model.bias).sum().backward()
    optimizer.step()
    pathlib.Path(sys.argv[1], "step").write_text(str(step))
"""


@pytest.mark.needs("torch")
@pytest.mark.parametrize(
    ("words", "cause"), [(["0", "module"], "cannot be told apart"), (["1", "raw"], "saw no data")]
)
def test_a_torch_script_in_which_too_little_is_seen_is_an_error(project, habit, words, cause):
    project.write("unseen.py", UNSEEN)
    run = habit(*words, flags=["--jobs", 1], before=[sys.executable, "unseen.py"])
    assert run.code == 2 and cause in run.output and "feedcheck.log(ids, step)" in run.output


@pytest.mark.slow
@pytest.mark.needs("grain", "jax", "orbax.checkpoint")
def test_the_example_on_grain_and_orbax_conforms(habit, checkout):
    script = checkout / "examples/grain_orbax_job.py"
    run = habit(flags=["--set", "result=final.npy"], before=[sys.executable, script])
    assert run.code == 0, run
    assert {run.statuses[law] for law in ("once", "weights", "state", "torn")} == {"pass"}
