"""A factory of one rank's loader, as the laws see it: the subject of `resume`, with ranks."""

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import Any

from msgspec.structs import replace

from feedcheck.core import CannotJudge, SetAside, Violation
from feedcheck.core.child_group import ChildGroup, group_for, other_hash_seed, require_address
from feedcheck.core.exceptions import FactoryRefused
from feedcheck.core.phrases import counted
from feedcheck.suites.partition import first_lap, laps, reading
from feedcheck.suites.partition.cases import MOST_RANKS, Rescaling, Resize, Split
from feedcheck.suites.partition.reading import read_ids
from feedcheck.suites.programs.language import Program, Sabotage, Setup
from feedcheck.suites.programs.loaders import Loaders
from feedcheck.suites.resume.cases import Cut
from feedcheck.suites.resume.stream_length import Stream
from feedcheck.suites.resume.subject import Resumable
from feedcheck.toolkit import (
    MOST_RECORDS,
    Event,
    NoProtocol,
    NothingCompared,
    elements_of,
    ids_in,
    run_of,
)
from feedcheck.toolkit.frozen_elements import Id
from feedcheck.toolkit.id_checks import widest_step
from feedcheck.toolkit.rank_runtimes import note_runtime, rank_environment, ranks_for
from feedcheck.toolkit.torchrun import led_job_size

# Without a runtime, partition.process starts only this many, since each imports the framework.
INTERPRETERS = 3
_LARGEST_GROUP = 4_096
_CONTROLS = {
    "partition.cover": "every rank lost all steps after its first, or its only step",
    "partition.balance": "some ranks took extra steps",
    "partition.resume": "each load was skipped",
    "partition.rescale": "each load was skipped",
}


class RefusedByOneRank(FactoryRefused):
    """The factory refused one rank, though it built rank 0 from the same arguments."""


class Partitioned(Resumable):
    given = ("records", "rank", "world_size")

    def prepare(self) -> None:
        super().prepare()
        self.control = _CONTROLS.get(self.trial.law, "every rank was given the same stream")
        self.restarts = self.trial.law == "partition.resume"
        self.in_runtime = self.options.runtime != "none"
        if not self.in_runtime and not {"rank", "world_size"} <= {*self.factory.names}:
            raise CannotJudge(
                "the subject does not take both rank and world_size, as make(records, rank, "
                "world_size) does. Add them or, if the loader asks its framework, --set "
                "runtime=torch, jax or tensorflow."
            )
        launched = led_job_size() if self.options.runtime == "torch" else None
        # A runtime is started once, so all its cases have one size.
        self.fixed_size: int | None = None
        if self.in_runtime:
            self.fixed_size = self._shares_among(launched or self.options.ranks)
        if launched:
            self.note("ranks", f"ran on the {launched} ranks that torchrun started")
        # The search of `resume` uses this world size. The required cases find an accepted one.
        self.usual_size = self.fixed_size or 2

    def _shares_among(self, ranks: int) -> int:
        replicas: int = self.options.replicas
        if replicas > 1 and (ranks % replicas or ranks == replicas):
            raise CannotJudge(
                f"{counted(ranks, 'rank')} do not make several groups of replicas={replicas}. "
                f"Start a larger multiple of it, as with --set ranks={2 * replicas}."
            )
        return ranks // replicas

    def ranks_in(self, case: Split | Resize) -> int:
        return case.world_size * int(self.options.replicas)

    def supplied(self, case: Split, rank: int | None) -> dict[str, Any]:
        return {"rank": rank, "world_size": self.ranks_in(case)}

    def world_sizes(self, most: int = MOST_RANKS) -> Sequence[int]:
        return [self.fixed_size] if self.fixed_size else [*range(2, most + 1), 1]

    def split_of(self, count: int, params: dict[str, Any], world_size: int = 0) -> Split:
        """Return a case with `count` records, unless the factory has data of its own."""
        records = run_of(count) if self.takes_records else None
        return Split(records=records, params=params, world_size=world_size or self.usual_size)

    def case_for(self, records: list[int] | None, params: dict[str, Any], seed: int = 0) -> Split:
        return Split(records=records, params=params, seed=seed, world_size=self.usual_size)

    def on_every_rank(
        self, case: Split, function: Callable[..., Any], *arguments: Any, apart: bool = False
    ) -> list[Any]:
        """Return `function(loaders, *arguments)` for each rank.

        With `apart`, or under a distributed runtime, the ranks run in other interpreters.
        """
        ranks, runtime = range(self.ranks_in(case)), self.options.runtime
        if not (apart or self.in_runtime):
            return [self._here(case, rank, function, *arguments) for rank in ranks]
        require_address(self.trial)
        if self.in_runtime:
            group = ranks_for(self.trial, runtime, len(ranks))
            environments = [rank_environment(rank, len(ranks)) for rank in ranks]
            note_runtime(self.recorder, runtime, len(ranks))
        elif case.world_size > INTERPRETERS:
            raise SetAside(f"only {INTERPRETERS} interpreters are started")
        else:
            environments = [other_hash_seed(rank) for rank in range(INTERPRETERS)]
            group = group_for("partition.process", lambda: ChildGroup(environments))
        calls = [(case, rank, function, *arguments) for rank in ranks]
        answers = []
        # With replicas there are more ranks than interpreters, so the ranks take turns.
        for start in range(0, len(calls), len(environments)):
            some = calls[start : start + len(environments)]
            answers += self.in_processes(group, environments, Partitioned._in_own_process, some)
        return answers

    def read(self, case: Split, *, apart: bool = False) -> list[Event]:
        """Return the ids of one epoch on each rank. With `apart`, each has its own interpreter."""
        self.require_case_to_fit(case)
        lap = len({*self.on_one_rank(case)}) if self.options.endless and not case.records else 0
        sabotage = self._sabotage_for(case, lap) if self.sabotaged else Sabotage()
        takes: list[Event] = self.on_every_rank(case, read_ids, apart, lap, sabotage, apart=apart)
        has_ended = all(take.ended for take in takes) and widest_step(takes)
        if self.options.endless and has_ended and not self.sabotaged:
            raise CannotJudge("option endless is true, but every rank's stream ends. Remove it.")
        if case.epoch and not (self.rehearsal or any(take.count for take in takes)):
            raise NothingCompared("the streams can be read only once")
        return takes

    def require_a_loader(self, case: Split) -> None:
        """Raise `Refused` unless the factory builds a loader for this case on every rank."""
        self.execute_aside(case, Program([], Setup(is_resumable=False)))

    def _sabotage_for(self, case: Split, lap: int) -> Sabotage:
        if self.trial.law == "partition.cover":
            return Sabotage(changes_pass=reading.only_the_first_step)
        if self.trial.law == "partition.balance":
            return Sabotage(changes_pass=reading.more_steps_on_later_ranks)
        longest = max(self.aside(case, read_ids, False, lap), key=lambda take: take.count)
        return Sabotage(changes_pass=functools.partial(reading.the_same_share, longest.elements))

    def records_of(self, case: Split, takes: Sequence[Event]) -> list[Id]:
        """Return the ids that must come: the records, or else what a single rank yields."""
        options, seen = self.options, ids_in(elements_of(takes))
        if case.records is not None and all(isinstance(each, int) for each in seen):
            return [*case.records]
        own_data = self.own_data(case, self.on_one_rank) if case.records is None else []
        ids = own_data or self.on_one_rank(case)
        if options.remainder == "drop":  # A single rank drops its last batch too.
            ids += {*seen}.difference(ids)
        ids = list(dict.fromkeys(ids))
        ids = [n for n in ids if not (options.is_padding(n) or (isinstance(n, int) and n < 0))]
        return ids + [f"(record {n + 1})" for n in range(len(ids), len(case.records or ()))]

    def read_laps(self, loaders: Loaders, count: int) -> list[Event]:
        return [laps.read_laps(loaders, count)]

    def on_one_rank(self, case: Split) -> list[Id]:
        alone = replace(case, world_size=1)
        key = ("one rank", case.records, case.params, case.seed, case.epoch)
        return [*self.remember(key, lambda: ids_in(self.aside(alone, read_ids)[0].elements))]

    def steps_by_rank(self, case: Split) -> tuple[list[int], int]:
        """Return each rank's number of steps, and the largest number of ids in one step."""

        def count() -> tuple[list[int], int]:
            takes = self.aside(case, read_ids)
            width = widest_step(takes)
            if not self.options.endless:
                return [take.count for take in takes], width
            ids = [{*ids_in([step])} for take in takes for step in take.elements]
            lap = len(set[Id]().union(*ids)) // max([1, *map(len, ids)]) // case.world_size
            return [lap] * case.world_size, width

        return self.remember(("steps", case.records, case.params, case.world_size), count)

    def usual_width(self, case: Split) -> int:
        """Return how many records a step takes, measured on the fewest that give any step."""
        size = case.world_size
        while size <= MOST_RECORDS and case.records is not None:
            with contextlib.suppress(SetAside):
                if width := self.steps_by_rank(replace(case, records=run_of(size), epoch=0))[1]:
                    return width
            size *= 2
        return 0

    def group_size(self, params: dict[str, Any]) -> int:
        """Return how many records go to a rank together, as in one batch or one file."""

        def find() -> int:
            for size in (2**k for k in range(1, _LARGEST_GROUP.bit_length() + 1)):
                self.announce(case := self.case_for(run_of(size), params))
                with contextlib.suppress(SetAside):
                    ids = (ids_in(take.elements) for take in self.aside(case, read_ids))
                    # Padding would look like a share of its own.
                    shares = [{n for n in each if not isinstance(n, int) or n > 0} for each in ids]
                    if (most := max(map(len, shares))) < len(set[Id]().union(*shares)):
                        return most
            return 1

        return self.probe(lambda: self.remember(("group", params), find)) or 1

    def count(self, case: Cut, limit: int | None = None) -> Stream:
        # `remember` would keep a refusal too, though that is only about these records.
        if (key := f"resumable {case.params}") not in self.trial.shared:
            answers = self.probe(lambda: self.aside(case, _is_resumable))
            self.trial.shared[key] = all(answers or ())
        if not self.trial.shared[key]:
            raise self.does_not_apply("the streams cannot be saved and restored")
        return super().count(case, limit)

    def longest(self, streams: list[Stream], case: Cut) -> Stream:
        stream, shortest = super().longest(streams, case), min(each.length for each in streams)
        if stream.violation or not stream.ends:
            return stream
        if not self.in_runtime:  # At one more cut, every rank has met its StopIteration.
            return stream._replace(last_cut=stream.length + 1)
        if shortest < stream.length:
            # A rank that has ended makes other calls than the rest, which could wait for ever.
            return stream._replace(last_cut=max(shortest - 1, 0))
        return stream

    def run(self, check: Callable[[Any, Any], None], case: Cut) -> None:
        if self.restarts:
            super().run(check, case)
            return
        check(self, case)
        if not (self.rehearsal or any(event.count for event in self.recorder.history.events)):
            raise NothingCompared("no rank yields anything")

    def can_tell(self, case: Any) -> bool:
        if self.restarts:
            return super().can_tell(case)
        if isinstance(case, Rescaling):
            longest = max(event.count for event in self.recorder.history.events)
            self.note_coverage(case, longest, case.epoch)
            return any(change.steps for change in case.changes)
        steps = [event.count for event in self.recorder.history.events if event.elements]
        is_enough = (
            max(steps, default=0) > 2 * self.options.tail or case.params in self.full_batch_settings
        )
        if case.world_size == 1 or not (steps and is_enough):
            return False
        self.note_coverage(case, max(steps), case.epoch)
        return True

    def note_coverage(self, case: Any, length: int, *epochs: int) -> None:
        super().note_coverage(case, length, *epochs)
        sizes = {*self.coverage.values.get("world_size", ()), str(self.ranks_in(case))}
        self.coverage.values["world_size"] = sorted(sizes, key=int)

    def describe(self, case: Any) -> list[str]:
        first, *rest = self.factory.describe(case.records, case.params) or [""]
        first += f"  world_size={self.ranks_in(case)}"
        if case.epoch:
            first += f"  epoch={case.epoch}"
        where = f"at step {case.cut}" if case.opened else "before iter()"
        if self.restarts:
            rest.append(f"  save every rank {where}, load each state into a new pipeline")
        for change in getattr(case, "changes", ()):
            others = "".join(f", {name}={value!r}" for name, value in change.params.items())
            steps, ranks = counted(change.steps, "step"), counted(self.ranks_in(change), "rank")
            rest.append(f"  save after {steps}, go on with {ranks}{others}")
        return [first.lstrip(), *rest]

    def script_needs(self, case: Any) -> dict[str, Any]:
        ids = {"id_field": self.options.id_field, "uses": [first_lap.__name__]}
        ids = {} if self.restarts else ids
        return super().script_needs(case) | ids

    def _here(self, case: Split, rank: int, *call: Any) -> Any:
        try:
            return self.on_rank(case, rank, *call)
        except Violation as violation:
            violation.evidence.summary = f"rank {rank}: {violation.evidence.summary}"
            raise
        except FactoryRefused as refusal:
            if not rank:
                raise
            raise RefusedByOneRank(f"{refusal} (rank {rank} of {self.ranks_in(case)})") from None

    def _in_own_process(self, case: Split, rank: int, *call: Any) -> Any:
        if self.in_runtime:
            self.recorder.note(f"join_{self.options.runtime}({rank}, ports, store)", rank=rank)
        return self.on_rank(case, rank, *call)


def _is_resumable(loaders: Loaders) -> bool:
    """Try a save, since a wrapper may have the methods even if the loader inside lacks them."""
    try:
        loader = loaders.new()
        loader.take(1)
        loader.save(copied=False)
    except NoProtocol:
        return False
    except Violation as violation:
        cause = violation.__cause__
        names_method = any(name in str(cause) for name in ("state_dict", "get_state"))
        is_absent = isinstance(cause, AttributeError) and names_method
        if is_absent or isinstance(cause, NotImplementedError):
            return False
        raise
    return True
