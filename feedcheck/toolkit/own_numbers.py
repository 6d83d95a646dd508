"""The integers in a subject's code and attributes, which is where its thresholds usually are.

Nothing here calls the subject's properties or any other code of its own.
"""

import gc
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import Any

# Every search tries smaller numbers anyway, and no search can afford larger ones.
_SMALLEST, _LARGEST = 3, 2**20
_MOST_NUMBERS = 24
# A longer container holds data, not settings.
_MOST_ITEMS = 4
_MOST_OBJECTS, _DEPTH = 2_000, 8
_OUR_SUBJECTS = ("feedcheck.fixtures", "feedcheck.reference")


class OwnNumbers:
    """A context manager that collects the integer constants of the code that runs in its block."""

    def __init__(self) -> None:
        self._own: list[int] = []
        self._of_libraries: list[int] = []
        self._codes: set[CodeType] = set()
        self._profiler: Callable[..., object] | None = None

    def __enter__(self) -> "OwnNumbers":
        self._profiler = sys.getprofile()
        # A profiler that is written in C cannot be put back, so it is left running.
        if self._profiler is None:
            sys.setprofile(self._on_event)
        return self

    def __exit__(self, *raised: object) -> None:
        if self._profiler is None:
            sys.setprofile(None)

    def read_attributes(self, built: object) -> None:
        """Collect the integers in `built`, in the objects that it holds, and in their classes."""
        waiting, seen = deque([(built, 0)]), set[int]()
        while waiting and len(seen) < _MOST_OBJECTS:
            value, depth = waiting.popleft()
            if type(value) is int:
                self._own.append(value)
            elif depth < _DEPTH and id(value) not in seen:
                seen.add(id(value))
                waiting.extend((part, depth + 1) for part in _parts(value))

    def found(self) -> list[int]:
        """Return the numbers, with the constants of installed packages last."""
        numbers = dict.fromkeys(abs(n) for n in (*self._own, *self._of_libraries))
        return [n for n in numbers if _SMALLEST <= n <= _LARGEST][:_MOST_NUMBERS]

    def _on_event(self, frame: FrameType, event: str, _: object) -> None:
        code = frame.f_code
        if event != "call" or code in self._codes:
            return
        self._codes.add(code)
        if _is_a_subjects(frame.f_globals.get("__name__")):
            named = [frame.f_globals.get(name) for name in code.co_names]
            # At the start of a call, the locals are the arguments and the closure's variables.
            values = [*code.co_consts, *named, *frame.f_locals.values()]
            is_installed = "-packages" in code.co_filename
            (self._of_libraries if is_installed else self._own).extend(_integers(values))


def _is_a_subjects(module: object) -> bool:
    if type(module) is not str or module.startswith(_OUR_SUBJECTS):
        return True
    return module.partition(".")[0] not in {*sys.stdlib_module_names, "feedcheck", "msgspec"}


def _integers(values: Iterable[Any]) -> Iterator[int]:
    for value in values:
        if type(value) is int:
            yield value
        elif type(value) in (tuple, frozenset) and len(value) <= _MOST_ITEMS:
            yield from _integers(value)


def _parts(value: Any) -> list[Any]:
    """Return the objects in `value`. The garbage collector lists them without running any code."""
    kind = type(value)
    if issubclass(kind, ModuleType | FunctionType | FrameType | CodeType):
        return []
    parts = gc.get_referents(value)
    if issubclass(kind, type):
        names = type.__dict__["__dict__"].__get__(value)
        if not _is_a_subjects(names.get("__module__", "builtins")):
            return []
        settings = [each for name, each in names.items() if not name.startswith("__")]
        return [*_integers(settings), *type.__dict__["__bases__"].__get__(value)]
    if issubclass(kind, dict):
        is_data = any(type(key) is not str for key in dict.keys(value))
        return [] if is_data else parts[:_MOST_OBJECTS]
    is_data = issubclass(kind, list | tuple | set | frozenset | deque) and len(parts) > _MOST_ITEMS
    return [] if is_data else parts
