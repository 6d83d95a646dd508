"""Sentences that describe a case, or that explain why a job cannot be judged."""

from feedcheck.core.phrases import counted, shortened
from feedcheck.suites.job.cases import Kills, Options
from feedcheck.suites.job.observed_runs import ObservedRun
from feedcheck.toolkit import Anomaly

_ENDINGS = {"preempt": "SIGTERM", "interrupt": "SIGINT", "exception": "raise an exception"}
_FILES_NAMED = 4
_ADD_LOG = "call feedcheck.log(ids, step) in the training step, before the update."


def why_unusable(run: ObservedRun, options: Options) -> str:
    """Explain why restarts cannot be compared with this uninterrupted run, or return ""."""
    if run.problem:
        return run.problem
    if run.ending == "silent":
        return (
            "the job made no batch and no save for longer than --timeout, before feedcheck had "
            "killed it. If the job is only slow, raise --timeout."
        )
    if not run.has_ended_well:
        return (
            f"the job {run.exit_text()} before feedcheck had killed it. It must run to its end "
            "when it is started with an empty folder."
        )
    if not run.logged and not run.updates:
        return (
            "feedcheck saw no training step in the job. It recognises the step() of a torch "
            f"optimizer, and Keras's fit(). In any other job, {_ADD_LOG}"
        )
    if not any(batch.ids for batch in run.leading):
        return (
            "the job updates its weights, but feedcheck saw no data. It recognises tensors that "
            "come from a DataLoader or go into a torch.nn.Module, and then reach backward(). "
            f"If your data does neither, {_ADD_LOG}"
        )
    if not (run.logged or run.shows_weights):
        return (
            "the job's weights never change, so feedcheck cannot tell which update a restart "
            "resumes from. Check that the learning rate is not 0 and that the loss is not NaN, "
            f"or {_ADD_LOG}"
        )
    if len(run.batches) < options.ranks:
        return (
            f"the job trained on {counted(len(run.batches), 'rank')}, but option ranks is "
            f"{options.ranks}. Give your launcher {{ranks}} as its number of processes. If the "
            "job calls feedcheck.log, every rank must call it."
        )
    if options.command and not any(state.files for state in run.folder_states):
        return (
            "the job wrote nothing to the folder that feedcheck gave it. Pass {folder} to the "
            "script as its checkpoint directory, as in --output-dir {folder}, or read the path "
            "from $FEEDCHECK_FOLDER. The job must also run long enough to save."
        )
    return ""


def why_no_save(run: ObservedRun) -> str:
    """Explain that a run left no checkpoint to resume from, and name the files that it wrote."""
    files = run.folder_states[-1].files if run.folder_states else {}
    names = sorted(name for name, entry in files.items() if entry.kind != "folder")
    wrote = "it left no file in its folder"
    if names:
        listed = ", ".join(shortened(name, 80) for name in names[:_FILES_NAMED])
        if more := len(names[_FILES_NAMED:]):
            listed += f" and {counted(more, 'other file')}"
        wrote = f"it wrote only {listed}, and no checkpoint between two steps"
    return (
        f"the job never saves while it trains: in {counted(run.steps, 'step')}, {wrote}. If the "
        "script saves every N steps, run it for more than N steps, or lower N. Otherwise have it "
        "save a checkpoint in its folder every few steps."
    )


def anomaly_of_failure(run: ObservedRun, name: str) -> Anomaly:
    """Return the anomaly of a run that failed or hung. `name` is what to call the run."""
    if run.ending == "silent":
        return Anomaly("hung", f"{name} hung for longer than --timeout", [*run.stacks])
    return Anomaly("crashed" if run.status < 0 else "raised", f"{name} {run.exit_text()}")


def describe_kills(case: Kills, reference: ObservedRun) -> str:
    """Return the line that describes a case. Users' `when` patterns match its exact words."""
    if not case.calls:
        return "train to the end, with no kill"
    first, *later = case.calls
    batch = f"batch {first}"
    if first <= len(reference.leading):
        batch += (
            f" ({'step' if reference.logged else 'update'} {reference.leading[first - 1].step})"
        )
    if case.how == "torn":
        who = "it" if case.alone is None else f"rank {case.alone} alone"
        parts = [f"kill {who} in the save that follows {batch}, {_place_in_save(case)}"]
    else:
        parts = [f"{_ENDINGS.get(case.how, 'SIGKILL')} in {batch}"]
    parts += [f"restart, SIGKILL in its batch {call}" for call in later]
    parts.append("restart in a new interpreter" if case.cold else "restart")
    if case.ranks:
        parts[-1] += f" with {counted(case.ranks, 'rank')}"
    return ", ".join(parts)


def _place_in_save(case: Kills) -> str:
    if case.size is not None:
        place = f"when a file grows beyond {counted(case.size, 'byte')}"
        place = place if case.size else "when a file is still empty"
    elif case.files_done:
        place = "between two files"
    else:
        return f"at its file operation {case.operation}" if case.operation else "as that begins"
    return f"{place} after file operation {case.operation}" if case.operation else place
