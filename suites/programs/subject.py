"""A factory of loaders, with the ways in which a law can run programs on it."""

import contextlib
import gc
import multiprocessing
import threading
from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from feedcheck.core import SetAside, Violation, calling
from feedcheck.suites.programs.interpreter import execute
from feedcheck.suites.programs.language import Program
from feedcheck.suites.programs.loaders import Loaders
from feedcheck.suites.programs.options import RestartOptions
from feedcheck.suites.programs.transcript import Transcript
from feedcheck.toolkit import Equality, Event, Factory, FactorySubject, Outdated, Recorder, literal
from feedcheck.toolkit.frozen_elements import Id

_SPARE_THREADS = 16


class LoaderSubject(FactorySubject[Any]):
    """The base of the subjects of `resume`, `partition` and `epoch`.

    Each of their cases has the fields `records`, `params` and `seed`.
    """

    # feedcheck supplies these arguments, if the factory takes them.
    given: tuple[str, ...] = ("records",)
    # If this is True, ranks are processes that may wait for each other.
    in_runtime = False

    def prepare(self) -> None:
        state = ["state"] if self.restart_options.state_field else []
        self.factory = Factory(self.target, [*self.given, *state])
        self.takes_records = "records" in self.factory.names
        # Under these settings more records give larger batches, and never more batches.
        self.full_batch_settings: list[dict[str, Any]] = []
        self._threads = threading.active_count()

    @property
    def restart_options(self) -> RestartOptions:
        """The options that say how a training loop drives the loader."""
        options: RestartOptions = self.options
        return options

    def supplied(self, case: Any, rank: int | None) -> dict[str, Any]:
        """Return the factory's arguments other than the records and the drawn parameters."""
        return {}

    def on_every_rank(self, case: Any, function: Callable[..., Any], *arguments: Any) -> list[Any]:
        """Return `function(loaders, *arguments)` for each rank. Without ranks, it runs once."""
        return [self.on_rank(case, None, function, *arguments)]

    def on_rank(self, case: Any, rank: int | None, function: Callable[..., Any], *rest: Any) -> Any:
        loaders = Loaders(self, case, self.recorder, rank)
        try:
            return function(loaders, *rest)
        finally:
            loaders.close()

    def aside(self, case: Any, function: Callable[..., Any], *arguments: Any) -> list[Any]:
        """Do what `on_every_rank` does, but keep the calls out of the case's history."""
        try:
            with self.unrecorded(self.scratch_recorder(case)):
                return self.on_every_rank(case, function, *arguments)
        finally:
            self.collect_leftovers()

    def execute_aside(self, case: Any, program: Program) -> list[Transcript]:
        return self.aside(case, execute, program)

    def scratch_recorder(self, case: Any) -> Recorder:
        options, records = self.restart_options, frozenset(case.records or ())
        equality = Equality(records, options.any_order, options.tolerance, options.may_lose)
        return Recorder(equality, options.ignore)

    def recorder_for(self, case: Any) -> Recorder:
        recorder = self.scratch_recorder(case)
        recorder.rehearsal = self.rehearsal
        recorder.note(literal(case.records), name="records")
        return recorder

    def read_laps(self, loaders: Loaders, count: int) -> list[Event]:
        """Make the move `laps` on the newest loader. Only contracts that count ids have it."""
        raise NotImplementedError

    def own_data(self, case: Any, read: Callable[[Any], list[Id]]) -> list[Id]:
        """Return the ids that `read` finds under any required setting, since one may lose some."""
        ids: list[Id] = []
        for params in self.factory.with_the_same_data(case.params, self.options.data_params):
            # If a setting is refused or raises, its own case shows that.
            with contextlib.suppress(SetAside, Violation):
                ids += read(replace(case, params=params))
        return ids

    def require_case_to_fit(self, case: Any) -> None:
        if self.takes_records != (case.records is not None):
            raise Outdated("the case no longer fits the factory: only one of them has records")

    def note_coverage(self, case: Any, length: int, *epochs: int) -> None:
        self.note_values(case.params)
        self.coverage.longest_stream = max(self.coverage.longest_stream, length)
        self.coverage.epochs = sorted({*self.coverage.epochs, *epochs})

    def collect_leftovers(self) -> None:
        """Collect garbage if workers or threads remain, since a reference cycle may hold them."""
        most = self._threads + _SPARE_THREADS
        if multiprocessing.active_children() or threading.active_count() > most:
            with calling("shutting the pipeline down", judged=False):
                gc.collect()
            if threading.active_count() > most:
                self.note("threads", "threads outlive their loaders, so give the loader a close()")
            self._threads = threading.active_count()
