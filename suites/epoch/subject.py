"""A factory of loaders that can be iterated again, as the laws of `epoch` see it."""

import contextlib
import functools
import textwrap
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from feedcheck.core import CannotJudge
from feedcheck.core.phrases import unknown
from feedcheck.core.subject import signature_of
from feedcheck.suites.epoch import controls, laps, sources
from feedcheck.suites.epoch.cases import Loading
from feedcheck.suites.programs.interpreter import execute
from feedcheck.suites.programs.language import NEXT_EPOCH, Argument, Move, Program, Setup
from feedcheck.suites.programs.loaders import Loaders
from feedcheck.suites.programs.options import RestartOptions
from feedcheck.suites.programs.sizing import longest_pass
from feedcheck.suites.programs.subject import LoaderSubject
from feedcheck.suites.programs.transcript import Transcript
from feedcheck.toolkit import Event, NothingCompared, Recorder, Refused, elements_of, ids_in
from feedcheck.toolkit.frozen_elements import Id

# A loader with a schedule may raise, or yield nothing, in any pass after this many.
REQUIRED_PASSES = 3
TOO_MANY_EPOCHS = "the loader cannot be read for that many epochs"
IDS_ONLY = Setup("", is_resumable=False, keeps_ids_only=True)
_STORIES = {
    "epoch.abandon": "drop the first pass after element {at}, then read a whole one",
    "epoch.errors": "the source raises OSError at index {at}",
}


class Unseen(str):
    """A stand-in for the id of a record that is known to exist, but has never been yielded."""


class Reiterable(LoaderSubject):
    given = ("records", "seed")

    def prepare(self) -> None:
        super().prepare()
        self.takes_seed = "seed" in self.factory.names
        self.control = controls.DESCRIPTIONS[self.trial.law or "epoch.once"]
        # The search reads these two, to keep a slow loader's further cases short.
        self.further_cases_began: float | None = None
        self.settings_tried: list[dict[str, Any]] = []
        if self.options.overlap and not self.options.endless:
            raise CannotJudge("option overlap is about the laps of a stream: --set endless=true.")

    @functools.cached_property
    def restart_options(self) -> RestartOptions:
        return RestartOptions(trainer=self.options.trainer, id_field=self.options.id_field)

    def supplied(self, case: Loading, rank: int | None) -> dict[str, Any]:
        return {"seed": case.seed}

    def scratch_recorder(self, case: Loading) -> Recorder:
        return Recorder(rehearsal=self.rehearsal)

    def times(self, case: Loading) -> int:
        """Return how often each record must come in an epoch."""
        name = self.options.times
        if isinstance(name, int):
            return name
        parameters = signature_of(self.target).parameters
        if name not in parameters:
            raise CannotJudge(f"option times: {unknown('parameter', name, parameters)}")
        value = self.factory.arguments({}, case.params)[1].get(name, parameters[name].default)
        if type(value) is not int or value < 1:
            raise CannotJudge(f"option times names {name}, which is not a whole number from 1 up.")
        return value

    def setup_for(self, case: Loading) -> Setup:
        """Return how this law's loaders are built, which includes the control's sabotage."""
        if not self.sabotaged:
            return IDS_ONLY
        first = self.first_pass(case)
        sabotage = controls.sabotage_for(
            self.trial.law, self.options, first, self.truth(case, first)
        )
        return IDS_ONLY._replace(sabotage=sabotage)

    def whole_pass(self, case: Loading, excuse: str = "") -> Move:
        limit = longest_pass(case, self.times(case))
        return Move("take", limit, name="epoch_{epoch}", excuse=excuse)

    def execute(self, case: Loading, program: Program) -> Transcript:
        """Run a program whose last move is `whole_pass`."""
        transcript: Transcript = self.on_rank(case, None, execute_passes, program)
        return transcript

    def passes(self, case: Loading, count: int, setup: Setup, excuse: str = "") -> list[Event]:
        """Read `count` epochs of a new loader. An endless stream's laps count as its epochs."""
        takes: list[Event] = self.on_rank(case, None, read_passes, count, setup, excuse)
        return takes

    def read_laps(self, loaders: Loaders, count: int) -> list[Event]:
        case, options = loaders.case, self.options
        records, limit = {*(case.records or ())}, self.whole_pass(case).count

        def is_record(id: Id) -> bool:
            if isinstance(id, int) and records:
                return id in records
            return not (options.is_padding(id) or (isinstance(id, int) and id < 0))

        def count_records() -> int:
            with loaders.aside() as others:
                ids = laps.distinct_ids(others.new(IDS_ONLY), options.overlap, limit)
            return sum(map(is_record, ids))

        size = len(records)
        if case.records is None or options.remainder == "subset":
            size = self.remember(("lap", case.records, case.params, case.seed), count_records)
        size = max(size, 1) * self.times(case)
        reader = laps.LapReader(loaders.built[-1], loaders.recorder, size, is_record, limit)
        return [reader.read() for _ in range(count)]

    def orders(
        self, case: Loading, seeds: Sequence[int], epochs: int, *, same_globals: bool = False
    ) -> Iterator[list[list[Id]]]:
        """Yield the ids of each epoch for each seed. A script gets a function `orders(seed)`."""
        setup = self.setup_for(case)
        for index, seed in enumerate(seeds):
            argument = Argument(seed, "seed")
            global_seed = Argument(0, "0") if same_globals else argument
            seeded = setup._replace(arguments={"seed": argument}, global_seed=global_seed)
            with self.unrecorded(self.scratch_recorder(case)) if index else self.folded():
                takes = self.passes(case, epochs, seeded)
                self.recorder.note(f"return [{', '.join(f'sum({t.name}, [])' for t in takes)}]")
            self.collect_leftovers()
            yield [self.without_padding(ids_in(take.elements), case) for take in takes]
            if self.sabotaged and index:  # Every seed has the same order, so two are enough.
                return

    def without_padding(self, ids: Sequence[Id], case: Loading) -> list[Id]:
        records = {*(case.records or ())}
        is_known = bool(records) and all(isinstance(each, int) for each in ids)
        return [n for n in ids if (n in records if is_known else not self.options.is_padding(n))]

    @contextlib.contextmanager
    def folded(self, head: str = "def orders(seed):", tail: str = "") -> Iterator[None]:
        """Put the script's lines for this block between `head` and `tail`, as one statement."""
        events = self.recorder.history.events
        start = len(events)
        try:
            yield
        finally:
            lines = [f"{e.name} = {e.code}" if e.name else e.code for e in events[start:] if e.code]
            for event in events[start:]:
                event.code = ""
            body = textwrap.indent("\n".join(lines) or "pass", "    ")
            events.insert(start, Event("call", f"{head}\n{body}\n{tail}".rstrip()))

    def first_pass(self, case: Loading) -> Event:
        """Return the first epoch of the case's loader. All laws share one reading of it."""
        key = ("first pass", case.records, case.params, case.seed)
        take: Event = self.remember(key, lambda: self.aside(case, read_passes, 1, IDS_ONLY)[0][0])
        return take

    def truth(self, case: Loading, first: Event, later: Event | None = None) -> list[Id]:
        """Return the ids that each pass must hold.

        These are normally the case's records. They are read from the loader's output instead if the
        factory has its own data, if the ids are not integers, or if option `remainder` is "subset".
        Except with "subset", the list is then filled up to the size of the dataset with
        placeholders such as "(record 7)".
        """
        ids, is_subset = ids_in(first.elements), self.options.remainder == "subset"
        is_known = case.records is not None and all(isinstance(each, int) for each in ids)
        if is_known and not is_subset:
            return [*(case.records or ())]
        if case.records is None and not is_subset:
            ids = self.own_data(case, lambda each: ids_in(self.first_pass(each).elements)) or ids
        if later and self.options.remainder == "drop":  # It may have what the first pass dropped.
            ids += ids_in(later.elements)
        ids = [n for n in self.without_padding(ids, case) if not (isinstance(n, int) and n < 0)]
        ids = list(dict.fromkeys(ids))
        unseen = () if is_subset else range(len(ids), self._size_of_data(case))
        return ids + [Unseen(f"(record {n + 1})") for n in unseen]

    def _size_of_data(self, case: Loading) -> int:
        """Return the number of records, as far as that can be seen without reading them."""

        def ask() -> int:
            return int(self.aside(case, lambda loaders: loaders.new(IDS_ONLY).dataset_size())[0])

        if case.records is not None:
            return len(case.records)
        return self.remember(("dataset size", case.params, case.seed), ask)

    def run(self, check: Callable[[Any, Any], None], case: Loading) -> None:
        self.require_case_to_fit(case)
        try:
            check(self, case)
        finally:
            self.collect_leftovers()
        has_yielded = any(each.do == "take" and each.count for each in self.recorder.history.events)
        if not (has_yielded or self.rehearsal or self.trial.law == "epoch.errors"):
            raise NothingCompared("the loader yields nothing")

    def can_tell(self, case: Loading) -> bool:
        takes = [event for event in self.recorder.history.events if event.do == "take"]
        has_several_ids = len({*ids_in(elements_of(takes))}) > 1
        if not (has_several_ids or self.trial.law in ("epoch.noise", "epoch.errors")):
            return False
        # A take that has not ended is no pass: it may span many epochs, or only part of one.
        length = max((take.count for take in takes if take.ended), default=0)
        self.note_coverage(case, length or self.first_pass(case).count, *(t.epoch for t in takes))
        return True

    def describe(self, case: Loading) -> list[str]:
        first, *rest = self.factory.describe(case.records, case.params) or [""]
        if self.takes_seed:
            first += f"  seed={case.seed}"
        if case.passes > REQUIRED_PASSES:
            rest.append(f"  read {case.passes:,} passes")
        if story := _STORIES.get(self.trial.law):
            rest.append(f"  {story.format(at=case.at)}")
        return [first.strip() or "its own data", *rest]

    def script_needs(self, case: Loading) -> dict[str, Any]:
        needs = {"id_field": self.options.id_field, "uses": [sources.__name__]}
        return super().script_needs(case) | needs


def execute_passes(loaders: Loaders, program: Program) -> Transcript:
    """Run a program whose last move reads a whole pass. Raise `CannotJudge` if one never ends."""
    transcript, limit = execute(loaders, program), program.moves[-1].count
    if any(take.count == limit for take in transcript.takes):
        raise CannotJudge(
            f"a pass has not ended after {limit:,} elements. If the stream holds several laps or "
            "never ends, --set endless=true. Each lap is then judged as an epoch, and a pass that "
            "never ends by mistake goes unnoticed.",
            topic="ending",
        )
    return transcript


def read_passes(loaders: Loaders, count: int, setup: Setup, excuse: str = "") -> list[Event]:
    """Return `count` epochs of a new loader, or all the laps of a stream that has fewer."""
    subject: Any = loaders.subject
    if subject.options.endless:
        found = execute(loaders, Program([Move("laps", count, excuse=excuse)], setup)).takes
        if loaders.recorder.raised or count == 1 or not found[0].count:
            return found
        if not found[1].count:
            raise Refused("the stream ends within one lap, so leave option endless out")
        return [lap for lap in found if lap.count]
    whole = subject.whole_pass(loaders.case, excuse)
    takes = execute_passes(
        loaders, Program([whole, *[NEXT_EPOCH, whole] * (count - 1)], setup)
    ).takes
    built = loaders.built[-1].built
    is_an_iterator = hasattr(built, "__next__") and not hasattr(built, "__len__")
    if is_an_iterator and count > 1 and takes[0].count and not takes[1].count:
        raise CannotJudge(
            f"the factory returned a {type(built).__name__}, which can be read only once. Return "
            "the loader and not its iterator. If the stream holds several laps, --set "
            "endless=true.",
            topic="ending",
        )
    return takes
