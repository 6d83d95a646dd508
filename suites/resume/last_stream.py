"""A long stream that one cut has read, so that the next cuts of its pipeline need not."""

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from feedcheck.toolkit import Event, Frozen, Pipeline

if TYPE_CHECKING:
    from feedcheck.suites.resume.training_run import Run

# So many elements after the save are still read, and a rest not much longer is read whole.
_CHECKED, _WORTH_SHARING = 8, 32


class NotShareable(Exception):
    """The case must be run again, and read its own stream."""


class LastStream:
    def __init__(self) -> None:
        self.was_used = False
        self._is_allowed, self._is_repeatable = False, True
        self._key: Any = None
        self._elements: list[Frozen] = []

    @contextlib.contextmanager
    def shared(self, is_allowed: bool) -> Iterator[None]:
        self._is_allowed = is_allowed and self._is_repeatable
        try:
            yield
        except NotShareable:
            self._is_repeatable = False
            raise
        finally:
            self._is_allowed = self.was_used = False

    def keep(self, run: "Run") -> None:
        if self._is_allowed and run.rest.ended and run.before.count == run.case.cut:
            self._key, self._elements = _key(run), [*run.before.elements, *run.rest.elements]

    def rest(self, run: "Run", saved: Pipeline, ahead: int) -> Event | None:
        """What `saved` would go on to yield, if it is so far the same as the last one."""
        cut, wanted, options = run.case.cut, ahead + run.window, run.options
        is_long = min(len(self._elements) - cut - ahead, run.window) > _WORTH_SHARING
        is_exact = not (options.any_order or options.tolerance) and run.rank is None
        if not (self._is_allowed and is_long and is_exact and self._key == _key(run)):
            return None
        self.was_used, rest = True, saved.take(_CHECKED, "expected")
        if [*run.before.elements, *rest.elements] != self._elements[: cut + _CHECKED]:
            raise NotShareable
        rest.elements = self._elements[cut : cut + wanted]
        rest.count, rest.ended = len(rest.elements), len(rest.elements) < wanted
        return rest


def _key(run: "Run") -> Any:
    return run.case.records, run.case.params, run.case.seed, run.case.epoch
