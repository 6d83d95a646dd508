"""Runs an evaluation or a training run for the laws, and checks that it can be judged."""

import math
import random
import shlex
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from msgspec.structs import replace

from feedcheck.core import CannotJudge, SetAside, Violation
from feedcheck.core.child_group import ChildGroup, group_for
from feedcheck.core.exceptions import Outdated, Refused
from feedcheck.core.phrases import unknown
from feedcheck.suites.reduce import launcher
from feedcheck.suites.reduce.arithmetic import differences, timings
from feedcheck.suites.reduce.cases import Batching, Options
from feedcheck.suites.reduce.reports import RunReport
from feedcheck.suites.reduce.same_records import rows_in
from feedcheck.toolkit.factory import Factory, FactorySubject, Params
from feedcheck.toolkit.frameworks import versions_in_ranks

GIVEN = ("records", "batch_size", "accumulate", "rank", "world_size", "folder")
# A subject's own data is put into one batch only if it has at most this many records.
LARGEST_BATCH = 128
_FIRST_SIZE = 4
_LINES_SHOWN = 12
_NOTHING_SEEN = (
    "The run made no update that feedcheck could see, and returned no numbers. An evaluation must "
    "return its metrics. A training run must call step() on a torch optimizer."
)


def a_command() -> None:
    """Stand in for a run that is a command. Option `command` has its words."""


def records_for(count: int, salt: int = 0) -> list[int]:
    """Return irregular ids, since the symmetry of 1, 2, 3 hides a wrong mean."""
    return random.Random(f"{count} {salt}").sample(range(1, 2 * count + 24), count)


class FirstRunFacts(NamedTuple):
    """What a first run has shown about the subject."""

    is_training: bool
    uses_loader: bool
    # This is the size of the subject's own data, if that is known and fits in one batch.
    own_size: int | None


class Reduction(FactorySubject[Options]):
    def prepare(self) -> None:
        words = "".join(self.options.command)
        if bool(words) != (self.target is a_command):
            raise CannotJudge("Name a function, as in run.py:run, or a command after --, not both.")
        self.factory = Factory(self.target, GIVEN)
        names = self.factory.names
        if words:
            names = [
                each for each in ("batch_size", "accumulate", "ranks") if f"{{{each}}}" in words
            ]
        self.takes_records, self.takes_batch_size = "records" in names, "batch_size" in names
        self.takes_accumulate = "accumulate" in names
        self.takes_ranks = not {"rank", "world_size", "ranks"}.isdisjoint(names)
        for name in self.options.same_for:
            if name not in self.factory.drawn:
                problem = unknown("parameter", name, self.factory.drawn)
                raise CannotJudge(f"Option same_for names a function's own parameters: {problem}")
        self._launch = self._launcher()
        # This law's runs have taken this long, which limits the cases beyond the required ones.
        self.seconds = 0.0
        self.has_failed = self.is_past_required = False

    def profile(self, params: Params) -> FirstRunFacts:
        profile = self.remember(("profile", params), lambda: self._profile(params))
        if profile.is_training:
            self.control = "each loss was halved"
        elif self.takes_records:
            self.control = "the evaluation was given other records"
        elif profile.uses_loader:
            self.control = "each DataLoader skipped its first batch"
        elif self.takes_batch_size:
            self.control = "batch_size was not a number"
        return profile

    def _profile(self, params: Params) -> FirstRunFacts:
        records = records_for(_FIRST_SIZE) if self.takes_records else None
        first = Batching(records=records, params=params, batch_size=_FIRST_SIZE)
        run = self._sound(self._run(first, is_training=True))
        is_training = run.first.gradient is not None
        if is_training and self.takes_batch_size and not self.takes_accumulate:
            # An evaluation may first train its model, and then in batches of a size of its own.
            single = self._run(replace(first, batch_size=1), is_training=True)
            is_training = bool(self.options.command) or single.numbers != run.numbers
        if not is_training:
            run = self._sound(self._run(first, is_training=False))
        size = run.first.dataset_size
        if is_training and not (size or records):
            large = self._run(replace(first, batch_size=LARGEST_BATCH), is_training=True)
            rows = len(rows_in(large, "given"))
            size = rows if len(rows_in(run, "given")) <= rows < LARGEST_BATCH else None
        fits = size and not records and size <= LARGEST_BATCH
        return FirstRunFacts(is_training, run.first.uses_loader, size if fits else None)

    def has_one_window(self, params: Params) -> bool:
        """Whether the result is one update, so that a case's records must fit in one window."""
        return self.takes_accumulate or self.profile(params).is_training

    def count(self, case: Batching) -> int:
        """Return the number of records that the case's result should draw on."""
        if case.records is not None:
            return len(case.records)
        size = self.profile(case.params).own_size
        if self.has_one_window(case.params):
            return min(case.window, size or case.window)
        return size or 1

    def unsplit(self, case: Batching) -> Batching:
        """Return the same records as one batch on one rank, or one by one if that is too many."""
        return Batching(records=case.records, params=case.params, batch_size=self.count(case))

    def truth(self, case: Batching) -> RunReport:
        """Return the run that the case must agree with."""
        if self.takes_records != (case.records is not None):
            raise Outdated("the case no longer fits the subject: only one of them has records")
        truth = self._sound(self.report_of(self.unsplit(case)))
        if self.profile(case.params).is_training and not any(truth.first.gradient or ()):
            raise Refused("the gradient is zero: is the loss detached, or are all labels masked?")
        self.remember(("varies", case.params), lambda: self._require_variety(case, truth))
        for what in truth.first.switched_off:
            self.note(what, f"{what} depends on the batch by design, so it used fixed statistics")
        if skipped := timings(truth.numbers):
            self.not_reached(f"the timings in the result ({', '.join(skipped)})")
        if (tolerance := self.tolerance(truth)) > self.options.tolerance:
            self.note("precision", f"the run uses 16-bit floats, so the tolerance was {tolerance}")
        return truth

    def tolerance(self, run: RunReport) -> float:
        return run.tolerance(self.options.tolerance)

    def differ(self, one: RunReport, other: RunReport) -> bool:
        return bool(differences(one.numbers, other.numbers, self.tolerance(one)))

    def _require_variety(self, case: Batching, truth: RunReport) -> bool:
        others = [*self._other_data(self.unsplit(case))]
        runs = (self.report_of(each) for each in others)
        if others and not any(run.numbers and self.differ(truth, run) for run in runs):
            raise CannotJudge(
                "The result is constant: it is the same whatever the records are, so it cannot "
                "show a record that counts wrongly. Compute it from `records`, or return a metric "
                "that tells them apart, such as the loss."
            )
        return True

    def _other_data(self, whole: Batching) -> Iterator[Batching]:
        if self.takes_records:
            for count in (6, 3, 5, 1, 24):
                yield replace(whole, records=records_for(count), batch_size=count)
        elif self.profile(whole.params).is_training and self.takes_batch_size:
            yield from (replace(whole, batch_size=size) for size in (6, 3, 1))
        elif not self.profile(whole.params).uses_loader:
            self.not_reached("that the result depends on the data, which the subject makes itself")

    def require_repeatable(self, case: Batching) -> None:
        """Before a difference is blamed on the split, rule out that it comes from chance."""
        is_training = self.profile(case.params).is_training
        whole = self.unsplit(case)
        for number, split in enumerate([whole] if is_training else [whole, case, whole, case], 1):
            again = self._run(split, is_training=is_training, number=number)
            if self.differ(self.report_of(split), again):
                raise CannotJudge(
                    "The result differs between two identical runs, so no difference can be "
                    "blamed on the split. Seed the model's weights and the data, and put the "
                    "model of an evaluation in eval()."
                )
        if is_training:
            truth, other = self.report_of(whole), self._run(whole, is_training=True, reseeds=True)
            if rows_in(truth, "given") == rows_in(other, "given") and self.differ(truth, other):
                raise CannotJudge(
                    "The model or the loss draws random numbers, other than for dropout, and each "
                    "split draws other ones. Turn that noise off for this check, or seed it from "
                    "each record."
                )

    def report_of(self, case: Batching) -> RunReport:
        return self._run(case, is_training=self.profile(case.params).is_training)

    def run_under_test(self, case: Batching) -> RunReport:
        """Return the case's own run, which the control sabotages."""
        profile, how = self.profile(case.params), dict[str, Any]()
        if self.sabotaged and case.records and not profile.is_training:
            largest = max(case.records)
            case = replace(case, records=[*sorted(case.records)[1:], largest + 1, largest + 3])
        elif self.sabotaged and (profile.is_training or profile.uses_loader):
            how["sabotages"] = True
        elif self.sabotaged:
            how["overrides"] = {"batch_size": "not a number"}
        run = self._run(case, is_training=profile.is_training, **how)
        _raise_if_it_failed(run)
        if run.first.gradient is not None and run.first.world_size != case.ranks:
            raise CannotJudge(
                f"The run was asked for {case.ranks} ranks, and trained on {run.first.world_size}. "
                "Give {ranks} to its launcher, as in: torchrun --nproc-per-node {ranks}"
            )
        return run

    def _sound(self, run: RunReport) -> RunReport:
        """Return the run if it gave finite numbers. Otherwise raise an error that says why not."""
        try:
            _raise_if_it_failed(run)
        except Violation as violation:
            heading = f"The run fails even with one batch on one rank: {violation}"
            raise CannotJudge("\n".join([heading, *violation.evidence.stack])) from None
        if not run.numbers:
            raise CannotJudge("\n".join([_NOTHING_SEEN, *_last_lines(run)]))
        for path, values in run.numbers.items():
            is_usable = all if run.first.gradient else any
            if values and not is_usable(map(math.isfinite, values)):
                name = "The gradient" if run.first.gradient else f"The result{path}"
                raise CannotJudge(
                    f"{name} is NaN or infinite even with one batch on one rank, so nothing can "
                    "be compared with it. Look for a division by zero, or for a mean of nothing."
                )
        return run

    def _run(self, split: Batching, *, is_training: bool, number: int = 0, **how: Any) -> RunReport:
        """Make a run, or reuse the one that any law has made. A new `number` forces a new run."""
        if not self.takes_batch_size:
            split = replace(split, batch_size=1)

        def launch() -> RunReport:
            has_group = self.takes_ranks and not self.options.command
            run = self._launch(
                launcher.RunOrders(split, has_group, is_training, self.trial.timeout, **how)
            )
            self.seconds += run.seconds
            return run

        run = self.remember(("run", split, is_training, number, how), launch)
        versions_in_ranks.update(run.first.versions)
        return run

    def _launcher(self) -> Callable[[launcher.RunOrders], RunReport]:
        address, command, trial = self.trial.address, self.options.command, self.trial
        if not address:
            return launcher.SplitRunner(self.target, None, command).run
        if trial.host is not None:
            return launcher.launcher_at(address, command).run

        # The caller's own process may have computed, and a fork of it could then hang.
        def launch(start: launcher.RunOrders) -> RunReport:
            purpose = f"reduce {address} {command}"
            group = group_for(purpose, lambda: ChildGroup([launcher.ENVIRONMENT]))
            run: RunReport = group.each(
                trial.timeout, launcher.run_at, [(address, command, start)]
            )[0]
            return run

        return launch

    def judge(self, check: Callable[[Any, Any], None], case: Batching) -> None:
        try:
            check(self, case)
        except Violation:
            self.has_failed |= not self.sabotaged
            raise
        except CannotJudge as error:
            # A subject may look its records up in a small table, so a large case is set aside. So
            # is an
            # extra case, since the verdict must not depend on how many the machine has time for.
            is_large = len(case.records or ()) > LARGEST_BATCH
            if self.sabotaged or not (is_large or self.is_past_required):
                raise
            reason = str(error).partition("\n")[0].rstrip(".")
            self.not_reached(f"some larger cases, which gave an error ({reason})")
            raise SetAside("a larger case gave an error") from error

    def can_tell(self, case: Batching) -> bool:
        self.note_values(case.params | case.changed)
        return True

    def facts(self, case: Batching) -> dict[str, Any]:
        """Return the field `even` for known failures: whether the records fill their last step."""
        return {"even": len(case.records) % case.window == 0} if case.records else {}

    def describe(self, case: Batching) -> list[str]:
        lines = self.factory.describe(case.records, case.params)
        if self.options.command:
            lines.append(shlex.join(self.options.command))
        return [*lines, f"run with {self.arguments(case)}"]

    def arguments(self, case: Batching) -> str:
        """Return the numbers that the subject gets for this case, as a user would write them."""
        shown = [f"{name}={value!r}" for name, value in case.changed.items()]
        if self.takes_batch_size:
            shown.append(f"batch_size={case.batch_size}")
        if self.takes_accumulate:
            shown.append(f"accumulate={case.accumulate}")
        if self.takes_ranks:
            shown.append(f"{'ranks' if self.options.command else 'world_size'}={case.ranks}")
        return "  ".join(shown)

    def baseline(self, case: Batching) -> str:
        """Return the arguments of the run that the case must agree with, for use in a sentence."""
        settings = {name: case.params[name] for name in case.changed}
        return self.arguments(replace(self.unsplit(case), changed=settings)).replace("  ", ", ")

    def script(self, law: str, case: Any) -> str:
        raise CannotJudge("reduce has no standalone script. Share the subject and the saved case.")


def _raise_if_it_failed(run: RunReport) -> None:
    for rank in run.ranks:
        if rank.watcher_error:
            raise CannotJudge(f"feedcheck could not watch this run:\n{rank.watcher_error}")
    if raised := run.raised:
        if raised.is_refusal:
            raise Refused(f"the subject refused: {raised.text}")
        summary = f"{raised.name} in the run"
        violation = Violation("raised", summary, raised.text.splitlines(), stack=raised.stack)
        violation.evidence.exception = raised.name
        raise violation
    if run.ending == "crashed":
        raise Violation("crashed", "the run exited with an error", _last_lines(run))
    if run.ending == "hung":
        summary = "the run did not reach its result or its first update within --timeout"
        raise Violation("hung", summary, run.output.splitlines())


def _last_lines(run: RunReport) -> list[str]:
    return run.output.splitlines()[-_LINES_SHOWN:]
