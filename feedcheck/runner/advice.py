"""What a failure or an error ends with: its likely cause and fix, or where the manual has them."""

import functools
import re
import tomllib
from importlib import resources
from typing import Any

from feedcheck.runner.results import Result

PAGE = "docs/troubleshooting.md"


@functools.cache
def table() -> dict[str, Any]:
    return tomllib.loads(resources.files(__package__).joinpath("advice.toml").read_text("utf-8"))


def advice_for(result: Result) -> list[str]:
    if result.status == "error" and result.reason != "interrupted":
        topics = table()["errors"].items()
        found = next((f"#{t}" for t, words in topics if re.search(words, result.reason)), "")
        return [f"Help: {PAGE}{found} in feedcheck's manual"]
    if result.status != "fail" or not result.violation:
        return []
    kind, laws = result.violation.kind, table()["laws"]
    # A job's restart that dies or hangs is what its own laws are about.
    by_kind = None if result.law.startswith("job.") else table()["kinds"].get(kind)
    cause, fix = by_kind or laws.get(result.law, ("", ""))
    return [f"Likely cause: {cause}.", f"Usual fix: {fix}."] if cause else []
