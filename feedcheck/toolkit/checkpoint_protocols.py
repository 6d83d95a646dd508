"""Finds the methods that save and load a loader's state, and those that set its epoch."""

import copy
import functools
import re
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

from feedcheck.core import CannotJudge
from feedcheck.core.phrases import shortened

_METHOD_PAIRS = (("state_dict", "load_state_dict"), ("get_state", "set_state"))
_LOOKS_LIKE_ONE = re.compile(r"state|save|load(?!er)|restore|checkpoint|resume|snapshot|seek|tell")


class NoProtocol(CannotJudge):
    """The loader has no methods to save and load its state."""

    topic = "saving"


class Protocol(NamedTuple):
    """The methods that save and load a loader's state, and the object that has them."""

    # If the loader has the methods, a load comes before `iter()`, and each `iter()` is an epoch.
    # If the iterator has them, there is only one pass, and it is open from the start.
    on: Literal["loader", "iterator", "tf.data"]
    save: str = "Checkpoint.write"
    load: str = "Checkpoint.read"


def is_iterable(built: Any) -> bool:
    return hasattr(built, "__iter__") or hasattr(built, "__getitem__")


def own_protocol(built: Any, methods: Sequence[str] = ()) -> Protocol | None:
    """Return the checkpoint methods of the object that the factory built, or None.

    `methods` gives their names. By default the usual names are tried.
    """
    if not (pair := _methods_of(built, methods)):
        return None
    if hasattr(built, "__next__") and (pair[0] == "get_state" or not is_iterable(built)):
        return Protocol("iterator", *pair)
    return Protocol("loader", *pair) if is_iterable(built) else None


def iterators_protocol(built: Any, iterator: Any, methods: Sequence[str] = ()) -> Protocol:
    """Return the checkpoint methods of the loader's iterator, or raise to say what is missing."""
    if pair := _methods_of(iterator, methods):
        return Protocol("iterator", *pair)
    tensorflow, kind = sys.modules.get("tensorflow"), type(built).__name__
    if tensorflow and isinstance(iterator, tensorflow.data.Iterator) and not methods:
        return Protocol("tf.data")
    alike = [
        name
        for name in dict.fromkeys([*dir(built), *dir(iterator)])
        if name[0] != "_" and _LOOKS_LIKE_ONE.search(name.lower())
        if _has(built, name) or _has(iterator, name)
    ]
    has = ""
    if alike:
        has = f" These methods may be meant for checkpoints: {', '.join(alike[:10])}."
    if absent := [name for name in methods if not (_has(built, name) or _has(iterator, name))]:
        raise CannotJudge(
            f"option methods names {absent[0]!r}, but neither the {kind} nor its iterator has "
            f"that method.{has}",
            topic="saving",
        )
    problem = f"cannot save and load its state.{has}" if is_iterable(built) else "is not iterable."
    raise (CannotJudge if methods else NoProtocol)(
        f"the factory returned a {kind}, which {problem}\n"
        "It must be an iterable with state_dict() and load_state_dict(), or one whose iterator "
        "has get_state() and set_state(), or a tf.data.Dataset.\n"
        "If the methods have other names, --set methods=SAVE,LOAD. If the loader yields its state "
        "with each batch, --set state_field=PATH."
    )


def epoch_setters(built: Any, paths: Sequence[str]) -> dict[str, Any]:
    """Return the objects at these attribute paths that have a `set_epoch` method.

    If the loader itself has that method, it is trusted to pass the epoch on, and is returned alone.
    """
    if "" in paths and _has(built, "set_epoch"):
        return {"": built}
    found: dict[str, Any] = {}
    for path in paths:
        part = functools.reduce(attribute, path.split(".")[1:], built)
        if _has(part, "set_epoch") and all(part is not other for other in found.values()):
            found[path] = part
    return found


def _has(holder: Any, name: str) -> bool:
    return callable(attribute(holder, name))


def attribute(holder: Any, name: str) -> Any:
    """Return the attribute, or None if it is missing or is a property that raises."""
    try:
        return getattr(holder, name, None)
    except Exception:
        return None


def _methods_of(holder: Any, methods: Sequence[str]) -> tuple[str, str] | None:
    for save, load in [methods] if methods else _METHOD_PAIRS:
        if _has(holder, save) and _has(holder, load):
            return save, load
    return None


class YieldedState:
    """Adapts a loader that yields its state with each element and is rebuilt from that state."""

    iterator: Any

    def __init__(self, make: Callable[[Any], Any], path: str, state: Any) -> None:
        self.make, self.path = make, path
        self.set_state(state)

    def __iter__(self) -> Any:
        return self

    def __next__(self) -> Any:
        element, self.state = self.split(next(self.iterator), self.path.split("."))
        return element

    def get_state(self) -> Any:
        return self.state

    def set_state(self, state: Any) -> None:
        self.state, self.iterator = copy.deepcopy(state), iter(self.make(state))

    def close(self) -> None:
        self.iterator.close()

    def split(self, value: Any, path: Sequence[str]) -> tuple[Any, Any]:
        """Return `value` with None in place of the state at `path`, and the state itself."""
        if not path:
            return None, value
        is_sequence = isinstance(value, list | tuple) and path[0].lstrip("-").isdigit()
        parts: Any = list(value) if is_sequence else dict(self.fields(value))
        key = int(path[0]) if is_sequence else path[0]
        parts[key], state = self.split(parts[key], path[1:])
        return tuple(parts) if is_sequence else parts, state

    def fields(self, value: Any) -> Any:
        if isinstance(value, Mapping):
            return value
        return value._asdict() if hasattr(value, "_asdict") else vars(value)


class CheckedYieldedState(YieldedState):
    """A `YieldedState` that reports a wrong `state_field` as a usage error, not as a failure."""

    def split(self, value: Any, path: Sequence[str]) -> tuple[Any, Any]:
        try:
            return super().split(value, path)
        except (LookupError, TypeError):
            raise CannotJudge(
                f"option state_field is {self.path!r}, but there is no {path[0]!r} in "
                f"{shortened(repr(value), 120)}. Give a key, or a position such as 1.",
                topic="saving",
            ) from None


def write_checkpoint(iterator: Any) -> dict[str, bytes]:
    """Save a tf.data iterator with `tf.train.Checkpoint`, and return the files by name."""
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
