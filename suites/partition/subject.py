"""A factory of one rank's stream, as the laws see it: that of `resume`, with ranks."""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

from msgspec.structs import replace

from feedcheck.core import CannotJudge, SetAside, Violation
from feedcheck.suites.partition import first_lap
from feedcheck.suites.partition.cases import Change, Rescaling, Split
from feedcheck.suites.partition.reading import read_ids
from feedcheck.suites.resume.cases import Cut
from feedcheck.suites.resume.stream_length import Stream
from feedcheck.suites.resume.subject import Resumable
from feedcheck.suites.resume.training_run import LAST_REQUIRED_EPOCH, Run
from feedcheck.toolkit import (
    MOST_RECORDS,
    ChildGroup,
    Event,
    Id,
    NoProtocol,
    NothingCompared,
    Outdated,
    Refused,
    counted,
    elements_of,
    group_for,
    ids_in,
    led_job_size,
    note_runtime,
    other_hash_seed,
    rank_environment,
    ranks_for,
    require_address,
    run_of,
    widest_step,
)

# Without a runtime, the law about processes uses up to so many: each imports the framework.
INTERPRETERS = 3
_LARGEST_GROUP = 4_096
_CONTROLS = {
    "partition.cover": "every rank lost all steps but its first, or its only one",
    "partition.balance": "one rank took more steps",
    "partition.resume": "each load was skipped",
    "partition.rescale": "each load was skipped",
}


class RefusedByOneRank(Refused):
    """Rank 0 was built with the same arguments."""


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
                "world_size) does. Add them, or, if it asks its framework for them, --set "
                "runtime=torch, jax or tensorflow."
            )
        launched = led_job_size() if self.options.runtime == "torch" else None
        # A runtime is started once, so all its cases have one size.
        self.fixed_size: int | None = None
        if self.in_runtime:
            self.fixed_size = self._shares_among(launched or self.options.ranks)
        if launched:
            self.note("ranks", f"ran on the {launched} ranks that torchrun started")
        # The size of the cases that `resume` makes. The required ones find one that is accepted.
        self.usual_size = self.fixed_size or 2
        # The settings under which batches grow with the records, as in full-batch training.
        self.few_steps: list[dict[str, Any]] = []

    def _shares_among(self, ranks: int) -> int:
        replicas: int = self.options.replicas
        if replicas > 1 and (ranks % replicas or ranks == replicas):
            raise CannotJudge(
                f"{counted(ranks, 'rank')} do not make several groups of replicas={replicas}. "
                f"Start a larger multiple of it, as with --set ranks={2 * replicas}."
            )
        return ranks // replicas

    def ranks_in(self, case: Split | Change) -> int:
        return case.world_size * int(self.options.replicas)

    def case_for(self, records: list[int] | None, params: dict[str, Any], seed: int = 0) -> Split:
        return Split(records=records, params=params, seed=seed, world_size=self.usual_size)

    def on_every_rank(
        self, case: Split, function: Callable[..., Any], *arguments: Any, apart: bool = False
    ) -> list[Any]:
        """`apart` gives each rank its own interpreter, as a runtime does."""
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
        # With replicas there are more ranks than interpreters, which then take them in turn.
        for start in range(0, len(calls), len(environments)):
            some = calls[start : start + len(environments)]
            answers += self.in_processes(group, environments, Partitioned._in_own_process, some)
        return answers

    def read(self, case: Split, *, apart: bool = False) -> list[Event]:
        """One epoch of each rank, as ids. With `apart`, each has its own global seeds too."""
        if self.takes_records != (case.records is not None):
            raise Outdated("the case no longer fits the factory: only one of them has records")
        known = len({*self.on_one_rank(case)}) if self.options.endless and not case.records else 0
        # A loader with a schedule may have only so many epochs.
        with self.recorder.may_raise(case.epoch > LAST_REQUIRED_EPOCH) as errors:
            takes: list[Event] = self.on_every_rank(case, read_ids, apart, known, apart=apart)
        if errors:
            raise Refused(f"the streams cannot be read for so many epochs: {errors[0]}")
        if self.options.endless and all(take.ended for take in takes) and widest_step(takes):
            raise CannotJudge("option endless is true, but every rank's stream ends. Drop it.")
        if case.epoch and not (self.rehearsal or any(take.count for take in takes)):
            raise NothingCompared("the streams are good for one pass only")
        return _sabotaged(takes, self.trial.law) if self.sabotaged else takes

    def records_of(self, case: Split, takes: Sequence[Event]) -> list[Id]:
        """The ids that must come: the records, or else those that one rank alone yields."""
        options, seen = self.options, ids_in(elements_of(takes))
        if case.records is not None and all(isinstance(each, int) for each in seen):
            return [*case.records]
        ids = self.on_one_rank(case) if case.records is not None else self._own_data(case)
        if options.remainder == "drop":  # one rank alone drops a tail too
            ids += {*seen}.difference(ids)
        ids = list(dict.fromkeys(ids))
        ids = [n for n in ids if not (options.is_padding(n) or (isinstance(n, int) and n < 0))]
        return ids + [f"(record {n + 1})" for n in range(len(ids), len(case.records or ()))]

    def _own_data(self, case: Split) -> list[Id]:
        """The ids that one rank yields under any required setting, since one may lose some."""
        ids: list[Id] = []
        for params in self.factory.with_the_same_data(case.params, self.options.data_params):
            # A setting that is refused or that raises shows that in its own case.
            with contextlib.suppress(SetAside, Violation):
                ids += self.on_one_rank(replace(case, params=params))
        return ids or self.on_one_rank(case)

    def on_one_rank(self, case: Split) -> list[Id]:
        alone = replace(case, world_size=1)
        key = ("one rank", case.records, case.params, case.seed, case.epoch)
        return [*self.remember(key, lambda: ids_in(self.aside(alone, read_ids, False)[0].elements))]

    def steps_by_rank(self, case: Split) -> tuple[list[int], int]:
        """How many each takes, and how many integers the widest holds. Counted once."""

        def count() -> tuple[list[int], int]:
            takes = self.aside(case, read_ids, False)
            width = widest_step(takes)
            if not self.options.endless:
                return [take.count for take in takes], width
            ids = [{*ids_in([step])} for take in takes for step in take.elements]
            lap = len(set[Id]().union(*ids)) // max([1, *map(len, ids)]) // case.world_size
            return [lap] * case.world_size, width

        return self.remember(("steps", case.records, case.params, case.world_size), count)

    def probed_steps(self, case: Split) -> list[int] | None:
        return self.probe(lambda: self.steps_by_rank(case)[0])

    def usual_width(self, case: Split) -> int:
        """How many records a step takes, from the fewest records that give any."""
        size = case.world_size
        while size <= MOST_RECORDS and case.records is not None:
            with contextlib.suppress(SetAside):
                if width := self.steps_by_rank(replace(case, records=run_of(size), epoch=0))[1]:
                    return width
            size *= 2
        return 0

    def group_size(self, params: dict[str, Any]) -> int:
        """How many records go to a rank together, from the fewest that are split at all."""

        def find() -> int:
            for size in (2**k for k in range(1, _LARGEST_GROUP.bit_length() + 1)):
                self.announce(case := self.case_for(run_of(size), params))
                with contextlib.suppress(SetAside):
                    ids = (ids_in(take.elements) for take in self.aside(case, read_ids, False))
                    # Padding would look like a share of its own.
                    shares = [{n for n in each if not isinstance(n, int) or n > 0} for each in ids]
                    if (most := max(map(len, shares))) < len(set[Id]().union(*shares)):
                        return most
            return 1

        return self.probe(lambda: self.remember(("group", params), find)) or 1

    def count(self, case: Cut, limit: int | None = None) -> Stream:
        # A refusal is about these records, so only an answer is kept.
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
        if not self.in_runtime:  # one cut more, at which every rank has met its StopIteration
            return stream._replace(last_cut=stream.length + 1)
        if shortest < stream.length:
            # At its end a rank makes other calls than the rest, which could leave them waiting.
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
            self.note_coverage(case, max(event.count for event in self.recorder.history.events))
            return any(change.steps for change in case.changes)
        steps = [event.count for event in self.recorder.history.events if event.elements]
        is_enough = max(steps, default=0) > 2 * self.options.tail or case.params in self.few_steps
        if case.world_size == 1 or not (steps and is_enough):
            return False
        self.note_coverage(case, max(steps))
        return True

    def note_coverage(self, case: Any, length: int) -> None:
        super().note_coverage(case, length)
        sizes = {*self.coverage.values.get("world_size", ()), str(self.ranks_in(case))}
        self.coverage.values["world_size"] = sorted(sizes, key=int)

    def describe(self, case: Any) -> list[str]:
        first, *rest = self.factory.describe(case.records, case.params) or [""]
        first += f"  world_size={self.ranks_in(case)}" + (
            f"  epoch={case.epoch}" if case.epoch else ""
        )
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
        except Refused as refusal:
            if rank and str(refusal).startswith("the factory refused"):
                raise RefusedByOneRank(
                    f"{refusal} (rank {rank} of {self.ranks_in(case)})"
                ) from None
            raise

    def _in_own_process(self, case: Split, rank: int, *call: Any) -> Any:
        if self.in_runtime:
            self.recorder.note(f"join_{self.options.runtime}({rank}, ports, store)", rank=rank)
        return self.on_rank(case, rank, *call)


def _is_resumable(run: Run) -> bool:
    """A wrapper, such as accelerate's, has the methods even when what it wraps does not."""
    try:
        pipeline = run.start()
        pipeline.take(1)
        pipeline.save(copied=False)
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


def _sabotaged(takes: list[Event], law: str) -> list[Event]:
    longest = max(takes, key=lambda take: take.count)
    if law == "partition.cover":
        return [
            replace(take, elements=take.elements[:1] if take.count > 1 else []) for take in takes
        ]
    if law == "partition.balance":
        return [*takes[:-1], replace(takes[-1], count=longest.count + 2)]
    return [replace(take, elements=longest.elements) for take in takes]
