"""One training run on one rank: build, save, restart, and compare what follows."""

import contextlib
import copy
import functools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from feedcheck.core import CannotJudge, SetAside, Violation, calling
from feedcheck.suites.resume.cases import Cut, InEpoch
from feedcheck.suites.resume.shared_run import SavedRun, save_at_cuts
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
    State,
    digest_of,
    elements_of,
    fields_in,
    ids_in,
    literal,
    seed_globals,
)

if TYPE_CHECKING:
    from feedcheck.suites.resume.subject import Resumable

_LONGEST_EPOCH = 1_000_000
# Where a case's elements would take more than this, each is kept as a digest.
_KEPT_BYTES = 32 << 20
_LAWS_THAT_NOTE = {
    "after_last": ("resume.exact", "partition.resume"),
    "after_end": ("resume.epoch-end",),
}
_SHARED_SOURCE = "Do fresh pipelines share a source that is used up?"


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
        # What the saved pipeline yields: before the cut, after it, and in the next epochs.
        self.before = self.rest = Event("take")
        self.later: list[Event] = []
        self.epochs_after: list[Event] = []
        self.pipelines: list[Pipeline] = []
        self.has_epochs = self.has_set_epoch = False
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
        if len(self.pipelines) == 1:
            self.has_epochs, self.has_set_epoch = pipeline.has_epochs, pipeline.has_set_epoch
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

    def go_to_cut(self, *, judged: bool = False) -> Pipeline:
        if self.case.ended:
            return self.go_to_end(judged=judged)
        saved = self.start_epoch(judged=judged)
        self.before = saved.take(self.case.cut, "before")
        if self.before.ended and self.rank is None:  # another rank's stream may be longer
            raise Refused(f"the stream ended before the cut: {_SHARED_SOURCE}")
        return saved

    def go_to_end(self, *, judged: bool) -> Pipeline:
        """A first pipeline, past the StopIteration of the case's epoch."""
        saved = self.start_epoch(judged=judged)
        self.before = saved.take(self.case.cut + self.window, "before")
        self.require_end(self.before)
        return saved

    def require_end(self, take: Event) -> None:
        if not (take.ended or self.recorder.raised):
            raise SetAside("the stream does not end within the limit", unavailable=True)

    def read_on(self, saved: Pipeline, *, ahead: int = 0, next_epoch: bool = False) -> None:
        """Read what a restart must yield, and the next epoch if a restart may get that far.

        `ahead` is how many elements later the last state of this run is saved.
        """
        self.rest = saved.take(ahead + self.window, "expected")
        at_end = self.rest.count <= ahead + 2 * self.options.may_lose
        if not (saved.ended and saved.has_epochs and (at_end or next_epoch)):
            return
        # Whether there can be a next epoch at all is for the laws about epochs to judge.
        with self.recorder.may_raise(not next_epoch):
            self.later = [saved.next_epoch().take(self.window + self.case.cut, "next_epoch")]
            if next_epoch and at_end and not self.later[0].count:
                self.later.append(
                    saved.next_epoch().take(self.window + self.case.cut, "next_epoch")
                )

    def state_at_cut(self, through: tuple[str, ...] = ("copy",), ahead: int = 0) -> State:
        """The state at the cut of a first pipeline, which then goes on uninterrupted."""
        if self.may_share and (state := self._shared_state(through, ahead)):
            return state
        saved = self.go_to_cut()
        state = saved.save(copied=False).through(self.recorder, *through, rank=self.rank)
        self.read_on(saved, ahead=ahead, next_epoch=self.case.ended)
        if not self.later:  # at the end of an epoch, conventions say which comes next
            self.epochs_after = self.read_epochs(saved, self.case.epochs_after, "expected")
        return state

    def read_epochs(self, pipeline: Pipeline, count: int, name: str) -> list[Event]:
        """So many further ones, as long as each ends."""
        takes: list[Event] = []
        while len(takes) < count and (pipeline.ended or self.recorder.raised):
            takes.append(pipeline.next_epoch().take(self.window + self.case.cut, name))
        return takes

    @property
    def may_share(self) -> bool:
        case = self.case
        is_in_first_pass = not (case.epoch or case.ended or case.epochs_after)
        return is_in_first_pass and case.cut in self.subject.sweep.cuts and self.rank is None

    def finish(self, restored: Pipeline, earlier: Sequence[Event] = ()) -> list[Event]:
        """Its takes, up to where the saved pipeline was read. `earlier` came since the cut."""
        taken = sum(take.count for take in restored.takes)
        done = sum(take.count for take in earlier)
        if self._is_at_end(done) or (self.options.may_lose and self.later):
            wanted = self.window + self.case.cut
        else:
            wanted = self.rest.count - done
            if self.rest.ended or self.recorder.raised:
                wanted += self.window
        restored.take(wanted - taken, "got")
        return restored.takes

    def require_same_rest(self, restored: Pipeline, earlier: Sequence[Event] = ()) -> bool:
        """From the cut on, a restart must yield what the saved pipeline went on to yield.

        Returns whether it went straight into the next epoch, as it may after the last element.
        """
        assert restored.loaded
        went_on = self.require_rest(self.finish(restored, earlier), restored.loaded, earlier)
        if (self.case.ended or self.case.epochs_after) and not went_on:
            self.require_same_next_epoch(restored)  # an empty pass has shown nothing yet
        self.require_epochs(self.read_epochs(restored, len(self.epochs_after), "got"))
        return went_on

    def require_epochs(self, got: Sequence[Event]) -> None:
        for expected, take in zip(self.epochs_after, got, strict=False):
            self.recorder.require_same([expected], [take], details=[f"This is epoch {take.epoch}."])

    def require_rest(self, got: list[Event], state: State, earlier: Sequence[Event] = ()) -> bool:
        at_end = self._is_at_end(sum(take.count for take in earlier))
        if self.options.may_lose and not at_end:
            return self._require_all_but_the_loss([*earlier, *got], state.restarts + 1)
        if earlier or not at_end:
            self.recorder.require_same(
                [self.rest], earlier if at_end else [*earlier, *got], [self.before]
            )
        return at_end and self._require_convention(got, state)

    def require_same_next_epoch(self, restored: Pipeline) -> None:
        if not self.later:
            return
        got = restored.next_epoch().take(self.window + self.case.cut, "got")
        # The empty pass that it began with may have been the next epoch, if that is empty.
        expected = self.later[-1] if got.count else self.later[0]
        details = [f"This is epoch {restored.epoch}, after the one that was resumed."]
        self.recorder.require_same([expected], [got], details=details)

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

    def _shared_state(self, through: tuple[str, ...], ahead: int) -> State | None:
        subject, case, cut = self.subject, self.case, self.case.cut

        def read() -> SavedRun:
            window = subject.sweep.window or subject.stream(case).whole_rest(0, case.records)
            whole = case.to(Cut, cut=max(subject.sweep.cuts), window=window)
            found: SavedRun = subject.aside(whole, save_at_cuts, subject.sweep.cuts, through)[0]
            subject.announce(case)
            return found

        run, wanted = subject.sweep.once(through, read), ahead + self.window
        before, rest = run.elements[:cut], run.elements[cut : cut + wanted]
        if cut not in run.states or (len(rest) < wanted and not run.first.rest.ended):
            return None
        note, ended = self.recorder.note, len(rest) < wanted
        note("", "build")
        self.before = note("", "take", count=cut, elements=before)
        note("", "save", name=run.states[cut].name)
        self.rest = note("", "take", count=len(rest), elements=rest, ended=ended)
        first = run.first
        self.later = first.later if len(rest) <= ahead + 2 * self.options.may_lose else []
        self.has_epochs, self.has_set_epoch = first.has_epochs, first.has_set_epoch
        self.keeps_digests = first.keeps_digests
        return run.states[cut].through(self.recorder, "copy")

    def _with_yielded_state(self, built: Any, given: dict[str, Any], first: Any) -> Any:
        factory, unused = self.subject.factory, [built]

        def make(state: Any) -> Any:
            again = given | {"records": list(self.case.records or ()), "state": state}
            positional, named = factory.arguments(again, self.case.params)
            return unused.pop() if unused else factory.target(*positional, **named)

        with calling("iter()", judged=False):
            return CheckedYieldedState(make, self.options.state_field, first)

    def _require_all_but_the_loss(self, got: list[Event], restarts: int) -> bool:
        """If all the rest may be lost, a restart may go straight into the next epoch too."""
        recorder, options, rest = self.recorder, self.options, self.rest.elements
        may_be_over = len({*ids_in(rest)}) <= options.may_lose * restarts
        if may_be_over and self.later and options.after_last != "empty":
            following, came = self.later[0].elements, elements_of(got)
            if recorder.equality.holds(following, came) and not recorder.equality.holds(rest, came):
                return True
        try:
            recorder.require_same([self.rest], got, [self.before], restarts=restarts)
        except Violation as violation:
            fields = fields_in(rest)
            if violation.kind == "lost" and len(fields) > 1 and not options.id_field:
                raise CannotJudge(
                    f"may_lose counts records, and several fields have integers "
                    f"({', '.join(sorted(fields)[:6])}). Name one with --set id_field=PATH."
                ) from None
            raise
        return False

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

    def _is_at_end(self, taken: int) -> bool:
        """Whether a state saved so many elements after the cut is at the end of an epoch."""
        has_begun = self.before.ended or self.before.count + taken > 0
        return self.has_epochs and has_begun and self.rest.ended and taken >= self.rest.count

    def _require_convention(self, got: list[Event], state: State) -> bool:
        """The first pass from a state at the end of an epoch is empty, or is the next epoch."""
        option = "after_end" if self.before.ended else "after_last"
        convention, same = getattr(self.options, option), self.recorder.equality.holds
        expected = [] if convention == "empty" else self.later[:1]
        epoch, first = elements_of([self.before, self.rest]), elements_of(got)
        is_allowed = same(elements_of(expected), first) or not (first or convention == "next-epoch")
        is_whole = len(first) == len(epoch) or (option == "after_end" and not first)
        if not is_allowed and expected and is_whole and self.has_set_epoch:
            # The pipeline leaves the epoch's number to the trainer, who then sets the next one.
            again = state.through(self.recorder, "copy", rank=self.rank)
            got = self.finish(
                self.restart().load(replace(again, epoch=state.epoch + 1)), [self.rest]
            )
            first = elements_of(got)
            is_allowed = same(elements_of(expected), first)
        names = [" + ".join(take.name for take in side) or "[]" for side in (expected, got)]
        code = "compare({}, {})".format(*names)
        code = f"if {names[1]}:  # it may be empty\n    {code}" if convention == "either" else code
        if is_allowed:
            self.recorder.require(None, code)
            if convention == "either" and len(epoch) > 1 and not self.sabotaged:
                self._note_convention(option, goes_on=bool(first), looks_replayed=first == epoch)
            return bool(first) or convention == "next-epoch"
        is_replay = convention == "either" and first == epoch[-len(first) :]
        wanted = {"either": "nothing, or the next epoch", "empty": "nothing"}
        detail = (
            f"With {option}={convention}, a state at the end of an epoch resumes to "
            f"{wanted.get(convention, 'the next epoch')}."
        )
        before = [self.before, self.rest]
        self.recorder.require_same([] if is_replay else expected, got, before, [detail], code)
        return True

    def _note_convention(self, option: str, *, goes_on: bool, looks_replayed: bool) -> None:
        """Both conventions pass by default, so the report says which one the loader follows."""
        if self.subject.trial.law not in _LAWS_THAT_NOTE[option]:
            return
        when = "its last element" if option == "after_last" else "StopIteration"
        seen = "the next epoch" if goes_on else "an empty pass"
        text = f"a state saved after {when} resumes to {seen}"
        if looks_replayed:
            text += (
                ", which has the same elements, so a replay of the finished epoch would pass too. "
                f"If it should resume to nothing, --set {option}=empty"
            )
        # A short shuffled epoch can equal the next by chance, so one that differs has the say.
        if not looks_replayed or option not in self.subject.notes:
            self.subject.note(option, text)
