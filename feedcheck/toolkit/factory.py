"""Calls a user's factory, with the arguments that the contract supplies and drawn values."""

import copy
import functools
import hashlib
import itertools
import math
import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeVar, cast

from hypothesis import strategies as st
from msgspec.structs import replace

from feedcheck.core import CannotJudge, SetAside, Skip, calling
from feedcheck.core.builds import building
from feedcheck.core.exceptions import FactoryRefused, Outcome, Refused, exception_text
from feedcheck.core.phrases import shortened, unknown
from feedcheck.core.subject import Options, Trial, signature_of
from feedcheck.toolkit.grammar import GeneratedFactory
from feedcheck.toolkit.inline_source import literal
from feedcheck.toolkit.parameters import Parameter, drawable
from feedcheck.toolkit.recorder import RecordedSubject
from feedcheck.toolkit.records import TooLittle

Params = dict[str, Any]
T = TypeVar("T")

_ALL_COMBINATIONS_UP_TO = 48
_IN_ORDER_UP_TO = 12
# How many values the required cases take from a parameter that does not list its values.
_VALUES_REQUIRED = 3
_FIX = (
    "A ValueError from the factory counts as a refusal of the case: if the error is a bug, fix it. "
    "Otherwise build the loader from the records that the factory is given, with a smaller batch."
)


class Factory:
    """The user's function or class that builds a loader, with the parameters drawn for it."""

    def __init__(self, target: Any, given: Sequence[str]) -> None:
        """`given` names the arguments that the contract can supply, if the factory takes them."""
        if not callable(target):
            raise CannotJudge(
                f"the subject is a {type(target).__name__}, not a factory. "
                "Name a function, class or partial that builds a new loader on each call."
            )
        self.target = target
        try:
            parameters = signature_of(target).parameters
        except ValueError as error:
            raise CannotJudge(f"{error}. Wrap the subject in a function.") from None
        bound = target.keywords if isinstance(target, functools.partial) else {}
        free = [
            each
            for each in parameters.values()
            if each.name not in bound and each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
        ]
        self.names = [each.name for each in free]
        self.defaults = {each.name: each.default for each in free if each.default is not each.empty}
        self._positional = [each for each in free if each.kind is each.POSITIONAL_ONLY]
        self._last_code = "", ""
        self.drawn: dict[str, Parameter] = {}
        for each in (each for each in free if each.name not in given):
            try:
                if parameter := drawable(target, each):
                    self.drawn[each.name] = parameter
            except CannotJudge as error:
                absent = [name for name in given if name not in parameters]
                message = str(error)
                if absent and each is free[0]:
                    message += f" If this parameter takes the {absent[0]}, name it `{absent[0]}`."
                raise CannotJudge(message, topic="parameter") from None

    def strategy(self) -> st.SearchStrategy[dict[str, Any]]:
        drawn = st.tuples(*(parameter.strategy for parameter in self.drawn.values()))
        return drawn.map(lambda values: dict(zip(self.drawn, values, strict=True)))

    @functools.cached_property
    def combinations(self) -> list[dict[str, Any]]:
        """Return the parameter settings for boundary cases, simplest first.

        If there are too many combinations to list, each parameter is varied by itself.
        """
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
        """Return `combinations` in an order that differs by law and seed, as time may run out."""
        simplest, *others = self.combinations
        if len(others) > _IN_ORDER_UP_TO:
            random.Random(f"{trial.seed} {trial.law}").shuffle(others)
            others.sort(key=lambda params: len(params) < 2 or params != self.combinations[-1])
            return [simplest, *others]
        # The setting that differs most from the simplest comes second, because a slow loader may
        # have no time for a third.
        return [simplest, *others[::-1]]

    def covering(self) -> list[Params]:
        """Return a few settings that use every listed value, and a spread of the other values."""
        edges = {name: parameter.edges() for name, parameter in self.drawn.items()}
        sizes = [len(edges[n]) if p.listed else _VALUES_REQUIRED for n, p in self.drawn.items()]
        last = max(sizes, default=1) - 1
        rows = [
            {name: values[row * (len(values) - 1) // (last or 1)] for name, values in edges.items()}
            for row in range(last + 1)
        ]
        return list({repr(row): row for row in rows}.values())

    @functools.cached_property
    def pairwise(self) -> list[Params]:
        """Return the `covering` settings, and enough others to use each pair of listed values."""
        rows = self.covering()
        listed = {name: each.edges() for name, each in self.drawn.items() if each.listed}
        missing = {
            (one, repr(a), other, repr(b)): {one: a, other: b}
            for one, other in itertools.combinations(listed, 2)
            for a, b in itertools.product(listed[one], listed[other])
        }

        def pairs_in(row: Params) -> set[tuple[str, str, str, str]]:
            values = [(name, repr(row[name])) for name in listed if name in row]
            return {(*a, *b) for a, b in itertools.combinations(values, 2)} & missing.keys()

        for pair in set().union(*map(pairs_in, rows)):
            del missing[pair]
        while missing:
            row = next(iter(missing.values()))
            for name in [name for name in listed if name not in row]:
                choices = [row | {name: value} for value in listed[name]]
                row = max(choices, key=lambda each: len(pairs_in(each)))
            rows.append(rows[0] | row)
            for pair in pairs_in(row):
                del missing[pair]
        return rows

    def with_the_same_data(
        self, params: Mapping[str, Any], chosen_by: Sequence[str]
    ) -> list[Params]:
        """Return the `covering` settings, with the `chosen_by` parameters fixed as in `params`."""
        for name in chosen_by:
            if name not in self.drawn:
                raise CannotJudge(f"option data_params: {unknown('parameter', name, self.drawn)}")
        rows = [row | {name: params[name] for name in chosen_by} for row in self.covering()]
        return list({repr(row): row for row in rows}.values())

    def spare_combinations(self) -> list[Params]:
        """Return fallback settings, for a value whose first combination the factory rejected."""
        draw, edges = random.Random(0), {name: p.edges() for name, p in self.drawn.items()}
        count = _ALL_COMBINATIONS_UP_TO
        drawn = [{name: draw.choice(each) for name, each in edges.items()} for _ in range(count)]
        return [*self.combinations[:count], *drawn]

    def listed_in(self, params: Mapping[str, Any]) -> list[tuple[str, str]]:
        return [(name, repr(value)) for name, value in params.items() if self.drawn[name].listed]

    def completed(self, params: Mapping[str, Any]) -> list[Params]:
        """Adapt a saved case's parameters to the factory's present signature.

        Parameters that the factory no longer takes are dropped. A new parameter gives one setting
        for each of its values.
        """
        kept = {name: value for name, value in params.items() if name in self.drawn}
        if kept.keys() == self.drawn.keys():
            return [kept]
        return list({repr(row | kept): row | kept for row in self.combinations}.values())

    def simpler(self, params: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
        """Yield copies of `params` that each have a simpler value for one parameter."""
        for name, parameter in self.drawn.items():
            yield from ({**params, name: value} for value in parameter.simpler(params[name]))

    def arguments(
        self, given: Mapping[str, Any], params: Mapping[str, Any]
    ) -> tuple[list[Any], dict[str, Any]]:
        named = {name: value for name, value in given.items() if name in self.names}
        named |= {name: self.drawn[name].decode(value) for name, value in params.items()}
        return [named.pop(each.name, each.default) for each in self._positional], named

    def build(
        self, given: Mapping[str, Any], params: Mapping[str, Any], *, empty: bool = False
    ) -> Any:
        """Call the factory, and raise `Refused` if the factory rejects these arguments.

        A ValueError is a rejection. If the dataset is `empty`, any exception is a rejection.
        """
        positional, named = self.arguments(given, params)
        records = given.get("records") if "records" in self.names else None
        if isinstance(records, list):
            # The records are copied, because a list subclass may raise when it is read.
            data = f"records={show_records(list.copy(records))}"
        else:
            data = shortened(repr(dict(params)), 300)
        with calling("the factory", judged=False, topic="factory"), building(data):
            try:
                return self.target(*positional, **named)
            except (ImportError, Outcome):
                raise
            except Exception as error:
                if empty or isinstance(error, ValueError):
                    reason = f"the factory refused: {exception_text(error)}"
                    raise FactoryRefused(reason) from error
                raise

    def code(self, given: Mapping[str, Any], params: Mapping[str, Any]) -> str:
        """Return the Python source of the call that `build` makes, for a standalone script.

        A generated pipeline gets no parameters here, because the script contains its code.
        """
        if self._last_code[0] != (key := repr((given, params))):
            is_generated = isinstance(self.target, GeneratedFactory)
            positional, named = self.arguments(given, {} if is_generated else params)
            texts = [*map(literal, positional), *(f"{k}={literal(v)}" for k, v in named.items())]
            self._last_code = key, f"subject({', '.join(texts)})"
        return self._last_code[1]

    def describe(self, records: Sequence[int] | None, params: Mapping[str, Any]) -> list[str]:
        """Return the lines that show the arguments, or the code of a generated pipeline."""
        shown = [] if records is None else [f"records={show_records(records)}"]
        if isinstance(self.target, GeneratedFactory):
            return [*shown, *(f"  {line}" for line in self.target.code(params).splitlines())]
        # The names follow the factory's signature, even if a saved case has another order.
        names = [name for name in {**self.drawn, **params} if name in params]
        shown += [f"{name}={shortened(repr(params[name]), 200)}" for name in names]
        return ["  ".join(shown)] if shown else []


def show_records(records: Sequence[int]) -> str:
    if len(records) <= 12:
        return str(list(records))
    start = ", ".join(map(str, records[:4]))
    return f"[{start}, ..., {records[-1]}] ({len(records)} records)"


class FactorySubject(RecordedSubject[Options]):
    """A subject that is a factory. Each case holds the drawn parameters in its `params` field."""

    factory: Factory

    def updated(self, case: Any) -> Sequence[Any]:
        return [replace(case, params=params) for params in self.factory.completed(case.params)]

    def script_needs(self, case: Any) -> dict[str, Any]:
        return {"params": case.params}

    def remember(self, key: Any, find: Callable[[], T]) -> T:
        """Call `find` once per `key`, and share its result among all laws of this subject.

        If `find` raises `SetAside`, that exception is shared too.
        """
        shared, key = self.trial.shared, hashlib.sha256(repr(key).encode()).digest()
        if key not in shared:
            try:
                shared[key] = find()
            except SetAside as aside:
                shared[key] = aside.with_traceback(None)
        if isinstance(shared[key], SetAside):
            raise copy.copy(shared[key])
        return cast(T, shared[key])

    def does_not_apply(self, reason: str) -> SetAside | Skip:
        """Return the exception to raise when the law does not apply to the current case.

        If the factory has drawn parameters, only this case is set aside, because the law may apply
        with other values. Otherwise the whole law is skipped.
        """
        return SetAside(reason) if self.factory.drawn else Skip(reason)

    def note_values(self, params: Params) -> None:
        """Record in the coverage that the law has been checked with these parameter values."""
        for name, value in self.factory.listed_in(params):
            if value not in (judged := self.coverage.values.setdefault(name, [])):
                judged.append(value)

    def sized_combinations(
        self, size_for: Callable[[Params], int], *, in_pairs: bool = False
    ) -> Iterator[tuple[Params, int]]:
        """Yield each setting that the required cases use, with the number of records it needs.

        The settings use every listed value, or with `in_pairs` every pair of values of two
        parameters. Raise `CannotJudge` at the end if some listed value never gave a loader that
        could show a fault.
        """
        factory, covering = self.factory, self.factory.covering()
        if in_pairs:
            most = len(covering) + _ALL_COMBINATIONS_UP_TO
            covering = factory.pairwise[:most]
            if len(factory.pairwise) > most:
                self.not_reached(f"every pair of listed values, which takes over {most} settings")
        wanted: dict[tuple[str, str], Refused | None] = {
            value: None for params in covering for value in factory.listed_in(params)
        }
        tried, problem, told, exemption = set(), None, False, None
        for index, params in enumerate([*covering, *factory.spare_combinations()]):
            new = wanted.keys() & factory.listed_in(params)
            if repr(params) in tried or (index >= len(covering) and told and not new):
                continue
            tried.add(repr(params))
            try:
                size = size_for(params)
            except Refused as refusal:
                problem = problem or refusal
                wanted |= {value: wanted[value] or refusal for value in new}
                if isinstance(refusal, TooLittle):  # A short stream may still show a fault.
                    yield params, refusal.size
                continue
            except SetAside as aside:  # The law does not apply with these parameters.
                exemption, wanted = aside, {v: why for v, why in wanted.items() if v not in new}
                continue
            told, wanted = True, {value: why for value, why in wanted.items() if value not in new}
            yield params, size
        if exemption and not told:
            raise Skip(str(exemption))
        if not told:
            raise CannotJudge(
                f"no case can tell whether the subject is right: {problem}\n{_FIX}", topic="cases"
            ) from problem
        for (name, value), why in wanted.items():
            raise CannotJudge(
                f"{name}={value} could not be judged: {why}\n"
                "Fix the factory, or take that value out of the parameter's annotation.",
                topic="cases",
            ) from why
