"""A user's project in a temporary folder, and the real command run in it."""

import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

COMMAND = [sys.executable, "-P", "-m", "feedcheck"]

LOADER = """
class Loader:
    def __init__(self, records):
        self.records, self.position = records, 0

    def __iter__(self):
        return self

    def __next__(self):
        if self.position >= len(self.records):
            raise StopIteration
        self.position += 1
        return self.element(self.records[self.position - 1])

    def element(self, record):
        return record

    def get_state(self):
        return {"position": self.position}

    def set_state(self, state):
        self.position = state["position"]


class Skips(Loader):
    def set_state(self, state):
        self.position = state["position"] + (state["position"] == 1)
"""


class Run:
    def __init__(self, done, report):
        self.code = done.returncode
        self.output = done.stdout + done.stderr
        self.report = json.loads(report.read_text()) if report.exists() else None

    def __repr__(self):
        return f"exit {self.code}\n{self.output}"

    @property
    def results(self):
        return {result["law"]: result for result in self.report["results"]}

    @property
    def result(self):
        (only,) = self.report["results"]
        return only

    @property
    def statuses(self):
        return {law.partition(".")[2]: result["status"] for law, result in self.results.items()}


class Project:
    def __init__(self, folder):
        self.folder = folder
        self.environment = {**os.environ, "FEEDCHECK_CACHE": str(folder.parent / "cache")}
        # The second is set while other tests' children are kept.
        for name in ("PYTEST_ADDOPTS", "FEEDCHECK_DATA"):
            self.environment.pop(name, None)
        folder.mkdir()
        self.loaders("")

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text), encoding="utf-8")
        return path

    def loaders(self, more):
        """loaders.py, with a correct `Loader` and a faulty `Skips` before this code."""
        self.write("loaders.py", LOADER + "\n\n" + textwrap.dedent(more))

    def run(self, *arguments, cwd=None):
        report = self.folder.parent / "report.json"
        report.unlink(missing_ok=True)
        words = [str(word) for word in arguments]
        wants_report = (
            words[0] not in ("laws", "--help", "--version", "init") and "--json" not in words
        )
        done = self.python(
            "-P", "-m", "feedcheck", *words, *["--json", report] * wants_report, cwd=cwd
        )
        return Run(done, report)

    def certify(self, name, *arguments, law="exact"):
        """`certify resume` on a name in loaders.py, quickly; with law=None, on every law."""
        chosen = ["-v", *(["--law", f"resume.{law}"] if law else [])]
        return self.run(
            "certify", "resume", f"loaders.py:{name}", "--profile", "quick", *chosen, *arguments
        )

    def python(self, *arguments, cwd=None):
        return subprocess.run(
            [sys.executable, *map(str, arguments)],
            cwd=cwd or self.folder,
            env=self.environment,
            capture_output=True,
            errors="replace",
            timeout=600,
        )

    def start(self, *arguments):
        return subprocess.Popen(
            [*COMMAND, *arguments],
            cwd=self.folder,
            env=self.environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    @property
    def cases(self):
        return sorted((self.folder / ".feedcheck" / "cases").glob("*"))


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "projéct")


@pytest.fixture(scope="session")
def checkout():
    return Path(__file__).resolve().parents[1]
