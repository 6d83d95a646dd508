"""Writes the pages that come from the code. A test checks that they are current."""

import json
from pathlib import Path

from feedcheck.fixtures.regressions import Regression, catalogue
from feedcheck.reports.json_report import schema

DOCS = Path(__file__).resolve().parents[1] / "docs"
_INTRODUCTION = """# Catalogue

{bugs} bugs in releases of {packages} libraries, counted by their causes and each kept as a \
shrunk case. Entries that break no promise of their library are not counted. \
`feedcheck reproduce` tells which of them your environment has: see \
[reporting upstream](regressions.md). A release is listed only if the case was run \
on it. An id without a link has no upstream report that we know of. This page is generated from \
`fixtures/regressions/`.
"""


def _name(entry: Regression) -> str:
    name = f"[`{entry.id}`]({entry.report})" if entry.report else f"`{entry.id}`"
    return f'<a id="{entry.id}"></a>{name}'


def _row(entry: Regression) -> str:
    text = entry.summary + " The library does not promise otherwise." * (not entry.promised)
    for other in (each for each in catalogue().values() if each.same_as == entry.id):
        text += f"<br>Also {_name(other)}, under `{other.law}`: {other.summary}"
    releases = [", ".join(each) for each in (entry.bad, entry.good)]
    releases[0] += "".join(f" with {name} {version}" for name, version in entry.beside.items())
    return f"| {' | '.join([_name(entry), f'`{entry.law}`', text, *releases])} |"


def pages() -> dict[str, str]:
    causes = [entry for entry in catalogue().values() if not entry.same_as]
    bugs = [entry for entry in causes if entry.package and entry.promised]
    lines = [_INTRODUCTION.format(bugs=len(bugs), packages=len({each.package for each in bugs}))]
    for package in sorted({entry.package for entry in causes}, key=lambda p: p or "~"):
        lines += [f"## {package or 'In no installable release'}\n"]
        lines += ["| id | law | cause and effect | bad | good |", "|---|---|---|---|---|"]
        lines += [*(_row(entry) for entry in causes if entry.package == package), ""]
    return {
        "catalogue.md": "\n".join(lines),
        "report.schema.json": json.dumps(schema(), indent=2) + "\n",
    }


if __name__ == "__main__":
    for name, text in pages().items():
        (DOCS / name).write_text(text, encoding="utf-8")
