"""What real scripts do besides training: helper processes, other files, launchers, long runs."""

import json
import sys
import uuid
import venv

import psutil
import pytest

import feedcheck
from feedcheck.reports import terminal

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
def habit(project, monkeypatch):
    """Give a function that judges the required cases of a command, by default the script above."""
    project.write("habits.py", HABITS)
    monkeypatch.chdir(project.folder)

    def habit(*words, before=(sys.executable, "habits.py"), law=None, jobs=1, **options):
        asked = {"laws": [f"job.{law}"] if law else [], "options": options, "jobs": jobs}
        command = [*before, "{folder}", *words]
        return feedcheck.certify("job", command, profile="required", keep_cases=False, **asked)

    return habit


def passed(report):
    assert report.exit_code == 0, terminal.render(report)
    return {each.law.removeprefix("job.") for each in report.results if each.status == "pass"}


def test_a_script_that_needs_other_words_to_resume(habit):
    report = habit("words", law="progress")
    output = terminal.render(report)
    assert report.exit_code == 1 and "--set 'on_restart=" in output and "rank0-5.json" in output
    flag = "--resume {checkpoint}"
    assert "torn" in passed(habit("words", on_restart=flag))
    (result,) = habit("words", law="progress", on_restart=flag, checkpoints="partial*").results
    assert (result.status, result.violation.cause) == ("fail", "wrong-resume-flag")


def test_a_file_outside_the_folder_is_never_damaged(project, habit):
    history = project.write("history.json", '["mine"]')
    assert "torn" in passed(habit("history", jobs=4))
    assert json.loads(history.read_text())[:2] == ["mine", 0]


def test_a_long_tmpdir_and_an_interpreter_that_lacks_feedcheck(project, habit, tmp_path):
    (long := tmp_path / ("long" * 25)).mkdir()
    project.environment["TMPDIR"] = str(long)
    venv.create(tmp_path / "bare")
    command = [tmp_path / "bare/bin/python", "habits.py", "{folder}", "correct"]
    flags = ["--law", "job.once", "--profile", "quick", "--json", tmp_path / "report.json"]
    run = project.run("certify", "job", *flags, "--", *command)
    assert run.code == 0, run
    assert not [*long.iterdir()]


def test_a_process_with_a_clean_environment_does_not_outlive_the_run(habit):
    token = uuid.uuid4().hex
    assert passed(habit("sidecar", token, law="once"))
    assert not [p for p in psutil.process_iter(["cmdline"]) if token in (p.info["cmdline"] or ())]


def test_sigterm_reaches_the_whole_process_group(project, habit):
    assert passed(habit("worker", law="preempt"))
    assert {*(project.folder / "ends").read_text().split()} == {"-15"}


def test_a_job_that_would_train_for_hours_is_stopped_and_judged(habit):
    report = habit("long", law="once")
    assert passed(report) and "after 150 steps and 3 saves" in report.results[0].notes[0]
    (result,) = habit("long", "skips a batch", law="once").results
    assert result.violation.summary == "lost 1 record"


def test_ranks_are_started_once_whoever_starts_them(project, habit):
    assert passed(habit("correct", law="torn", ranks=2))
    asked = {"law": "once", "ranks": 2}
    assert habit("forgets", "--strategy", "deepspeed", **asked).exit_code == 1
    slurm = "env -u RANK -u WORLD_SIZE SLURM_NTASKS=2 SLURM_PROCID=$n"
    each = f'{slurm} "{sys.executable}" habits.py "$@" &'
    project.write("both.sh", f"for n in 0 1; do {each} done; wait")
    assert habit("forgets", before=["sh", "both.sh"], **asked).exit_code == 1
    # If this script is started for each rank, the late copy finds the work done and does not clash.
    project.write("late.sh", '[ "$RANK" = 1 ] && sleep 1; exec sh both.sh "$@"')
    assert habit("forgets", before=["sh", "late.sh"], **asked).exit_code == 1
    project.write("srun", f'#!/bin/sh\nexec "{sys.executable}" habits.py "$@"').chmod(0o755)
    (result,) = habit("forgets", before=["./srun"], **asked).results
    assert result.status == "error"
    assert "trained on 1 rank, but option ranks is 2" in result.reason


@pytest.mark.slow
@pytest.mark.needs("grain", "jax", "orbax.checkpoint")
def test_the_example_on_grain_and_orbax_conforms(habit, checkout):
    script = checkout / "examples/grain_orbax_job.py"
    report = habit(before=[sys.executable, script], result="final.npy")
    assert {"once", "weights", "state", "torn"} <= passed(report)
