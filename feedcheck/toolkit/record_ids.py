"""Finds the ids of records in frozen batches."""

import hashlib
from collections.abc import Collection, Iterable, Iterator
from typing import Any

from feedcheck.core import CannotJudge
from feedcheck.core.phrases import shortened, unknown
from feedcheck.toolkit.arrays import Array
from feedcheck.toolkit.frozen_elements import Digest, Frozen, Id, Node, has_own_equality, show


def integers_by_field(
    value: Frozen, path: str = "", kinds: tuple[type, ...] = (int,)
) -> Iterator[tuple[str, tuple[Any, ...]]]:
    """Yield the integers in an element, in order, in groups that each have a dotted field path.

    A position in a tuple is part of the path. A position in a list or an array is not, because
    those hold the items of a batch.
    """
    if isinstance(value, kinds):
        yield path, (value,)
    elif isinstance(value, Digest):
        yield from value.ids
    elif isinstance(value, Array):
        yield from [(path, tuple(numbers))] if (numbers := value.integers()) else ()
    elif isinstance(value, Node):
        keys = value.keys or (range(len(value.values)) if value.type == "tuple" else None)
        if not keys and {*map(type, value.values)} == {int}:
            yield path, value.values
            return
        for index, part in enumerate(value.values):
            yield from integers_by_field(
                part, f"{path}.{keys[index]}".lstrip(".") if keys else path, kinds
            )


def integers_in(element: Frozen) -> list[int]:
    return [number for _, numbers in integers_by_field(element) for number in numbers]


def ids_in(elements: Iterable[Frozen]) -> list[Id]:
    """Return the ids in elements that `only_ids` has reduced. An id may be text or bytes."""
    return [each for element in elements for each in integers_in(element)]


def fields_in(stream: Iterable[Frozen]) -> dict[str, set[int]]:
    found: dict[str, set[int]] = {}
    for element in stream:
        for path, numbers in integers_by_field(element):
            found.setdefault(path, set()).update(numbers)
    return found


def likely_id_fields(stream: Iterable[Frozen], records: set[int]) -> set[str]:
    """Return the fields that hold the most records, and at most one other value as padding."""
    found = fields_in(stream) if records else {}
    sizes = {path: len(ids & records) for path, ids in found.items() if len(ids - records) <= 1}
    return {path for path, size in sizes.items() if size == max(sizes.values())}


def records_in(stream: Iterable[Frozen], fields: set[str], records: set[int]) -> list[int]:
    """Return the records in `fields`, in order. A record repeated in one element counts once."""
    return [
        number
        for element in (stream if fields else ())
        for number in {
            n: 0 for path, ns in integers_by_field(element) if path in fields for n in ns
        }
        if number in records
    ]


def digest_of(element: Frozen, records: Collection[int] = ()) -> Frozen:
    """Reduce an element to a hash, and to the fields that hold nothing but record ids."""
    if isinstance(element, int | Digest) or has_own_equality(element):
        return element
    fields = integers_by_field(element) if records else ()
    ids = tuple((path, ns) for path, ns in fields if all(n in records for n in ns))
    return Digest(hashlib.sha256(ascii(element).encode()).hexdigest()[:32], ids)


def only_ids(element: Frozen, id_field: str) -> Digest:
    """Reduce an element to the ids under `id_field`, or to all its integers if that is empty.

    Raise `CannotJudge` if the element has no id and is not an empty batch.
    """
    # torch collates tuples into a list, whose positions are fields too.
    is_collated = isinstance(element, Node) and all(isinstance(v, Array) for v in element.values)
    if isinstance(element, Node) and element.type == "list" and is_collated:
        element = element._replace(type="tuple")
    found = list(integers_by_field(element, kinds=(int, str, bytes) if id_field else (int,)))
    own = [(path, ids) for path, ids in found if not id_field or _is_under(path, id_field)]
    if found and not own:
        paths = dict.fromkeys(path for path, _ in found if path)
        raise CannotJudge(f"option id_field: {unknown('field', id_field, paths)}", topic="records")
    if not found and not _is_empty_batch(element):
        raise CannotJudge(
            f"no record id can be found in the element {shortened(show(element), 80)}. Name "
            "its field with --set id_field=PATH, or with id_field=. if the element is the id.",
            topic="records",
        )
    return Digest("", tuple(own))


def _is_under(path: str, field: str) -> bool:
    """Return whether `path` is `field` or lies inside it, after any position in a tuple batch."""
    if field == ".":
        return True
    position, _, rest = path.partition(".")
    in_batch = position.isdigit() and not field[:1].isdigit()
    return f"{rest if in_batch else path}.".startswith(f"{field}.")


def _is_empty_batch(element: Frozen) -> bool:
    if isinstance(element, Array):
        return 0 in element.shape
    return isinstance(element, Node) and all(map(_is_empty_batch, element.values))
