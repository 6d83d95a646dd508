"""Writes the pages that come from the code. A test checks that they are current."""

import json
from pathlib import Path

from feedcheck.fixtures.regressions import Regression, catalogue
from feedcheck.reports.json_report import schema

DOCS = Path(__file__).resolve().parents[1] / "docs"
_INTRODUCTION = """# Catalogue

Real upstream bugs, each kept as a shrunk case. `feedcheck reproduce` tells which of them your \
environment has: see [regressions](regressions.md). A release is listed only if the case was run \
on it. An id without a link has no upstream report that we know of. This page is generated from \
`fixtures/regressions/`.
"""


def _row(entry: Regression) -> str:
    name = f"[`{entry.id}`]({entry.report})" if entry.report else f"`{entry.id}`"
    name = f'<a id="{entry.id}"></a>{name}'
    releases = [", ".join(each) for each in (entry.bad, entry.good)]
    return f"| {' | '.join([name, f'`{entry.law}`', entry.summary, *releases])} |"


def pages() -> dict[str, str]:
    lines = [_INTRODUCTION]
    for package in sorted(
        {entry.package for entry in catalogue().values()}, key=lambda p: p or "~"
    ):
        lines += [f"## {package or 'In no installable release'}\n"]
        lines += ["| id | law | cause and effect | bad | good |", "|---|---|---|---|---|"]
        lines += [*(_row(entry) for entry in catalogue().values() if entry.package == package), ""]
    return {
        "catalogue.md": "\n".join(lines),
        "report.schema.json": json.dumps(schema(), indent=2) + "\n",
    }


if __name__ == "__main__":
    for name, text in pages().items():
        (DOCS / name).write_text(text, encoding="utf-8")
