"""A factory of counting pipes, as the laws see it."""

import contextlib
import itertools
import sys
from collections.abc import Callable
from typing import Annotated, Any

from msgspec import Meta, Struct
from msgspec.structs import replace

from feedcheck.core import CannotJudge, SetAside, Violation
from feedcheck.suites.count.cases import Items, Reading
from feedcheck.suites.count.pipe import Pipe
from feedcheck.toolkit import (
    Code,
    Factory,
    FactorySubject,
    NothingCompared,
    Recorder,
    literal,
    seed_globals,
    shortened,
    signature_of,
)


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
        parameters = signature_of(self.target).parameters if callable(self.target) else {}
        self._items_name = "items" if "items" in parameters else next(iter(parameters), "items")
        self.factory = Factory(self.target, [self._items_name])
        if self._items_name not in self.factory.names:
            raise CannotJudge("the subject takes no items. It must be callable as make(items).")
        is_lost = self.trial.law == "count.items"
        self.control = "an item was thrown away" if is_lost else "the count was made one too high"
        self._imported = False

    def import_what_the_factory_needs(self) -> None:
        """Build once, so that a framework which the factory imports lazily is there to be seen."""
        if not self._imported:
            self._imported = True
            with contextlib.suppress(SetAside):
                self.factory.build({self._items_name: Items([1])}, self.factory.combinations[0])

    def pipe(self, case: Reading) -> Pipe:
        """A fresh pipe, with its generators in their initial state."""
        self.recorder.note("seed_globals(0)")
        seed_globals(0)
        raising = (case.error, min(case.take, len(case.items))) if case.error else ()
        items = Items(list(case.items), *raising)
        built = self.factory.build({self._items_name: items}, case.params, empty=not case.items)
        if not hasattr(built, "__iter__"):
            raise CannotJudge(
                f"the factory returned a {type(built).__name__}, which is not iterable.",
                topic="factory",
            )
        given = {
            self._items_name: Code(f"Items({', '.join(map(literal, (case.items, *raising)))})")
        }
        code = self.factory.code(given, case.params)
        return Pipe(self.recorder, built, code, self.options.counter, sabotaged=self.sabotaged)

    def first_elements(self, case: Reading, count: int) -> list[Any]:
        """Those of a pipe that is no part of what a failure has to tell."""
        recorder, self.recorder = self.recorder, Recorder()
        try:
            pipe = self.pipe(case).new_pass()
            return [e if type(e) is int else None for e in pipe.peek(count)]
        finally:
            self.recorder = recorder

    def hands_items_on(self, case: Reading) -> bool:
        plain = replace(case, items=list(range(1, len(case.items) + 13)), error=None)
        return self.first_elements(plain, len(plain.items) + 1) == plain.items

    def recorder_for(self, case: Reading) -> Recorder:
        return Recorder()  # each step is checked by itself, so a script can end at the fault

    def run(self, check: Callable[[Any, Any], None], case: Reading) -> None:
        if case.profiled:
            self.import_what_the_factory_needs()
        torch = sys.modules.get("torch") if case.profiled else None
        self.recorder.note("torch.autograd.profiler.profile().__enter__()" if torch else "")
        try:
            with torch.autograd.profiler.profile() if torch else contextlib.nullcontext():
                check(self, case)
        except Violation as violation:
            violation.evidence.details.insert(0, self._story())
            if not self.rehearsal:
                raise
        if not (self.rehearsal or any(event.count for event in self.recorder.history.events)):
            raise NothingCompared("the pipe yields nothing")

    def can_tell(self, case: Reading) -> bool:
        events = self.recorder.history.events
        if not any(event.do == "check" for event in events):
            return False
        self.note_values(case.params)
        read = itertools.accumulate(
            events, lambda n, e: 0 if e.words == "iter()" else n + e.count, initial=0
        )
        self.coverage.longest_stream = max(self.coverage.longest_stream, *read)
        return True

    def _story(self) -> str:
        steps: list[str] = []
        for event in self.recorder.history.events:
            if event.do == "take":
                steps += ["take 1"] * event.count
                if event.ended:
                    steps.append("StopIteration")
            elif event.do == "build":
                if steps and event.code.startswith("subject"):
                    steps.append("make another pipe")
            elif event.words:
                steps.append(event.words)
        told = [
            f"take {len(list(run))}" if step == "take 1" else ", ".join(run)
            for step, run in itertools.groupby(steps)
        ]
        return "  " + shortened(", ".join(told), 300)

    def describe(self, case: Reading) -> list[str]:
        items = f"items={shortened(repr(case.items), 80)}"
        if case.error:
            items += f"  with {case.error} at position {min(case.take, len(case.items))}"
        items += "  under torch's profiler" if case.profiled else ""
        return [items, *self.factory.describe(None, case.params)]

    def script_needs(self, case: Reading) -> dict[str, Any]:
        return {"params": case.params, "uses": [f"{__package__}.cases", f"{__package__}.pipe"]}
