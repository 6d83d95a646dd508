"""Breaks a correct packer on purpose, to show that each law would notice a fault in it.

Wherever possible the packer is given wrong input, so that the wrong rows are its own work.
"""

import itertools

from feedcheck.suites.pack.packed_rows import Row
from feedcheck.suites.pack.segment_rules import SEGMENT_FIELDS

DESCRIPTIONS = {
    "pack.tokens": "every second document was withheld from the packer",
    "pack.order": "the packer was given reversed documents",
    "pack.length": "the packer was given twice the row length",
    "pack.positions": "the packer was given documents joined in pairs",
    "pack.segments": "the packer was given joined documents, or its mask was inverted",
    "pack.labels": "the labels were shifted by one column",
}


def wrong_documents(law: str, documents: list[list[int]]) -> list[list[int]]:
    """Return the documents to give the packer, while the law expects `documents`."""
    if law == "pack.tokens":
        return documents[::2]
    if law == "pack.order":
        return [document[::-1] for document in documents]
    if law in ("pack.positions", "pack.segments"):
        return [[*itertools.chain(*documents[n : n + 2])] for n in range(0, len(documents), 2)]
    return documents


def with_wrong_fields(law: str, row: Row) -> Row:
    """Break a row's labels or its 0/1 mask, which a correct packer gets right for any input."""
    if law == "pack.labels" and "labels" in row:
        return row | {"labels": row["labels"][-1:] + row["labels"][:-1]}
    if law == "pack.segments" and row.keys() & SEGMENT_FIELDS == {"attention_mask"}:
        return row | {"attention_mask": [int(not each) for each in row["attention_mask"]]}
    return row
