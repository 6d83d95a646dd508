"""Write the pages that are generated from the code. A test checks that they are current."""

import json
from pathlib import Path

import msgspec

from feedcheck.fixtures import scoreboard
from feedcheck.fixtures.regressions import Promise, Regression, catalogue
from feedcheck.reports.json_report import schema

DOCS = Path(__file__).resolve().parents[1] / "docs"
_INTRODUCTION = """# Catalogue

This page lists the failures that feedcheck's laws show in real libraries. A failure is a **bug** \
only if it breaks a promise in the library's own documentation, and its entry says where that \
promise is. Counted by cause, there are {bugs} bugs in releases of {packages} libraries. The \
other entries are **not promised**: they can still cost you data, but the library never said \
that they would not.

A release is listed only if the entry's case was run on it. `feedcheck reproduce` tells you which \
entries your environment has: see [reporting upstream](regressions.md). This page is generated \
from `fixtures/regressions/`.
"""


def _promise(promise: Promise) -> str:
    place = f"[{promise.place}]({promise.link})" if promise.link else promise.place
    return f"**Bug.** The promise is in {place}: {promise.says}"


def _entry(entry: Regression) -> list[str]:
    facts = [f"Fails `{entry.law}`"]
    if entry.package:
        facts[0] += f" on {', '.join(entry.bad)}"
        facts[0] += "".join(f" with {name} {version}" for name, version in entry.beside.items())
    if entry.good:
        facts.append(f"Passes on {', '.join(entry.good)}")
    if not entry.needs_restart:
        facts.append("The pipeline fails with no save or load")
    if entry.same_as:
        facts.append(f"The cause is that of [{entry.same_as}](#{entry.same_as})")
    if entry.report:
        facts.append(f"[Upstream report]({entry.report})")
    if (DOCS / "scripts" / f"{entry.id}.py").exists():
        facts.append(f"[Script that needs no feedcheck](scripts/{entry.id}.py)")
    lines = [f"### {entry.id}\n", f"{entry.summary}\n"]
    if entry.promise:
        lines.append(f"- {_promise(entry.promise)}")
    elif entry.not_promised:
        lines.append(f"- **Not promised.** {entry.not_promised}")
    return [*lines, f"- {'. '.join(facts)}.\n"]


def _catalogue() -> str:
    entries = catalogue().values()
    bugs = [entry for entry in entries if entry.is_bug]
    causes, packages = {each.cause for each in bugs}, {each.package for each in bugs}
    lines = [_INTRODUCTION.format(bugs=len(causes), packages=len(packages))]
    for package in sorted({entry.package for entry in entries}, key=lambda name: (not name, name)):
        lines.append(f"## {package or 'In no installable release'}\n")
        own = [entry for entry in entries if entry.package == package]
        for entry in sorted(own, key=lambda entry: not entry.is_bug):
            lines += _entry(entry)
    return "\n".join(lines)


def pages() -> dict[str, str]:
    """Return the text of each generated file, by its name in docs/."""
    survey = msgspec.json.decode((DOCS / "scoreboard.json").read_bytes(), type=scoreboard.Survey)
    return {
        "catalogue.md": _catalogue(),
        "scoreboard.md": scoreboard.page(survey),
        "report.schema.json": json.dumps(schema(), indent=2) + "\n",
    }


if __name__ == "__main__":
    for name, text in pages().items():
        (DOCS / name).write_text(text, encoding="utf-8")
