"""Helpers of the epoch laws that standalone scripts copy, so they import nothing of feedcheck."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any


class OneBadRecord(list[int]):
    """A list of records that raises OSError when the record `bad` is read."""

    def __init__(self, records: Iterable[int], bad: int) -> None:
        super().__init__(records)
        self.bad = bad

    def __getitem__(self, index: Any) -> Any:
        found = super().__getitem__(index)
        if isinstance(index, slice):
            return OneBadRecord(found, self.bad)
        if found == self.bad:
            raise OSError(f"record {found} cannot be read")
        return found

    def __iter__(self) -> Iterator[int]:
        return (self[index] for index in range(len(self)))

    def __reduce__(self) -> Any:
        return OneBadRecord, ([*super().__iter__()], self.bad)


def laps_of(
    batches: Iterable[list[Any]], size: int, is_record: Callable[[Any], bool]
) -> Iterator[list[list[Any]]]:
    """Cut a stream into laps of `size` records each. A batch that spans two laps is split."""
    lap: list[list[Any]] = []
    count = 0
    for batch in batches:
        lap.append([])
        for id in batch:
            if is_record(id) and count == size:
                yield lap
                lap, count = [[]], 0
            lap[-1].append(id)
            if is_record(id):
                count += 1
        if count == size:
            yield lap
            lap, count = [], 0
    if count:
        yield lap


def quarters_met(records: Sequence[Any], order: Sequence[Any]) -> set[tuple[int, int]]:
    """Return each record's quarter of the source, paired with its quarter of the pass (1 to 4)."""
    source = {record: 1 + 4 * index // len(records) for index, record in enumerate(records)}
    return {(source[n], 1 + 4 * i // len(order)) for i, n in enumerate(order) if n in source}


def quarters_never_met(met: set[tuple[int, int]]) -> list[tuple[int, int]]:
    """Return the pairs that never met, among the quarters from which any record comes at all."""
    starts, ends = ({pair[side] for pair in met} for side in (0, 1))
    return sorted({(start, end) for start in starts for end in ends} - met)


def leaves_at(value: Any, path: list[str]) -> list[Any]:
    """Return the values under a dotted path. The path need not name the positions of a batch."""
    if hasattr(value, "dtype"):
        value = value.tolist() if hasattr(value, "tolist") else value.numpy().tolist()
    if hasattr(value, "_asdict") and path and not path[0].isdigit():
        value = value._asdict()
    if isinstance(value, list | tuple):
        is_batch = isinstance(value, list) and all(isinstance(v, tuple | Mapping) for v in value)
        if path and path[0].isdigit() and not is_batch:
            return leaves_at(value[int(path[0]) :][:1], path[1:])
        return [leaf for part in value for leaf in leaves_at(part, path)]
    if not path:
        return [value]
    fields = value if isinstance(value, Mapping) else getattr(value, "__dict__", {})
    return leaves_at(fields[path[0]], path[1:]) if path[0] in fields else []


def draws_in(element: Any, path: str, records: int) -> list[tuple[float, ...]]:
    """Return the noise of each record in the element, or else of the element as a whole."""
    leaves = leaves_at(element, path.split("."))
    size = len(leaves) // records if records and len(leaves) % records == 0 else len(leaves)
    return [tuple(leaves[start : start + size]) for start in range(0, len(leaves), size or 1)]
