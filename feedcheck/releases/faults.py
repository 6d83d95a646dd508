"""A known fault, from the catalogue or a saved case, and whether a run shows that very one."""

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
    # Releases on which it has been tried, by package. They say where to look, never what is true.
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
    """The reference, on the case of a fault that no installable release has."""
    fixed = catalogued(msgspec.structs.replace(entry, subject=entry.reference)).request
    return replace(fixed, name=f"{entry.id} (the reference)")


def find_fault(text: str, read_case: Callable[[Path], SavedCase]) -> Fault:
    """By the path of a saved case, or the id of a regression."""
    path = Path(text)
    if not (path.is_file() or text.endswith(".json") or "/" in text):
        return catalogued(find_regression(text))
    saved = read_case(path)
    tried = {name: [version] for name, version in saved.versions.items()}
    return Fault(_asking_about(replay_of(saved, path), saved.kind, saved.exception), tried)
