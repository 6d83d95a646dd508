"""The three ways in which pipelines save and load, behind one interface."""

import sys
import tempfile
from pathlib import Path
from typing import Any

from feedcheck.core import CannotJudge, calling

_METHOD_PAIRS = (("state_dict", "load_state_dict"), ("get_state", "set_state"))
_SHUTDOWNS = ("close", "shutdown")


class Driver:
    """Methods on the iterator, as in Grain: there is one pass, and it is open from the start."""

    has_epochs = False

    def __init__(
        self, built: Any, holder: Any, methods: tuple[str, str] = _METHOD_PAIRS[0]
    ) -> None:
        self.built = built
        self.holder = holder
        self.save_name, self.load_name = methods

    @property
    def has_set_epoch(self) -> bool:
        return self.has_epochs and hasattr(self.built, "set_epoch")

    def open(self, epoch: int) -> Any:
        return self.holder

    def save(self) -> Any:
        with calling(f"{self.save_name}()"):
            return getattr(self.holder, self.save_name)()

    def load(self, state: Any, epoch: int) -> None:
        self._set_epoch(epoch)
        with calling(f"{self.load_name}()"):
            getattr(self.holder, self.load_name)(state)

    def close(self, iterator: Any) -> None:
        """Stop workers and threads. Those without a method for it stop when they are dropped."""
        parts = {id(each): each for each in (iterator, self.holder, self.built)}.values()
        self.built = self.holder = None
        for part in parts:
            for name in _SHUTDOWNS:
                try:
                    if shutdown := getattr(part, name, None):
                        shutdown()
                except Exception:
                    continue

    def _set_epoch(self, epoch: int) -> None:
        if self.has_set_epoch:
            with calling("set_epoch()"):
                self.built.set_epoch(epoch)


class IterableDriver(Driver):
    """Methods on the iterable, as in torchdata: a load comes before `iter()`, which is an epoch."""

    has_epochs = True

    def open(self, epoch: int) -> Any:
        self._set_epoch(epoch)
        with calling("iter()"):
            return iter(self.built)


class CheckpointDriver(Driver):
    """`tf.train.Checkpoint` of the iterator. The state is the contents of its files."""

    def save(self) -> Any:
        with tempfile.TemporaryDirectory() as folder:
            with calling("Checkpoint.write()"):
                self._checkpoint().write(f"{folder}/state")
            return {file.name: file.read_bytes() for file in Path(folder).iterdir()}

    def load(self, state: Any, epoch: int) -> None:
        with tempfile.TemporaryDirectory() as folder:
            for name, content in state.items():
                Path(folder, name).write_bytes(content)
            with calling("Checkpoint.read()"):
                self._checkpoint().read(f"{folder}/state").assert_consumed()

    def _checkpoint(self) -> Any:
        return sys.modules["tensorflow"].train.Checkpoint(iterator=self.holder)


def detect(built: Any) -> Driver:
    """The driver for whatever a factory returned."""
    methods = _methods_of(built)
    iterable = hasattr(built, "__iter__") or hasattr(built, "__getitem__")
    if methods and hasattr(built, "__next__") and (methods[0] == "get_state" or not iterable):
        return Driver(built, built, methods)
    if methods and iterable:
        return IterableDriver(built, built, methods)
    if iterable:
        with calling("iter()"):
            iterator = iter(built)
        if methods := _methods_of(iterator):
            return Driver(built, iterator, methods)
        tensorflow = sys.modules.get("tensorflow")
        if tensorflow and isinstance(iterator, tensorflow.data.Iterator):
            return CheckpointDriver(built, iterator)
    halves = [name for pair in _METHOD_PAIRS for name in pair if hasattr(built, name)]
    has = f" It has only {' and '.join(halves)}." if halves and iterable else ""
    problem = "speaks no checkpoint protocol" if iterable else "is not iterable"
    raise CannotJudge(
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
