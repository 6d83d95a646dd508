"""The `project` fixture: a user's project in a temporary folder, where the command is run."""

import itertools
import json
import os
import select
import shutil
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

COMMAND = [sys.executable, "-P", "-m", "feedcheck"]
TIMEOUT_SECONDS = 600
# Python reads variables with these prefixes only when it starts, so a fork cannot change them.
STARTUP_VARIABLES = ("PYTHON", "LANG", "LC_")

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
        self.position = 2 if state["position"] == 1 else state["position"]
"""


class CommandServer:
    """A running command_server.py, which saves each command the time of importing feedcheck."""

    def __init__(self, folder):
        self.environment = dict(os.environ)
        self.outputs = {name: folder / name for name in ("stdout", "stderr")}
        self.process = subprocess.Popen(
            [sys.executable, "-P", Path(__file__).with_name("command_server.py")],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
        )

    def can_run_with(self, environment):
        changed = {name for name, _ in self.environment.items() ^ environment.items()}
        return not any(name.startswith(STARTUP_VARIABLES) for name in changed)

    def run(self, arguments, folder, environment):
        request = {"arguments": arguments, "folder": folder, "environment": environment}
        self.process.stdin.write(json.dumps(request | self.outputs, default=str).encode() + b"\n")
        answers = self.process.stdout
        pid = int(answers.readline())
        if not select.select([answers], [], [], TIMEOUT_SECONDS)[0]:
            os.kill(pid, signal.SIGKILL)
        code = int(answers.readline())
        printed = [path.read_text(errors="replace") for path in self.outputs.values()]
        return subprocess.CompletedProcess(arguments, code, *printed)


class Run:
    """The exit code, the output and the JSON report of one command."""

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
    def __init__(self, folder, servers):
        self.folder, self.servers = folder, servers
        self.environment = {**os.environ, "FEEDCHECK_CACHE": str(folder.parent / "cache")}
        # FEEDCHECK_DATA names the data folder of the `judge` fixture, which must not be shared.
        for name in ("PYTEST_ADDOPTS", "FEEDCHECK_DATA"):
            self.environment.pop(name, None)
        folder.mkdir()
        self.loaders("")

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text), encoding="utf-8")
        # Python would reuse the bytecode of a file that is rewritten within a second at one size.
        shutil.rmtree(path.parent / "__pycache__", ignore_errors=True)
        return path

    def loaders(self, more):
        """Write loaders.py: a correct `Loader`, a faulty `Skips`, and then the code `more`."""
        self.write("loaders.py", LOADER + "\n\n" + textwrap.dedent(more))

    def run(self, *arguments, cwd=None):
        """Run `feedcheck` with these arguments, and ask for a JSON report if it can write one."""
        report = self.folder.parent / "report.json"
        report.unlink(missing_ok=True)
        words = [str(word) for word in arguments]
        if words[0] not in ("laws", "--help", "--version", "init") and "--json" not in words:
            words += ["--json", str(report)]
        return Run(self.feedcheck(*words, cwd=cwd), report)

    def feedcheck(self, *arguments, cwd=None):
        """Run `feedcheck` with exactly these arguments, and return the completed process."""
        server = next(self.servers)
        if server.can_run_with(self.environment):
            return server.run([*map(str, arguments)], cwd or self.folder, self.environment)
        return self.python(*COMMAND[1:], *arguments, cwd=cwd)

    def certify(self, name, *arguments, law="exact"):
        """Run one law of `resume` on a loader in loaders.py, or every law if `law` is None."""
        chosen = ["-v", *(["--law", f"resume.{law}"] if law else [])]
        return self.run(
            "certify", "resume", f"loaders.py:{name}", "--profile", "quick", *chosen, *arguments
        )

    def python(self, *arguments, cwd=None):
        """Run a new interpreter in the project, and return the completed process."""
        return subprocess.run(
            [sys.executable, *map(str, arguments)],
            cwd=cwd or self.folder,
            env=self.environment,
            capture_output=True,
            errors="replace",
            timeout=TIMEOUT_SECONDS,
        )

    def start(self, *arguments):
        """Start `feedcheck` in a new interpreter, and return the running process."""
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


@pytest.fixture(scope="session")
def command_servers(tmp_path_factory):
    """Two servers take turns, so that two commands in a row have different hash seeds."""
    servers = [CommandServer(tmp_path_factory.mktemp("server")) for _ in range(2)]
    yield itertools.cycle(servers)
    for server in servers:
        server.process.communicate()


@pytest.fixture
def project(tmp_path, command_servers):
    return Project(tmp_path / "projéct", command_servers)


@pytest.fixture(scope="session")
def checkout():
    return Path(__file__).resolve().parents[1]
