"""The tutorial for `job`, followed from top to bottom: its edits apply, and its output is real."""

import re
import shlex
import sys
from pathlib import Path

import pytest

PAGE = (Path(__file__).resolve().parents[1] / "docs/job-tutorial.md").read_text()
WALKTHROUGH, *TRAINERS = PAGE.split("\n### ")
NEEDS = {
    "Lightning": ["torchdata", "pytorch_lightning"],
    "Hugging Face Trainer": ["accelerate", "transformers"],
    "accelerate": ["accelerate"],
    "Keras": ["keras"],
}


def apply(diff, project):
    """Apply a diff that starts with its file's name, and has a line of dots between its parts."""
    name, _, changes = diff.removeprefix("--- ").partition("\n")
    code = (project.folder / name).read_text()
    for part in changes.split("...\n"):
        lines = part.splitlines(keepends=True)
        old, new = ("".join(line[1:] for line in lines if line[0] != sign) for sign in "+-")
        assert code.count(old) == 1, old
        code = code.replace(old, new)
    project.write(name, code)


def follow(text, project, *, runs_commands=True):
    output = ""
    for language, block in re.findall(r"```(\w+)\n(.*?)```", text, re.DOTALL):
        if language == "python":
            project.write(*block.removeprefix("# ").split("\n", 1))
        elif language == "diff":
            apply(block, project)
        elif language == "console" and runs_commands:
            command, code = block.split("# exit ")
            words = shlex.split(command.replace("-- python", f"-- {shlex.quote(sys.executable)}"))
            done = project.python("-m", *words)
            output = " ".join(done.stdout.replace(shlex.quote(sys.executable), "python").split())
            assert done.returncode == int(code), done.stdout + done.stderr
        elif runs_commands:
            # The page shortens the output with dots. The size of a file depends on its path.
            for quoted in re.split(r"\.\.\.$|[\d,]+ bytes", block, flags=re.MULTILINE):
                assert " ".join(quoted.split()) in output, done.stdout
    return output


def test_the_edits_apply_to_the_script(project):
    follow(WALKTHROUGH, project, runs_commands=False)
    code = (project.folder / "train.py").read_text()
    assert "os.replace" in code
    compile(code, "train.py", "exec")


@pytest.mark.slow
@pytest.mark.needs("torch")
def test_the_script_goes_from_red_to_green_with_the_output_that_is_shown(project):
    follow(WALKTHROUGH, project)


@pytest.mark.slow
@pytest.mark.parametrize(
    "section",
    [
        pytest.param(section, id=name, marks=pytest.mark.needs("torch", *NEEDS[name]))
        for section in TRAINERS
        for name in section.splitlines()[:1]
    ],
)
def test_a_trainer_with_its_fixes_conforms(project, section):
    project.environment |= {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}
    output = follow(section, project)
    # job.state and the two opt-in laws are skipped. So is job.reshuffle, where rows have no index.
    assert ("9 passed, 4 skipped" if "Keras" in section else "10 passed, 3 skipped") in output
