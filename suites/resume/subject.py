"""A factory of resumable loaders, as the laws of `resume` see it."""

import contextlib
import copy
from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from feedcheck.core import CannotJudge, SetAside, Violation
from feedcheck.core.exceptions import FactoryRefused
from feedcheck.suites.programs.language import Sabotage
from feedcheck.suites.programs.subject import LoaderSubject
from feedcheck.suites.resume import stream_length
from feedcheck.suites.resume.cases import Cut, story
from feedcheck.suites.resume.stream_length import Stream
from feedcheck.toolkit import MOST_RECORDS, NothingCompared, run_of
from feedcheck.toolkit.trainers import set_epoch_hints

# An unseeded loader can pass or fail once by luck, but hardly this many times in a row.
_CONFIRMATIONS = 5
# A loader that is endless with five records a rank is taken to be endless with more than this.
_FEW_RECORDS = 16
_SKIPPED_LOADS = "each load was skipped", Sabotage(skips_loads=True)
_CONTROLS = {
    "resume.observe": ("each save threw an element away", Sabotage(drops_one_after="peek")),
    "resume.epoch-end": (
        "each load was skipped, and an element was thrown away",
        Sabotage(skips_loads=True, drops_one_after="load"),
    ),
}
_GLOBAL_RNG = [
    "The only cause is a global generator (random, numpy.random or torch), which the state does "
    "not hold.",
    "If your trainer restores those generators, --set global_rng=restored; if it does not, that "
    "hides this fault. If a field may differ, --set ignore=FIELD; nothing in that field is then "
    "compared.",
]


class Resumable(LoaderSubject):
    def prepare(self) -> None:
        super().prepare()
        if self.options.state_field and "state" not in self.factory.names:
            raise CannotJudge(
                "with option state_field, the factory must take the argument `state`."
            )
        self.control, self._sabotage = _CONTROLS.get(self.trial.law, _SKIPPED_LOADS)
        # These short streams have been cut at every position.
        self.fully_cut: set[tuple[str, int]] = set()

    @property
    def current_sabotage(self) -> Sabotage:
        return self._sabotage if self.sabotaged else Sabotage()

    def note_only_one_batch(self) -> None:
        """Change the control, since a skipped load cannot show if every epoch is the same batch."""
        if self._sabotage.skips_loads:
            self.control = "each restart threw its batches away"
            self._sabotage = self._sabotage._replace(drops_all_after_load=True)

    def case_for(self, records: list[int] | None, params: dict[str, Any], seed: int = 0) -> Cut:
        return Cut(records=records, params=params, seed=seed)

    def may_be_called_flaky(self, case: Cut) -> bool:
        """Return False if the user has declared a failure here, since that may be a known race."""
        return all(self.holds(law, case) for law in (self.trial.law, "resume.exact"))

    def stream(self, case: Cut) -> Stream:
        """Return what one pass over the case's records is like. All laws share the answer."""
        self.require_case_to_fit(case)
        key = ("stream", case.records, case.params, case.seed, _ranks_of(case))
        return self.remember(key, lambda: self.count(case))

    def announced_stream(self, case: Cut) -> Stream:
        """Do what `stream` does outside a case, so that a hang is blamed on the right records."""
        self.announce(case)
        return self.stream(case)

    def count(self, case: Cut, limit: int | None = None) -> Stream:
        records, options = case.records, self.options
        if records is not None and self._is_endless_anyway(case):
            if len(records) < _ranks_of(case):
                raise NothingCompared("an endless loop over no records would only spin")
            limit = stream_length.SAMPLE
        elif limit is None and records is None:
            named = max(options.named_cuts, default=0)
            furthest = stream_length.FURTHEST if options.cuts == "all" else named + 1
            limit = max(stream_length.OWN_DATA_LIMIT, furthest)
        limit = limit or stream_length.counting_limit(records)
        stream = self.longest(self.aside(case, stream_length.count_stream, limit), case)
        if records == [] and stream.violation and stream.violation.kind == "raised":
            raise FactoryRefused("the factory refused: it has no records")
        return stream

    def longest(self, streams: list[Stream], case: Cut) -> Stream:
        return stream_length.longest(streams, case.records)

    def run(self, check: Callable[[Any, Any], None], case: Cut) -> None:
        stream = None if case.window else self.stream(case)
        if stream:
            case = replace(case, window=stream.whole_rest(case.cut, case.records))
        # The law shows an exception with the steps that led to it. A hang is not repeated.
        if not (stream and stream.violation and stream.violation.kind != "raised"):
            self._run_and_diagnose(check, case)
        if self.rehearsal or not stream:
            return
        if stream.violation:
            violation = Violation(stream.violation.kind, stream.violation.summary)
            violation.evidence = copy.deepcopy(stream.violation)
            raise violation
        if not (stream.length and any(event.count for event in self.recorder.history.events)):
            raise NothingCompared("the stream is empty. Do the loaders share a used-up iterator?")

    def can_tell(self, case: Cut) -> bool:
        """A case can show a fault if it saved after an element, and saw elements that differ."""
        seen, lengths, has_saved = set[Any](), dict[Any, int](), False
        for event in self.recorder.history.events:
            has_saved = has_saved or (event.do == "save" and (bool(seen) or case.epoch > 0))
            if event.do == "take":
                key = (event.rank, event.life, event.epoch)
                lengths[key] = lengths.get(key, 0) + event.count
                seen.update(event.elements if len(seen) < 2 else ())
        if not (has_saved and len(seen) > 1) and not self._spans_epochs_of_one_batch(case):
            return False
        self.note_coverage(case, max(lengths.values()), case.epoch)
        return True

    def describe(self, case: Cut) -> list[str]:
        lines = self.factory.describe(case.records, case.params)
        return [*lines, f"  {story(self.trial.law, case)}"]

    def script_needs(self, case: Any) -> dict[str, Any]:
        ids = {"id_field": self.options.id_field} if self.options.may_lose else {}
        return super().script_needs(case) | ids

    def _spans_epochs_of_one_batch(self, case: Cut) -> bool:
        """Return whether each epoch is a single batch, and the case read past the first epoch.

        Such batches may all be equal, but a wrong number of them still shows a fault.
        """
        events = self.recorder.history.events
        spans = any(event.elements and (event.epoch or event.count > 1) for event in events)
        return spans and not case.window and self.stream(case).is_one_batch

    def _is_endless_anyway(self, case: Cut) -> bool:
        """Return whether the loader is endless, judging by a run with five records for each rank.

        The case's own records are not used, because an endless loop over no records would hang.
        """
        size, ranks = len(case.records or ()), _ranks_of(case)
        if ranks <= size <= _FEW_RECORDS * ranks:
            return False
        try:
            few = self.stream(replace(case, records=run_of(5 * ranks)))
        except SetAside:
            return size < ranks
        return not few.ends or bool(few.violation and size < ranks)

    def _run_and_diagnose(self, check: Callable[[Any, Any], None], case: Cut) -> None:
        try:
            check(self, case)
        except Violation as violation:
            if any(event.epoch for event in self.recorder.history.events):
                violation.evidence.details += set_epoch_hints(self.options.trainer)
            with contextlib.suppress(SetAside):
                if self._needs_the_whole_rest(violation, case):
                    self.judge(check, replace(case, window=None))
            if self._is_due_to_global_generators(violation, check, case):
                violation.evidence.kind, violation.evidence.cause = "global-rng", ""
                violation.evidence.details += _GLOBAL_RNG
            raise
        finally:
            self.collect_leftovers()

    def _needs_the_whole_rest(self, violation: Violation, case: Cut) -> bool:
        """Return whether the whole rest of the stream is needed to tell the violation's kind.

        In a short window, a long jump looks like changed elements, or like both lost and repeated
        ones.
        """
        marks = {cell.mark for row in violation.evidence.rows for cell in row.cells}
        is_mixed = violation.kind == "lost" and "repeated" in marks
        if self.sabotaged or not (is_mixed or violation.kind == "changed"):
            return False
        stream = self.stream(case)
        is_cut_off = (case.window or 0) < stream.length - case.cut
        return is_cut_off and stream.ends and stream.length <= MOST_RECORDS

    def _is_due_to_global_generators(
        self, violation: Violation, check: Callable[[Any, Any], None], case: Cut
    ) -> bool:
        has_saved = any(cell.mark == "cut" for row in violation.evidence.rows for cell in row.cells)
        if self.options.restores_generators or self.sabotaged or not has_saved:
            return False
        restored = replace(self.options, global_rng="restored")
        return violation.kind != "raised" and all(
            not self._fails(check, case, restored) and self._fails(check, case, self.options)
            for _ in range(_CONFIRMATIONS)
        )

    def _fails(self, check: Callable[[Any, Any], None], case: Cut, options: Any) -> bool:
        """Return whether the case fails under these options. The run is not recorded."""
        before, self.options = self.options, options
        try:
            with self.unrecorded(self.scratch_recorder(case)), contextlib.suppress(SetAside):
                check(self, case)
        except Violation:
            return True
        finally:
            self.options = before
        return False


def _ranks_of(case: Cut) -> int:
    return getattr(case, "world_size", 1)
