"""Known failures that the user has declared, and how they are matched against violations."""

import re
from collections.abc import Iterable
from typing import Any

from msgspec import Struct

ANY_KIND = "any"


class Known(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """A failure of one law that the user has declared and accepts."""

    law: str
    kind: str
    reason: str
    # A regular expression that must be found in the case's description lines.
    when: str | None = None
    # The name of the exception's class.
    exception: str | None = None
    # A pattern that the case's fields must match. See `fits`.
    where: dict[str, Any] | None = None


class CaseSummary(Struct):
    """A case as plain data, which the supervisor can still read if the case crashes the child."""

    case: Any
    description: list[str]
    # Extra fields that the contract derives from the case, for `where` to match.
    facts: dict[str, Any] = {}


def matching(
    declared: Iterable[Known], law: str, kind: str, exception: str, case: CaseSummary
) -> Known | None:
    """Return the first known failure that covers this violation."""
    for known in declared:
        same_fault = known.kind in (kind, ANY_KIND) and known.exception in (None, exception)
        if known.law == law and same_fault and _covers(known, case, known.where):
            return known
    return None


def may_show(declared: Iterable[Known], law: str, case: CaseSummary) -> bool:
    """Return whether `law` has a known failure with this case's parameters."""
    return any(
        _covers(known, case, {k: v for k, v in (known.where or {}).items() if k == "params"})
        for known in declared
        if known.law == law
    )


def _covers(known: Known, case: CaseSummary, where: dict[str, Any] | None) -> bool:
    if known.when and not re.search(known.when, "\n".join(case.description), re.DOTALL):
        return False
    fields = case.case if isinstance(case.case, dict) else {}
    return not where or fits(where, fields | case.facts)


def fits(pattern: Any, value: Any) -> bool:
    """Return whether a value matches a `where` pattern.

    A list matches if any of its items does, and a table if all of its entries do. Anything else
    must equal the value. A table's keys are the value's fields, or `min`, `max`, `not` and `has`.
    `has` lists items that a list must contain in that order.
    """
    if isinstance(pattern, list):
        return any(fits(choice, value) for choice in pattern)
    if isinstance(pattern, dict):
        return all(_holds(key, part, value) for key, part in pattern.items())
    return bool(pattern == value)


def _holds(key: str, pattern: Any, value: Any) -> bool:
    match key, value:
        case "not", _:
            return not fits(pattern, value)
        case "min" | "max", int() | float():
            return bool(value >= pattern if key == "min" else value <= pattern)
        case "has", list() | tuple():
            items = iter(value)
            return all(any(fits(wanted, item) for item in items) for wanted in pattern)
        case _, dict():
            return key in value and fits(pattern, value[key])
    return False
