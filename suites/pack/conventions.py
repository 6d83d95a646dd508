"""What a packer shows of its conventions on a few documents, so that no option has to say it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from feedcheck.suites.pack.rows import FIRST_TOKEN, Documents, Row, documents_of

# Packs documents into rows of a length. It gives the elements, or None if that is refused.
Pack = Callable[[Documents, int], list[Any] | None]
# Packs documents of these sizes into rows of a length. It gives the rows and the tokens.
RowsOf = Callable[[list[int], int], tuple[list[Row], set[int]]]

# A BOS and an EOS.
MOST_ADDED = 2
LONGEST_PROMPT = 63
_LONG_ROW = 512
# Two ranges of tokens, away from those of the cases and from the usual special ids.
_FIRSTS = (11_000, 23_000)


class Conventions(NamedTuple):
    # The packer's own ids from FIRST_TOKEN on, such as GPT-2's EOS.
    special: tuple[int, ...] = ()
    # Whether an element is a pair of inputs and targets, and not a batch of two rows.
    pairs: bool = False


def conventions_of(pack: Pack, length: int, names: Mapping[str, str]) -> Conventions:
    """An id is the packer's own if it comes whichever tokens the documents have."""
    strangers, pairs = [], False
    if length == 1:
        # An input and its target share no token in rows of one, so longer rows must tell.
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
        strangers.append({each for each in found if each >= FIRST_TOKEN})
        if not strangers[0]:
            break
    return Conventions(tuple(sorted(set.intersection(*strangers))), pairs)


def _is_pair(element: Any, known: set[int]) -> bool:
    """Two rows share no token, but inputs and their targets do."""
    if not isinstance(element, tuple | list) or len(element) != 2:
        return False
    if not all(isinstance(part, tuple | list) for part in element):
        return False
    inputs, targets = ([*_ids_in(part, ())] for part in element)
    if inputs == targets and isinstance(element, list):
        return False  # a batch in which a row is repeated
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
    """How many tokens of its own the packer puts around a document, going by full rows."""
    length = max(length, 1 + MOST_ADDED)
    rows, known = rows_of([1] * 2 * length, length)
    shares = [MOST_ADDED]
    for row in rows:
        if texts := sum(token in known for token in row["input_ids"]):
            shares.append(len(row["input_ids"]) // texts - 1)
    return min(shares)


def longest_prompt(rows_of: RowsOf, length: int) -> int:
    """How long a document without labels may be. It is 0 if long ones have no labels either."""
    for each in (_LONG_ROW, max(length, 8)):
        rows, known = rows_of([each - MOST_ADDED, 3 * each], each)
        if rows:
            labels = (label for row in rows for label in row.get("labels", ()))
            return 0 if known.isdisjoint(labels) else LONGEST_PROMPT
    return LONGEST_PROMPT
