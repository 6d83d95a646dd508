"""Judging one program, and the failures that are not held against the loader."""

import contextlib
from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from feedcheck.core import SetAside, Violation
from feedcheck.suites.resume.cases import Cut, InEpoch, Observation
from feedcheck.suites.resume.interpreter import Interpreter
from feedcheck.suites.resume.programs import EXACT, Program
from feedcheck.suites.resume.subject import Resumable
from feedcheck.suites.resume.training_run import Run
from feedcheck.suites.resume.uninterrupted import save_at_the_cut
from feedcheck.toolkit import Event, Pipeline, Refused, elements_of, run_of

_RUNS_THAT_MUST_AGREE = 8


def exact_program(case: Cut) -> Program:
    return EXACT if case.opened else EXACT._replace(starts="before iter()")


def execute(run: Run, program: Program) -> None:
    """Run a program that compares passes, on one rank."""
    saved = save_at_the_cut(run, program)
    try:
        Interpreter(run, program).resume(saved)
    except Violation as violation:
        # Before iter() there is nothing to resume unless the order is already settled.
        may_differ = program.starts == "before iter()" and violation.kind != "raised"
        if not may_differ or _is_repeatable(run, range(1, _RUNS_THAT_MUST_AGREE)):
            raise
    is_in_first_epoch = program[1:] == ("epochs", "at the cut") and not run.case.epoch
    if is_in_first_epoch and not any(take.count for take in saved.reference.following):
        raise SetAside("the pipeline yields nothing after its first pass")


def is_for_another_law(subject: Resumable, case: Cut) -> bool:
    """Whether a case that goes past the end of an epoch fails with a plain restart too.

    So it does if the restart works only once the trainer sets the next epoch: it takes a third
    pipeline to tell that, and it is then unclear what a state that is passed on should do.
    """

    def pipelines_needed(run: Run) -> int:
        execute(run, EXACT)
        return len(run.pipelines)

    is_past_the_end = case.ended or (case.epochs_after and not isinstance(case, InEpoch))
    if subject.sabotaged or not is_past_the_end:
        return False
    try:
        return subject.aside(replace(case, opened=True), pipelines_needed) != [2]
    except Violation:
        return True


def compare_with_an_unsaved_run(run: Run, case: Observation) -> None:
    """No program does this: the loader that saves is otherwise the reference, and none loads."""
    steps = range(case.cut + run.window) if case.at_every_step else [case.cut]
    with run.reading_epochs():
        plain = _two_epochs(run, run.start_epoch("never saved"), saves=())
    watched = _two_epochs(run, run.start_epoch("saved"), saves=steps)
    for expected, got in zip(plain, watched, strict=False):
        differ = not run.recorder.equality.holds(elements_of(expected), elements_of(got))
        if differ and not run.sabotaged and not _is_repeatable(run, [0] * _RUNS_THAT_MUST_AGREE):
            raise SetAside("two fresh pipelines differ even when neither is saved", skips_law=True)
        run.recorder.require_same(expected, got)


def _two_epochs(run: Run, pipeline: Pipeline, saves: Sequence[int]) -> list[list[Event]]:
    passes: list[list[Event]] = []
    while True:
        position = 0
        for step in saves:
            position += pipeline.take(step - position, "got").count if step else 0
            if pipeline.ended or run.recorder.raised:
                for _ in range(2):  # as for a last and a best checkpoint
                    run.ask_state(pipeline)
                break
            pipeline.open().save(copied=False)
            pipeline.drops_one = run.sabotaged
        pipeline.take(run.case.cut + run.window - position, "got" if saves else "expected")
        passes.append(pipeline.takes)
        if len(passes) == 2 or not (pipeline.ended and pipeline.has_epochs):
            return passes
        pipeline.next_epoch()


def _is_repeatable(run: Run, lives: Sequence[int]) -> bool:
    """Whether fresh pipelines agree. Few records may do so by luck, so more are tried too."""

    def first_epochs(case: Cut, life: int) -> list[Any]:
        with run.aside(case) as other:
            pipeline = other.start(life=life)
            takes = [pipeline.take(case.cut + other.window, "got")]
            while pipeline.ended and pipeline.has_epochs and pipeline.epoch <= case.epoch:
                takes.append(pipeline.next_epoch().take(case.cut + other.window, "got"))
            return elements_of(takes)

    case, same = run.case, run.recorder.equality.holds
    is_small = case.records is not None and len(case.records) < 30
    larger = [replace(case, records=run_of(30), window=100)] if is_small else []
    for each in [*larger, case]:
        with contextlib.suppress(Refused):
            first = first_epochs(each, 0)
            if not all(same(first, first_epochs(each, life)) for life in lives):
                return False
    return True
