"""Starts the watcher in a new interpreter, and then runs the user's own `sitecustomize`."""

import importlib
import importlib.machinery
import importlib.util
import os
import sys

_HERE = os.path.dirname(os.path.abspath(__file__))


def _run(name: str, folders: list[str]) -> None:
    """Import a module from one of these folders, without putting them on the job's path."""
    spec = importlib.machinery.PathFinder.find_spec(name, folders)
    if spec and spec.loader:
        sys.modules[name] = module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)


sys.path[:] = [folder for folder in sys.path if os.path.abspath(folder) != _HERE]
try:
    if _entry := os.environ.get("FEEDCHECK_WATCH"):
        _run("feedcheck", [os.path.normpath(os.path.join(_HERE, "..", "..", ".."))])
        _module, _, _function = _entry.partition(":")
        getattr(importlib.import_module(_module), _function)()
finally:
    _run("sitecustomize", sys.path)
