"""A factory of loaders that can be iterated again, as the laws see it."""

import contextlib
import gc
import multiprocessing
import textwrap
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from msgspec.structs import replace

from feedcheck.core import CannotJudge, SetAside, Violation
from feedcheck.suites.epoch import sources
from feedcheck.suites.epoch.cases import Loading, Options
from feedcheck.suites.epoch.laps import LapReader, distinct_ids
from feedcheck.toolkit import (
    TRAINERS,
    Code,
    Event,
    Factory,
    FactorySubject,
    Id,
    IdReader,
    NothingCompared,
    Outdated,
    OwnNumbers,
    Pipeline,
    Recorder,
    Refused,
    elements_of,
    ids_in,
    literal,
    seed_globals,
    signature_of,
    unknown,
)

_STEPS_PER_RECORD, _SPARE_STEPS, _OWN_DATA_STEPS = 4, 1_000, 100_000
_SAME_ORDER = "every pass was given the order of the first"
_CONTROLS = {
    "epoch.length": "len() was given one too many",
    "epoch.errors": "the pass ended at once, with no exception",
    "epoch.repeatable": "the other interpreter's order was reversed",
    "epoch.tail": "one record was taken out of every pass",
    "epoch.noise": "every pass was given the noise of the first",
    **dict.fromkeys(("epoch.seed", "epoch.reshuffle", "epoch.reach"), _SAME_ORDER),
}
_STORIES = {
    "epoch.abandon": "drop the first pass after element {at}, then read a whole one",
    "epoch.errors": "the source raises OSError at index {at}",
}


class Unseen(str):
    """The name of a record that is known to exist, and whose id is not known."""


class Reiterable(FactorySubject[Options]):
    def prepare(self) -> None:
        self.factory = Factory(self.target, ["records", "seed"])
        self.takes_records, self.takes_seed = (n in self.factory.names for n in ("records", "seed"))
        self.control = _CONTROLS.get(self.trial.law, "a batch was thrown away")
        self.has_failed = False
        # When the cases beyond the required ones began.
        self.extras_since: float | None = None
        self.combinations_tried: list[dict[str, Any]] = []
        self._loaders: list[Pipeline] = []
        self._lap_readers: dict[Pipeline, LapReader] = {}
        self.longest_pass = 0
        if self.options.overlap and not self.options.endless:
            raise CannotJudge("option overlap is about the laps of a stream: --set endless=true.")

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

    def build(
        self,
        case: Loading,
        seed: int | None = None,
        *,
        globals_seed: int | None = None,
        bad: int | None = None,
        keep: Callable[[Any], Any] | None = None,
    ) -> Pipeline:
        """With a `seed`, the code has a variable in its place. `bad` is a record that raises."""
        recorder, life = self.recorder, len(self.recorder.history.events)
        spelt = case.seed if seed is None else Code("seed")
        seed = case.seed if seed is None else seed
        recorder.note(f"seed_globals({spelt if globals_seed is None else globals_seed})", life=life)
        seed_globals(seed if globals_seed is None else globals_seed)
        records = list(case.records or ())
        source = "list(records)" if bad is None else f"OneBadRecord(records, {bad})"
        code = self.factory.code({"records": Code(source), "seed": spelt}, case.params)
        event = recorder.note(code, "build", name=recorder.name("loader"), life=life)
        records = records if bad is None else sources.OneBadRecord(records, bad)
        given = {"records": records, "seed": seed}
        built = self.factory.build(given, case.params, empty=bad is not None)
        keep = keep or IdReader(self.options.id_field, recorder.history.kinds)
        self._loaders.append(Pipeline(recorder, event, built, keep))
        self._loaders[-1].trainer = TRAINERS[self.options.trainer]
        return self._loaders[-1]

    @contextlib.contextmanager
    def aside(self, case: Loading, seed: int | None = None, **how: Any) -> Iterator[Pipeline]:
        """A loader that is neither recorded nor sabotaged. `how` is as for `build`."""
        with self.unrecorded(Recorder(rehearsal=self.rehearsal)):
            loader = self.build(case, seed, **how)
            try:
                yield loader
            finally:
                self._close(loader)

    def read(self, loader: Pipeline, case: Loading) -> Event:
        """The rest of the current pass. The loader then stands at the start of the next."""
        limit = _OWN_DATA_STEPS
        if case.records is not None:
            limit = _STEPS_PER_RECORD * len(case.records) * self.times(case) + _SPARE_STEPS
        if self.options.endless:
            take = self._lap_reader(loader, case, limit).read()
        else:
            take = loader.take(limit, f"epoch_{loader.epoch}")
            if take.count == limit:
                raise CannotJudge(
                    f"a pass has not ended after {limit:,} elements. If the stream holds several "
                    "laps or never ends, --set endless=true. Each lap is then judged as an epoch, "
                    "and a pass that never ends by mistake goes unnoticed.",
                    topic="ending",
                )
            loader.next_epoch()
        self.longest_pass = max(self.longest_pass, take.count)
        return take

    def _lap_reader(self, loader: Pipeline, case: Loading, limit: int) -> LapReader:
        records = {*(case.records or ())}

        def is_record(id: Id) -> bool:
            if isinstance(id, int) and records:
                return id in records
            return not (self.options.is_padding(id) or (isinstance(id, int) and id < 0))

        def count_records() -> int:
            with self.aside(case) as other:
                return sum(map(is_record, distinct_ids(other, self.options.overlap, limit)))

        if loader not in self._lap_readers:
            size = len(records)
            if case.records is None or self.options.remainder == "subset":
                size = self.remember(("lap", case.records, case.params, case.seed), count_records)
            size = max(size, 1) * self.times(case)
            self._lap_readers[loader] = LapReader(loader, self.recorder, size, is_record, limit)
        return self._lap_readers[loader]

    def read_late(self, loader: Pipeline, case: Loading) -> Event:
        """A pass beyond the required ones. A loader with a schedule may have only so many."""
        with self.recorder.may_raise() as errors:
            take = self.read(loader, case)
        if errors or not take.count:
            raise Refused("the loader cannot be read for so many epochs")
        return take

    def numbers(self, case: Loading) -> list[int]:
        """The integers in the loader's attributes, and in the code that one pass runs."""

        def find() -> list[int]:
            self.announce(case)
            with OwnNumbers() as numbers, self.aside(case) as loader:
                numbers.read_attributes(loader.built)
                loader.take(len(case.records or ()) + 1)
            return numbers.found()

        return self.probe(lambda: self.remember(("numbers", case), find)) or []

    def passes(self, loader: Pipeline, case: Loading, count: int) -> list[Event]:
        """Return `count` epochs. A stream with fewer laps than that gives the laps that it has."""
        if self.options.endless:
            laps = [self.read(loader, case) for _ in range(count)]
            if self.recorder.raised or count == 1 or not laps[0].count:
                return laps
            if not laps[1].count:
                raise Refused("the stream ends within one lap, so leave option endless out")
            return [lap for lap in laps if lap.count]
        if hasattr(loader.built, "__next__") and not hasattr(loader.built, "__len__"):
            takes = [self.read(loader, case) for _ in range(2)]
            if takes[0].count and not takes[1].count:
                raise CannotJudge(
                    f"the factory returned a {type(loader.built).__name__}, which can be read only "
                    "once. Return the loader and not its iterator. If the stream holds several "
                    "laps, --set endless=true.",
                    topic="ending",
                )
            return [*takes, *(self.read(loader, case) for _ in range(count - 2))][:count]
        return [self.read(loader, case) for _ in range(count)]

    def orders(
        self, case: Loading, seeds: int, epochs: int, *, same_globals: bool = False
    ) -> Iterator[list[list[Id]]]:
        """For each seed, the ids of each epoch. A script gets `orders(seed)` for it."""
        first: list[Id] = []
        for seed in range(seeds):
            with (
                self.folded() if seed == 0 else self.unrecorded(Recorder(rehearsal=self.rehearsal))
            ):
                loader = self.build(case, seed, globals_seed=0 if same_globals else None)
                takes = self.passes(loader, case, epochs)
                flat = ", ".join(f"sum({take.name}, [])" for take in takes)
                self.recorder.note(f"return [{flat}]")
            self._close(loader)
            found = [self.without_padding(ids_in(take.elements), case) for take in takes]
            first = first or found[0]
            yield [first] * len(found) if self.sabotaged else found

    def without_padding(self, ids: Sequence[Id], case: Loading) -> list[Id]:
        records = {*(case.records or ())}
        is_known = bool(records) and all(isinstance(each, int) for each in ids)
        return [n for n in ids if (n in records if is_known else not self.options.is_padding(n))]

    @contextlib.contextmanager
    def folded(self, head: str = "def orders(seed):", tail: str = "") -> Iterator[None]:
        """Make one compound statement of the block's code."""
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
        """Read once for each loader, whichever law asks first."""

        def read() -> Event:
            with self.aside(case) as loader:
                return self.read(loader, case)

        return self.remember(("first pass", case.records, case.params, case.seed), read)

    def truth(self, case: Loading, first: Event, later: Event | None = None) -> list[Id]:
        """What each pass must hold once: the records, or else the ids that first passes have.

        A record that is known to exist but has not come gets a name such as "(record 7)".
        """
        ids, is_subset = ids_in(first.elements), self.options.remainder == "subset"
        is_known = case.records is not None and all(isinstance(each, int) for each in ids)
        if is_known and not is_subset:
            return [*(case.records or ())]
        if case.records is None and not is_subset:
            ids = self._own_data(case) or ids
        if later and self.options.remainder == "drop":  # it may have what the first pass dropped
            ids += ids_in(later.elements)
        ids = [n for n in self.without_padding(ids, case) if not (isinstance(n, int) and n < 0)]
        ids = list(dict.fromkeys(ids))
        unseen = () if is_subset else range(len(ids), self.size_of_data(case))
        return ids + [Unseen(f"(record {n + 1})") for n in unseen]

    def size_of_data(self, case: Loading) -> int:
        """How many records there are, as far as that can be seen without reading them."""

        def ask() -> int:
            with self.aside(case) as loader:
                return loader.dataset_size()

        if case.records is not None:
            return len(case.records)
        return self.remember(("dataset size", case.params, case.seed), ask)

    def _own_data(self, case: Loading) -> list[Id]:
        """The ids that any required setting yields, since one setting alone may lose some."""
        ids: list[Id] = []
        for params in self.factory.with_the_same_data(case.params, self.options.data_params):
            # A setting that is refused or that raises shows that in its own case.
            with contextlib.suppress(SetAside, Violation):
                ids += ids_in(self.first_pass(replace(case, params=params)).elements)
        return ids

    def recorder_for(self, case: Loading) -> Recorder:
        recorder = Recorder(rehearsal=self.rehearsal)
        recorder.note(literal(case.records), name="records")
        return recorder

    def run(self, check: Callable[[Any, Any], None], case: Loading) -> None:
        if self.takes_records != (case.records is not None):
            raise Outdated("the case no longer fits the factory: only one of them has records")
        self.longest_pass = 0
        try:
            check(self, case)
        except Violation:
            self.has_failed |= not self.sabotaged
            raise
        finally:
            self._close()
        if not (self.longest_pass or self.rehearsal or self.trial.law == "epoch.errors"):
            raise NothingCompared("the loader yields nothing")

    def can_tell(self, case: Loading) -> bool:
        ids = {*ids_in(elements_of(self.recorder.history.events))}
        if len(ids) < 2 and self.trial.law not in ("epoch.noise", "epoch.errors"):
            return False
        self.note_values(case.params)
        self.coverage.longest_stream = max(self.coverage.longest_stream, self.longest_pass)
        epochs = {event.epoch for event in self.recorder.history.events if event.do == "take"}
        self.coverage.epochs = sorted({*self.coverage.epochs, *epochs})
        return True

    def has_time_for_more(self, share: float) -> bool:
        """Shrinking always has. Otherwise a slow loader stops early, since its passes are alike."""
        self.extras_since = self.extras_since or time.monotonic()
        return self.has_failed or time.monotonic() - self.extras_since < share * self.trial.seconds

    def describe(self, case: Loading) -> list[str]:
        first, *rest = self.factory.describe(case.records, case.params) or [""]
        if self.takes_seed:
            first += f"  seed={case.seed}"
        if case.passes > 3:
            rest.append(f"  read {case.passes:,} passes")
        if story := _STORIES.get(self.trial.law):
            rest.append(f"  {story.format(at=case.at)}")
        return [first.strip() or "its own data", *rest]

    def script_needs(self, case: Loading) -> dict[str, Any]:
        needs = {"id_field": self.options.id_field, "uses": [sources.__name__]}
        return super().script_needs(case) | needs

    def _close(self, *only: Pipeline) -> None:
        for loader in only or [*self._loaders]:
            self._loaders.remove(loader)
            self._lap_readers.pop(loader, None)
            loader.close()
        if multiprocessing.active_children():  # workers that a reference cycle keeps alive
            gc.collect()
