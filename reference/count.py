"""A wrapper that counts successful yields, and fast-forwards by that count.

    pipe = CountingPipe(items)
    ...                                       # train, then save pipe.yielded
    CountingPipe(items).fast_forward(saved)   # its next pass yields the rest

The count goes up after an element has been fetched and before it is yielded. So an exception is
never counted, and an element is counted by the time that the consumer has it.
"""

import itertools
from collections.abc import Iterable, Iterator
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class CountingPipe(Generic[T]):
    """Counts what it yields. Fast-forwarding needs `items` to repeat in the same order."""

    def __init__(self, items: Iterable[T]) -> None:
        self.items = items
        self.yielded = 0
        self._pass = 0
        self._skipped_to: Iterator[T] | None = None

    @property
    def _number_of_samples_yielded(self) -> int:
        """Return the count under the name that torch gives it."""
        return self.yielded

    def __iter__(self) -> Iterator[T]:
        source, self._skipped_to = self._skipped_to, None
        if source is None:
            source, self.yielded = iter(self.items), 0
        self._pass += 1
        return self._counted(source, self._pass)

    def _counted(self, source: Iterator[T], own_pass: int) -> Iterator[T]:
        while own_pass == self._pass:
            try:
                element = next(source)
            except StopIteration:
                return
            self.yielded += 1
            yield element
        raise RuntimeError("a newer iterator over this pipe has taken over its count")

    def fast_forward(self, count: int) -> None:
        """Make the next pass start after its first `count` elements."""
        source = iter(self.items)
        skipped = sum(1 for _ in itertools.islice(source, count))
        if skipped < count:
            raise ValueError(f"cannot skip {count} elements: there are only {skipped}")
        self._skipped_to, self.yielded = source, count
        self._pass += 1

    def __getstate__(self) -> dict[str, Any]:
        """Keep the count but not the iterator, which may not pickle. Fast-forward the copy."""
        return {**vars(self), "_skipped_to": None}
