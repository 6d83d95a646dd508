"""A factory of resumable pipelines, as the laws see it."""

import contextlib
import gc
import multiprocessing
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import msgspec
from msgspec.structs import replace

from feedcheck.core import CannotJudge, Violation, calling
from feedcheck.core.outcomes import Refused, Vacuous
from feedcheck.suites.common.streams import Comparison
from feedcheck.suites.resume.cases import Cut, story
from feedcheck.suites.resume.options import Options
from feedcheck.suites.resume.pipeline import Pipeline
from feedcheck.suites.resume.script import standalone_script
from feedcheck.suites.resume.shapes import Shape, measure
from feedcheck.toolkit import protocols
from feedcheck.toolkit.elements import Freezer, Frozen
from feedcheck.toolkit.factory import Factory, FactorySubject
from feedcheck.toolkit.records import run_of
from feedcheck.toolkit.seeds import GlobalGenerators, seed_globals

# A subject with entropy of its own can pass or fail once by luck, but hardly this often.
_CONFIRMATIONS = 5
_SPARE_THREADS = 16


class Resumable(FactorySubject[Options]):
    def prepare(self) -> None:
        self.factory = Factory(self.target, ["records"])
        self.takes_records = "records" in self.factory.names
        self.freeze = Freezer(self.options.ignore, keep_whole=self.options.tolerance > 0)
        self.screened_whole = self.elements_read = 0
        self._shapes: dict[bytes, Shape] = {}
        self._open: list[Pipeline] = []
        self._active: Pipeline | None = None
        self._threads = threading.active_count()

    def start(self, case: Cut, life: int = 0) -> Pipeline:
        """A fresh pipeline. Each life has other global seeds, as each process would."""
        return self.build(case, life, self.shape(case).limit_for(case.cut))

    def restart(self, case: Cut) -> Pipeline:
        return self.start(case, life=max(len(self._open), 1))

    def run_to_cut(self, case: Cut) -> Pipeline:
        return self.start(case).advance(case.cut)

    def build(self, case: Cut, life: int, limit: int) -> Pipeline:
        if self.takes_records != (case.records is not None):
            raise Refused("the case no longer fits the factory: only one of them has records")
        self.activate(None)
        seed_globals(case.seed + 1009 * life)
        given = {"records": list(case.records or ())}
        built = self.factory.build(given, case.params, empty=case.records == [])
        if any(built is other.driver.built for other in self._open):
            raise CannotJudge("the factory returned one object twice. It must build a new one.")
        self._active = Pipeline(self, case, protocols.detect(built), limit)
        self._open.append(self._active)
        return self._active

    def activate(self, pipeline: Pipeline | None) -> None:
        """Give the global generators to this pipeline, as it last left them."""
        if pipeline is self._active:
            return
        if self._active:
            self._active.generators = GlobalGenerators.capture()
        if pipeline and pipeline.generators:
            pipeline.generators.restore()
        self._active = pipeline

    @contextlib.contextmanager
    def scope(self) -> Iterator[None]:
        """Shut down, at the end of the block, the pipelines that were built in it."""
        outer = len(self._open)
        try:
            yield
        finally:
            while len(self._open) > outer:
                pipeline = self._open.pop()
                self._active = None if self._active is pipeline else self._active
                pipeline.close()
            if not outer:
                self._collect_leftovers()

    def shape(self, case: Cut) -> Shape:
        key = msgspec.json.encode([case.records, case.params, case.seed])
        if key not in self._shapes:
            self._shapes[key] = self._measure(case)
        return self._shapes[key]

    def comparison(self, case: Cut) -> Comparison:
        return Comparison(case.records or (), self.options.order == "any", self.options.tolerance)

    def is_repeatable(self, case: Cut, lives: Sequence[int]) -> bool:
        """Whether fresh pipelines agree. Few records may do so by luck, so more are tried too."""

        def epochs(of: Cut, life: int) -> list[Frozen]:
            with self.scope():
                return self.start(of, life).flow(2 * self.shape(of).last_cut)

        for each in [replace(case, records=run_of(30)), case] if self.takes_records else [case]:
            with contextlib.suppress(Refused):
                first = epochs(each, 0)
                if not all(self.comparison(each).same(first, epochs(each, life)) for life in lives):
                    return False
        return True

    def judge(self, check: Callable[[Any, Any], None], case: Cut) -> None:
        is_empty, read = self.shape(case).last_cut == 0, self.elements_read
        if violation := self._violation(check, case, self.options):
            if self._is_down_to_global_generators(violation, check, case):
                violation.evidence.kind = "global-rng"
                violation.evidence.details += [
                    "The only cause is a global generator (random, numpy.random or torch), which "
                    "the state does not hold.",
                    "If your trainer restores those, --set global_rng=restored. If a field may "
                    "differ, --set ignore=FIELD.",
                ]
            raise violation
        if is_empty or self.elements_read == read:
            raise Vacuous("the stream is empty. Do fresh pipelines share a source that is used up?")

    def describe(self, case: Cut) -> list[str]:
        return [
            *self.factory.describe(case.records, case.params),
            f"  {story(self.trial.law, case)}",
        ]

    def script(self, law: str, case: Cut) -> str:
        return standalone_script(self, law, case)

    def _measure(self, case: Cut) -> Shape:
        if case.records == [] and self._is_endless(replace(case, records=run_of(8))):
            raise Vacuous("an endless loop over no records would only spin")
        with self.scope():
            try:
                pipeline = self.build(case, 0, 0)
                shape = measure(pipeline, self.freeze, self.options, self.trial.seconds / 3)
            except Violation as violation:
                if case.records == [] and violation.kind == "raised":
                    raise Refused("the factory refused: it has no records") from violation
                raise
        if not shape.ends:
            read = f"{len(pipeline.seen):,} elements"
            how_far = f"{shape.last_cut:,}" if case.records is None else "three laps of the records"
            limit = read if case.records is None else "the limit on elements"
            self.note(
                "endless", f"a stream did not end within {limit}, and was cut up to {how_far}"
            )
        return shape

    def _is_endless(self, case: Cut) -> bool:
        try:
            return not self.shape(case).ends
        except (Refused, Violation):
            return True  # there is no telling

    def _violation(
        self, check: Callable[[Any, Any], None], case: Cut, options: Options
    ) -> Violation | None:
        declared, self.options = self.options, options
        try:
            with self.scope():
                check(self, case)
        except Violation as violation:
            return violation
        finally:
            self.options = declared
        return None

    def _is_down_to_global_generators(
        self, violation: Violation, check: Callable[[Any, Any], None], case: Cut
    ) -> bool:
        if self.options.global_rng == "restored" or not violation.evidence.rows:
            return False
        restored = replace(self.options, global_rng="restored")
        return all(
            not self._violation(check, case, restored)
            and self._violation(check, case, self.options)
            for _ in range(_CONFIRMATIONS)
        )

    def _collect_leftovers(self) -> None:
        """Workers that are kept alive by a reference cycle. Collecting is slow, so only then."""
        if (
            multiprocessing.active_children()
            or threading.active_count() > self._threads + _SPARE_THREADS
        ):
            with calling("shutting the pipeline down", judged=False):
                gc.collect()
            if threading.active_count() > self._threads + _SPARE_THREADS:
                self.note("threads", "threads outlive their pipelines: give the loader a close()")
            self._threads = threading.active_count()
