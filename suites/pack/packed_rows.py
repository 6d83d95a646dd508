"""Makes test documents, and reads a packer's rows. Standalone scripts copy these functions."""

import itertools
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

Row = dict[str, list[int]]
Documents = Sequence[Sequence[int]]
# Ids below this are the packer's special tokens, such as padding, BOS and EOS.
FIRST_TOKEN = 100
# These fields say where a row's pieces begin and end, so they do not have one value per token.
OFFSETS = ("cu_seqlens", "cu_seq_lens_q", "cu_seq_lens_k")
EXTENTS = (*OFFSETS, "seq_lengths")
# These fields come in many shapes, and are checked only if they are flat lists of integers.
OPTIONAL = ("seq_idx", "attention_mask", *EXTENTS)


class RowFault(NamedTuple):
    kind: str
    summary: str
    # These give the place of the fault. `row` is None if it has no single place.
    row: int | None = None
    field: str = "input_ids"
    column: int = 0
    cause: str = ""


def documents_of(
    sizes: Sequence[int], avoid: Collection[int] = (), first: int = FIRST_TOKEN
) -> list[list[int]]:
    """Return documents of distinct tokens, none in `avoid`. Every second one needs 32 bits."""
    high = 70_000 * (1 + sum(sizes) // 60_000)
    free = (n for n in itertools.count(first) if n not in avoid and n + high not in avoid)
    documents = [list(itertools.islice(free, size)) for size in sizes]
    documents[1::2] = [[token + high for token in each] for each in documents[1::2]]
    return documents


def by_name(element: Any, names: Mapping[str, str]) -> Any:
    """Return a packer's output as a mapping. The parts of a tuple are named "0", "1" and so on."""
    if hasattr(element, "keys"):
        return element
    if names["input_ids"].isdigit():
        return {str(index): part for index, part in enumerate(element)}
    return {names["input_ids"]: element}


def rows_in(element: Any, names: Mapping[str, str]) -> list[Row]:
    """Return the rows in one output of a packer, as lists under the standard field names."""
    element = by_name(element, names)
    found = {usual: as_list(element[own]) for usual, own in names.items() if own in element}
    optional = {name: found.pop(name) for name in OPTIONAL if name in found}
    tokens = found.get("input_ids", [])
    if tokens and hasattr(tokens[0], "keys"):
        return [each for part in tokens for each in rows_in(part, names)]
    if not (tokens and isinstance(tokens[0], list)):
        return [found | {name: each for name, each in optional.items() if is_flat(each)}]
    rows = [{name: part[i] for name, part in found.items()} for i in range(len(tokens))]
    for name, values in optional.items():
        for row, own in zip(rows, for_each_row(name, values, tokens), strict=False):
            row[name] = own
    return rows


def for_each_row(name: str, values: Any, tokens: Sequence[Sequence[int]]) -> list[list[int]]:
    """Split an optional field of a batch by row. Return [] if it has an unknown shape."""
    if not is_flat(values):
        is_nested = isinstance(values, list) and len(values) == len(tokens)
        return values if is_nested and all(map(is_flat, values)) else []
    if len(tokens) == 1 and name in EXTENTS:
        return [values]
    edges = list(itertools.accumulate(map(len, tokens), initial=0))
    if name in OFFSETS and values[-1:] == edges[-1:]:
        spans = itertools.pairwise(edges)
        return [[n - start for n in values if start <= n <= end] for start, end in spans]
    return []


def is_flat(values: Any) -> bool:
    """Return whether `values` is a list of ints, or a 0/1 mask. Additive masks do not count."""
    if not isinstance(values, list):
        return False
    is_mask = 1 in values and all(each in (0, 1) for each in values)
    return is_mask or all(isinstance(each, int) for each in values)


def as_list(value: Any) -> Any:
    if hasattr(value, "dtype"):
        return value.tolist() if hasattr(value, "tolist") else value.numpy().tolist()
    is_sequence = isinstance(value, Sequence) and not isinstance(value, str)
    return [*map(as_list, value)] if is_sequence else value


def pieces_in(rows: Sequence[Row], documents: Documents) -> Iterator[tuple[int, range, int]]:
    """Yield the row, the columns and the document of each run of one document's tokens."""
    owner = {token: index for index, document in enumerate(documents) for token in document}
    for index, row in enumerate(rows):
        start = 0
        for document, run in itertools.groupby(row["input_ids"], owner.get):
            columns = range(start, start := start + len([*run]))
            if document is not None:
                yield index, columns, document
