"""The second pass of a run: one worker, with no other child alive, finishes each law in order.

It runs the tasks that have no usable findings, and confirms the failures and errors that another
child process may have caused.
"""

from msgspec.structs import replace

from feedcheck.core import Law
from feedcheck.core.exceptions import FATAL_KINDS
from feedcheck.runner.case_runner import same_fault
from feedcheck.runner.plan import Plan, Task
from feedcheck.runner.results import Failure, Result
from feedcheck.runner.status import Findings
from feedcheck.runner.workers import Dispatcher

# A failure is confirmed even after the budget has ended, because it may not be the subject's fault.
_SECONDS_TO_CONFIRM = 10.0


def finish_law(plan: Plan, law: Law, dispatcher: Dispatcher) -> Result:
    """Run whatever this law still needs, and return its final result."""
    if not plan.is_blocked(law):
        for task in plan.tasks_of(law):
            if task.found and dispatcher.stop.is_set():
                continue
            if not plan.has_current_findings(task):
                plan.record(task, dispatcher.run(task))
            elif task.found and task.needs_confirming:
                plan.record(task, _confirmed(task, task.found, dispatcher))
            task.needs_confirming = False
    return plan.decide(law)


def is_loud(found: Findings) -> bool:
    """Return whether the subject raised, crashed, hung or did not start, rather than gave bad data.

    Processes fail in those ways when they compete for a port, a lock or memory.
    """
    return not found.failures or found.failures[0].violation.kind in ("raised", *FATAL_KINDS)


def _confirmed(task: Task, first: Findings, dispatcher: Dispatcher) -> Findings:
    """Run the failing case again alone. If the failure is gone, run the whole law again."""
    if first.failures:
        if _fails_again(task, first.failures[0], dispatcher):
            return first
    elif _is_confirmed_error(task.plan, first.error):
        return first
    # A new child imports the subject again, so the files that the import writes are seen too.
    dispatcher.worker.close()
    assignment = replace(task.plan.assignment(task), watches_writes=True)
    alone = dispatcher.run_assignment(task, assignment)
    if alone.failures or alone.error:
        return alone
    if is_loud(first) or alone.shared_file:
        alone.notes.append(_clash_note(first, alone.shared_file))
    else:
        alone.error, alone.topic = _flaky_error(first.failures[0]), "flaky"
    return alone


def _fails_again(task: Task, failure: Failure, dispatcher: Dispatcher) -> bool:
    """Replay a failure's case. The failure stands if the replay is cut off."""
    replay = task.plan.assignment(task).replaying(failure.case)
    replay.budget = max(replay.budget, _SECONDS_TO_CONFIRM)
    again = dispatcher.run_assignment(task, replay)
    if dispatcher.stop.is_set() or again.stopped_by == "budget":
        return True
    return any(same_fault(each.violation, failure.violation) for each in again.failures)


def _is_confirmed_error(plan: Plan, error: str) -> bool:
    confirmed = (task.found for task in plan.tasks if not task.needs_confirming)
    return any(found and found.error == error for found in confirmed)


def _clash_note(first: Findings, shared_file: str) -> str:
    what = first.failures[0].violation.summary if first.failures else first.error.splitlines()[0]
    cause = "Your code may use a fixed path or port, or a lot of memory"
    if shared_file:
        cause = f"Every process of your code writes to the same file, {shared_file}"
    return (
        f"the law went wrong while other laws were running ({what}), but not alone, so the run "
        f"alone counts. {cause}. Use --jobs 1 to run one law at a time"
    )


def _flaky_error(failure: Failure) -> str:
    return "\n".join(
        [
            "your code gave wrong data while other laws were running, but not when this law ran "
            f"again alone: {failure.violation.summary}",
            *failure.description,
            "It may have a race that shows only on a busy machine. If instead its processes share "
            "something, such as a file with a fixed path, use --jobs 1.",
        ]
    )
