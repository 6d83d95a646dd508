"""Draws values for a factory's parameters from their annotations, in a form that JSON can hold."""

import enum
import functools
import inspect
import json
import math
import re
import sys
import types
import typing
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import hypothesis
import msgspec
from hypothesis import strategies as st

from feedcheck.core import CannotJudge
from feedcheck.core.exceptions import Outdated, exception_text
from feedcheck.core.hypothesis_settings import hypothesis_settings

_ADVICE = (
    "Annotate it with Literal[...], bool, an enum or Annotated[int, st.integers(1, 8)]; "
    "or give it a default; or bind it with functools.partial."
)
_MEANT_TO_BE_DRAWN = re.compile(r"\b(Literal|Annotated|bool)\b")
_EDGES_DRAWN, _SIMPLER_DRAWN = 4, 64


@dataclass(frozen=True, eq=False)
class Edges:
    """The values of a parameter to try first, simplest first, and a way to simplify a value.

    An instance goes next to the strategy in an `Annotated[...]` annotation.
    """

    values: Sequence[Any]
    simpler: Callable[[Any], Iterable[Any]]


@dataclass(frozen=True)
class Parameter:
    """How to draw one parameter. Drawn values are JSON data, which `decode` makes an argument."""

    strategy: st.SearchStrategy[Any]
    edges: Callable[[], Sequence[Any]]
    decode: Callable[[Any], Any]
    simpler: Callable[[Any], Iterable[Any]]
    # This is true if `edges` gives every possible value, as for a Literal, a bool or an enum.
    listed: bool = False


def drawable(target: Any, parameter: inspect.Parameter) -> Parameter | None:
    """Return how to draw `parameter` of `target`, or None if the parameter keeps its default."""
    name, optional = parameter.name, parameter.default is not parameter.empty
    annotation = getattr(parameter.annotation, "__forward_arg__", parameter.annotation)
    try:
        # A quoted annotation under `from __future__ import annotations` is quoted twice.
        for _ in range(2):
            if isinstance(annotation, str):
                annotation = eval(annotation, _namespace(target))
    except Exception as error:
        if optional and not _MEANT_TO_BE_DRAWN.search(annotation):
            return None
        raise CannotJudge(
            f"the annotation of parameter {name!r} cannot be read: {exception_text(error)}. "
            f"Define or import its names at the top of the module, at run time. {_ADVICE}",
            topic="parameter",
        ) from None
    annotation = getattr(annotation, "__value__", annotation)  # This unwraps a `type` alias.
    if typing.get_origin(annotation) is Annotated:
        base, *extras = typing.get_args(annotation)
        for extra in extras:
            if isinstance(extra, st.SearchStrategy):
                edges = next((each for each in extras if isinstance(each, Edges)), None)
                return _from_strategy(name, base, extra, edges)
    if choices := _choices(annotation):
        return _from_choices(name, choices)
    if typing.get_origin(annotation) in (typing.Union, types.UnionType):
        members = [_strategy_of(each) for each in typing.get_args(annotation)]
        if all(each is not None for each in members):
            return _from_strategy(
                name, annotation, st.one_of([m for m in members if m is not None]), None
            )
    if optional:
        return None
    what = "has no annotation" if annotation is parameter.empty else "could be any value"
    raise CannotJudge(
        f"parameter {name!r} cannot be drawn: it {what}. {_ADVICE}", topic="parameter"
    )


def _namespace(target: Any) -> dict[str, Any]:
    """Return the names that `target`'s annotations can use, including those of `typing`."""
    while isinstance(target, functools.partial):
        target = target.func
    target = inspect.unwrap(target)
    owner = target if isinstance(target, type) else type(target)
    method = owner.__init__ if owner is target else getattr(owner, "__call__", None)  # noqa: B004
    names = dict(vars(typing))
    if module := sys.modules.get(getattr(target, "__module__", "")):
        names |= vars(module)
    return names | getattr(target, "__globals__", getattr(method, "__globals__", {}))


def _strategy_of(annotation: Any) -> st.SearchStrategy[Any] | None:
    """Return the strategy for one member of a union, or None if the member cannot be drawn."""
    extras = typing.get_args(annotation) if typing.get_origin(annotation) is Annotated else ()
    if strategies := [each for each in extras if isinstance(each, st.SearchStrategy)]:
        return strategies[0]
    return st.sampled_from(choices) if (choices := _choices(annotation)) else None


def _choices(annotation: Any) -> list[Any] | None:
    """Return every value of a bool, None, enum or Literal annotation, or None for other types."""
    annotation = getattr(annotation, "__value__", annotation)
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if annotation is bool:
        return [False, True]
    if annotation is None or annotation is type(None):
        return [None]
    if isinstance(annotation, enum.EnumMeta):
        return list(annotation)
    if origin is Literal:
        return list(arguments)
    if origin is Annotated:
        return _choices(arguments[0])
    if origin in (typing.Union, types.UnionType):
        members = [_choices(each) for each in arguments]
        if all(members):
            return [value for member in members for value in member or ()]
    return None


def _from_choices(name: str, choices: list[Any]) -> Parameter:
    def spelling(value: Any) -> Any:
        if isinstance(value, enum.Enum):
            return value.name
        finite = isinstance(value, float) and math.isfinite(value)
        return value if finite or isinstance(value, int | str | None) else repr(value)

    spellings = [spelling(value) for value in choices]
    by_spelling = {repr(spelt): value for spelt, value in zip(spellings, choices, strict=True)}

    def decode(spelt: Any) -> Any:
        if repr(spelt) not in by_spelling:
            raise Outdated(f"the case no longer fits the factory: {name} cannot be {spelt!r}")
        return by_spelling[repr(spelt)]

    def earlier(spelt: Any) -> list[Any]:
        return spellings[: list(by_spelling).index(repr(spelt))]

    return Parameter(st.sampled_from(spellings), lambda: spellings, decode, earlier, listed=True)


def _from_strategy(
    name: str, base: Any, strategy: st.SearchStrategy[Any], edges: Edges | None
) -> Parameter:
    def decode(spelt: Any) -> Any:
        # The value is copied, so that a factory which changes its argument cannot change the case.
        spelt = json.loads(json.dumps(spelt))
        try:
            return msgspec.convert(spelt, base)
        except (msgspec.ValidationError, TypeError):
            return spelt

    def encode(value: Any) -> Any:
        try:
            spelt = json.loads(json.dumps(msgspec.to_builtins(value), allow_nan=False))
            if decode(spelt) == value:
                return spelt
        except (TypeError, ValueError):
            pass
        raise CannotJudge(
            f"parameter {name!r} drew {value!r}, which a saved case cannot hold. "
            "Draw numbers, strings, lists or dicts, and build the object inside the factory.",
            topic="parameter",
        )

    @functools.cache
    def examples(count: int) -> list[Any]:
        return [encode(value) for value in _examples(name, strategy, count)]

    def simpler(value: Any) -> list[Any]:
        """Return drawn values whose JSON is shorter than that of `value`.

        Hypothesis shrinks only the cases that it drew, so boundary cases need this instead.
        """
        drawn = sorted(examples(_SIMPLER_DRAWN), key=_size)
        return [each for each in drawn if _size(each) < _size(value)]

    if edges:
        return Parameter(strategy.map(encode), lambda: edges.values, decode, edges.simpler)
    return Parameter(strategy.map(encode), lambda: examples(_EDGES_DRAWN), decode, simpler)


def _size(value: Any) -> tuple[int, str]:
    text = json.dumps(value)
    return len(text), text


def _examples(name: str, strategy: st.SearchStrategy[Any], count: int) -> list[Any]:
    """Return up to `count` values from the strategy. Hypothesis draws the simplest first."""
    found: list[Any] = []

    @hypothesis_settings(count, derandomize=True)
    @hypothesis.given(strategy)
    def collect(value: Any) -> None:
        found.append(value)

    try:
        collect()
    except Exception as error:
        raise CannotJudge(
            f"the strategy of parameter {name!r} gives no value: {exception_text(error)}",
            topic="parameter",
        ) from None
    return found
