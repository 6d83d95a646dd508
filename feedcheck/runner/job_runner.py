"""One job, from loading the subject to its result, in whichever process this is."""

import functools
import gc
import time
import traceback
from collections.abc import Callable
from typing import Any

import msgspec
from msgspec.structs import replace

from feedcheck.core import CannotJudge, Skip, Subject, Violation, calling
from feedcheck.core.addresses import load
from feedcheck.core.child_main import forget_output, send_update
from feedcheck.core.outcomes import MissingModule, cannot_judge
from feedcheck.core.overlay_check import overlaid_versions
from feedcheck.core.subject import Trial
from feedcheck.runner.case_runner import Tally
from feedcheck.runner.job import Job
from feedcheck.runner.results import Result
from feedcheck.runner.search import Search
from feedcheck.runner.settings import find_contract
from feedcheck.toolkit.frameworks import advice_on_missing, imported_versions

# While importing. At Python's own rate, collecting takes a tenth of a framework's import.
_ALLOCATIONS_BETWEEN_COLLECTIONS = 100_000


def judge_by_address(job: Job) -> Result:
    """What a child is asked to do."""
    assert job.address is not None
    target = _load_for_good(job.address)
    overlaid = overlaid_versions()

    def update(so_far: Result) -> None:
        """With the versions, which a process that goes on to hang or crash cannot give later."""
        send_update(replace(so_far, versions=imported_versions(target) | overlaid))

    update(job.result("error"))
    result = judge(job, target, update)[0]
    result.versions |= overlaid_versions()
    return result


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
    case = msgspec.convert(job.saved[0].case, law.case_type)
    return _bind(job, load(job.address)).script(job.law, case)


def judge(
    job: Job, target: Any, on_update: Callable[[Result], None]
) -> tuple[Result, Violation | None]:
    """The result, and for a debugger the violation behind it."""
    tally = None
    try:
        subject = _bind(job, target)
        forget_output()
        tally = Tally(job, find_contract(job.contract), subject)
        result = Search(tally, on_update).run()
    except Exception as error:
        # What went wrong later does not undo a violation that was found first.
        result = tally.result() if tally and tally.failure else unjudged(job, error)
    result.versions = imported_versions(target)
    return result, tally.failure.violation if tally and tally.failure else None


def unjudged(job: Job, error: Exception) -> Result:
    """The result of a job that ended in an exception."""
    if isinstance(error, Skip):
        return job.result("skipped", str(error))
    if isinstance(error, ModuleNotFoundError):
        error = cannot_judge("a module is missing", error)
    if isinstance(error, MissingModule):
        return job.result("error", f"{error}\n{advice_on_missing(error.module)}")
    if isinstance(error, CannotJudge | Violation):
        return job.result("error", "\n".join([str(error), *getattr(error, "__notes__", ())]))
    trace = "".join(traceback.format_exception(error, limit=-6))
    return job.result("error", f"the law itself failed, which is a fault to report:\n{trace}")


def _bind(job: Job, target: Any) -> Subject[Any]:
    contract = find_contract(job.contract)
    trial = Trial(
        law=job.law,
        seed=job.seed,
        address=job.address,
        host=job.host.name if job.host else None,
        timeout=job.timeout,
        seconds=job.seconds,
        deadline=time.monotonic() + job.budget,
        broken=job.broken,
    )
    with calling(f"setting up {contract.name}", judged=False):
        return contract.subject(target, msgspec.convert(job.options, contract.options), trial)
