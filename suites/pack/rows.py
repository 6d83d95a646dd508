"""Documents, and reading the rows that a packer makes of them. Standalone scripts copy this."""

import itertools
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

Row = dict[str, list[int]]
Documents = Sequence[Sequence[int]]
# Smaller ids are the packer's own: padding, BOS and EOS.
FIRST_TOKEN = 100
# These fields say where a row's pieces begin and end, and have no value for each token.
OFFSETS = ("cu_seqlens", "cu_seq_lens_q", "cu_seq_lens_k")
EXTENTS = (*OFFSETS, "seq_lengths")
# These fields come in many shapes, and are judged only where they are flat lists of integers.
OPTIONAL = ("seq_idx", "attention_mask", *EXTENTS)


class Fault(NamedTuple):
    kind: str
    summary: str
    # Where it shows, if it does in one place.
    row: int | None = None
    field: str = "input_ids"
    column: int = 0


def documents_of(
    sizes: Sequence[int], avoid: Collection[int] = (), first: int = FIRST_TOKEN
) -> list[list[int]]:
    """Every other document has tokens that do not fit in 16 bits. None has a token of `avoid`."""
    high = 70_000 * (1 + sum(sizes) // 60_000)
    free = (n for n in itertools.count(first) if n not in avoid and n + high not in avoid)
    return [
        [token + high * (index % 2) for token in itertools.islice(free, size)]
        for index, size in enumerate(sizes)
    ]


def by_name(element: Any, names: Mapping[str, str]) -> Any:
    """An element as a mapping. The parts of a tuple are named 0, 1 and so on."""
    if hasattr(element, "keys"):
        return element
    if names["input_ids"].isdigit():
        return {str(index): part for index, part in enumerate(element)}
    return {names["input_ids"]: element}


def rows_in(element: Any, names: Mapping[str, str]) -> list[Row]:
    """A row, or each of a batch, as lists under the usual names."""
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
    """An optional field of a batch, row by row. It is empty if the field has another shape."""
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
    """Floats count only as a mask of ones and zeros, since an additive mask attends at 0."""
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
    """Each run of one document's tokens: its row, its columns and its document."""
    owner = {token: index for index, document in enumerate(documents) for token in document}
    for index, row in enumerate(rows):
        start = 0
        for document, run in itertools.groupby(row["input_ids"], owner.get):
            columns = range(start, start := start + len([*run]))
            if document is not None:
                yield index, columns, document
