"""Builds plain Python objects and look-alike classes, and watches whether an object is read."""

import io
from collections.abc import Generator, Iterator, Sequence
from typing import Any

from feedcheck.toolkit import Grammar, Step, installed

__all__ = ["GRAMMARS", "io", "look_alikes", "watch"]


def instance_of(name: str, module: str | None, *bases: type) -> Any:
    """Return an iterable whose class has this name and claims to be from this module."""
    return type(name, bases, {"__module__": module, "__iter__": lambda _: iter(())})()


def look_alikes(names: Sequence[str], modules: Sequence[str]) -> Grammar:
    sources = [
        Step(f"{name} in {module}", f"ds = instance_of({name!r}, {module!r})")
        for module in ["__main__", *modules]
        for name in names
    ]
    child = Step("subclass", "ds = instance_of('Mine', '__main__', type(ds))")
    return Grammar(globals(), sources, [child], longest=1)


class AnyAttribute:
    """Has every attribute that it is asked for, as a mock or a proxy does."""

    def __getattr__(self, name: str) -> Any:
        return self


class NoAttribute:
    def __getattr__(self, name: str) -> Any:
        raise KeyError(name)


class Quacks:
    """Has the methods of a dataset, but is not one."""

    element_spec = dataset = batch_size = sampler = None

    def __iter__(self) -> Iterator[int]:
        return iter(())

    def map(self, *arguments: Any) -> "Quacks":
        return self

    batch = shuffle = prefetch = cardinality = as_numpy_iterator = to_iter_dataset = map


class Reader:
    def __init__(self) -> None:
        self.rows = iter([1, 2, 3])

    def __iter__(self) -> "Reader":
        return self

    def __next__(self) -> int:
        return next(self.rows)


class Touches(list[str]):
    """The names of the methods that were called on a watched object.

    For a generator, `bool()` adds "__next__" to the list if the generator has started or ended.
    """

    generator: Any = None

    def __bool__(self) -> bool:
        if self.generator and (self.generator.gi_suspended or not self.generator.gi_frame):
            self.append("__next__")
        return len(self) > 0


def watch(candidate: Any) -> Touches:
    """Return a list that from now on records each call that iterates or indexes `candidate`."""
    touches = Touches()
    kind: Any = type(candidate)
    if isinstance(candidate, Generator):
        touches.generator = candidate
        return touches

    def noting(name: str) -> Any:
        def method(self: Any, *arguments: Any) -> Any:
            touches.append(name)
            return getattr(kind, name)(self, *arguments)

        return method

    names = [name for name in ("__iter__", "__next__", "__getitem__") if hasattr(kind, name)]
    members = {"__module__": kind.__module__, "__slots__": (), **{n: noting(n) for n in names}}
    object.__setattr__(candidate, "__class__", type(kind)(kind.__name__, (kind,), members))
    return touches


_VALUES = [
    "None", "3", "'DatasetV2'", "b''", "[]", "[1, 2]", "(1, 2)", "dict(x=[1])", "range(3)",
    "iter([1])", "(n for n in [1])", "lambda: None", "object()", "object", "type", "io",
    "io.StringIO('a')", "AnyAttribute()", "NoAttribute()", "Quacks()",
    "instance_of('Generated', None)",
]  # fmt: skip
_ARRAYS = ["zeros((2, 3))", "zeros(0)", "float32(1)"] if installed("numpy") else []

GRAMMARS = {
    "others": Grammar(
        globals(),
        [Step(code, f"ds = {code}") for code in _VALUES]
        + [Step(code, f"import numpy\nds = numpy.{code}") for code in _ARRAYS],
        [],
    ),
    "consumable": Grammar(
        globals(),
        [Step("reader", "ds = Reader()"), Step("generator", "ds = (n for n in [1, 2, 3])")],
        [],
    ),
}
