"""A factory of counting pipes, as the laws see it."""

import contextlib
import inspect
import sys
from collections.abc import Callable
from typing import Annotated, Any

from msgspec import Meta, Struct
from msgspec.structs import replace

from feedcheck.core import CannotJudge, SetAside, Violation
from feedcheck.core.messages import shortened
from feedcheck.core.outcomes import Vacuous
from feedcheck.suites.count.cases import Items, Pass
from feedcheck.suites.count.pipe import Log, Pipe
from feedcheck.toolkit.factory import Factory, FactorySubject
from feedcheck.toolkit.script import Code, arguments_text, program
from feedcheck.toolkit.seeds import seed_globals


class Options(Struct, frozen=True):
    counter: Annotated[
        str,
        Meta(
            pattern=r"^[^\W\d]\w*(\.[^\W\d]\w*)*$",
            description="The attribute that holds the count.",
        ),
    ] = "_number_of_samples_yielded"


class Counted(FactorySubject[Options]):
    def prepare(self) -> None:
        parameters = inspect.signature(self.target).parameters if callable(self.target) else {}
        self._items_name = "items" if "items" in parameters else next(iter(parameters), "items")
        self.factory = Factory(self.target, [self._items_name])
        if self._items_name not in self.factory.names:
            raise CannotJudge("the subject takes no items. It must be callable as make(items).")
        self.log = Log()
        self._imported = False

    def import_what_the_factory_needs(self) -> None:
        """Build once, so that a framework which the factory imports lazily is there to be seen."""
        if not self._imported:
            self._imported = True
            with contextlib.suppress(SetAside):
                self.factory.build({self._items_name: Items([1])}, self.factory.combinations[0])

    def pipe(self, case: Pass) -> Pipe:
        """A fresh pipe, with its generators in their initial state."""
        seed_globals(0)
        raising = (case.error, min(case.take, len(case.items))) if case.error else ()
        items = Items(list(case.items), *raising)
        built = self.factory.build({self._items_name: items}, case.params, empty=not case.items)
        if not hasattr(built, "__iter__"):
            raise CannotJudge(
                f"the factory returned a {type(built).__name__}, which is not iterable."
            )
        given = {self._items_name: Code(f"Items({', '.join(map(repr, (case.items, *raising)))})")}
        code = f"subject({arguments_text(self.factory, given, case.params)})"
        return Pipe(built, self.options.counter, self.log, code)

    def hands_items_on(self, case: Pass) -> bool:
        plain = replace(case, items=list(range(1, len(case.items) + 13)), error=None)
        unchanged = self.pipe(plain).new_pass().take(keep=True) == plain.items
        self.log.words.clear()  # no part of what a failure has to tell
        return unchanged

    def judge(self, check: Callable[[Any, Any], None], case: Pass) -> None:
        self.log = Log()
        torch = sys.modules.get("torch") if case.profiled else None
        try:
            with torch.autograd.profiler.profile() if torch else contextlib.nullcontext():
                check(self, case)
        except Violation as violation:
            violation.evidence.details.insert(0, self.log.story())
            raise
        if not self.log.received:
            raise Vacuous("the pipe yields nothing")

    def describe(self, case: Pass) -> list[str]:
        items = f"items={shortened(repr(case.items), 80)}"
        if case.error:
            items += f"  with {case.error} at position {min(case.take, len(case.items))}"
        items += "  under torch's profiler" if case.profiled else ""
        return [items, *self.factory.describe(None, case.params)]

    def script(self, law: str, case: Pass) -> str:
        from feedcheck.suites.count import contract

        self.import_what_the_factory_needs()
        with contextlib.suppress(Violation, SetAside):
            self.judge(contract.law(law).check, case)
        profiler = ["import torch", "torch.autograd.profiler.profile().__enter__()"] * case.profiled
        uses = [f"{__package__}.cases", f"{__package__}.pipe"]
        return program(self, "\n".join([*profiler, *self.log.code]), uses=uses, params=case.params)
