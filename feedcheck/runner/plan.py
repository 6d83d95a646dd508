"""The tasks of one subject, and what the results of the earlier ones mean for the later."""

import math
import time
import uuid
from dataclasses import dataclass

import msgspec

from feedcheck.core import CannotJudge, Host, Law
from feedcheck.core.exceptions import Topic
from feedcheck.core.known_failures import ANY_KIND, Known
from feedcheck.core.redaction import Secrets
from feedcheck.runner.advice import advice_for
from feedcheck.runner.job import NO_BUDGET, EarlierCase, Job
from feedcheck.runner.results import Result
from feedcheck.runner.saved_cases import CaseStore
from feedcheck.runner.settings import PROFILES, Request, Settings
from feedcheck.runner.status import (
    Findings,
    Policy,
    as_main_law,
    decide,
    merged,
    result_of,
    topic_of,
)

# When so many laws have hung in the same place, the rest are not made to wait for it too.
_HANGS_PAID_FOR = 2


@dataclass(eq=False)
class Task:
    plan: "Plan"
    law: Law
    host: Host | None
    saved: list[EarlierCase]
    result: Result | None = None
    # Why the law could not be judged, which then holds for the laws that need it.
    error: str = ""
    topic: Topic = ""
    # Whether it was skipped for want of something on this machine.
    is_unavailable: bool = False
    seconds: float = 0.0
    # Whether its required cases have held, so that the laws which wait for it may start.
    is_promising: bool = False


class Plan:
    """Every law of a request on every host that it needs, host by host."""

    def __init__(
        self, wanted: Request, settings: Settings, store: CaseStore | None, *, in_process: bool
    ) -> None:
        self.request = wanted
        self._options = msgspec.convert(wanted.options, wanted.contract.options)
        self._secrets = Secrets(wanted.options)
        self._settings = settings
        self._store = store
        self._in_process = in_process
        self._deadline: float | None = None
        self._unloadable: dict[str, Task] = {}
        self._hung_builds: list[str] = []
        self._id = uuid.uuid4().hex
        tasks = [
            Task(self, law, host, self._saved(law, host))
            for law in wanted.laws
            for host in ([None] if in_process else self._hosts(law))
        ]
        order = list(dict.fromkeys(repr(task.host) for task in tasks))
        self.tasks = sorted(tasks, key=lambda task: order.index(repr(task.host)))

    def may_start(self, task: Task) -> bool:
        awaited = [*self._premise_ids(task), *task.law.after]
        earlier = (other for other in self._before(task) if other.law.id in awaited)
        return all(other.result or other.is_promising for other in earlier)

    def is_next(self, task: Task) -> bool:
        return all(other.result for other in self._before(task))

    def has_assumed_wrongly(self, task: Task, job: Job) -> bool:
        """Whether a law that it took to hold, when it started, has since failed."""
        failed = {known.law for known in self.job(task).broken} - {k.law for k in job.broken}
        return not failed.isdisjoint(task.law.after)

    def job(self, task: Task) -> Job:
        settings, wanted = self._settings, self.request
        if self._deadline is None:
            self._deadline = time.monotonic() + (settings.budget or math.inf)
        budget = self._deadline - time.monotonic()
        # One share is spare, so that the last law ends by itself and not inside a call.
        unfinished = sum(other.result is None for other in self.tasks)
        profile = PROFILES[settings.profile]
        failed = [
            Known(other.law.id, ANY_KIND, "it failed")
            for other in self._before(task)
            if other.result and other.result.status == "fail"
        ]
        left_out = [Known(law, ANY_KIND, "it is left out") for law in wanted.left_out]
        return Job(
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
            share=budget / (unfinished + 1),
            known=list(wanted.known),
            broken=[*wanted.known, *failed, *left_out],
            saved=task.saved,
            replay=wanted.replay is not None,
            hung_builds=[*self._hung_builds],
        )

    def without_running(self, task: Task, job: Job) -> Findings | None:
        """The findings of a task that need not, or cannot, be run."""
        is_late = job.budget <= 0
        return self.blocked(task, job) or (
            Findings(error=NO_BUDGET, stopped_by="budget") if is_late else None
        )

    def blocked(self, task: Task, job: Job) -> Findings | None:
        """Those of one that is off, or that the results so far rule out."""
        if self.request.skip:
            return Findings(skip=self.request.skip, wants="something")
        if not self.request.named and (reason := task.law.off(self._options)):
            return Findings(skip=reason, skip_cause="opt-in")
        if unloadable := self._unloadable.get(repr(task.host)):
            return Findings(error=unloadable.error, topic=unloadable.topic)
        if self.request.named:
            return None
        earlier = self._before(task)
        for premise in (each for each in earlier if each.law.id in self._premise_ids(task)):
            if premise.result and premise.result.status == "fail":
                return Findings(skip=f"blocked by {premise.law.id}", skip_cause="blocked")
            if premise.error and job.budget > 0:
                return Findings(error=premise.error, topic=premise.topic)
        if hung := _hung_in_one_place([each.result for each in earlier if each.result]):
            return Findings(
                skip=f"blocked by {' and '.join(hung)}, which hung", skip_cause="blocked"
            )
        return None

    def finish(self, task: Task, found: Findings) -> Result | None:
        """Take a task's findings. Once all hosts of its law are in, return the law's result."""
        wanted, host = self.request, task.host.name if task.host else ""
        policy = Policy(self._settings.strict, self._settings.survey, wanted.expected)
        result = result_of(found, policy, wanted.name, task.law.id, host)
        result.statement, result.options = task.law.statement, self._secrets.options
        result.needed_to_restart, task.topic = task.law.needed_to_restart, topic_of(found)
        result.advice = advice_for(result, task.topic)
        status, reason = decide(found, Policy(survey=True))  # whatever the caller will not accept
        result.seconds, task.error = task.seconds, reason if status == "error" else ""
        if found.unloadable and task.error:
            self._unloadable[repr(task.host)] = task
        self._hung_builds = found.hung_builds or self._hung_builds
        result = self._secrets.hide(result)
        if self._store:
            self._store.keep(wanted, result)
        task.result, task.is_unavailable = result, bool(found.wants)
        done = all(other.result for other in self.tasks if other.law is task.law)
        return self.result(task.law) if done else None

    def result(self, law: Law) -> Result:
        on_hosts = [task.result for task in self.tasks if task.law is law and task.result]
        result = merged(on_hosts)
        if self._needs_answer(law) and all(each.status == "skipped" for each in on_hosts):
            result = as_main_law(result)
            result.advice = advice_for(result)
        hosts = [host.name for host in self._hosts(law)]
        if self._in_process and len(hosts) > 1:
            result.notes.append(f"tried in this process only; the command tries {', '.join(hosts)}")
        if result.status == "pass":
            for known in self.request.known:
                if known.law == law.id and known not in result.stale and not known.when:
                    result.notes.append(f"the known failure of kind {known.kind} did not show")
        return result

    def _needs_answer(self, law: Law) -> bool:
        """A survey or a replay does not ask whether the user's subject conforms."""
        wanted, tasks = self.request, [task for task in self.tasks if task.law is law]
        if self._settings.skips_unavailable and all(task.is_unavailable for task in tasks):
            return False
        return law.main and not (self._settings.survey or wanted.replay or wanted.skip)

    def _hosts(self, law: Law) -> list[Host]:
        wanted = self.request
        hosts = list(law.hosts(self._options))
        # A case that was saved in the caller's own process has no host, and is tried on all.
        if wanted.replay is None or not wanted.replay[1] or wanted.skip:
            return hosts
        named = [host for host in hosts if host.name == wanted.replay[1]]
        if not named:
            here = ", ".join(host.name for host in hosts if host.name) or "no other"
            raise CannotJudge(
                f"the case is for the host {wanted.replay[1]!r}, and with these options and "
                f"frameworks {law.id} has {here}. Is its framework installed?"
            )
        return named

    def _saved(self, law: Law, host: Host | None) -> list[EarlierCase]:
        if self.request.replay:
            return [EarlierCase(self.request.replay[0])]
        return (
            self._store.earlier(self.request, law.id, host.name if host else None)
            if self._store
            else []
        )

    def _before(self, task: Task) -> list[Task]:
        earlier = self.tasks[: self.tasks.index(task)]
        return [other for other in earlier if other.host == task.host]

    def _premise_ids(self, task: Task) -> list[str]:
        return [law.id for law in self.request.contract.premises(task.law)]


def _hung_in_one_place(results: list[Result]) -> list[str]:
    places: dict[str, list[str]] = {}
    for result in results:
        if result.status == "fail" and result.violation and result.violation.kind == "hung":
            place = result.violation.summary + "".join(result.violation.stack[:1]).split(":")[0]
            places.setdefault(place, []).append(result.law)
    return next((laws for laws in places.values() if len(laws) >= _HANGS_PAID_FOR), [])
