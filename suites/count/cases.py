"""The cases of the count laws, and the items that a pipe is given."""

import builtins
from collections.abc import Iterator, Sequence
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

Count = Annotated[int, Meta(ge=0)]
Error = Literal["ValueError", "KeyError", "IndexError", "RuntimeError", "OSError"]


class Reading(Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    items: list[Any]
    params: dict[str, Any]
    # A law takes `take` elements first, and `then` elements in its second step.
    take: Count = 0
    then: Count = 0
    # The input raises this exception in place of the item at position `take`.
    error: Error | None = None
    # torch uses different counting code while its profiler is on.
    profiled: bool = False


class Ambiguous:
    """Behaves like a numpy array: `bool()` raises, on the object and on any comparison with it."""

    def __init__(self) -> None:
        self.shape = (2,)

    def __eq__(self, other: object) -> Any:
        return self

    __ne__ = __eq__

    def __bool__(self) -> bool:
        raise ValueError("the truth value of an array is ambiguous")

    def __repr__(self) -> str:
        return "<array>"


class Items:
    """A picklable input for a pipe. With `error`, every pass raises that in place of one item."""

    def __init__(self, values: Sequence[Any], error: str | None = None, position: int = 0) -> None:
        self.values = [Ambiguous() if value == "<array>" else value for value in values]
        self.error = error
        self.position = position

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, index: Any) -> Any:
        if self.error and index == self.position:
            raise getattr(builtins, self.error)("a bad item")
        return self.values[index]

    def __iter__(self) -> Iterator[Any]:
        return ItemIterator(self)


class ItemIterator:
    """An iterator that can be pickled and continues after an exception, unlike a generator."""

    def __init__(self, items: Items) -> None:
        self.items = items
        self.index = -1

    def __iter__(self) -> "ItemIterator":
        return self

    def __next__(self) -> Any:
        self.index += 1
        fails = self.items.error and self.index == self.items.position
        if self.index >= len(self.items) and not fails:
            raise StopIteration
        return self.items[self.index]
