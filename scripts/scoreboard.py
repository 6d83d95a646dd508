"""Writes docs/scoreboard.md from a survey, and the scripts of the bugs that can run here.

python scripts/scoreboard.py REPORT.json
"""

import contextlib
import re
import sys
import threading
from collections.abc import Sequence
from pathlib import Path

from feedcheck.cli.replay import script_for
from feedcheck.fixtures.regressions import catalogue
from feedcheck.releases.faults import catalogued
from feedcheck.runner.results import Report, Result
from feedcheck.runner.saved_reports import read_report
from feedcheck.runner.settings import Settings, find_contract
from feedcheck.runner.supervised import Supervised
from feedcheck.toolkit.frameworks import missing

DOCS = Path(__file__).resolve().parents[1] / "docs"
CONTRACTS = ("resume", "partition", "epoch", "pack", "job")
# By the start of an adapter's name: the package that it is about.
PACKAGES = {
    "accelerate": "accelerate",
    "datasets": "datasets",
    "hf_datasets": "datasets",
    "hf_epochs:iterable": "datasets",
    "hf_epochs:workers": "datasets",
    "hf_epochs": "accelerate",
    "hf_packers:flat": "transformers",
    "hf_packers": "trl",
    "keras": "keras",
    "lightning": "pytorch-lightning",
    "trainer": "transformers",
    "energon": "megatron-energon",
    "grain": "grain",
    "lhotse": "lhotse",
    "litdata": "litdata",
    "mosaic": "mosaicml-streaming",
    "tf_": "tensorflow",
    "torch_": "torch",
    "torchdata": "torchdata",
    "webdataset": "webdataset",
}
_INTRODUCTION = """# Scoreboard

Each library by law, on the [bundled adapters](survey.md). A cell is red if \
any generated pipeline breaks the law, so a library with more features, or a wider adapter, has \
more ways to be red. Read the bug before you choose: many need one particular step.

"ok" held. "❌ bug" links to the bug in the catalogue, and "script" to a program that shows it \
without feedcheck. A blank is a law that was off, did not apply or was not run.
"""
_METHOD = """## Method

The profile is {profile}, the seed {seed}, and Python {python}. Cases beyond the required ones \
depend on the machine's speed, so a bug in the catalogue counts even if they did not meet it. Most \
adapters with worker processes are left out. WebDataset has no state of its own, so its row is \
that of torchdata's `StatefulDataLoader` over it.

This page and `scripts/` beside it are generated. Survey each environment, merge the reports, and \
run the last command in each environment, since a script is written from a run of its bug. \
Delete a script to have it written anew. A contract that the report lacks keeps its table.

```sh
feedcheck survey resume partition epoch pack job --json all.json   # and in each other environment
feedcheck report all.json energon.json streaming.json --json merged.json
python scripts/scoreboard.py merged.json
```
"""


def _bugs(package: str, version: str, law: str, results: Sequence[Result]) -> list[str]:
    """Those that the survey met, and those that the catalogue has though the survey did not."""
    if wrong := [each for each in results if each.status in ("fail", "error")]:
        sys.exit(f"{wrong[0].subject} has {wrong[0].status} on {law}. Catalogue it first.")
    met = [seen.declared.reason for each in results for seen in each.known]
    own = [each for each in catalogue().values() if (each.package, each.law) == (package, law)]
    ids = [*met, *(each.id for each in own if each.affects(version))]
    return list(dict.fromkeys(catalogue()[id].cause for id in ids))


def _links(id: str) -> str:
    """A script is written from a run, so a bug that hangs has none. Nor has a job."""
    entry = catalogue()[id]
    script = f" [script](scripts/{id}.py)" * (entry.kind != "hung" and entry.contract != "job")
    return f"[❌ bug](catalogue.md#{id}){script}"


def _table(report: Report, contract: str) -> list[str]:
    rows: dict[tuple[str, str], list[Result]] = {}
    for result in (each for each in report.results if each.law.startswith(f"{contract}.")):
        package = next((p for start, p in PACKAGES.items() if result.subject.startswith(start)), "")
        if package in result.versions:
            rows.setdefault((package, result.versions[package]), []).append(result)
    laws = [law.id for law in find_contract(contract).laws]
    lines = [["library", *(law.partition(".")[2] for law in laws)], ["---"] * (len(laws) + 1)]
    for library, results in sorted(rows.items()):
        lines.append([" ".join(library)])
        for law in laws:
            own = [each for each in results if each.law == law]
            links = "<br>".join(map(_links, _bugs(*library, law, own)))
            lines[-1].append(links or "ok" * any(each.status == "pass" for each in own))
    heading = f"## [{contract}](contracts/{contract}.md)\n"
    return [heading, *(f"| {' | '.join(line)} |" for line in lines), ""]


def page(report: Report, before: str) -> str:
    """A contract that the report lacks keeps the table that it had `before`."""
    surveyed, tables = {result.law.partition(".")[0] for result in report.results}, []
    for contract in CONTRACTS:
        old = re.search(rf"^## \[{contract}\].*?(?=\n^## )", before, re.MULTILINE | re.DOTALL)
        tables += [old[0]] if old and contract not in surveyed else _table(report, contract)
    python = report.versions["python"]
    method = _METHOD.format(profile=report.profile, seed=report.seed, python=python)
    return "\n".join([_INTRODUCTION, *tables, method])


def write_scripts(ids: Sequence[str]) -> None:
    settings = Settings(keep_cases=False, timeout=300)
    entries = sorted((catalogue()[id] for id in ids), key=lambda entry: entry.subject)
    (DOCS / "scripts").mkdir(exist_ok=True)
    with contextlib.closing(Supervised(settings, threading.Event())) as worker:
        for entry in entries:
            path = DOCS / "scripts" / f"{entry.id}.py"
            if not (path.exists() or missing(entry.needs)):
                script = script_for(catalogued(entry).request, settings, worker)
                path.write_text(script, encoding="utf-8")


if __name__ == "__main__":
    text = page(read_report(Path(sys.argv[1])), (DOCS / "scoreboard.md").read_text("utf-8"))
    (DOCS / "scoreboard.md").write_text(text, encoding="utf-8")
    write_scripts(list(dict.fromkeys(re.findall(r"scripts/([\w-]+)\.py\)", text))))
