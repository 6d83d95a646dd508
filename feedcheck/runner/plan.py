"""The tasks for one subject, what each has found, and the result that follows for each law."""

import itertools
import math
import time
import uuid
from collections.abc import Iterator
from dataclasses import dataclass

import msgspec

from feedcheck.core import CannotJudge, Host, Law
from feedcheck.core.known_failures import ANY_KIND, Known
from feedcheck.core.redaction import Secrets
from feedcheck.runner.advice import advice_for
from feedcheck.runner.assignment import NO_BUDGET, Assignment, EarlierCase
from feedcheck.runner.blocking import blocked
from feedcheck.runner.results import Result
from feedcheck.runner.saved_cases import CaseStore
from feedcheck.runner.settings import PROFILES, Request, Settings
from feedcheck.runner.status import Findings, Policy, across_hosts, as_main_law, result_of, topic_of


@dataclass(eq=False)
class Task:
    """One law, to be tested on one subject and one host."""

    plan: "Plan"
    law: Law
    host: Host | None
    saved: list[EarlierCase]
    found: Findings | None = None
    # The earlier laws that had failed when this task started.
    failed_at_start: frozenset[str] = frozenset()
    # Whether the task went wrong in a way that another child process may have caused.
    needs_confirming: bool = False
    seconds: float = 0.0


class Plan:
    """Holds the tasks for one subject, and turns their findings into a result for each law."""

    def __init__(
        self, wanted: Request, settings: Settings, store: CaseStore | None, *, in_process: bool
    ) -> None:
        self.request = wanted
        self.decided: dict[str, Result] = {}
        self._options = msgspec.convert(wanted.options, wanted.contract.options)
        self._secrets = Secrets(wanted.options)
        self._settings = settings
        self._store = store
        self._in_process = in_process
        self._deadline: float | None = None
        self._last_recorded = 0.0
        self._hung_builds: dict[int, str] = {}
        self._id = uuid.uuid4().hex
        # The best guess at each law's result, from the findings so far.
        self._outlook: dict[str, Result] = {}
        tasks = [
            Task(self, law, host, self._saved(law, host))
            for law in wanted.laws
            for host in ([None] if in_process else self._hosts(law))
        ]
        # Tasks are grouped by host, so that one child process can run several in a row.
        order = list(dict.fromkeys(repr(task.host) for task in tasks))
        self.tasks = sorted(tasks, key=lambda task: order.index(repr(task.host)))

    def tasks_of(self, law: Law) -> list[Task]:
        return [task for task in self.tasks if task.law is law]

    def undecided(self) -> list[Law]:
        return [law for law in self.request.laws if law.id not in self.decided]

    def assignment(self, task: Task) -> Assignment:
        """Return the message that asks a process to run this task now."""
        settings, wanted = self._settings, self.request
        if self._deadline is None:
            self._deadline = time.monotonic() + (settings.budget or math.inf)
        budget = self._deadline - time.monotonic()
        unfinished = [each for each in self.tasks if not each.found and self.is_worth_running(each)]
        profile = PROFILES[settings.profile]
        failed = [Known(law, ANY_KIND, "it failed") for law in sorted(self.failed_before(task.law))]
        left_out = [Known(law, ANY_KIND, "it is left out") for law in wanted.left_out]
        return Assignment(
            contract=wanted.contract_name,
            law=task.law.id,
            subject=wanted.name,
            address=str(wanted.address) if wanted.address else None,
            options=wanted.options,
            host=task.host,
            jobs=settings.jobs,
            plan=self._id,
            seed=settings.seed,
            generated=profile.generated,
            seconds=profile.seconds,
            tries_fresh_records=profile.tries_fresh_records,
            timeout=min(settings.timeout, wanted.timeout),
            budget=budget,
            # One share is kept spare, so that the last law can stop between two calls.
            share=budget / (len({*unfinished, task}) + 1),
            known=list(wanted.known),
            broken=[*wanted.known, *failed, *left_out],
            saved=task.saved,
            replay=wanted.replay is not None,
            hung_builds=dict(self._hung_builds),
        )

    def resume_budget(self) -> None:
        """Give back the time that has passed since this subject's last task ended."""
        if self._deadline is not None and self._last_recorded:
            self._deadline += time.monotonic() - self._last_recorded

    def findings_without_running(self, task: Task, assignment: Assignment) -> Findings | None:
        """Return the findings of a task that is turned off or cannot run. Otherwise, None."""
        if self.request.skip:
            return Findings(skip=self.request.skip, wants="something")
        if reason := self._why_off(task.law):
            return Findings(skip=reason, skip_cause="opt-in")
        if failed_import := self._failed_import(task, confirmed=True):
            return Findings(error=failed_import.error, topic=topic_of(failed_import))
        if assignment.budget <= 0:
            return Findings(error=NO_BUDGET, stopped_by="budget")
        return None

    def record(self, task: Task, found: Findings) -> None:
        """Keep what a task found, in place of anything that it found before."""
        task.found, self._last_recorded = found, time.monotonic()
        self._hung_builds = found.hung_builds or self._hung_builds
        self._update_outlook()

    def is_blocked(self, law: Law) -> bool:
        """Return whether the findings so far block this law."""
        return self._if_blocked(law, self._outlook) is not None

    def is_worth_running(self, task: Task) -> bool:
        """Return False if the findings so far already settle this task's result."""
        return not (self.is_blocked(task.law) or self._failed_import(task, confirmed=False))

    def failed_before(self, law: Law) -> frozenset[str]:
        earlier = self._results_before(law, self._outlook)
        return frozenset(each.law for each in earlier if each.status == "fail")

    def has_current_findings(self, task: Task) -> bool:
        """Return whether the task has run, knowing the real outcome of each law it relied on."""
        if task.found is None:
            return False
        changed = task.failed_at_start ^ self.failed_before(task.law)
        return changed.isdisjoint([*task.law.after, *task.found.relied_on])

    def decide_ready_laws(self) -> Iterator[Result]:
        """Decide laws in order, and stop at the first one that has a task left to run."""
        for law in self.undecided():
            is_done = all(
                self.has_current_findings(task) and not task.needs_confirming
                for task in self.tasks_of(law)
            )
            if not (is_done or self.is_blocked(law)):
                return
            yield self.decide(law)

    def decide(self, law: Law) -> Result:
        """Give a law its final result, and save the cases on which it failed."""
        result = self._if_blocked(law, self._outlook) or self._final_result(law)
        self.decided[law.id] = result
        self._update_outlook()
        return result

    def _update_outlook(self) -> None:
        outlook: dict[str, Result] = {}
        for law in self.request.laws:
            if result := self.decided.get(law.id) or self._if_blocked(law, outlook):
                outlook[law.id] = result
            elif on_hosts := self._results_on_hosts(law):
                outlook[law.id] = across_hosts(on_hosts)
        self._outlook = outlook

    def _results_before(self, law: Law, results: dict[str, Result]) -> list[Result]:
        earlier = itertools.takewhile(lambda each: each is not law, self.request.laws)
        return [results[each.id] for each in earlier if each.id in results]

    def _if_blocked(self, law: Law, results: dict[str, Result]) -> Result | None:
        blank = Result(subject=self.request.name, law=law.id, status="skipped")
        return blocked(self._described(blank, law), self._results_before(law, results))

    def _described(self, result: Result, law: Law) -> Result:
        """Fill in the fields that depend on the law and the request, and not on any findings."""
        wanted = self.request
        result.statement, result.needed_to_restart = law.statement, law.needed_to_restart
        result.options = self._secrets.options
        if not (wanted.named or wanted.skip or self._why_off(law)):
            result.can_be_blocked = True
            result.needs = [each.id for each in wanted.contract.premises(law)]
        return result

    def _results_on_hosts(self, law: Law) -> list[Result]:
        wanted, results = self.request, []
        policy = Policy(self._settings.strict, self._settings.survey, wanted.expected)
        for task in self.tasks_of(law):
            if task.found:
                host = task.host.name if task.host else ""
                result = result_of(task.found, policy, wanted.name, law.id, host)
                result.advice = advice_for(result, topic_of(task.found))
                result.seconds = task.seconds
                results.append(self._described(result, law))
        return results

    def _final_result(self, law: Law) -> Result:
        on_hosts = [self._secrets.hide(each) for each in self._results_on_hosts(law)]
        if self._store:
            for each in on_hosts:
                self._store.keep(self.request, each)
        result = across_hosts(on_hosts)
        if self._must_be_judged(law) and all(each.status == "skipped" for each in on_hosts):
            result = as_main_law(result)
            result.advice = advice_for(result)
        hosts = [host.name for host in self._hosts(law)]
        if self._in_process and len(hosts) > 1:
            result.notes.append(
                "the law was tried in this process only. The feedcheck command tries it on each "
                f"of these hosts: {', '.join(hosts)}"
            )
        if result.status == "pass":
            for known in self.request.known:
                if known.law == law.id and known not in result.stale and not known.when:
                    result.notes.append(f"the known failure of kind {known.kind} did not show")
        return result

    def _must_be_judged(self, law: Law) -> bool:
        """Return whether skipping this law is an error. It never is in a survey or a replay."""
        wanted = self.request
        is_unavailable = all(task.found and task.found.wants for task in self.tasks_of(law))
        if self._settings.skips_unavailable and is_unavailable:
            return False
        return law.main and not (self._settings.survey or wanted.replay or wanted.skip)

    def _why_off(self, law: Law) -> str:
        return "" if self.request.named else law.off(self._options)

    def _failed_import(self, task: Task, *, confirmed: bool) -> Findings | None:
        """Return the findings of another task on this host that could not import the subject."""
        for other in self.tasks:
            is_usable = other is not task and not (confirmed and other.needs_confirming)
            if is_usable and other.host == task.host and other.found and other.found.unloadable:
                return other.found
        return None

    def _hosts(self, law: Law) -> list[Host]:
        wanted = self.request
        hosts = list(law.hosts(self._options))
        # A case that was saved in the caller's own process names no host, so every host tries it.
        if wanted.replay is None or not wanted.replay[1] or wanted.skip:
            return hosts
        named = [host for host in hosts if host.name == wanted.replay[1]]
        if not named:
            here = ", ".join(host.name for host in hosts if host.name) or "none"
            raise CannotJudge(
                f"the case was saved on the host {wanted.replay[1]!r}, which {law.id} cannot use "
                f"with these options (its hosts here: {here}). Is that framework installed?"
            )
        return named

    def _saved(self, law: Law, host: Host | None) -> list[EarlierCase]:
        if self.request.replay:
            return [EarlierCase(self.request.replay[0])]
        if self._store is None:
            return []
        return self._store.earlier(self.request, law.id, host.name if host else None)
