"""Watching a training job from inside, with no edit to it.

A `Listener` (see listener.py) is told of each batch that reaches a gradient, and of each update
of the weights, in torch and in Keras's `fit`. `start(listener)` watches this process.
`variables("module:function")` gives the environment variables that watch every Python process
of a command: each calls that function as it starts, and the function calls `start`.

The job's interpreter need not have feedcheck installed, so this package imports only the
standard library, `feedcheck.training_log`, and frameworks that the job has imported itself.
"""

import functools
import importlib
import os
import signal
from pathlib import Path

from feedcheck.watch import hooks
from feedcheck.watch.imports import when_imported
from feedcheck.watch.listener import Listener

WATCH_VARIABLE = "FEEDCHECK_WATCH"
# A watched process prints its stacks on this signal. Other programs ignore it.
STACK_SIGNAL = signal.SIGURG
# For each framework, the module of this package that watches it.
_WATCHERS = {"torch": "torch_training", "keras": "keras_fit"}


def variables(entry: str) -> dict[str, str]:
    """Return the environment variables that make each new Python process call `entry`.

    They put our `sitecustomize` first on PYTHONPATH, and Python imports that module as it starts.
    """
    folders = [str(Path(__file__).with_name("startup")), os.environ.get("PYTHONPATH", "")]
    return {WATCH_VARIABLE: entry, "PYTHONPATH": os.pathsep.join(filter(None, folders))}


def start(listener: Listener) -> None:
    """Watch each framework from the moment that the job has imported it. Call this once."""
    hooks.listeners[:] = [listener]
    for framework, watcher in _WATCHERS.items():
        when_imported(framework, functools.partial(_install, watcher))


@hooks.guarded
def _install(watcher: str) -> None:
    importlib.import_module(f"{__name__}.{watcher}").install()
