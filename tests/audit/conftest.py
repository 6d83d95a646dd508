"""Fixtures that write a training log as a job would, and audit it."""

import itertools
import json
from dataclasses import dataclass

import pytest

from feedcheck.cli import main
from feedcheck.training_log.rows import row_of


@dataclass
class Audited:
    code: int
    results: list

    def laws(self, status):
        return [
            each["law"].removeprefix("audit.") for each in self.results if each["status"] == status
        ]

    @property
    def outcome(self):
        """Return the exit code, and the laws that failed or could not be judged."""
        return self.code, self.laws("fail") + self.laws("error")

    @property
    def restarts(self):
        return self.results[0]["run"]["lives"][1:]

    @property
    def verdicts(self):
        return [life["verdict"] for life in self.restarts]

    @property
    def text(self):
        return json.dumps(self.results)


class Log:
    def __init__(self, folder):
        self.folder, self.clock = folder, itertools.count(1)
        folder.mkdir(exist_ok=True)

    def file(self, rows, rank=0, world_size=1, tokens=False, skew=0, **header):
        """Write one rank's file. A row is (step, epoch, ids or tokens[, source]), or a dict."""
        first = {"format": 2, "rank": rank, "world_size": world_size}
        lines = [first | {"started": next(self.clock) + skew} | header]
        for row in rows:
            if not isinstance(row, dict):
                step, epoch, data, *source = row
                row = row_of(data, step, epoch, None, *source, tokens=tokens)
            lines.append(row | {"time": next(self.clock) + skew})
        path = self.folder / f"{next(self.clock)}.feedcheck.jsonl"
        path.write_text("".join(json.dumps(line) + "\n" for line in lines))
        return path

    def life(self, rows, ranks=1, replicas=1, **header):
        """Write the files of one attempt, with each row's data divided among the ranks."""
        return [
            self.file(
                [(s, e, data[rank // replicas :: ranks], *more) for s, e, data, *more in rows],
                rank,
                ranks * replicas,
                **header,
            )
            for rank in range(ranks * replicas)
        ]

    def audit(self, *words):
        """Run `feedcheck audit` on the log. A word that contains = is passed with --set."""
        report = self.folder / "report.json"
        report.unlink(missing_ok=True)
        flags = [
            f for word in map(str, words) for f in (["--set", word] if "=" in word else [word])
        ]
        code = main(["audit", str(self.folder), "--json", str(report), *flags])
        return Audited(code, json.loads(report.read_text())["results"] if report.exists() else [])


@pytest.fixture(scope="session")
def new_log(tmp_path_factory):
    return lambda folder=None: Log(folder or tmp_path_factory.mktemp("log"))


@pytest.fixture
def log(new_log):
    return new_log()
