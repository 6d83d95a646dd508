"""A factory of resumable pipelines, as the laws see it."""

import contextlib
import copy
import gc
import multiprocessing
import threading
from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from feedcheck.core import CannotJudge, SetAside, Violation, calling
from feedcheck.suites.resume import stream_length
from feedcheck.suites.resume.cases import Cut, story
from feedcheck.suites.resume.stream_length import Stream
from feedcheck.suites.resume.training_run import Run
from feedcheck.toolkit import (
    MOST_RECORDS,
    Equality,
    Factory,
    FactorySubject,
    NothingCompared,
    Outdated,
    Recorder,
    Refused,
    literal,
    run_of,
    set_epoch_hints,
)

# A subject with entropy of its own can pass or fail once by luck, but hardly this often.
_CONFIRMATIONS = 5
_SPARE_THREADS = 16
# Up to so many on each rank, a stream is counted. Beyond, one that is endless for few stays so.
_FEW_RECORDS = 16
_CONTROLS = {
    "resume.observe": "each save threw an element away",
    "resume.epoch-end": "each load was skipped, and an element thrown away",
}


class Resumable(FactorySubject[Any]):
    given: tuple[str, ...] = ("records",)
    # Whether ranks are processes that may wait for each other, and so must make the same calls.
    in_runtime = False
    # Whether each epoch is a single batch under every setting.
    has_only_one_batch = False

    def prepare(self) -> None:
        self.factory = Factory(
            self.target, [*self.given, "state"] if self.options.state_field else self.given
        )
        if self.options.state_field and "state" not in self.factory.names:
            raise CannotJudge(
                "with option state_field, the factory must take the argument `state`."
            )
        self.takes_records = "records" in self.factory.names
        self.control = _CONTROLS.get(self.trial.law, "each load was skipped")
        # The short streams that have had every cut.
        self.swept: set[tuple[str, int]] = set()
        self._threads = threading.active_count()

    def case_for(self, records: list[int] | None, params: dict[str, Any], seed: int = 0) -> Cut:
        return Cut(records=records, params=params, seed=seed)

    def ranks_in(self, case: Any) -> int:
        return 1

    def on_every_rank(self, case: Any, function: Callable[..., Any], *arguments: Any) -> list[Any]:
        """`function(run, *arguments)`, with a new run for each rank. Here there is just one."""
        return [self.on_rank(case, None, function, *arguments)]

    def on_rank(self, case: Any, rank: int | None, function: Callable[..., Any], *rest: Any) -> Any:
        run = Run(self, case, self.recorder, rank)
        try:
            return function(run, *rest)
        finally:
            run.close()

    def aside(self, case: Cut, function: Callable[..., Any], *arguments: Any) -> list[Any]:
        """As `on_every_rank`, but neither recorded nor sabotaged."""
        try:
            with self.unrecorded(self.scratch_recorder(case)):
                return self.on_every_rank(case, function, *arguments)
        finally:
            self._collect_leftovers()

    def scratch_recorder(self, case: Cut) -> Recorder:
        options = self.options
        records = frozenset(case.records or ())
        equality = Equality(records, options.any_order, options.tolerance, options.may_lose)
        return Recorder(equality, options.ignore)

    def recorder_for(self, case: Cut) -> Recorder:
        recorder = self.scratch_recorder(case)
        recorder.rehearsal = self.rehearsal
        recorder.note(literal(case.records), name="records")
        return recorder

    def announce_cut(self, case: Cut, cut: int) -> None:
        self.announce(replace(case, cut=cut))

    def may_doubt(self, case: Cut) -> bool:
        """Not where a failure is declared, since that may be a race."""
        return all(self.holds(law, case) for law in (self.trial.law, "resume.exact"))

    def stream(self, case: Cut) -> Stream:
        """Counted once for each pipeline, whichever law asks first."""
        if self.takes_records != (case.records is not None):
            raise Outdated("the case no longer fits the factory: only one of them has records")
        key = ("stream", case.records, case.params, case.seed, _ranks_of(case))
        return self.remember(key, lambda: self.count(case))

    def count(self, case: Cut, limit: int | None = None) -> Stream:
        records, options = case.records, self.options
        is_endless = records is not None and self._is_endless_anyway(case)
        if is_endless and len(records or ()) < _ranks_of(case):
            raise NothingCompared("an endless loop over no records would only spin")
        named = max(options.named_cuts, default=0)
        if is_endless:
            limit = stream_length.SAMPLE
        elif limit is None and records is None:
            furthest = stream_length.FURTHEST if options.cuts == "all" else named + 1
            limit = max(stream_length.OWN_DATA_LIMIT, furthest)
        limit = limit or stream_length.counting_limit(records)
        streams = self.aside(replace(case, window=limit), stream_length.count_stream, limit)
        stream = self.longest(streams, case)
        if records == [] and stream.violation and stream.violation.kind == "raised":
            raise Refused("the factory refused: it has no records")
        return stream

    def longest(self, streams: list[Stream], case: Cut) -> Stream:
        return stream_length.longest(streams, case.records)

    def run(self, check: Callable[[Any, Any], None], case: Cut) -> None:
        stream = None if case.window else self.stream(case)
        if stream:
            case = replace(case, window=stream.whole_rest(case.cut, case.records))
        # The law can show an exception with the steps that led to it. A hang is paid for once.
        if not (stream and stream.violation and stream.violation.kind != "raised"):
            self._run_and_diagnose(check, case)
        if self.rehearsal:
            return
        if stream and stream.violation:
            violation = Violation(stream.violation.kind, stream.violation.summary)
            violation.evidence = copy.deepcopy(stream.violation)
            raise violation
        if stream and not (stream.length and any(e.count for e in self.recorder.history.events)):
            raise NothingCompared("the stream is empty. Do fresh pipelines share a used-up source?")

    def can_tell(self, case: Cut) -> bool:
        """It can if it saved after an element, and saw elements that differ."""
        events, lengths = self.recorder.history.events, dict[Any, int]()
        seen, told = set[Any](), False
        for event in events:
            told = told or (event.do == "save" and (bool(seen) or case.epoch > 0))
            if event.do == "take":
                key = (event.rank, event.life, event.epoch)
                lengths[key] = lengths.get(key, 0) + event.count
                seen.update(event.elements if len(seen) < 2 else ())
        if not (told and len(seen) > 1) and not self._spans_epochs_of_one_batch(case):
            return False
        self.note_coverage(case, max(lengths.values()))
        return True

    def _spans_epochs_of_one_batch(self, case: Cut) -> bool:
        """The batches of an unshuffled loader are then all alike, and still can be counted."""
        events = self.recorder.history.events
        spans = any(event.elements and (event.epoch or event.count > 1) for event in events)
        return spans and not case.window and self.stream(case).is_one_batch

    def note_coverage(self, case: Cut, length: int) -> None:
        self.note_values(case.params)
        self.coverage.longest_stream = max(self.coverage.longest_stream, length)
        self.coverage.epochs = sorted({*self.coverage.epochs, case.epoch})

    def describe(self, case: Cut) -> list[str]:
        lines = self.factory.describe(case.records, case.params)
        return [*lines, f"  {story(self.trial.law, case)}"]

    def script_needs(self, case: Any) -> dict[str, Any]:
        ids = {"id_field": self.options.id_field} if self.options.may_lose else {}
        return super().script_needs(case) | ids

    def _is_endless_anyway(self, case: Cut) -> bool:
        """Asked with enough records for every rank, since a loop over none would only spin."""
        size, ranks = len(case.records or ()), _ranks_of(case)
        if ranks <= size <= _FEW_RECORDS * ranks:
            return False
        with contextlib.suppress(SetAside):
            few = self.stream(replace(case, records=run_of(5 * ranks)))
            return not few.ends or bool(few.violation and size < ranks)
        return size < ranks  # there is no telling

    def _run_and_diagnose(self, check: Callable[[Any, Any], None], case: Cut) -> None:
        try:
            check(self, case)
        except Violation as violation:
            if any(event.epoch for event in self.recorder.history.events):
                violation.evidence.details += set_epoch_hints(self.options.trainer)
            with contextlib.suppress(SetAside):
                if self._needs_the_whole_rest(violation, case):
                    self.judge(check, replace(case, window=None))
            if self._is_down_to_global_generators(violation, check, case):
                violation.evidence.kind = "global-rng"
                violation.evidence.details += [
                    "The only cause is a global generator (random, numpy.random or torch), which "
                    "the state does not hold.",
                    "If your trainer restores those, --set global_rng=restored; if it does not, "
                    "that hides this fault. If a field may differ, --set ignore=FIELD; nothing in "
                    "that field is then compared.",
                ]
            raise
        finally:
            self._collect_leftovers()

    def _needs_the_whole_rest(self, violation: Violation, case: Cut) -> bool:
        """Within a window, a long jump looks like changed elements, or like lost and repeated."""
        is_mixed = violation.kind == "lost" and "repeated" in violation.evidence.summary
        if self.sabotaged or not (is_mixed or violation.kind == "changed"):
            return False
        stream = self.stream(case)
        is_cut_off = (case.window or 0) < stream.length - case.cut
        return is_cut_off and stream.ends and stream.length <= MOST_RECORDS

    def _is_down_to_global_generators(
        self, violation: Violation, check: Callable[[Any, Any], None], case: Cut
    ) -> bool:
        has_saved = violation.evidence.rows and any(
            cell.mark == "cut" for row in violation.evidence.rows for cell in row.cells
        )
        if self.options.restores_generators or self.sabotaged or not has_saved:
            return False
        restored = replace(self.options, global_rng="restored")
        return violation.kind != "raised" and all(
            not self._fails(check, case, options=restored) and self._fails(check, case)
            for _ in range(_CONFIRMATIONS)
        )

    def _fails(self, check: Callable[[Any, Any], None], case: Cut, options: Any = None) -> bool:
        """Unrecorded, and with these options in place of its own."""
        before, self.options = self.options, options or self.options
        try:
            with self.unrecorded(self.scratch_recorder(case)), contextlib.suppress(SetAside):
                check(self, case)
        except Violation:
            return True
        finally:
            self.options = before
        return False

    def _collect_leftovers(self) -> None:
        """Workers that are kept alive by a reference cycle. Collecting is slow, so only then."""
        most = self._threads + _SPARE_THREADS
        if multiprocessing.active_children() or threading.active_count() > most:
            with calling("shutting the pipeline down", judged=False):
                gc.collect()
            if threading.active_count() > most:
                self.note("threads", "threads outlive their pipelines: give the loader a close()")
            self._threads = threading.active_count()


def _ranks_of(case: Cut) -> int:
    return getattr(case, "world_size", 1)
