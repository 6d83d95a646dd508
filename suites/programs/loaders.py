"""Building the user's loaders for one case on one rank, and shutting them down afterwards."""

import contextlib
import copy
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any

from feedcheck.core import CannotJudge, calling
from feedcheck.suites.programs.language import Setup
from feedcheck.toolkit import Pipeline, Recorder, literal
from feedcheck.toolkit.checkpoint_protocols import CheckedYieldedState
from feedcheck.toolkit.frozen_elements import Frozen
from feedcheck.toolkit.id_checks import IdReader
from feedcheck.toolkit.inline_source import Code
from feedcheck.toolkit.record_ids import digest_of
from feedcheck.toolkit.seeds import GlobalGenerators, seed_globals

if TYPE_CHECKING:
    from feedcheck.suites.programs.subject import LoaderSubject

# If a case's elements would take more memory than this, only their digests are kept.
_KEPT_BYTES = 32 << 20
_SEED_STRIDE = 1009


class Loaders:
    """Builds loaders one after another, and seeds the global generators anew for each."""

    def __init__(
        self, subject: "LoaderSubject", case: Any, recorder: Recorder, rank: int | None = None
    ) -> None:
        self.subject, self.case, self.recorder, self.rank = subject, case, recorder, rank
        self.options = subject.restart_options
        self.built: list[Pipeline] = []
        # The size of the first element and the number of elements to keep decide on digests.
        self.keeps_digests: bool | None = None
        self.elements_to_keep = 1

    def new(self, setup: Setup = Setup()) -> Pipeline:  # noqa: B008 - a Setup is a tuple
        """Call the factory, and record the call."""
        recorder, options, sabotage = self.recorder, self.options, setup.sabotage
        who: dict[str, Any] = {"life": len(recorder.history.events), "rank": self.rank}
        seed = self.case.seed + _SEED_STRIDE * setup.process
        seed, code = setup.global_seed or (seed, str(seed))
        recorder.note(f"seed_globals({code})", **who)
        seed_globals(seed)
        name = recorder.name("loader")
        event = recorder.note(self._code(setup), "build", name=name, words=setup.label, **who)
        built, keep = self._call_factory(setup), setup.keep or self._keeper(setup)
        if any(built is other.built for other in self.built):
            raise CannotJudge("the factory returned one object twice. It must build a new loader.")
        if change := sabotage.changes_pass:
            read, keep = keep, _unchanged
            built = _Sabotaged(built, lambda batches: change(map(read, batches), self.rank or 0))
        elif sabotage.changes_raw_pass:
            built = _Sabotaged(built, sabotage.changes_raw_pass)
        self.built.append(loader := Pipeline(recorder, event, built, keep))
        loader.trainer, loader.epoch = options.habits, setup.first_epoch
        loader.saves_generators = options.restores_generators
        loader.ignores_loads, loader.drops_all = sabotage.skips_loads, sabotage.drops_all_after_load
        if setup.is_resumable:
            loader.find_protocol(options.methods)
        return loader

    def for_restart(self, setup: Setup) -> Pipeline:
        """Build a loader as a restarted job does, with global seeds that no earlier loader had."""
        process = setup.process + max(len(self.built), 1)
        loader = self.new(setup._replace(label="new loader", process=process))
        if self.options.habits.asks_state_before_load:
            loader.save(copied=False)
        return loader

    @contextlib.contextmanager
    def aside(self, case: Any = None) -> Iterator["Loaders"]:
        """Give other loaders, which affect neither this history nor the global generators."""
        generators, case = GlobalGenerators.capture(), case or self.case
        other = Loaders(self.subject, case, self.subject.scratch_recorder(case), self.rank)
        other.keeps_digests = self.keeps_digests
        try:
            yield other
        finally:
            other.close()
            generators.restore()

    def close(self) -> None:
        while self.built:
            self.built.pop().close()

    def _code(self, setup: Setup) -> str:
        factory, params = self.subject.factory, self.case.params
        given = {"records": Code("list(records)"), **self.subject.supplied(self.case, self.rank)}
        given |= {name: Code(each.code) for name, each in setup.arguments.items()}
        if not (path := self.options.state_field):
            return factory.code(given, params)
        code = factory.code(given | {"state": Code("state")}, params)
        first = literal(factory.defaults.get("state"))
        return f"YieldedState(lambda state: {code}, {path!r}, {first})"

    def _call_factory(self, setup: Setup) -> Any:
        case, factory = self.case, self.subject.factory
        given = {"records": list(case.records or ()), **self.subject.supplied(case, self.rank)}
        given |= {name: each.value for name, each in setup.arguments.items()}
        # A factory may raise any exception for no records, or for records that cannot be read.
        may_raise = case.records == [] or "records" in setup.arguments
        if not self.options.state_field:
            return factory.build(given, case.params, empty=may_raise)
        first = factory.defaults.get("state")
        given["state"] = copy.deepcopy(first)
        unused = [factory.build(given, case.params, empty=may_raise)]

        def make(state: Any) -> Any:
            again = given | {"records": list(case.records or ()), "state": state}
            positional, named = factory.arguments(again, case.params)
            return unused.pop() if unused else factory.target(*positional, **named)

        with calling("iter()", judged=False):
            return CheckedYieldedState(make, self.options.state_field, first)

    def _keeper(self, setup: Setup) -> Callable[[Any], Frozen]:
        """Return the function that turns an element into what the history keeps of it."""
        if setup.keeps_ids_only or self.options.may_lose:
            return self._ids_of
        return self.recorder.freeze if self.keeps_digests is False else self._copy_or_digest

    @functools.cached_property
    def _ids_of(self) -> IdReader:
        return IdReader(self.options.id_field, self.recorder.history.kinds, self.options.ignore)

    def _copy_or_digest(self, element: Any) -> Frozen:
        freeze, weight = self.recorder.freeze, self.recorder.freeze.weight
        frozen = freeze(element)
        if self.keeps_digests is None:
            size = (freeze.weight - weight) * self.elements_to_keep
            self.keeps_digests = size > _KEPT_BYTES and not self.options.tolerance
        return digest_of(frozen, self.recorder.equality.records) if self.keeps_digests else frozen


def _unchanged(kept: Frozen) -> Frozen:
    return kept


class _Sabotaged:
    """A loader whose passes go through a control's function. All else is the user's loader."""

    def __init__(self, loader: Any, change: Callable[[Iterator[Any]], Iterable[Any]]) -> None:
        self._loader, self._change = loader, change

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def __len__(self) -> int:
        return len(self._loader)

    def __iter__(self) -> Iterator[Any]:
        # The chain calls iter() on the user's loader only if the function asks for a batch.
        return iter(self._change(itertools.chain(self._loader)))
