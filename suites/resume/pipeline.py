"""One pipeline, driven as a trainer drives it."""

from typing import TYPE_CHECKING, Any, Self

from feedcheck.core import SetAside, calling
from feedcheck.core.calls import activity
from feedcheck.suites.resume.cases import Cut
from feedcheck.suites.resume.states import State
from feedcheck.toolkit.elements import Frozen
from feedcheck.toolkit.protocols import Driver
from feedcheck.toolkit.seeds import GlobalGenerators

if TYPE_CHECKING:
    from feedcheck.suites.resume.subject import Resumable


class Pipeline:
    """It stands for a process: it has global generators of its own, which others do not advance."""

    def __init__(self, subject: "Resumable", case: Cut, driver: Driver, limit: int) -> None:
        self.case = case
        self.driver = driver
        self.epoch = 0
        # The elements of the current epoch, those before a loaded state's cut included.
        self.seen: list[Frozen] = []
        self.ended = False
        self.loaded: State | None = None
        self.generators: GlobalGenerators | None = None
        self._subject = subject
        self._limit = limit
        self._iterator: Any = None
        self._generators_to_restore: GlobalGenerators | None = None

    def open(self) -> Self:
        """Begin the current pass, if it has not begun."""
        self._subject.activate(self)
        if self._iterator is None:
            self._iterator = self.driver.open(self.epoch)
        # Only now, since `iter()` may draw from them.
        if self._generators_to_restore:
            self._generators_to_restore.restore()
            self._generators_to_restore = None
        return self

    def take(self, count: int) -> list[Frozen]:
        """Up to `count` more elements of the current pass."""
        if self.ended:
            return []
        self.open()
        taken, iterator, freeze, tick = [], self._iterator, self._subject.freeze, activity.tick
        with calling("next()"):
            try:
                for _ in range(count):
                    taken.append(freeze(next(iterator)))
                    tick()
            except StopIteration:
                self.ended = True
        self.seen += taken
        self._subject.elements_read += len(taken)
        return taken

    def advance(self, count: int) -> Self:
        if len(self.take(count)) < count:
            raise SetAside("the stream ended before the cut")
        return self

    def finish(self) -> Self:
        """Read the current pass to its end, or to the limit if it has none."""
        self.take(self._limit - len(self.seen))
        return self

    def next_epoch(self) -> Self:
        if not self.finish().ended:
            raise SetAside("the stream does not end, so it has no epochs")
        self.epoch += 1
        self.seen, self.ended, self._iterator = [], False, None
        return self

    def skip_epochs(self, count: int) -> Self:
        for _ in range(count):
            self.next_epoch()
        return self

    def flow(self, count: int, *, across_epochs: bool = True) -> list[Frozen]:
        """Up to `count` more elements, going on into later epochs as a training loop does."""
        taken, empty_passes = self.take(count), 0
        while len(taken) < count and across_epochs and self.driver.has_epochs and empty_passes < 2:
            more = self.next_epoch().take(count - len(taken))
            taken, empty_passes = taken + more, 0 if more else empty_passes + 1
        return taken

    def ask_state(self) -> Any:
        self._subject.activate(self)
        return self.driver.save()

    def save(self, *, copy: bool = True) -> State:
        """The state, as writing it to a file would keep it: copied at once."""
        value, generators = self.ask_state(), None
        if self._subject.options.global_rng == "restored":
            generators = self._generators_to_restore or GlobalGenerators.capture()
        state = State(value, self.epoch, tuple(self.seen), generators)
        return state.copy() if copy else state

    def load(self, state: State) -> Self:
        self._subject.activate(self)
        # As a trainer leaves its loop first: a generator's `finally` must not undo the load.
        with calling("dropping the old iterator"):
            self._iterator = None
        self.driver.load(state.value, state.epoch)
        self.loaded, self.epoch = state, state.epoch
        self.seen, self.ended = list(state.seen), False
        self._generators_to_restore = state.generators
        return self

    def close(self) -> None:
        with calling("shutting the pipeline down", judged=False):
            iterator, self._iterator = self._iterator, None
            self.driver.close(iterator)
            del iterator
