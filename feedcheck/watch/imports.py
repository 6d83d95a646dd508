"""Running a function once the job has imported a module."""

import importlib.util
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


def when_imported(name: str, then: Callable[[], object]) -> None:
    if name in sys.modules:
        then()
    else:
        sys.meta_path.insert(0, _Finder(name, then))


class _Finder:
    """Lets the other finders find one module, and adds a call to the end of its import."""

    def __init__(self, name: str, then: Callable[[], object]) -> None:
        self._name, self._then = name, then
        self._is_waiting = True

    def find_spec(self, name: str, *_: Any, **__: Any) -> ModuleSpec | None:
        if name != self._name or not self._is_waiting:
            return None
        self._is_waiting = False
        try:
            spec = importlib.util.find_spec(name)
        finally:
            # Libraries look for torch without importing it, so the wait is not over yet.
            self._is_waiting = True
        if spec and spec.loader:
            self._extend(spec.loader)
        return spec

    def _extend(self, loader: Any) -> None:
        execute = loader.exec_module

        def exec_module(module: ModuleType) -> None:
            execute(module)
            if module.__name__ == self._name and self._is_waiting:
                self._is_waiting = False
                self._then()

        loader.exec_module = exec_module
