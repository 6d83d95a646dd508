"""Turns a catalogue entry or a saved case into a request that looks for exactly that bug."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import msgspec

from feedcheck.core import CannotJudge
from feedcheck.core.known_failures import ANY_KIND, Known
from feedcheck.core.phrases import unknown
from feedcheck.fixtures.regressions import Regression, catalogue
from feedcheck.runner.results import Result
from feedcheck.runner.saved_cases import SavedCase, replay_of
from feedcheck.runner.settings import Request, request

_HANG_SECONDS = 10.0


@dataclass(frozen=True)
class Fault:
    request: Request
    # These are the releases of each package that were tried before. A bisection starts at them, but
    # runs them again.
    tried: dict[str, list[str]]


def _asking_about(wanted: Request, kind: str, exception: str) -> Request:
    fault = Known(
        wanted.laws[0].id, kind or ANY_KIND, "it is recorded", exception=exception or None
    )
    return replace(wanted, expected=fault)


def verdict(result: Result) -> Literal["shows", "does not show", "could not be tried"]:
    if result.status in ("fail", "known"):
        return "shows"
    return "does not show" if result.status == "pass" else "could not be tried"


def find_regression(id: str) -> Regression:
    if id not in catalogue():
        raise CannotJudge(unknown("regression", id, catalogue()))
    return catalogue()[id]


def catalogued(entry: Regression) -> Fault:
    wanted = request(
        entry.contract,
        entry.subject,
        name=entry.id,
        laws=[entry.law],
        options=entry.options,
        replay=(entry.case_data, entry.host),
    )
    wanted = replace(wanted, timeout=_HANG_SECONDS) if entry.kind == "hung" else wanted
    return Fault(
        _asking_about(wanted, entry.kind, entry.exception),
        {entry.package: [*entry.bad, *entry.good]},
    )


def beside_it(entry: Regression) -> Request:
    """Return a request that runs the entry's case on our correct reference, for comparison."""
    fixed = catalogued(msgspec.structs.replace(entry, subject=entry.reference)).request
    return replace(fixed, name=f"{entry.id} (the reference)")


def find_fault(text: str, read_case: Callable[[Path], SavedCase]) -> Fault:
    """Return the bug that `text` names: the path of a saved case, or a catalogue entry's id."""
    path = Path(text)
    if not (path.is_file() or text.endswith(".json") or "/" in text):
        return catalogued(find_regression(text))
    saved = read_case(path)
    tried = {name: [version] for name, version in saved.versions.items()}
    return Fault(_asking_about(replay_of(saved, path), saved.kind, saved.exception), tried)
