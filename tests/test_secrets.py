"""A command's secrets are in nothing that feedcheck shows or stores."""

import json
import shlex
import shutil
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from feedcheck.core.redaction import Secrets, hidden_in, restored

SECRET = "s3cr3t-Va1ue_XYZ"


@pytest.mark.parametrize(
    "line",
    [
        "--hf-token X",
        "--hf_token=X",
        "--hfToken X",
        "-apikey X",
        "--API-KEY X",
        "--api-keys X",
        "--key X",
        "--db.password X",
        "--client-secret X",
        "--use_auth_token X",
        "--input-api-key X",
        "env AWS_SECRET_ACCESS_KEY=X PGPASSWORD=X python",
        "GITHUB_TOKEN_2=X",
        "+output.wandb_key=X",
        "--env=HF_TOKEN=X",
        "--export ALL,HF_TOKEN=X",
        "--db postgres://me:X@host:5432/data",
        "--db=redis://:X@host",
        "https://X@host/repo.git",
        "'https://host/data?split=train&access_token=X&page=2'",
        "sh -c 'HF_TOKEN=X python train.py --lr 1'",
        "sh -c 'python train.py --password \"X\" {folder}'",
        """--config '{"lr": 1, "api_key": "X"}'""",
        "--header 'Authorization: Bearer X'",
        "--token X --again X",
    ],
)
def test_a_secret_is_hidden_in_words_and_in_text_and_nothing_else_is(line):
    line = line.replace("X", SECRET)
    options = {"command": shlex.split(line)}
    for given_options in (options, {"on_restart": line}):
        secrets = Secrets(given_options)
        assert list(secrets.by_name.values()) == [SECRET]
        assert SECRET not in json.dumps(secrets.options)
        assert restored(secrets.options, secrets.by_name) == given_options
        assert Secrets(secrets.options).options == secrets.options


@pytest.mark.parametrize(
    "line",
    [
        "--max-tokens 512 --tokenizer gpt2 --tokens 10B --max_new_tokens=64 --api-max-tokens 9",
        "--eos-token '</s>' --pad_token_id 0 --text-key content --key-dim 64 --keyword cats",
        "--token-file token.txt TOKENIZERS_PARALLELISM=false --use-auth-token --lr 0.1",
        "--use-auth-token {folder} --hf-token true --monkey patch --passes 3",
        "http://host:8080/a@b ssh://git@host/repo sh -c 'train --token $HF_TOKEN'",
    ],
)
def test_ordinary_words_stay(line):
    options = {"command": shlex.split(line), "on_restart": line}
    assert Secrets(options).options == options


@given(st.lists(st.text("ab1 '\"\\/@:=%é\n", min_size=1), min_size=1, max_size=3))
def test_any_passwords_are_put_back_as_they_were(values):
    options = {"command": [word for each in values for word in ("--password", f"p{each}")]}
    secrets = Secrets(options)
    assert all(hidden_in({"word": word}) for word in secrets.options["command"][1::2])
    assert restored(secrets.options, secrets.by_name) == options


def test_a_secret_is_hidden_where_it_is_escaped_or_cut():
    value = "pa'ss/w\"ord 0123456789"
    hide = Secrets({"command": ["--password", value]}).hide
    quoted = "pa%27ss%2Fw%22ord%200123456789"
    for text in (value, repr(value), json.dumps(value), shlex.quote(value), quoted):
        assert hide(text).strip("'\"") == "<hidden:password>"
    assert hide(f"no {value[:9]} ...") == "no <hidden:password> ..."
    assert hide(f"{value[-7:]} was refused") == "<hidden:password> was refused"


def test_a_short_secret_is_hidden_only_where_it_stands_alone():
    hide = Secrets({"command": ["--password", "pass"]}).hide
    assert hide("it passed with 'pass'") == "it passed with '<hidden:password>'"


JOB = """
import os, pathlib, sys
import feedcheck

print(sys.argv, os.environ["WANDB_API_KEY"])
assert sys.argv[3] == os.environ["EXPECTED"], f"{sys.argv[3]} is refused"
path = pathlib.Path(sys.argv[1], "step")
if path.exists():
    raise PermissionError(f"cannot resume with {sys.argv[3]}")
for step in range(4):
    feedcheck.log([step], step)
    path.with_name("partial").write_text(str(step))
    os.replace(path.with_name("partial"), path)
"""
COMMAND = [sys.executable, "train.py", "{folder}", "--hf-token", SECRET, "--max-tokens", "512"]


@pytest.fixture
def run(project):
    """Runs feedcheck, and checks all that it printed and wrote."""
    project.write("train.py", JOB)
    project.environment |= {"EXPECTED": SECRET, "WANDB_API_KEY": "from-the-environment"}
    forms = [f"--{form}=out/{form}" for form in ("json", "junit", "markdown", "html")]

    def run(command, *words):
        done = project.python("-m", "feedcheck", command, "-v", *forms, *words)
        files = [*project.folder.glob("out/*"), *project.cases]
        output = done.stdout + done.stderr
        for text in (output, *(file.read_text() for file in files)):
            assert "s3cr3t" not in text and "from-the-environment" not in text
        return done.returncode, output

    return run


def test_a_failure_holds_no_secret_and_its_replay_is_given_them(project, run):
    certify = ["certify", "job", "--profile", "quick", "--law", "job.restart", "--"]
    code, output = run(*certify, *COMMAND)
    assert code == 1 and "cannot resume with <hidden:hf-token>" in output
    assert "--max-tokens 512" in output
    (case,) = project.cases

    code, output = run("replay", case)
    assert code == 2 and "does not hold the secret hf-token" in output
    code, output = run("replay", case, "--", *COMMAND)
    assert code == 1 and "hf-token is taken from the command line" in output
    entry = f"[[tool.feedcheck.subjects]]\ncontract = 'job'\ncommand = {COMMAND}"
    project.write("pyproject.toml", entry)
    code, output = run("replay", case)
    assert code == 1 and "hf-token is taken from the config" in output

    code, output = run(*certify, *COMMAND[:4], "another-s3cr3t")
    assert code == 2 and "<hidden:hf-token> is refused" in output


def test_wrong_usage_does_not_repeat_a_secret(run):
    assert run("certify", "job", *COMMAND)[0] == 2
    assert run("certify", "job", "--set", f"ranks=--token {SECRET}", "--", "true")[0] == 2


def test_what_an_earlier_release_stored_loses_its_secret(project):
    samples = Path(__file__).with_name("released")
    merged = project.run("report", samples / "job-report.json")
    assert merged.code == 1 and "not-a-real-token" not in merged.output + str(merged.report)

    shutil.copy(samples / "project/jobs.py", project.folder)
    stored = json.loads((samples / "cases/job.once-ad423821.json").read_text())
    stored["options"]["command"][0] = sys.executable
    case = project.write(".feedcheck/cases/job.once-ad423821.json", json.dumps(stored))
    flags = ["--law", "job.once", "--", *stored["options"]["command"]]
    done = project.python("-m", "feedcheck", "certify", "job", *flags)
    assert done.returncode == 1 and "held a secret" in done.stdout
    assert case.exists() and all("not-a-real" not in each.read_text() for each in project.cases)
