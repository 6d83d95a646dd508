"""Builds pipes from the user's factory for the count laws, and describes their failures."""

import contextlib
import itertools
import sys
from collections.abc import Callable
from typing import Annotated, Any

from msgspec import Meta, Struct
from msgspec.structs import replace

from feedcheck.core import CannotJudge, SetAside, Violation
from feedcheck.core.phrases import shortened
from feedcheck.core.subject import signature_of
from feedcheck.suites.count.cases import Items, Reading
from feedcheck.suites.count.pipe import Pipe
from feedcheck.toolkit import Factory, FactorySubject, NothingCompared, Recorder, literal
from feedcheck.toolkit.inline_source import Code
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
        parameters = signature_of(self.target).parameters if callable(self.target) else {}
        self._items_name = "items" if "items" in parameters else next(iter(parameters), "items")
        self.factory = Factory(self.target, [self._items_name])
        if self._items_name not in self.factory.names:
            raise CannotJudge("the subject takes no items. It must be callable as make(items).")
        self.control = "an element was taken from the pipe in secret, or its count was raised"
        self._imported = False
        self._pipes: list[Pipe] = []

    def import_what_the_factory_needs(self) -> None:
        """Build one pipe, so that a framework which the factory imports lazily gets imported."""
        if not self._imported:
            self._imported = True
            with contextlib.suppress(SetAside):
                self.factory.build({self._items_name: Items([1])}, self.factory.combinations[0])

    def pipe(self, case: Reading) -> Pipe:
        """Build a new pipe, after seeding the global random generators."""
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
        pipe = Pipe(self.recorder, built, code, self.options.counter, sabotaged=self.sabotaged)
        self._pipes.append(pipe)
        return pipe

    def first_elements(self, case: Reading, count: int) -> list[Any]:
        """Return the first elements of a pipe that is left out of the case's history."""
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
        return Recorder()  # Each step has its own check, so a script may end at the fault.

    def run(self, check: Callable[[Any, Any], None], case: Reading) -> None:
        self._pipes = []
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
        passes = (pipe.longest_pass for pipe in self._pipes)
        self.coverage.longest_stream = max(self.coverage.longest_stream, *passes)
        return True

    def _story(self) -> str:
        """Return the line of a failure that lists the calls which were made."""
        # None stands for one element that was taken.
        steps: list[str | None] = []
        for event in self.recorder.history.events:
            if event.do == "build":
                if steps and event.code.startswith("subject"):
                    steps.append("make another pipe")
            elif event.words:
                steps.append(event.words)
            else:
                steps += [None] * event.count
                if event.ended:
                    steps.append("StopIteration")
        told = [
            ", ".join(step for _ in run) if step else f"take {len(list(run))}"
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
