"""What every hook shares: the listener, and a guard that keeps our faults out of the job."""

import functools
import traceback
from collections.abc import Callable, Iterator, Mapping
from typing import Any, ParamSpec, TypeVar

from feedcheck.training_log.own_errors import is_own
from feedcheck.watch.listener import Arrays, Listener

P = ParamSpec("P")
T = TypeVar("T")

# The one listener, or none once the watcher is off.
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


def leaves(value: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    """Everything inside nested lists, dicts and dataclasses, each with its path."""
    if isinstance(value, Mapping):
        for key, part in value.items():
            yield from leaves(part, f"{name}.{key}")
    elif isinstance(value, list | tuple):
        for index, part in enumerate(value):
            yield from leaves(part, f"{name}.{index}")
    elif hasattr(type(value), "__dataclass_fields__") and hasattr(value, "__dict__"):
        yield from leaves(vars(value), name)
    else:
        yield name, value


def arrays_in(value: Any, kind: Any) -> Arrays:
    return {name: each for name, each in leaves(value) if isinstance(each, kind) and each.ndim}
