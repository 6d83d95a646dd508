"""One training run on one rank: the pipelines that it builds, and what it keeps of them."""

import contextlib
import copy
import functools
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from feedcheck.core import CannotJudge, calling
from feedcheck.suites.resume.cases import Cut, InEpoch
from feedcheck.toolkit import (
    CheckedYieldedState,
    Code,
    Event,
    Frozen,
    GlobalGenerators,
    IdReader,
    Pipeline,
    Recorder,
    Refused,
    digest_of,
    literal,
    seed_globals,
)

if TYPE_CHECKING:
    from feedcheck.suites.resume.subject import Resumable

LAST_REQUIRED_EPOCH = 10
_LONGEST_EPOCH = 1_000_000
# Where a case's elements would take more than this, each is kept as a digest.
_KEPT_BYTES = 32 << 20


class Run:
    """Its pipelines live one after another, each with the global seeds of a new process."""

    def __init__(
        self, subject: "Resumable", case: Cut, recorder: Recorder, rank: int | None = None
    ) -> None:
        self.subject, self.case, self.recorder, self.rank = subject, case, recorder, rank
        self.options = subject.options
        self.window = case.window or 1
        self.sabotaged = subject.sabotaged and recorder is subject.recorder
        # A skipped load alone cannot show where every epoch is the same batch.
        self.drops_all = self.sabotaged and subject.has_only_one_batch
        self.pipelines: list[Pipeline] = []
        self.keeps_ids_only = self.options.may_lose > 0
        # Decided at the first element, and then the same for all that is compared with this run.
        self.keeps_digests: bool | None = None

    @functools.cached_property
    def ids_of(self) -> IdReader:
        return IdReader(self.options.id_field, self.recorder.history.kinds, self.options.ignore)

    def build(self, label: str, seed: int, keep: Any = None) -> Pipeline:
        """A plain iterable, so far. `keep` gives what the history keeps of an element."""
        case, recorder, factory = self.case, self.recorder, self.subject.factory
        who: dict[str, Any] = {"life": len(recorder.history.events), "rank": self.rank}
        recorder.note(f"seed_globals({seed})", **who)
        seed_globals(seed)
        ranks = {"rank": self.rank, "world_size": self.subject.ranks_in(case)}
        ranks = {} if self.rank is None else ranks
        given: dict[str, Any] = {"records": Code("list(records)"), **ranks}
        code, first = factory.code(given, case.params), factory.defaults.get("state")
        if path := self.options.state_field:
            code = factory.code(given | {"state": Code("state")}, case.params)
            code = f"YieldedState(lambda state: {code}, {path!r}, {literal(first)})"
        event = recorder.note(code, "build", name=recorder.name("loader"), words=label, **who)
        given = {"records": list(case.records or ()), **ranks}
        given |= {"state": copy.deepcopy(first)} if path else {}
        built = factory.build(given, case.params, empty=case.records == [])
        built = self._with_yielded_state(built, given, first) if path else built
        if any(built is other.built for other in self.pipelines):
            raise CannotJudge("the factory returned one object twice. It must build a new one.")
        is_plain = self.keeps_digests is False and not self.keeps_ids_only
        keep = keep or (recorder.freeze.__call__ if is_plain else self._keep)
        self.pipelines.append(Pipeline(recorder, event, built, keep))
        self.pipelines[-1].trainer = self.options.habits
        return self.pipelines[-1]

    def start(self, label: str = "uninterrupted", life: int = 0) -> Pipeline:
        pipeline = self.build(label, self.case.seed + 1009 * life)
        pipeline.find_protocol(self.options.methods)
        pipeline.saves_generators = self.options.restores_generators
        pipeline.ignores_loads = self.sabotaged
        pipeline.drops_all = self.drops_all
        return pipeline

    def restart(self) -> Pipeline:
        pipeline = self.start("new pipeline", life=max(len(self.pipelines), 1))
        if self.options.habits.asks_state_before_load:
            pipeline.save(copied=False)
        return pipeline

    def start_epoch(self, label: str = "uninterrupted", *, judged: bool = False) -> Pipeline:
        """A first pipeline, at the start of the case's epoch. `judged` is for the way there."""
        pipeline = self.start(label)
        if not (self.case.epoch and pipeline.has_epochs):
            return pipeline
        with self.recorder.may_raise(not judged) as errors:
            for _ in range(self.case.epoch):
                if isinstance(self.case, InEpoch) and self.case.left_after is not None:
                    pipeline.take(self.case.left_after)
                    pipeline.drop_pass()
                elif not (pipeline.take(_LONGEST_EPOCH).ended or self.recorder.raised):
                    raise Refused("an earlier epoch does not end")
                pipeline.next_epoch().open()
        if errors:  # which is for resume.epochs to judge
            raise Refused(f"the pipeline cannot be read for several epochs: {errors[0]}")
        return pipeline

    def read_epochs(self, pipeline: Pipeline, count: int, name: str) -> list[Event]:
        """So many further ones, as long as each ends."""
        takes: list[Event] = []
        while len(takes) < count and (pipeline.ended or self.recorder.raised):
            takes.append(pipeline.next_epoch().take(self.window + self.case.cut, name))
        return takes

    @contextlib.contextmanager
    def reading_epochs(self) -> Iterator[None]:
        """For an uninterrupted read. A loader with a schedule may have only so many epochs."""
        is_late = self.case.epoch + self.case.epochs_after > LAST_REQUIRED_EPOCH
        with self.recorder.may_raise(is_late) as errors:
            yield
        if errors:
            raise Refused(f"the pipeline cannot be read for so many epochs: {errors[0]}")

    def ask_state(self, pipeline: Pipeline) -> None:
        """Whether a finished pipeline can be saved is for resume.epoch-end to judge."""
        with self.recorder.may_raise():
            pipeline.save(copied=False)

    @contextlib.contextmanager
    def aside(self, case: Cut | None = None) -> Iterator["Run"]:
        """Another run, which leaves no trace in this one's history or global generators."""
        generators, case = GlobalGenerators.capture(), case or self.case
        other = Run(self.subject, case, self.subject.scratch_recorder(case), self.rank)
        other.keeps_digests = self.keeps_digests
        try:
            yield other
        finally:
            other.close()
            generators.restore()

    def close(self) -> None:
        while self.pipelines:
            self.pipelines.pop().close()

    def _with_yielded_state(self, built: Any, given: dict[str, Any], first: Any) -> Any:
        factory, unused = self.subject.factory, [built]

        def make(state: Any) -> Any:
            again = given | {"records": list(self.case.records or ()), "state": state}
            positional, named = factory.arguments(again, self.case.params)
            return unused.pop() if unused else factory.target(*positional, **named)

        with calling("iter()", judged=False):
            return CheckedYieldedState(make, self.options.state_field, first)

    def _keep(self, element: Any) -> Frozen:
        if self.keeps_ids_only:
            return self.ids_of(element)
        if self.keeps_digests is False:
            return self.recorder.freeze(element)
        freeze, weight = self.recorder.freeze, self.recorder.freeze.weight
        frozen = freeze(element)
        if self.keeps_digests is None:
            size = (freeze.weight - weight) * (self.case.cut + self.window)
            self.keeps_digests = size > _KEPT_BYTES and not self.options.tolerance
        return digest_of(frozen, self.recorder.equality.records) if self.keeps_digests else frozen
