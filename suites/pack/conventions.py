"""Learns a packer's special tokens and row format by running it on a few documents."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from feedcheck.suites.pack.packed_rows import FIRST_TOKEN, Documents, Row, documents_of

# A `Pack` packs documents into rows of a given length. It returns None if the packer refuses.
Pack = Callable[[Documents, int], list[Any] | None]
# A `RowsOf` packs documents of the given sizes. It returns the rows and the documents' tokens.
RowsOf = Callable[[list[int], int], tuple[list[Row], set[int]]]

# A packer may add two tokens to each document: a BOS and an EOS.
MOST_ADDED = 2
LONGEST_PROMPT = 63
_LONG_ROW = 512
# Probe documents start at these tokens, away from the cases' tokens and common special ids.
_FIRSTS = (11_000, 23_000)


class Conventions(NamedTuple):
    # These are the packer's special ids of FIRST_TOKEN or more, such as GPT-2's EOS.
    special: tuple[int, ...] = ()
    # This is true if a two-part element is (inputs, targets), and not a batch of two rows.
    pairs: bool = False


def conventions_of(pack: Pack, length: int, names: Mapping[str, str]) -> Conventions:
    """Find the packer's conventions. A special id is one that appears for any documents."""
    unknown, pairs = [], False
    if length == 1:
        # In rows of length 1 an input and its target share no token, so length 2 is tried.
        pairs = conventions_of(pack, 2, names).pairs
    for first in _FIRSTS:
        found: set[int] = set()
        # These give padding, full rows and a split document. A packer may refuse any of them.
        for sizes in ([1], [min(length, 3)] * (length + 1), [length + 1, 1]):
            documents = documents_of(sizes, first=first)
            known = {token for document in documents for token in document}
            elements = pack(documents, length) or []
            pairs = pairs or any(_is_pair(each, known) for each in elements)
            found |= {*_ids_in(elements, [names["input_ids"], names["labels"]])} - known
        unknown.append({each for each in found if each >= FIRST_TOKEN})
        if not unknown[0]:
            break
    return Conventions(tuple(sorted(set.intersection(*unknown))), pairs)


def _is_pair(element: Any, known: set[int]) -> bool:
    """Return whether the element is (inputs, targets), which share tokens as two rows do not."""
    if not isinstance(element, tuple | list) or len(element) != 2:
        return False
    if not all(isinstance(part, tuple | list) for part in element):
        return False
    inputs, targets = ([*_ids_in(part, ())] for part in element)
    if inputs == targets and isinstance(element, list):
        return False  # This is a batch in which a row is repeated.
    return bool(known & {*inputs} & {*targets})


def _ids_in(value: Any, fields: Sequence[str]) -> Iterator[int]:
    if hasattr(value, "keys"):
        value = [value[name] for name in fields if name in value]
    if isinstance(value, int):
        yield value
    elif isinstance(value, list | tuple):
        for each in value:
            yield from _ids_in(each, fields)


def added_to_each(rows_of: RowsOf, length: int) -> int:
    """Return how many special tokens the packer adds to each document, judging by full rows."""
    length = max(length, 1 + MOST_ADDED)
    rows, known = rows_of([1] * 2 * length, length)
    shares = [MOST_ADDED]
    for row in rows:
        if texts := sum(token in known for token in row["input_ids"]):
            shares.append(len(row["input_ids"]) // texts - 1)
    return min(shares)


def longest_prompt(rows_of: RowsOf, length: int) -> int:
    """Return the length up to which a document may be all prompt, and so have no labels.

    The result is 0 if the packer gives no labels even to very long documents.
    """
    for each in (_LONG_ROW, max(length, 8)):
        rows, known = rows_of([each - MOST_ADDED, 3 * each], each)
        if rows:
            labels = (label for row in rows for label in row.get("labels", ()))
            return 0 if known.isdisjoint(labels) else LONGEST_PROMPT
    return LONGEST_PROMPT
