"""How a case, and a job that cannot be followed, are put into words."""

from feedcheck.suites.job.cases import Kills, Options
from feedcheck.suites.job.observed_runs import ObservedRun
from feedcheck.toolkit import counted

_BLOWS = {"preempt": "SIGTERM", "interrupt": "SIGINT", "exception": "raise an exception"}
_LOG_LINE = "add feedcheck.log(ids, step) to its training step, before the update."


def trouble(run: ObservedRun, options: Options) -> str:
    """Why this run, which nobody killed, is no use as an oracle. Empty if it is."""
    if run.problem:
        return run.problem
    if run.ending == "silent":
        return "the job went silent, though nobody killed it. If it is slow, raise --timeout."
    if not run.has_ended_well:
        return f"the job fails when nobody kills it: {run.exit_text()}."
    if not run.logged and not run.updates:
        return (
            "the job made no update that feedcheck could see. It looks for a step of a torch "
            f"optimizer, and for Keras's fit. For any other job, {_LOG_LINE}"
        )
    if not any(batch.ids for batch in run.leading):
        return (
            "the job updates its weights, but feedcheck saw no data. It looks for tensors that "
            "reach backward() from a DataLoader, or as the input of a torch.nn.Module. "
            f"Otherwise, {_LOG_LINE}"
        )
    if not (run.logged or run.shows_weights):
        return (
            "the job's weights are the same after every update, so its updates cannot be told "
            f"apart. Is its learning rate 0, or its loss NaN? Otherwise, {_LOG_LINE}"
        )
    if len(run.batches) < options.ranks:
        return (
            f"the job trained on {counted(len(run.batches), 'rank')}, and option ranks is "
            f"{options.ranks}. Have a launcher start {{ranks}} of them, and have each rank that "
            "calls feedcheck.log do so with its own records."
        )
    if options.command and not any(state.files for state in run.folder_states):
        return (
            "the command writes nothing to its folder. Have it keep its checkpoints in {folder}, "
            "or in $FEEDCHECK_FOLDER."
        )
    return ""


def story(case: Kills, reference: ObservedRun) -> str:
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
        parts = [f"{_BLOWS.get(case.how, 'SIGKILL')} in {batch}"]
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
