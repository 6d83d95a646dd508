"""Resuming all ranks from one checkpoint, for trainers that do not keep every rank's state."""

import dataclasses
from collections.abc import Sequence

from feedcheck.core import Violation
from feedcheck.suites.partition.cases import Split
from feedcheck.suites.partition.subject import Partitioned
from feedcheck.suites.programs.interpreter import Interpreter
from feedcheck.suites.programs.language import RESTART, Program
from feedcheck.suites.programs.loaders import Loaders
from feedcheck.suites.programs.transcript import Transcript
from feedcheck.suites.resume.judging import judge
from feedcheck.toolkit import NothingCompared
from feedcheck.toolkit.checkpoint_stores import one_value_per_key

_WHAT_IS_KEPT = {
    "rank0": "only rank 0's state is saved, and every rank loads it",
    "last-writer": "all ranks write their state to one file, and every rank loads the last",
    "one-per-key": "a key that several ranks save is kept once, and each of them loads that value",
}


def resume_from_one_checkpoint(subject: Partitioned, case: Split, program: Program) -> None:
    saved: list[Transcript] = subject.on_every_rank(case, _save, program)
    has_ended = {each.reference.is_saved_after_the_end for each in saved if each.reference}
    if len(has_ended) > 1 and not subject.recorder.raised:
        raise NothingCompared("a rank has ended before the step at which all ranks save")
    states = [each.checkpoint for each in saved if each.checkpoint]
    subject.recorder.note(f"[{', '.join(state.name for state in states)}]", name="states")
    keeps = subject.options.habits.keeps
    # If the trainer may keep any rank's state, each cut keeps that of another rank.
    kept = 0 if keeps == "rank0" else case.cut % case.world_size
    try:
        subject.on_every_rank(case, _resume, program, saved, kept)
    except Violation as violation:
        violation.evidence.cause = "one-checkpoint"
        violation.evidence.details.append(
            f"With trainer={subject.options.trainer}, {_WHAT_IS_KEPT[keeps]}. Here it was rank "
            f"{kept}'s. Save what is the same on all ranks, such as the number of steps taken"
            + (", or give each rank a key of its own." if keeps == "one-per-key" else ".")
        )
        raise


def _save(loaders: Loaders, program: Program) -> Transcript:
    with loaders.recorder.naming(f"_of_rank_{loaders.rank}"):
        return Interpreter(loaders, program).run_first_loader()


def _resume(loaders: Loaders, program: Program, saved: Sequence[Transcript], kept: int) -> None:
    recorder, rank = loaders.recorder, loaders.rank or 0
    states = [each.checkpoint for each in saved if each.checkpoint]
    values = [state.value for state in states]
    value, code = values[kept], f"states[{kept}]"
    if loaders.options.habits.keeps == "one-per-key":
        value = one_value_per_key(values[rank], values[kept:] + values[:kept])
        code = f"one_value_per_key(states[{rank}], states[{kept}:] + states[:{kept}])"
    name = recorder.name("kept")
    recorder.note(code, "transport", name=name, source=states[rank].name, rank=rank)
    state = dataclasses.replace(states[rank], value=value, name=name)
    # Each rank loads its own copy of the state.
    judge(loaders, program._replace(moves=[RESTART]), saved[rank].with_checkpoint(state))
