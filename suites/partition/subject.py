"""A factory of one rank's stream, as the laws see it."""

import contextlib
from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from feedcheck.core import CannotJudge, SetAside, Violation
from feedcheck.core.outcomes import Vacuous
from feedcheck.core.process_group import ProcessGroup, group_for, other_hash_seed, require_address
from feedcheck.suites.partition.cases import Options, Split
from feedcheck.suites.partition.reading import GIVEN, Rank, Reading, read_in_rank
from feedcheck.suites.partition.script import standalone_script
from feedcheck.suites.partition.shares import Shares
from feedcheck.toolkit import runtimes, torchrun
from feedcheck.toolkit.factory import Factory, FactorySubject
from feedcheck.toolkit.records import run_of

# Without a runtime, the law about processes uses up to so many: each imports the framework.
INTERPRETERS = 3
_WIDTH_PROBES = 8


class Partitioned(FactorySubject[Options]):
    def prepare(self) -> None:
        self.factory = Factory(self.target, GIVEN)
        self.in_runtime = self.options.runtime != "none"
        if "records" not in self.factory.names:
            raise CannotJudge("the subject must be callable as make(records, rank, world_size).")
        if not self.in_runtime and not {"rank", "world_size"} <= {*self.factory.names}:
            raise CannotJudge(
                "the subject does not take both rank and world_size. Add them, or, if it asks its "
                "framework for them, --set runtime=torch, jax or tensorflow."
            )
        launched = torchrun.led_job_size() if self.options.runtime == "torch" else None
        # A runtime is started once, so all its cases have one size.
        self.fixed_size = (launched or self.options.ranks) if self.in_runtime else None
        if launched:
            self.note("ranks", f"ran on the {launched} ranks that torchrun started")
        self._steps_seen = False

    def shares(self, case: Split, *, apart: bool = False, restart: bool = False) -> Shares:
        """Read every rank. `apart` gives each its own interpreter and its own global seeds."""
        readings = self._read(case, apart, restart)
        self.factory.note_use(case.params)
        self._steps_seen = any(reading.steps for reading in readings)
        if case.epoch and not self._steps_seen:
            raise Vacuous("the streams are good for one pass only")
        needs_width = self.options.remainder == "drop" and not self._steps_seen
        return Shares(case, self.options, readings, self._usual_width(case) if needs_width else 0)

    def _usual_width(self, case: Split) -> int:
        """How many records a step takes, from the fewest records that give any."""
        for power in range(_WIDTH_PROBES):
            other = replace(case, records=run_of(case.world_size << power))
            with contextlib.suppress(SetAside):
                if widths := [len(step) for each in self._read(other) for step in each.steps]:
                    return max(widths)
        return 0

    def _read(self, case: Split, apart: bool = False, restart: bool = False) -> list[Reading]:
        calls = [
            (self.options.id_field, case, rank, case.seed + 1009 * rank * apart)
            for rank in range(case.world_size)
        ]
        if apart or self.in_runtime:
            address = require_address(self.trial)
            arguments = [(address, restart, *call) for call in calls]
            return self._group(case).each(self.trial.timeout, read_in_rank, arguments)
        return [self._read_here(call, restart) for call in calls]

    def judge(self, check: Callable[[Any, Any], None], case: Split) -> None:
        check(self, case)
        if not self._steps_seen:
            raise Vacuous("no rank yields anything")

    def describe(self, case: Split) -> list[str]:
        first, *rest = self.factory.describe(case.records, case.params)
        first += f"  world_size={case.world_size}" + (f"  epoch={case.epoch}" if case.epoch else "")
        restart = [f"  save every rank at step {case.cut}, load each state into a new pipeline"]
        return [first, *rest, *(restart if self.trial.law == "partition.resume" else [])]

    def script(self, law: str, case: Split) -> str:
        return standalone_script(self, law, case)

    def _read_here(self, call: tuple[str, Split, int, int], restart: bool) -> Reading:
        rank = Rank(self.factory, *call)
        try:
            return rank.read_with_restart() if restart else rank.read()
        except Violation as violation:
            violation.evidence.summary = f"rank {call[2]}: {violation.evidence.summary}"
            raise

    def _group(self, case: Split) -> ProcessGroup:
        if self.in_runtime:
            return runtimes.ranks_for(self.trial, self.options.runtime, case.world_size)
        if case.world_size > INTERPRETERS:
            raise SetAside(f"only {INTERPRETERS} interpreters are started")
        seeds = [other_hash_seed(rank) for rank in range(INTERPRETERS)]
        return group_for("partition.process", lambda: ProcessGroup(seeds))
