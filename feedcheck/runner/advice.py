"""The last lines of a failure or an error: a likely cause and fix, or a link to the manual."""

import functools
import tomllib
from importlib import resources
from typing import Any

from feedcheck.core.exceptions import Evidence, Topic
from feedcheck.runner.results import Result
from feedcheck.suites import BUNDLED

PAGE = "docs/troubleshooting.md"


@functools.cache
def general_advice() -> dict[str, Any]:
    """Return the advice that applies to every contract."""
    return tomllib.loads(resources.files(__package__).joinpath("advice.toml").read_text("utf-8"))


@functools.cache
def contract_advice(contract: str) -> dict[str, Any]:
    """Return the advice.toml that a bundled contract keeps beside its laws."""
    if contract not in BUNDLED:
        return {}
    file = resources.files("feedcheck.suites") / contract / "advice.toml"
    return tomllib.loads(file.read_text("utf-8"))


def advice_for(result: Result, topic: Topic = "") -> list[str]:
    """Return the lines to print under a failure or an error."""
    own = contract_advice(result.contract)
    if result.status == "error" and topic != "interrupted":
        section = general_advice()["errors"].get(topic) if topic else own.get("troubleshooting")
        link = f"{PAGE}#{section}" if section else PAGE
        return [f"Help: see {link} in feedcheck's repository."]
    if result.status != "fail" or not result.violation:
        return []
    advice = best_fitting(own.get(result.law, {}), result.violation)
    return [f"Likely cause: {advice['cause']}", f"Usual fix: {advice['fix']}"] if advice else []


def best_fitting(tables: dict[str, dict[str, str]], violation: Evidence) -> dict[str, str] | None:
    """Choose the advice for a violation from its law's tables, or else from the general ones."""
    return (
        tables.get(violation.cause)
        or tables.get(violation.kind)
        or general_advice()["kinds"].get(violation.kind)
        or tables.get("any")
    )
