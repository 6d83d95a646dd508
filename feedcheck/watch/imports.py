"""The job's imports: waiting for a module, and listing the libraries that it has loaded."""

import functools
import importlib.util
import os
import sys
import sysconfig
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

# This variable lists folders of installed packages other than the interpreter's own.
LIBRARIES_VARIABLE = "FEEDCHECK_LIBRARIES"


def when_imported(name: str, then: Callable[[], object]) -> None:
    if name in sys.modules:
        then()
    else:
        sys.meta_path.insert(0, _Finder(name, then))


class _Finder:
    """An import hook that calls a function right after one module has been imported."""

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


class NewImports:
    """Lists what a process must import so that its forks can stand in for this job."""

    def __init__(self) -> None:
        self._modules, self._variables = {*sys.modules}, {**os.environ}

    def has_news(self) -> bool:
        return len(sys.modules) != len(self._modules)

    def news(self) -> dict[str, Any]:
        """Return the libraries that were imported since the last call, and how Python started."""
        new = [name for name in [*sys.modules] if name not in self._modules]
        self._modules = {*sys.modules}
        return {
            "modules": [*filter(_is_library, new)],
            "variables": dict(os.environ.items() - self._variables.items()),
            "prefix": sys.prefix,
            "argv": sys.orig_argv,
        }


def own_source_files() -> list[str]:
    """Return the files of the imported modules that are neither libraries nor the watcher."""
    files = []
    for name, module in [*sys.modules.items()]:
        file = getattr(module, "__dict__", {}).get("__file__")
        is_ours = name.startswith("feedcheck") and not name.startswith("feedcheck.fixtures")
        if isinstance(file, str) and not is_ours and not _is_library(name):
            files.append(file)
    return files


def _is_library(name: str) -> bool:
    """Whether a module is an installed library, and so safe to import before a fork.

    The job's own modules may compute, or even train, while they are imported.
    """
    file = str(getattr(sys.modules.get(name), "__dict__", {}).get("__file__"))
    return file.startswith(_library_folders()) and not name.endswith("__main__")


@functools.cache
def _library_folders() -> tuple[str, ...]:
    overlays = os.environ.get(LIBRARIES_VARIABLE, "").split(os.pathsep)
    return (*map(sysconfig.get_path, ("stdlib", "purelib", "platlib")), *filter(None, overlays))
