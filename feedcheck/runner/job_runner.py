"""One job, from loading the subject to its findings, in whichever process this is."""

import functools
import gc
import time
import traceback
from collections.abc import Callable
from typing import Any

import msgspec
from msgspec.structs import replace

from feedcheck.core import CannotJudge, Skip, Subject, TurnedOff, Violation, builds, calling, forks
from feedcheck.core.addresses import load
from feedcheck.core.child_main import send_update
from feedcheck.core.exceptions import MissingModule, NoRuntime, cannot_judge
from feedcheck.core.subject import Trial
from feedcheck.runner.case_runner import CaseRunner
from feedcheck.runner.job import Job
from feedcheck.runner.search import Search
from feedcheck.runner.settings import find_contract
from feedcheck.runner.status import Findings
from feedcheck.toolkit.frameworks import advice_on_missing, imported_versions

# While importing. At Python's own rate, collecting takes a tenth of a framework's import.
_ALLOCATIONS_BETWEEN_COLLECTIONS = 100_000


def judge_by_address(job: Job) -> Findings:
    """What a child is asked to do."""
    assert job.address is not None
    target = _load_for_good(job.address)

    def update(so_far: Findings) -> None:
        """With the versions, which a process that goes on to hang or crash cannot give later."""
        send_update(replace(so_far, versions=imported_versions(target)))

    update(Findings())
    return judge(job, target, update)[0]


def warm_up(job: Job) -> bool:
    """Import what every law will need. Returns whether children can be forked from here."""
    assert job.address is not None
    open_before = forks.shared_files()
    _load_for_good(job.address)
    find_contract(job.contract)
    return forks.is_safe(open_before)


@functools.cache
def _load_for_good(address: str) -> Any:
    """What is imported lives as long as the child, so the collector need not go through it."""
    usual = gc.get_threshold()[0]
    gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
    try:
        target = load(address)
    finally:
        if gc.get_threshold()[0] == _ALLOCATIONS_BETWEEN_COLLECTIONS:  # or the subject set its own
            gc.set_threshold(usual)
    gc.freeze()
    return target


def script_by_address(job: Job) -> str:
    assert job.address is not None
    law = find_contract(job.contract).law(job.law)
    subject = _bind(job, load(job.address))
    case = msgspec.convert(job.saved[0].case, law.case_type)
    return subject.script(job.law, subject.updated(case)[0])


def judge(
    job: Job, target: Any, on_update: Callable[[Findings], None]
) -> tuple[Findings, Violation | None]:
    """The findings, and for a debugger the violation behind them."""
    runner, found = None, Findings()
    builds.hung[:] = job.hung_builds
    try:
        runner = CaseRunner(job, find_contract(job.contract), _bind(job, target))
        found = runner.found
        Search(runner, on_update).run()
    except Exception as error:
        note_ending(found, error)
    if runner:
        subject, failed = runner.subject, runner.failed or job.replay
        found.notes = list(subject.notes.values()) if failed else subject.remarks()
        found.stale = [k for k in found.stale if all(k != seen.declared for seen in found.known)]
        if found.stopped_by == "cases" and found.coverage.not_reached:
            found.stopped_by = "limit"
    found.versions, found.hung_builds = imported_versions(target), [*builds.hung]
    return found, runner.failed[1] if runner and runner.failed else None


def note_ending(found: Findings, error: Exception) -> Findings:
    """Add the exception that ended a job. It does not undo a violation that was found first."""
    if isinstance(error, ModuleNotFoundError):
        error = cannot_judge("a module is missing", error)
    if isinstance(error, CannotJudge):
        found.topic = error.topic
    if isinstance(error, Skip):
        found.skip = str(error) or "it does not apply"
        found.skip_cause = "option" if isinstance(error, TurnedOff) else ""
        found.wants = (
            "runtime" if isinstance(error, NoRuntime) else "something" if error.unavailable else ""
        )
    elif isinstance(error, MissingModule):
        found.error = f"{error}\n{advice_on_missing(error.module)}"
    elif isinstance(error, CannotJudge | Violation):
        found.error = "\n".join([str(error), *getattr(error, "__notes__", ())]) or "cannot judge"
    else:
        trace = "".join(traceback.format_exception(error, limit=-6))
        found.error = f"the law itself failed, which is a fault to report:\n{trace}"
    return found


@functools.lru_cache(maxsize=4)
def _shared_by(plan: str) -> dict[Any, Any]:
    return {}


def _bind(job: Job, target: Any) -> Subject[Any]:
    contract = find_contract(job.contract)
    trial = Trial(
        law=job.law,
        seed=job.seed,
        address=job.address,
        host=job.host.name if job.host else None,
        timeout=job.timeout,
        seconds=job.seconds,
        jobs=job.jobs,
        deadline=time.monotonic() + job.budget,
        broken=job.broken,
        leaks_files=job.so_far is not None,
        check=contract.law(job.law).check,
        shared=_shared_by(job.plan),
    )
    with calling(f"setting up {contract.name}", judged=False):
        return contract.subject(target, msgspec.convert(job.options, contract.options), trial)
