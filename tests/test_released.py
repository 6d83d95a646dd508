"""What users wrote and stored with earlier releases. The files in released/ never change."""

import json
import os
import shutil
import sys
from pathlib import Path

import jsonschema
import msgspec
import pytest

from feedcheck.reports import html, terminal
from feedcheck.runner.results import Report

SAMPLES = Path(__file__).with_name("released")


@pytest.fixture
def old(project):
    shutil.copytree(SAMPLES / "project", project.folder, dirs_exist_ok=True)
    # The saved commands begin with `python`.
    project.environment["PATH"] = os.pathsep.join([os.path.dirname(sys.executable), os.defpath])
    return project


@pytest.mark.parametrize("file", sorted(SAMPLES.glob("cases/*.json")), ids=lambda file: file.stem)
def test_a_saved_case_still_shows_its_fault(old, file):
    copy = old.write(f".feedcheck/cases/{file.name}", file.read_text())
    run = old.run("replay", copy)
    assert run.code == 1, run
    assert run.result["violation"]["kind"] == json.loads(file.read_text())["kind"]


def test_a_config_still_passes_with_its_known_failures(old):
    run = old.run("certify")
    known = [each["law"] for each in run.report["results"] if each["status"] == "known"]
    assert (run.code, known) == (0, ["resume.reload", "resume.epochs"]), run


def test_a_config_of_jobs_still_finds_each_fault(old):
    old.write("pyproject.toml", (SAMPLES / "job-config.toml").read_text())
    run = old.run("certify")
    assert [each["status"] for each in run.report["results"]] == ["fail"] * 7, run


def test_a_program_with_its_own_contract_still_runs(old):
    done = old.python("program.py")
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    ("name", "words"), [("report.json", "no rank"), ("job-report.json", "repeated 1 record")]
)
def test_a_report_still_opens_whole(checkout, name, words):
    stored = json.loads((SAMPLES / name).read_text())
    jsonschema.validate(stored, json.loads((checkout / "docs/report.schema.json").read_text()))
    report = msgspec.convert(stored, Report)
    assert report.exit_code == 1
    assert words in terminal.render(report) and words in html.render(report)

    def assert_kept(old, new):
        if isinstance(old, dict | list):
            for key in old if isinstance(old, dict) else range(len(old)):
                assert_kept(old[key], new[key])
        else:
            assert old == new

    assert_kept(stored, msgspec.to_builtins(report))
