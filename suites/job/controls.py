"""Breaking a correct job on purpose, to show that a law would notice a fault in it.

No control edits what a run reported. Each one gives the restart the wrong folder, or ends one of
its processes. `job.epochs`, `job.reshuffle` and `job.state` have no control, because nothing that
is done to a job from outside makes it read its data or compute its state differently.
"""

import enum

from msgspec.structs import replace

from feedcheck.suites.job.cases import Kills
from feedcheck.suites.job.model_history import killed_in, trace
from feedcheck.suites.job.observed_runs import ObservedRun
from feedcheck.suites.job.run_cache import RunCache


class RunSabotage(enum.StrEnum):
    """A way to break a job. Its value is how the report describes it."""

    NONE = ""
    CRASH = "a run was made to crash in its first batch"
    STOP = "the restart was stopped in its first batch"
    EMPTY_FOLDER = "the checkpoints were deleted before the restart"
    LATER_CHECKPOINT = "the restart was given a checkpoint from after the kill"


def sabotage_for(law: str, reference: ObservedRun) -> RunSabotage:
    """Return the sabotage that this law must notice in the job of this uninterrupted run."""
    if law in ("job.epochs", "job.reshuffle", "job.state"):
        return RunSabotage.NONE
    if law in ("job.repeatable", "job.restart"):
        return RunSabotage.CRASH
    if law == "job.progress":
        return RunSabotage.EMPTY_FOLDER
    if law == "job.weights" and not reference.shows_weights:
        return RunSabotage.STOP
    return RunSabotage.LATER_CHECKPOINT


def sabotaged_runs(sabotage: RunSabotage, cache: RunCache, case: Kills) -> list[ObservedRun]:
    """Return the killed run and the restarts of this case, under a sabotage."""
    killed, *restarts = cache.runs(case)
    if sabotage is RunSabotage.EMPTY_FOLDER:
        return [killed, cache.restart_in_empty_folder(case)]
    if sabotage is not RunSabotage.LATER_CHECKPOINT:
        return [killed, cache.cut_short(case, crashes=sabotage is RunSabotage.CRASH)]
    reference = cache.whole(case)
    saved = trace([killed, *restarts], reference).origins[1].batches
    if not saved and case.how == "torn":
        # A kill in the job's first save leaves no checkpoint, so a later kill provides one.
        last = replace(case.uninterrupted(), calls=[len(reference.leading)])
        return sabotaged_runs(sabotage, cache, last)
    # The kill moves to just before the checkpoint's last update, so one step is lost. A change in
    # the number of ranks may lose as much as that anyway, so there it moves to the first batch.
    call = 1 if case.ranks else max(saved, 1)
    return [killed_in(killed, call, went_on=False), *restarts]
