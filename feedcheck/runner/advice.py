"""What a failure or an error ends with: its likely cause and fix, or where the manual has them."""

import functools
import tomllib
from importlib import resources
from typing import Any

from feedcheck.core.exceptions import Topic
from feedcheck.runner.results import Result
from feedcheck.suites import BUNDLED

PAGE = "docs/troubleshooting.md"


@functools.cache
def table() -> dict[str, Any]:
    return tomllib.loads(resources.files(__package__).joinpath("advice.toml").read_text("utf-8"))


@functools.cache
def advice_by_law() -> dict[str, Any]:
    """Each bundled contract keeps its advice in a file beside its laws."""
    files = [resources.files("feedcheck.suites") / name / "advice.toml" for name in BUNDLED]
    tables = (tomllib.loads(file.read_text("utf-8")) for file in files)
    return {law: advice for each in tables for law, advice in each.items()}


def advice_for(result: Result, topic: Topic = "") -> list[str]:
    if result.status == "error" and topic != "interrupted":
        section = table()["errors"].get(topic or result.law.partition(".")[0])
        return [f"Help: {f'{PAGE}#{section}' if section else PAGE} in feedcheck's manual"]
    if result.status != "fail" or not result.violation:
        return []
    kind, laws = result.violation.kind, advice_by_law()
    # A job's restart that dies or hangs is what its own laws are about.
    by_kind = None if result.law.startswith("job.") else table()["kinds"].get(kind)
    cause, fix = by_kind or laws.get(result.law, ("", ""))
    return [f"Likely cause: {cause}.", f"Usual fix: {fix}."] if cause else []
