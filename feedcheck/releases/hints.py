"""Adds to a failure the catalogued bugs that it resembles. The failure's status does not change."""

import re
from collections.abc import Sequence
from pathlib import Path

from packaging.version import InvalidVersion, Version

from feedcheck.core.known_failures import CaseSummary, matching
from feedcheck.fixtures.regressions import Regression, catalogue
from feedcheck.runner.results import Result
from feedcheck.runner.settings import Request

_HINTS_SHOWN = 2


def add_hints(results: Sequence[Result], requests: Sequence[Request]) -> None:
    addresses = {each.name: each.address for each in requests}
    for result in (each for each in results if each.status == "fail"):
        address = addresses.get(result.subject)
        is_file = address and address.is_file
        source = Path(address.place).read_text(errors="replace") if address and is_file else ""
        text = "\n".join([source, *result.description])
        alike = [entry for entry in catalogue().values() if _looks_like(entry, result)]
        alike = [entry for entry in alike if not source or re.search(entry.used_as, text)]
        alike.sort(key=lambda entry: (entry.law != result.law, -_share_of_words(entry, text)))
        causes = {entry.cause: entry for entry in reversed(alike)}
        alike = [entry for entry in alike if causes[entry.cause] is entry]
        result.hints = [_hint(entry, result) for entry in alike[:_HINTS_SHOWN]]


def _looks_like(entry: Regression, result: Result) -> bool:
    """Return whether an affected release was imported and the failure matches the entry's."""
    version, found = result.versions.get(entry.package), result.violation
    try:
        if not (version and found and entry.affects(version)):
            return False
    except InvalidVersion:
        return False
    # Generated steps are not matched, because a user's factory has none. A race is matched only
    # under its own law, because it could explain any failure.
    known = entry.as_known(with_steps=False) if entry.law == result.law or not entry.race else []
    case = CaseSummary(result.case, [], {"cut": 0, "epoch": 0} | _fields(result.case))
    return bool(matching(known, result.law, found.kind, found.exception, case))


def _fields(case: object) -> dict[str, object]:
    return case if isinstance(case, dict) else {}


def _share_of_words(entry: Regression, text: str) -> float:
    """Return the share of the entry's id words and API names that appear in the user's code."""
    words = {*entry.id.split("-")[1:], *re.findall(r"\w*[a-z](?:[A-Z]|_[a-z])\w*", entry.summary)}
    words = {word.lower() for word in words if not word.isdigit()}
    return sum(word in text.lower() for word in words) / (len(words) or 1)


def _hint(entry: Regression, result: Result) -> str:
    version = Version(result.versions[entry.package])
    fixed = sorted((each for each in entry.good if Version(each) > version), key=Version)
    fix = f"Fixed in {entry.package} {fixed[0]}." if fixed else "No release is known to fix it."
    link = entry.report or f"Compare with: feedcheck reproduce {entry.id}"
    noun = "bug" if entry.is_bug else "limit"
    heading = f"This may be {entry.id}, a known {noun} of {entry.package} {version}:"
    return f"{heading}\n  {entry.summary}\n  {fix} {link}"
