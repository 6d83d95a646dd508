"""A user's factory: the arguments that a contract gives it, and those that are drawn."""

import functools
import inspect
import itertools
import math
import random
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from hypothesis import strategies as st

from feedcheck.core import CannotJudge, Subject, calling
from feedcheck.core.messages import shortened
from feedcheck.core.outcomes import Outcome, Refused, exception_text
from feedcheck.core.subject import Options, Trial
from feedcheck.toolkit.grammar import GeneratedFactory
from feedcheck.toolkit.parameters import Parameter, drawable

_ALL_COMBINATIONS_UP_TO = 48
_IN_ORDER_UP_TO = 12


class Factory:
    def __init__(self, target: Any, given: Sequence[str]) -> None:
        """`given` names the arguments that the contract can supply, if the factory takes them."""
        if not callable(target):
            raise CannotJudge(
                f"the subject is a {type(target).__name__}, not a factory. "
                "Name a function, class or partial that builds a new one on each call."
            )
        self.target = target
        try:
            parameters = inspect.signature(target).parameters
        except ValueError as error:
            raise CannotJudge(f"{error}. Wrap the subject in a function.") from None
        bound = target.keywords if isinstance(target, functools.partial) else {}
        free = [
            each
            for each in parameters.values()
            if each.name not in bound and each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
        ]
        self.names = [each.name for each in free]
        self._positional = [each for each in free if each.kind is each.POSITIONAL_ONLY]
        # For each listed value that was used: None once it has been built with, else the refusal.
        self._refusals: dict[tuple[str, str], str | None] = {}
        self.drawn: dict[str, Parameter] = {}
        for each in (each for each in free if each.name not in given):
            try:
                if parameter := drawable(target, each):
                    self.drawn[each.name] = parameter
            except CannotJudge as error:
                absent = [name for name in given if name not in parameters]
                hint = f" If it is meant to take the {absent[0]}, name it so." if absent else ""
                raise CannotJudge(f"{error}{hint if each is free[0] else ''}") from None

    def strategy(self) -> st.SearchStrategy[dict[str, Any]]:
        drawn = st.tuples(*(parameter.strategy for parameter in self.drawn.values()))
        return drawn.map(lambda values: dict(zip(self.drawn, values, strict=True)))

    @functools.cached_property
    def combinations(self) -> list[dict[str, Any]]:
        """Parameters for boundary cases, simplest first: all, or else each varied alone."""
        edges = {name: parameter.edges() for name, parameter in self.drawn.items()}
        if math.prod(map(len, edges.values())) <= _ALL_COMBINATIONS_UP_TO:
            return [
                dict(zip(edges, values, strict=True))
                for values in itertools.product(*edges.values())
            ]
        simplest = {name: values[0] for name, values in edges.items()}
        varied = [
            simplest | {name: value} for name, values in edges.items() for value in values[1:]
        ]
        return [simplest, *varied, {name: values[-1] for name, values in edges.items()}]

    def combinations_for(self, trial: Trial) -> list[dict[str, Any]]:
        """When time may not reach them all, each law and each seed starts on different ones."""
        simplest, *others = self.combinations
        if len(others) > _IN_ORDER_UP_TO:
            random.Random(f"{trial.seed} {trial.law}").shuffle(others)
            others.sort(key=lambda params: len(params) < 2 or params != self.combinations[-1])
            return [simplest, *others]
        # The one that differs most comes second, since a slow subject may get no further.
        return [simplest, *others[::-1]]

    def note_use(self, params: Mapping[str, Any], refusal: str | None = None) -> None:
        for name, value in params.items():
            if self.drawn[name].listed and self._refusals.get((name, repr(value)), "") is not None:
                self._refusals[name, repr(value)] = refusal

    def remarks(self) -> list[str]:
        """The listed values that no pipeline was built with, which a pass says nothing about."""
        listed = [
            (name, repr(v))
            for name, each in self.drawn.items()
            if each.listed
            for v in each.edges()
        ]
        return [
            f"{name}={value} was never judged: {why}"
            for name, value in listed
            if (why := self._refusals.get((name, value), "time ran out")) and self._refusals
        ]

    def simpler(self, params: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
        """`params` with one of them simpler."""
        for name, parameter in self.drawn.items():
            yield from ({**params, name: value} for value in parameter.simpler(params[name]))

    def decoded(self, params: Mapping[str, Any]) -> dict[str, Any]:
        if params.keys() != self.drawn.keys():
            raise Refused(f"the case no longer fits the factory: it draws {list(self.drawn)}")
        return {name: self.drawn[name].decode(value) for name, value in params.items()}

    def build(
        self, given: Mapping[str, Any], params: Mapping[str, Any], *, empty: bool = False
    ) -> Any:
        """Call the factory. It refuses with ValueError, or with any exception if `empty`."""
        named = {name: value for name, value in given.items() if name in self.names}
        named |= self.decoded(params)
        positional = [named.pop(each.name, each.default) for each in self._positional]
        with calling("the factory", judged=False):
            try:
                built = self.target(*positional, **named)
            except (ImportError, Outcome):
                raise
            except Exception as error:
                if empty or isinstance(error, ValueError):
                    refusal = f"the factory refused: {exception_text(error)}"
                    self.note_use({} if empty else params, refusal)
                    raise Refused(refusal) from error
                raise
        self.note_use({} if empty else params)
        return built

    def describe(self, records: Sequence[int] | None, params: Mapping[str, Any]) -> list[str]:
        """The arguments on one line, then the code that a generated pipeline stands for."""
        shown = [] if records is None else [f"records={show_records(records)}"]
        if isinstance(self.target, GeneratedFactory):
            return [*shown, *(f"  {line}" for line in self.target.code(params).splitlines())]
        # In the factory's order, whatever an editor has done to a saved case.
        names = [name for name in {**self.drawn, **params} if name in params]
        shown += [f"{name}={shortened(repr(params[name]), 200)}" for name in names]
        return ["  ".join(shown)] if shown else []


def show_records(records: Sequence[int]) -> str:
    if len(records) <= 12:
        return str(list(records))
    start = ", ".join(map(str, records[:4]))
    return f"[{start}, ..., {records[-1]}] ({len(records)} records)"


class FactorySubject(Subject[Options]):
    """A subject that is a factory."""

    factory: Factory

    def remarks(self) -> list[str]:
        return super().remarks() + self.factory.remarks()
