"""The first loader of a program: it reads to the cut, saves, and goes on as the reference."""

from typing import NamedTuple

from feedcheck.core import SetAside
from feedcheck.suites.resume.checker import Reference
from feedcheck.suites.resume.programs import Move, Program
from feedcheck.suites.resume.training_run import Run
from feedcheck.toolkit import Event, Pipeline, Refused, State

_SHARED_SOURCE = "Do fresh pipelines share a source that is used up?"
TRANSPORTS = {
    "": ["copy"],
    "live": [],
    "json": ["json"],
    "pickle": ["dumps", "loads"],
    "torch-save": ["torch-save"],
}


class Saved(NamedTuple):
    """All that the restarts need of the first loader, so they can run in another process."""

    state: State
    reference: Reference
    keeps_digests: bool | None


def save(run: Run, pipeline: Pipeline, move: Move) -> State:
    return pipeline.save(copied=False).through(run.recorder, *TRANSPORTS[move.via], rank=run.rank)


def save_at_the_cut(run: Run, program: Program) -> Saved:
    """Make the first move of a program that compares passes, which is a save."""
    with run.reading_epochs():
        pipeline, before = _go_to_the_cut(run, program)
    # Whether a loader can be saved before iter() is for resume.peek to judge.
    with run.recorder.may_raise(program.starts == "before iter()") as errors:
        state = save(run, pipeline, program.moves[0])
    if errors:
        raise Refused("there is no state before iter()")
    with run.reading_epochs():
        reference = _read_on(run, program, pipeline, before)
    if program.moves[0].via == "live":
        run.ask_state(pipeline)  # a later save may write into the same object
    return Saved(state, reference, run.keeps_digests)


def _go_to_the_cut(run: Run, program: Program) -> tuple[Pipeline, Event]:
    case, is_judged = run.case, program.compares == "epochs"
    if program.starts == "before iter()":
        return run.start(), Event("take")
    if program.starts == "at the end" or case.ended:
        pipeline = run.start_epoch(judged=is_judged)
        return pipeline, _ended(run, pipeline.take(case.cut + run.window, "before"))
    with run.recorder.may_raise(getattr(case, "left_after", None) is not None) as errors:
        pipeline = run.start_epoch(judged=is_judged)
        before = pipeline.take(case.cut, "before")
    if errors:
        raise SetAside(f"an epoch cannot be left unfinished, and the loader says so ({errors[0]})")
    if before.ended and run.rank is None:  # another rank's stream may be longer
        raise Refused(f"the stream ended before the cut: {_SHARED_SOURCE}")
    if is_judged and not pipeline.has_epochs:
        raise run.subject.does_not_apply("this loader has no epochs: its state is on its iterator")
    return pipeline, before


def _read_on(run: Run, program: Program, pipeline: Pipeline, before: Event) -> Reference:
    """Read what a restart must yield, and the next epoch if a restart may get that far."""
    rest = pipeline.take(program.length + run.window, "expected")
    at_end = rest.count <= program.length + 2 * run.options.may_lose
    is_wanted = program.compares == "epochs" or run.case.ended
    following: list[Event] = []
    if pipeline.ended and pipeline.has_epochs and (at_end or is_wanted):
        # Whether there can be a next epoch at all is for the laws about epochs to judge.
        with run.recorder.may_raise(not is_wanted):
            following = run.read_epochs(pipeline, 1, "next_epoch")
            if is_wanted and at_end and not following[0].count:
                following += run.read_epochs(pipeline, 1, "next_epoch")
    if program.compares == "epochs":
        _ended(run, rest)
    # At the end of an epoch, the loader's convention says which epoch comes next.
    after = [] if following else run.read_epochs(pipeline, run.case.epochs_after, "expected")
    return Reference(before, [rest], following, after, pipeline.has_epochs, pipeline.has_set_epoch)


def _ended(run: Run, take: Event) -> Event:
    if not (take.ended or run.recorder.raised):
        raise SetAside("the stream does not end within the limit", unavailable=True)
    return take
