"""Holds what every hook shares: the listener, and a guard against the watcher's own errors."""

import functools
import inspect
import itertools
import traceback
import types
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, ParamSpec, TypeVar

from feedcheck.training_log.own_errors import is_own
from feedcheck.watch.listener import Arrays, Listener

P = ParamSpec("P")
T = TypeVar("T")

# An object that is passed to a model may refer to itself, or to a whole dataset.
_DEEPEST, _DEEPEST_IN_AN_OBJECT, _MOST_PARTS = 8, 3, 4_096
# This list holds the one listener. It is empty once the watcher is off.
listeners: list[Listener] = []


class InjectedError(RuntimeError):
    """An exception that a listener throws into the job on purpose."""


def guarded(hook: Callable[P, T]) -> Callable[P, T | None]:
    """Run a hook only while the watcher is on, and turn the watcher off if the hook raises."""

    @functools.wraps(hook)
    def run(*arguments: P.args, **named: P.kwargs) -> T | None:
        if not listeners:
            return None
        try:
            return hook(*arguments, **named)
        except Exception as error:
            if isinstance(error, InjectedError) or not is_own(error):
                raise
            if listeners:
                listeners.pop().failed("".join(traceback.format_exception(error, limit=-4)))
            return None

    return run


def leaves(value: Any, name: str = "", depth: int = _DEEPEST) -> Iterator[tuple[str, Any]]:
    """Yield each value inside nested lists, dicts and plain objects, with the path to it."""
    if isinstance(value, Mapping):
        parts: Iterable[tuple[Any, Any]] = value.items()
    elif isinstance(value, list | tuple):
        parts = enumerate(value)
    elif _is_plain_object(value):
        parts, depth = vars(value).items(), min(depth, _DEEPEST_IN_AN_OBJECT)
    else:
        yield name, value
        return
    for key, part in itertools.islice(parts, _MOST_PARTS if depth else 0):
        yield from leaves(part, f"{name}.{key}", depth - 1)


def _is_plain_object(value: Any) -> bool:
    """Whether `value` may be a batch of the job's own class, and not an array, model or code."""
    kind = type(value)
    if not kind.__dictoffset__ or hasattr(kind, "shape") or hasattr(kind, "forward"):
        return False
    return not (isinstance(value, type | types.ModuleType) or inspect.isroutine(value))


def arrays_in(value: Any, kind: Any) -> Arrays:
    return {name: each for name, each in leaves(value) if isinstance(each, kind) and each.ndim}
