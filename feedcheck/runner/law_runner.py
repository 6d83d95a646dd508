"""Testing one law in the current process, from importing the subject to the findings."""

import functools
import gc
import time
import traceback
from collections.abc import Callable
from typing import Any

import msgspec
from msgspec.structs import replace

from feedcheck.core import (
    CannotJudge,
    Skip,
    Subject,
    TurnedOff,
    Violation,
    builds,
    calling,
    forks,
    shared_writes,
)
from feedcheck.core.addresses import load
from feedcheck.core.child_main import send_update
from feedcheck.core.exceptions import MissingModule, NoRuntime, cannot_judge
from feedcheck.core.subject import Trial
from feedcheck.runner.assignment import Assignment
from feedcheck.runner.case_runner import CaseRunner
from feedcheck.runner.law_search import LawSearch
from feedcheck.runner.settings import find_contract
from feedcheck.runner.status import Findings
from feedcheck.toolkit.frameworks import advice_on_missing, imported_versions

# The garbage collector runs less often during imports. At Python's usual rate, it takes a tenth of
# the time that importing a framework takes.
_ALLOCATIONS_BETWEEN_COLLECTIONS = 100_000


def judge_by_address(assignment: Assignment) -> Findings:
    """Import the subject and test the law. A child process runs this for each assignment."""
    assert assignment.address is not None
    if assignment.watches_writes:
        shared_writes.watch()
    target = _import_once(assignment.address)

    def update(so_far: Findings) -> None:
        # The versions are sent now, because this process may hang or crash before it returns.
        send_update(replace(so_far, versions=imported_versions(target)))

    update(Findings())
    return judge(assignment, target, update)[0]


def warm_up(assignment: Assignment) -> bool:
    """Import what every law will need. Return whether children can be forked from here."""
    assert assignment.address is not None
    open_before = forks.shared_files()
    _import_once(assignment.address)
    find_contract(assignment.contract)
    return forks.is_safe(open_before)


@functools.cache
def _import_once(address: str) -> Any:
    """Import the subject, and tell the garbage collector to ignore what the import created."""
    usual = gc.get_threshold()[0]
    gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
    try:
        target = load(address)
    finally:
        # The subject may have set a threshold of its own, which then stays.
        if gc.get_threshold()[0] == _ALLOCATIONS_BETWEEN_COLLECTIONS:
            gc.set_threshold(usual)
    gc.freeze()
    return target


def script_by_address(assignment: Assignment) -> str:
    """Return a standalone script that shows the failure of the assignment's saved case."""
    assert assignment.address is not None
    law = find_contract(assignment.contract).law(assignment.law)
    subject = _bind(assignment, load(assignment.address))
    case = msgspec.convert(assignment.saved[0].case, law.case_type)
    return subject.script(assignment.law, subject.updated(case)[0])


def judge(
    assignment: Assignment, target: Any, on_update: Callable[[Findings], None]
) -> tuple[Findings, Violation | None]:
    """Test the law on `target`. Return the findings, and the first violation for a debugger."""
    runner, found = None, Findings()
    builds.hung = dict(assignment.hung_builds)
    try:
        runner = CaseRunner(
            assignment, find_contract(assignment.contract), _bind(assignment, target)
        )
        found = runner.found
        LawSearch(runner, on_update).run()
    except Exception as error:
        note_ending(found, error)
    if runner:
        subject, failed = runner.subject, runner.failed or assignment.replay
        found.notes = list(subject.notes.values()) if failed else subject.remarks()
        found.stale = [k for k in found.stale if all(k != seen.declared for seen in found.known)]
        if found.stopped_by == "cases" and found.coverage.not_reached:
            found.stopped_by = "limit"
    found.versions, found.hung_builds = imported_versions(target), dict(builds.hung)
    found.shared_file = "".join(shared_writes.seen)
    return found, runner.failed[1] if runner and runner.failed else None


def note_ending(found: Findings, error: Exception) -> Findings:
    """Add the exception that ended a search to its findings. Earlier failures are kept."""
    if isinstance(error, ModuleNotFoundError):
        error = cannot_judge("a module is missing", error)
    if isinstance(error, CannotJudge):
        found.topic = error.topic
    if isinstance(error, Skip):
        found.skip = str(error) or "the law does not apply"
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
        found.error = (
            f"the law itself failed. This is a bug in its contract, so please report it:\n{trace}"
        )
    return found


@functools.lru_cache(maxsize=4)
def _shared_by(plan: str) -> dict[Any, Any]:
    return {}


def _bind(assignment: Assignment, target: Any) -> Subject[Any]:
    contract = find_contract(assignment.contract)
    trial = Trial(
        law=assignment.law,
        seed=assignment.seed,
        address=assignment.address,
        host=assignment.host.name if assignment.host else None,
        timeout=assignment.timeout,
        seconds=assignment.seconds,
        jobs=assignment.jobs,
        deadline=time.monotonic() + assignment.budget,
        broken=assignment.broken,
        leaks_files=assignment.so_far is not None,
        statement=contract.law(assignment.law).statement,
        check=contract.law(assignment.law).check,
        shared=_shared_by(assignment.plan),
    )
    with calling(f"setting up {contract.name}", judged=False):
        return contract.subject(
            target, msgspec.convert(assignment.options, contract.options), trial
        )
