"""Resuming all ranks from one checkpoint, for trainers that do not keep every rank's state."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

from feedcheck.core import Violation
from feedcheck.suites.partition.cases import Split
from feedcheck.suites.partition.subject import Partitioned
from feedcheck.suites.resume.training_run import Run
from feedcheck.toolkit import Event, NothingCompared, State, one_value_per_key

_WHAT_IS_KEPT = {
    "rank0": "only rank 0's state is saved, and every rank loads it",
    "last-writer": "all ranks write their state to one file, and every rank loads the last",
    "one-per-key": "a key that several ranks save is kept once, and each of them loads that value",
}


class _Saved(NamedTuple):
    """One rank's state, and what its uninterrupted run yielded."""

    state: State
    before: Event
    rest: Event
    later: list[Event]
    epochs_after: list[Event]
    keeps_digests: bool | None


def resume_from_one_checkpoint(subject: Partitioned, case: Split) -> None:
    saved: list[_Saved] = subject.on_every_rank(case, _save)
    if len({each.before.ended for each in saved}) > 1 and not subject.recorder.raised:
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


def _save(run: Run) -> _Saved:
    with run.recorder.naming(f"_of_rank_{run.rank}"):
        state = run.state_at_cut()
    return _Saved(state, run.before, run.rest, run.later, run.epochs_after, run.keeps_digests)


def _resume(run: Run, saved: Sequence[_Saved], kept: int) -> None:
    assert run.rank is not None
    own, run.before, run.rest, run.later, run.epochs_after, run.keeps_digests = saved[run.rank]
    values = [each.state.value for each in saved]
    if run.options.habits.keeps == "one-per-key":
        value = one_value_per_key(own.value, values[kept:] + values[:kept])
        code = f"one_value_per_key(states[{run.rank}], states[{kept}:] + states[:{kept}])"
    else:
        value, code = values[kept], f"states[{kept}]"
    name = run.recorder.name("kept")
    run.recorder.note(code, "transport", name=name, source=own.name, rank=run.rank)
    state = dataclasses.replace(own, value=value, name=name)
    run.require_same_rest(run.restart().load(state.through(run.recorder, "copy", rank=run.rank)))
