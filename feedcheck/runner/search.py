"""The search for a violation of one law: saved cases, boundary cases, then generated ones."""

import hashlib
import itertools
import math
import time
from collections.abc import Callable
from typing import Any

import hypothesis
import msgspec
from hypothesis import Phase, Verbosity

from feedcheck.core import CannotJudge
from feedcheck.core.calls import Interruption
from feedcheck.core.hypothesis_settings import hypothesis_settings
from feedcheck.core.outcomes import FATAL_KINDS
from feedcheck.runner.case_runner import Tally, repeated_tries
from feedcheck.runner.job import NO_BUDGET, EarlierCase
from feedcheck.runner.results import Result

_MINIMUM_SHRINK_SECONDS = 10.0
_UPDATE_SECONDS = 0.2
# A slow subject's essential cases are spread over several pipelines, not spent on one's cuts.
_VARIANTS_WHEN_LATE = 4
_CUT_SHORT = "the time for the law ended before its cases did"


class _Falsified(Exception):
    """Tells Hypothesis that a case failed. The violation itself stays in the tally."""


class _Abandoned(BaseException):
    """Carries an outcome past Hypothesis, which would otherwise shrink it."""


class _OutOfTime(Interruption):
    """The time for this stage of the search is used up."""


class Search:
    def __init__(self, tally: Tally, on_update: Callable[[Result], None]) -> None:
        self._tally = tally
        self._job = tally.job
        self._subject = tally.subject
        self._cases = tally.law.cases
        self._on_update = on_update
        # Time counts from the end of the first case, which pays for imports and for starting ranks.
        self._started = math.inf
        self._seconds = self._job.seconds
        self._updated = 0.0
        # Hypothesis needs the same verdict each time that it asks, which a subject may not give.
        self._verdicts: dict[bytes, bool] = {}

    def run(self) -> Result:
        tally = self._tally
        try:
            for earlier in self._job.saved:
                if not tally.failure:
                    self._run_saved(earlier)
            if not (tally.failure or self._job.replay):
                self._search()
        except _OutOfTime:
            if tally.failure:
                self._subject.note("time", "shrinking ran out of time: a smaller case may exist")
            elif not tally.judged and self._subject.over_budget():
                raise CannotJudge(NO_BUDGET) from None
            else:
                self._subject.note("time", _CUT_SHORT)
        except Interruption:
            return tally.result()
        if tally.failure and not (self._job.replay or self._subject.over_budget()):
            self._update()
            if tally.failure.violation.kind not in FATAL_KINDS:
                tally.name_broken_premise(tally.failure)
        return tally.result()

    def _search(self) -> None:
        """Boundary cases get half of the time, and then whatever the generated ones leave."""
        self._seconds = math.inf if self._cases.whole_boundary else self._job.seconds / 2
        boundary = iter(self._cases.boundary(self._subject))
        for case in boundary:
            try:
                if self._fails(case):
                    break
            except _OutOfTime:
                boundary = itertools.chain([case], boundary)
                break
        if not self._tally.failure:
            self._seconds = self._job.seconds
            if self._job.generated:
                self._run_generated()
        if self._tally.failure or any(map(self._fails, boundary)):
            self._shrink_by_hand()

    def _run_saved(self, earlier: EarlierCase) -> None:
        tally = self._tally
        try:
            case = msgspec.convert(earlier.case, tally.law.case_type)
        except msgspec.ValidationError as error:
            raise CannotJudge(
                f"a saved case is not a case of {tally.law.id}: {error}. Fix or delete its file."
            ) from None
        judged = tally.judged
        known = self._job.declared(tally.law.id, earlier.kind, earlier.description)
        for _ in repeated_tries():
            self._run_case(case)
            if tally.failure or known in tally.sightings:
                break
        if tally.judged > judged:
            tally.judged = judged + 1
            if known and not tally.failure and known not in tally.stale:
                tally.stale.append(known)

    def _run_generated(self) -> None:
        # Each law draws its own cases, so that together they cover more.
        seed = hashlib.sha256(f"{self._job.seed} {self._job.law}".encode()).digest()

        @hypothesis.seed(int.from_bytes(seed[:8]))
        @hypothesis_settings(
            self._job.generated,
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
            except Exception as error:  # not a failure to shrink
                raise _Abandoned(error) from error
            if failed:
                raise _Falsified

        try:
            holds()
        except _Falsified:
            pass
        except _Abandoned as abandoned:
            raise abandoned.args[0] from None

    def _shrink_by_hand(self) -> None:
        while failure := self._tally.failure:
            if not any(map(self._fails, self._cases.smaller(self._subject, failure.case))):
                return
            if self._tally.failure is failure:
                return

    def _fails(self, origin: Any) -> bool:
        """Run every variant of a case, up to the first that fails."""
        key = msgspec.json.encode(origin)
        if key not in self._verdicts:
            self._check_time()
            self._verdicts[key] = self._sweep(origin)
        return self._verdicts[key]

    def _sweep(self, origin: Any) -> bool:
        tally, earlier = self._tally, self._tally.failure
        # A sweep runs the subject too, so it can find a violation by itself.
        with tally.recording(origin):
            for number, case in enumerate(self._cases.sweep(self._subject, origin), 1):
                self._run_case(case)
                if tally.failure is not earlier:
                    break
                self._check_time()
                if number >= _VARIANTS_WHEN_LATE and self._is_late():
                    self._subject.note("time", _CUT_SHORT)
                    break
        if tally.failure is earlier:
            return False
        if earlier is None:
            self._started = time.monotonic()
            self._seconds = max(self._job.seconds, _MINIMUM_SHRINK_SECONDS)
        self._update()
        if tally.failure and tally.failure.violation.kind in FATAL_KINDS:
            raise Interruption  # each step of shrinking would cost a process or a timeout
        return True

    def _run_case(self, case: Any) -> None:
        if self._subject.over_budget():
            raise _OutOfTime
        self._tally.run(case)
        self._started = min(self._started, time.monotonic())
        if time.monotonic() > self._updated + _UPDATE_SECONDS:
            self._update()

    def _update(self) -> None:
        self._updated = time.monotonic()
        self._on_update(self._tally.result())

    def _is_late(self) -> bool:
        return time.monotonic() - self._started > self._seconds

    def _check_time(self) -> None:
        tally, essential = self._tally, self._job.essential
        varied = tally.judged >= essential and 2 * len(self._verdicts) >= essential
        # Cases that are set aside do not count as essential, up to a point.
        tried = varied or tally.attempted >= 8 * essential or tally.failure
        if self._subject.over_budget() or (self._is_late() and tried):
            raise _OutOfTime
