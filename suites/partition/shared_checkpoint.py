"""Resuming all ranks from one checkpoint, for trainers that do not keep every rank's state."""

import dataclasses
from collections.abc import Sequence

from feedcheck.core import Violation
from feedcheck.suites.partition.cases import Split
from feedcheck.suites.partition.subject import Partitioned
from feedcheck.suites.resume.interpreter import Interpreter
from feedcheck.suites.resume.programs import EXACT, RESTART, SAVE, Program
from feedcheck.suites.resume.training_run import Run
from feedcheck.suites.resume.uninterrupted import Saved, save_at_the_cut
from feedcheck.toolkit import NothingCompared, one_value_per_key

_WHAT_IS_KEPT = {
    "rank0": "only rank 0's state is saved, and every rank loads it",
    "last-writer": "all ranks write their state to one file, and every rank loads the last",
    "one-per-key": "a key that several ranks save is kept once, and each of them loads that value",
}


def resume_from_one_checkpoint(subject: Partitioned, case: Split) -> None:
    saved: list[Saved] = subject.on_every_rank(case, _save)
    if len({each.reference.before.ended for each in saved}) > 1 and not subject.recorder.raised:
        raise NothingCompared("a rank has ended before the step at which all ranks save")
    states = [each.state for each in saved]
    subject.recorder.note(f"[{', '.join(state.name for state in states)}]", name="states")
    keeps = subject.options.habits.keeps
    # Where any rank's state may be the one that is kept, the cuts take the ranks in turn.
    kept = 0 if keeps == "rank0" else case.cut % case.world_size
    try:
        subject.on_every_rank(case, _resume, saved, kept)
    except Violation as violation:
        violation.evidence.details.append(
            f"With trainer={subject.options.trainer}, {_WHAT_IS_KEPT[keeps]}. Here it was rank "
            f"{kept}'s. Save what is the same on all ranks, such as the number of steps taken"
            + (", or give each rank a key of its own." if keeps == "one-per-key" else ".")
        )
        raise


def _save(run: Run) -> Saved:
    with run.recorder.naming(f"_of_rank_{run.rank}"):
        return save_at_the_cut(run, EXACT)


def _resume(run: Run, saved: Sequence[Saved], kept: int) -> None:
    assert run.rank is not None
    own = saved[run.rank].state
    values = [each.state.value for each in saved]
    if run.options.habits.keeps == "one-per-key":
        value = one_value_per_key(own.value, values[kept:] + values[:kept])
        code = f"one_value_per_key(states[{run.rank}], states[{kept}:] + states[:{kept}])"
    else:
        value, code = values[kept], f"states[{kept}]"
    name = run.recorder.name("kept")
    run.recorder.note(code, "transport", name=name, source=own.name, rank=run.rank)
    state = dataclasses.replace(own, value=value, name=name)
    Interpreter(run, Program([SAVE, RESTART])).resume(saved[run.rank]._replace(state=state))
