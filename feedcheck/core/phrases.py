"""Small pieces of English that messages share."""

import difflib
from collections.abc import Iterable

_NAMES_LISTED = 16


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {noun}s"


def records_and_uses(records: int, uses: int, adjective: str) -> str:
    """Count records, and also their extra or missing uses if some record has several."""
    words = counted(records, "record")
    return words if uses == records else f"{words} ({uses:,} {adjective} uses)"


def shortened(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 3] + "..."


def unknown(what: str, name: str, known: Iterable[str]) -> str:
    """Say that a name does not exist, and suggest the nearest name, or else list the names."""
    names = list(known)
    by_ending = [each for each in names if each.endswith("." + name)]
    near = (difflib.get_close_matches(each, names, n=1) for each in (name, name.lower()))
    nearest = by_ending or next(filter(None, near), [])
    if nearest:
        return f"there is no {what} {name!r}. Did you mean {nearest[0]!r}?"
    if not names:
        return f"there is no {what} {name!r}, and there are no others to choose from."
    more = ", ..." if len(names) > _NAMES_LISTED else ""
    return f"there is no {what} {name!r}. Choose from: {', '.join(names[:_NAMES_LISTED])}{more}"
