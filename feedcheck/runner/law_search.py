"""The order in which a law's cases run: saved, required, the control, and then extra cases."""

import contextlib
import hashlib
import itertools
import math
import time
from collections.abc import Callable, Iterator
from typing import Any

import hypothesis
import msgspec
from hypothesis import Phase, Verbosity

from feedcheck.core import CannotJudge
from feedcheck.core.addresses import names
from feedcheck.core.calls import Interruption, OutOfFiles, OutOfTime, activity, keep_alive
from feedcheck.core.exceptions import FATAL_KINDS
from feedcheck.core.hypothesis_settings import hypothesis_settings
from feedcheck.runner.assignment import NO_BUDGET, EarlierCase
from feedcheck.runner.case_runner import CaseRunner, repeated_tries
from feedcheck.runner.status import Findings

_REQUIRED_BY_DEFAULT = 20
_MINIMUM_SHRINK_SECONDS = 10.0
_UPDATE_SECONDS = 0.2


class _Falsified(Exception):
    """Tells Hypothesis that a case failed. The violation itself stays in the findings."""


class _Abandoned(BaseException):
    """Carries an exception past Hypothesis, which would otherwise treat it as a failure."""


class LawSearch:
    """Looks for a case that breaks one law, and then for the smallest such case."""

    def __init__(self, runner: CaseRunner, on_update: Callable[[Findings], None]) -> None:
        self._runner = runner
        self._found = runner.found
        self._assignment = runner.assignment
        self._subject = runner.subject
        self._cases = runner.law.cases
        self._on_update = on_update
        self._updated = 0.0
        # The required cases always come in the same order, so this process can skip those that an
        # earlier process has run.
        self._required_done, self._inherited = 0, self._found.handed_over_at or 0
        self._found.handed_over_at = None
        self._boundary: Iterator[Any] = iter(())
        # Verdicts are cached, because Hypothesis stops if a case fails only some of the time.
        self._verdicts: dict[bytes, bool] = {}
        # The hashes of the cases that have run without showing the fault.
        self._done: set[int] = set()

    def run(self) -> None:
        try:
            with contextlib.suppress(Interruption):
                self._search()
                if self._runner.failed and not self._assignment.replay:
                    self._update()
                    self._allow(math.inf)
                    self._runner.name_failing_prerequisite()
                elif self._found.complete and not (self._runner.failed or self._found.known):
                    self._allow(math.inf)
                    self._subject.settle_doubt()
        finally:
            activity.stop_at, activity.can_be_replaced = math.inf, False

    def _search(self) -> None:
        runner, found, started = self._runner, self._found, time.monotonic()
        try:
            self._allow(math.inf)
            if not self._assignment.so_far:
                self._run_saved()
            if runner.failed:
                return
            if not self._assignment.replay:
                self._run_required()
            if not runner.failed:
                runner.run_control()
                found.complete = activity.can_be_replaced = True
                self._update()
            if not (runner.failed or self._assignment.replay):
                spare = self._assignment.share - (time.monotonic() - started)
                self._run_extra(min(self._assignment.seconds, spare))
            self._shrink_by_hand()
        except OutOfFiles:
            if found.complete or runner.failed:
                found.stopped_by = "limit"
                self._subject.note(
                    "files", "the search ended early, because loaders leave files open"
                )
            else:
                found.handed_over_at = max(self._required_done, self._inherited)
        except OutOfTime:
            over_budget = (
                self._subject.over_budget() or self._assignment.share < self._assignment.seconds
            )
            if runner.failed:
                self._subject.note("time", "a smaller failing case may exist, but time ran out")
            elif found.complete:
                found.stopped_by = "budget" if over_budget else "time"
            else:
                found.stopped_by, found.error = "budget", NO_BUDGET

    def _allow(self, seconds: float) -> None:
        """Give the next stage of the search this many seconds, within the subject's budget."""
        activity.stop_at = min(time.monotonic() + seconds, self._subject.trial.deadline)

    def _run_saved(self) -> None:
        for earlier in self._assignment.saved:
            if earlier.subject is None or names(earlier.subject, self._subject.target):
                for case in self._subject.updated(self._decoded(earlier)):
                    self._run_earlier(earlier, case)

    def _decoded(self, earlier: EarlierCase) -> Any:
        try:
            return msgspec.convert(earlier.case, self._runner.law.case_type)
        except msgspec.ValidationError as error:
            raise CannotJudge(
                f"{earlier.file} is not a case of {self._assignment.law}: {error}. "
                "Fix or delete it.",
                topic="saved-case",
            ) from None

    def _run_earlier(self, earlier: EarlierCase, case: Any) -> None:
        runner, found = self._runner, self._found
        known = runner.declared(runner.law.id, earlier.kind, earlier.exception, case)
        before = (runner.failed, len(found.failures), sum(seen.cases for seen in found.known))
        judged, telling = found.judged, found.coverage.telling
        for _ in repeated_tries():
            self._run_case(case)
            if before != (runner.failed, len(found.failures), sum(s.cases for s in found.known)):
                break
        else:
            if found.judged > judged and known and known not in found.stale:
                found.stale.append(known)
        if runner.outdated and not runner.failed:
            raise CannotJudge(
                f"{runner.outdated}. Edit or delete {earlier.file or 'the case'}.",
                topic="saved-case",
            )
        # A saved case counts as one case, however often it was tried.
        found.judged = found.coverage.required = min(found.judged, judged + 1)
        found.coverage.telling = min(found.coverage.telling, telling + 1)
        # A replay has only this case. In a search, the control uses the law's required cases.
        runner.telling = [case] if self._assignment.replay and found.judged else []

    def _run_required(self) -> None:
        self._boundary = self._lazily(self._cases.boundary)
        if self._cases.required:
            activity.can_be_replaced = self._assignment.host is not None
            for case in self._cases.required(self._subject):
                if self._required_done < self._inherited:
                    self._runner.telling.append(case)
                else:
                    self._run_once(case)
                self._required_done += 1
                if self._runner.failed:
                    self._start_shrinking()
                    return
            return
        count = None if self._cases.whole_boundary else _REQUIRED_BY_DEFAULT
        if (
            not any(map(self._fails, itertools.islice(self._boundary, count)))
            and not self._verdicts
        ):
            self._run_generated(_REQUIRED_BY_DEFAULT)

    def _lazily(self, cases: Callable[[Any], Any]) -> Iterator[Any]:
        yield from cases(self._subject)

    def _run_extra(self, seconds: float) -> None:
        """Run boundary cases for half of the time, then generated ones, then any that are left."""
        until = time.monotonic() + seconds
        self._allow(seconds / 2)
        keep_alive()
        try:
            for case in self._boundary:
                try:
                    if self._fails(case):
                        return
                except OutOfTime:
                    self._boundary = itertools.chain([case], self._boundary)
                    break
        except OutOfTime:
            # Time ran out inside the generator, which cannot go on. Generated cases still run.
            self._found.stopped_by = "time"
        self._allow(until - time.monotonic())
        # If the law applied to no required case, it will not apply to a generated one.
        is_exempt = self._cases.required and self._found.exemption and not self._found.judged
        if self._assignment.generated and not is_exempt:
            self._run_generated(self._assignment.generated)
        if not self._runner.failed:
            any(map(self._fails, self._boundary))
        if self._assignment.tries_fresh_records and not (self._runner.failed or is_exempt):
            self._run_fresh()

    def _run_fresh(self) -> None:
        for case in self._cases.fresh(self._subject):
            self._run_once(case)
            if self._runner.failed:
                self._start_shrinking()
                return

    def _run_generated(self, count: int) -> None:
        # Each law has its own seed, so that the laws together try more cases.
        seed = hashlib.sha256(f"{self._assignment.seed} {self._assignment.law}".encode()).digest()

        @hypothesis.seed(int.from_bytes(seed[:8]))
        @hypothesis_settings(
            count,
            phases=(Phase.generate, Phase.shrink),
            derandomize=False,
            report_multiple_bugs=False,
            print_blob=False,
            verbosity=Verbosity.quiet,
        )
        @hypothesis.given(self._cases.strategy(self._subject))
        def holds(case: Any) -> None:
            try:
                failed = self._fails(case)
            except BaseException as error:
                raise _Abandoned(error) from error
            if failed:
                raise _Falsified

        try:
            holds()
        except _Falsified:
            pass
        except _Abandoned as abandoned:
            raise abandoned.args[0] from None

    def _start_shrinking(self) -> None:
        self._allow(max(self._assignment.seconds, _MINIMUM_SHRINK_SECONDS))

    def _shrink_by_hand(self) -> None:
        """Keep replacing the failing case with one from `Cases.smaller` that also fails."""
        while failed := self._runner.failed:
            any(map(self._fails, self._cases.smaller(self._subject, failed[0])))
            if self._runner.failed is failed:
                return

    def _fails(self, origin: Any) -> bool:
        """Return whether any variant of this case shows the failure that is being looked for."""
        key = msgspec.json.encode(origin)
        if key not in self._verdicts:
            keep_alive()
            self._verdicts[key] = self._run_variants(origin)
        return self._verdicts[key]

    def _run_variants(self, origin: Any) -> bool:
        runner, earlier = self._runner, self._runner.failed
        # Listing the variants runs the subject too, so that can also raise a violation.
        with runner.recording(origin):
            for case in self._cases.sweep(self._subject, origin):
                self._run_once(case)
                if runner.failed is not earlier:
                    break
        if runner.failed and not earlier:
            self._start_shrinking()
        return runner.failed is not earlier

    def _run_once(self, case: Any) -> None:
        """Run a case unless it has passed before. Different sources often give the same case."""
        key, earlier = hash(msgspec.json.encode(case)), self._runner.failed
        if key not in self._done:
            self._run_case(case)
            if self._runner.failed is earlier:
                self._done.add(key)

    def _run_case(self, case: Any) -> None:
        keep_alive()
        failed, failures = self._runner.failed, self._found.failures
        self._runner.run(case)
        if self._runner.failed is not failed or time.monotonic() > self._updated + _UPDATE_SECONDS:
            self._update()
        if any(each.violation.kind in FATAL_KINDS for each in failures):
            # A crash or a hang is not shrunk, because each try would cost a process or a timeout.
            raise Interruption

    def _update(self) -> None:
        self._updated = time.monotonic()
        self._on_update(self._found)
