"""Telling which of the three ways to save and load a pipeline speaks."""

import sys
import tempfile
from pathlib import Path
from typing import Any, Literal, NamedTuple

from feedcheck.core import CannotJudge

_METHOD_PAIRS = (("state_dict", "load_state_dict"), ("get_state", "set_state"))


class NoProtocol(CannotJudge):
    """The pipeline cannot be saved."""


class Protocol(NamedTuple):
    # With the state on the loader, a load comes before `iter()`, and each `iter()` is an epoch.
    # On an iterator there is one pass, which is open from the start.
    on: Literal["loader", "iterator", "tf.data"]
    save: str = "Checkpoint.write"
    load: str = "Checkpoint.read"


def is_iterable(built: Any) -> bool:
    return hasattr(built, "__iter__") or hasattr(built, "__getitem__")


def own_protocol(built: Any) -> Protocol | None:
    """That of what a factory returned, if it has the methods itself."""
    if not (methods := _methods_of(built)):
        return None
    if hasattr(built, "__next__") and (methods[0] == "get_state" or not is_iterable(built)):
        return Protocol("iterator", *methods)
    return Protocol("loader", *methods) if is_iterable(built) else None


def iterators_protocol(built: Any, iterator: Any) -> Protocol:
    """That of its iterator, or else an error that says what is missing."""
    if methods := _methods_of(iterator):
        return Protocol("iterator", *methods)
    tensorflow = sys.modules.get("tensorflow")
    if tensorflow and isinstance(iterator, tensorflow.data.Iterator):
        return Protocol("tf.data")
    halves = [name for pair in _METHOD_PAIRS for name in pair if hasattr(built, name)]
    has = f" It has only {' and '.join(halves)}." if halves and is_iterable(built) else ""
    problem = "speaks no checkpoint protocol" if is_iterable(built) else "is not iterable"
    raise NoProtocol(
        f"the factory returned a {type(built).__name__}, which {problem}.{has}\n"
        "It must be an iterable with state_dict() and load_state_dict(), or one whose iterator "
        "has get_state() and set_state(), or a tf.data.Dataset.\n"
        "Other method names need a small wrapper: see docs/adapters.md."
    )


def _methods_of(holder: Any) -> tuple[str, str] | None:
    for pair in _METHOD_PAIRS:
        if all(callable(getattr(holder, name, None)) for name in pair):
            return pair
    return None


def write_checkpoint(iterator: Any) -> dict[str, bytes]:
    """The files of a `tf.train.Checkpoint`."""
    import tensorflow as tf

    with tempfile.TemporaryDirectory() as folder:
        tf.train.Checkpoint(iterator=iterator).write(f"{folder}/state")
        return {file.name: file.read_bytes() for file in Path(folder).iterdir()}


def read_checkpoint(iterator: Any, files: dict[str, bytes]) -> None:
    import tensorflow as tf

    with tempfile.TemporaryDirectory() as folder:
        for name, content in files.items():
            Path(folder, name).write_bytes(content)
        tf.train.Checkpoint(iterator=iterator).read(f"{folder}/state").assert_consumed()
