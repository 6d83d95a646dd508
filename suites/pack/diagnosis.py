"""Explains a packer's failure: its likely cause, and the options that would declare it intended."""

import itertools
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from feedcheck.suites.pack.packed_rows import EXTENTS, FIRST_TOKEN, Documents, Row, RowFault

_LARGEST_OVERLAP = 128


def cause_of(fault: RowFault, rows: list[Row], documents: Documents, length: int) -> str:
    """Return the name of the table in advice.toml that fits the fault, or "" for the default."""
    if fault.cause:
        return fault.cause
    if fault.field in EXTENTS:
        return "offsets"
    if fault.field == "attention_mask":
        return "mask"
    tokens = [*itertools.chain(*documents)]
    if fault.kind == "extra" and fault.row is not None:
        token = rows[fault.row]["input_ids"][fault.column]
        return "16-bits" if any(each % 2**16 == token for each in tokens) else ""
    if fault.kind == "lost":
        seen = {token for row in rows for token in row["input_ids"]}
        lost = [token for token in tokens if token not in seen]
        if len(lost) < length and lost == tokens[-len(lost) :]:
            return "last-row"
        if all(len(each) >= length for each in documents if not seen.issuperset(each)):
            return "long-document"
    return ""


def hints_for(
    fault: RowFault,
    rerun: Callable[..., RowFault | None],
    given: Mapping[str, Any],
    rows: list[Row],
    length: int,
) -> list[str]:
    """Return a hint for each option that would excuse the fault, with what the option gives up.

    `rerun` applies the failed rule again, with some of its `given` arguments changed.
    """
    hints: dict[str, str] = {}
    for name, value, hint in _alternatives(fault, given, rows, length):
        if name in given and name not in hints and given[name] != value:
            other = rerun(**{name: value})
            if other is None or (fault.kind == "repeated" and other.kind == "lost"):
                hints[name] = hint
    return list(hints.values())


def _alternatives(
    fault: RowFault, given: Mapping[str, Any], rows: list[Row], length: int
) -> Iterator[tuple[str, Any, str]]:
    """Yield a rule's argument, another value for it, and the hint to show if that value passes."""
    yield (
        "overflow",
        "truncate",
        "If long documents are cut on purpose, --set overflow=truncate. That accepts the loss of "
        "the part of a document that does not fit in one row.",
    )
    yield (
        "overflow",
        "drop",
        "If long documents are dropped on purpose, --set overflow=drop. That accepts the loss of "
        "every document that is longer than a row.",
    )
    yield (
        "may_lose",
        length - 1,
        "If an unfinished last row is dropped on purpose, --set remainder=drop. That accepts the "
        "loss of any tokens that are too few to fill a row.",
    )
    if fault.kind in ("repeated", "reordered"):
        for count in range(1, min(length, _LARGEST_OVERLAP + 1)):
            yield (
                "overlap",
                count,
                f"If each row begins with the end of another on purpose, --set overlap={count}. "
                "That accepts those tokens twice, so the model must not learn them twice.",
            )
    yield (
        "go_on",
        True,
        "If positions continue across the pieces of a document, --set positions=document. That "
        "accepts positions that do not restart with a row, and that exceed its length.",
    )
    if rows and "labels" in rows[0]:
        yield (
            "shift",
            1,
            "If each label is the next token, --set labels=shifted. That hides a double shift: "
            "transformers' models shift the labels themselves.",
        )
        yield (
            "shift",
            0,
            "If the model shifts the targets itself, --set labels=same. That hides a missing "
            "shift, with which a model learns to copy its input.",
        )
    if fault.field == "labels" and fault.row is not None:
        label = rows[fault.row]["labels"][fault.column]
        if label < FIRST_TOKEN or label in given.get("special", ()):
            yield (
                "ignored",
                label,
                f"If the loss ignores the label {label}, --set ignore_index={label}. That accepts "
                "this label anywhere, though a loss that does not ignore it would learn it.",
            )
