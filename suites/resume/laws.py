"""The laws of `resume`: each is a program, and the cases that it runs on.

The oracle is what the saved pipeline itself goes on to yield.
"""

import functools
import importlib
from collections.abc import Callable, Iterator
from typing import Any

from feedcheck.core import Cases, Law, SetAside, Skip, Violation, calling, law
from feedcheck.suites.resume import variants
from feedcheck.suites.resume.cases import Cut, InEpoch, Observation, Restarts, Rewind
from feedcheck.suites.resume.judging import (
    compare_with_an_unsaved_run,
    exact_program,
    execute,
    is_for_another_law,
)
from feedcheck.suites.resume.long_streams import Ladders, Reach
from feedcheck.suites.resume.options import NO_STATE_TO_FILL, Options
from feedcheck.suites.resume.programs import EXACT, LOAD, SAVE, STEP, Move, Program
from feedcheck.suites.resume.required_cases import LONG_RUN
from feedcheck.suites.resume.search import EXACT_CUTS, Search
from feedcheck.suites.resume.subject import Resumable
from feedcheck.toolkit import require_address

NEEDS_EXACT = ["resume.exact"]
_SAVING_TWICE = ["resume.observe"]
_ABOUT_EPOCHS = ["resume.epochs", "resume.epoch-end"]
_MANY_EPOCHS = Reach(epochs=128)

_JSON = Program([SAVE, Move("restart", via="json")])
_PICKLE = Program([Move("save", via="pickle"), LOAD])
_TORCH_SAVE = Program([Move("save", via="torch-save"), LOAD])
_DCP = Program([SAVE, Move("restart", via="dcp")])
_SNAPSHOT = Program([Move("save", via="live"), LOAD])
_RELOAD = Program([SAVE, LOAD, LOAD])
_PEEK = Program([SAVE, Move("peek-and-restart", via="live")])


def _program(
    id: str, cases: Cases[Resumable, Any], **how: Any
) -> Callable[[Callable[[Resumable, Any], Program]], Law]:
    """Make a law of a function that gives the program for a case."""

    def define(program_of: Callable[[Resumable, Any], Program]) -> Law:
        @functools.wraps(program_of)
        def check(subject: Resumable, case: Any) -> None:
            try:
                subject.on_every_rank(case, execute, program_of(subject, case))
            except Violation:
                if is_for_another_law(subject, case):
                    raise SetAside("it is for the laws about epochs to judge") from None
                raise

        return law(id, cases, **how)(check)

    return define


def _scanning(program: Program, cuts: int = LONG_RUN // 4, **search: Any) -> Cases[Resumable, Any]:
    return Search(scanned=program, reach=Reach(every_cut=cuts), **search).cases()


def _stored(program: Program) -> Cases[Resumable, Any]:
    return _scanning(program, LONG_RUN, at_the_end=True)


@_program("resume.exact", EXACT_CUTS, main=True)
def exact(subject: Resumable, case: Cut) -> Program:
    """A state saved at any cut and loaded into a fresh pipeline yields exactly the rest."""
    return exact_program(case)


@_program("resume.json", _stored(_JSON), needs=NEEDS_EXACT)
def json(subject: Resumable, case: Cut) -> Program:
    """A state that has been through JSON must resume the same stream."""
    return _JSON


@_program("resume.pickle", _stored(_PICKLE), needs=NEEDS_EXACT)
def pickle(subject: Resumable, case: Cut) -> Program:
    """A state can be pickled, and then resumes the same stream."""
    return _PICKLE


@_program("resume.snapshot", _scanning(_SNAPSHOT), needs=NEEDS_EXACT, needed_to_restart=False)
def snapshot(subject: Resumable, case: Cut) -> Program:
    """A saved state does not change as the pipeline goes on."""
    return _SNAPSHOT


@_program("resume.reload", _scanning(_RELOAD), needs=NEEDS_EXACT, needed_to_restart=False)
def reload(subject: Resumable, case: Cut) -> Program:
    """One state can be loaded twice."""
    return _RELOAD


def _more_restarts(ladders: Ladders) -> Iterator[Cut]:
    for count in ladders.climb("restarts", 64):
        yield ladders.with_elements(count + 3).to(Restarts, cut=1, hops=[1] * count)
    for count in ladders.climb("steps between restarts", 256):
        yield ladders.with_elements(2 * count + 3).to(Restarts, cut=1, hops=[count])


_CHAINS = _scanning(
    Program([SAVE, LOAD, STEP, SAVE, LOAD]),
    variants=variants.restarts,
    own_dimension=_more_restarts,
)


@_program("resume.chain", _CHAINS, needs=_SAVING_TWICE)
def chain(subject: Resumable, case: Restarts) -> Program:
    """Restore, take one element or more, save and restore again: nothing is lost or repeated."""
    hops = [move for hop in case.hops for move in (Move("take", hop), SAVE, LOAD)]
    return Program([SAVE, LOAD, *hops])


_RECHECKPOINTS = _scanning(
    Program([SAVE, LOAD, SAVE, LOAD]), variants=variants.before_and_after_iter, at_the_end=True
)


@_program("resume.recheckpoint", _RECHECKPOINTS, needs=_SAVING_TWICE)
def recheckpoint(subject: Resumable, case: Cut) -> Program:
    """A state saved straight after a load, before or after iter(), is as good as the one loaded."""
    between = [Move("open"), SAVE] if case.opened else [SAVE]
    return Program([SAVE, LOAD, *between, LOAD])


@law("resume.observe", Search(variants.observations).cases(), needs=NEEDS_EXACT)
def observe(subject: Resumable, case: Observation) -> None:
    """Saving does not change the stream."""
    subject.on_every_rank(case, compare_with_an_unsaved_run, case)


@_program("resume.peek", _scanning(_PEEK), needs=NEEDS_EXACT, needed_to_restart=False)
def peek(subject: Resumable, case: Cut) -> Program:
    """Asking a fresh pipeline for its state does not cancel the load that follows."""
    return _PEEK


def _further_ahead(ladders: Ladders) -> Iterator[Cut]:
    for count in ladders.climb("steps before a rewind", 256):
        yield ladders.with_elements(count + 3).to(Rewind, cut=1, reached=count + 1)


_REWINDS = Search(variants.rewinds, own_dimension=_further_ahead).cases()


@_program("resume.rewind", _REWINDS, needs=NEEDS_EXACT, needed_to_restart=False)
def rewind(subject: Resumable, case: Rewind) -> Program:
    """Loading into a pipeline that has gone on, however far, equals loading into a fresh one."""
    return Program([SAVE, Move("rewind", via="live", detour=(Move("take", case.reached),))])


def _more_epochs_after(ladders: Ladders) -> Iterator[Cut]:
    if ladders.stream.ends and ladders.stream.length > 1:
        for count in ladders.climb("epochs after a restart", _MANY_EPOCHS.epochs):
            yield ladders.case.to(InEpoch, cut=1, epochs_after=count)


_EPOCHS = Search(
    variants.in_every_epoch, to_the_end=True, reach=_MANY_EPOCHS, own_dimension=_more_epochs_after
)


@_program("resume.epochs", _EPOCHS.cases(), needs=NEEDS_EXACT)
def epochs(subject: Resumable, case: InEpoch) -> Program:
    """A cut inside any epoch resumes that epoch, and the next one is whole and in order."""
    return EXACT if case.epochs_after else EXACT._replace(compares="epochs")


_ENDS = Search(variants.epoch_ends, to_the_end=True, reach=_MANY_EPOCHS)


@_program("resume.epoch-end", _ENDS.cases(), needs=NEEDS_EXACT)
def epoch_end(subject: Resumable, case: Cut) -> Program:
    """A state saved after StopIteration goes on with what the saved pipeline would yield next."""
    return EXACT._replace(compares="epochs", starts="at the end")


# A tie that hash() breaks leaves no trace in a state and touches few records, so streams are long.
_ELSEWHERE = Search(reach=Reach(records=4_096)).cases()


@_program("resume.process", _ELSEWHERE, needs=["resume.pickle"], after=["resume.epochs"])
def process(subject: Resumable, case: Cut) -> Program:
    """The state resumes in another interpreter, started afresh with another PYTHONHASHSEED."""
    require_address(subject.trial)
    return Program([SAVE, Move("restart", via="process")])


def _store(name: str, program: Program) -> Callable[[Callable[[Resumable, Any], Program]], Law]:
    def off(options: Options) -> str:
        how = f"opt-in: turn it on with --set stores={name}, or with a trainer that uses it"
        return "" if options.uses(name) else how

    cases = _stored(program)
    return _program(f"resume.{name}", cases, needs=NEEDS_EXACT, after=_ABOUT_EPOCHS, off=off)


@_store("torch-save", _TORCH_SAVE)
def torch_save(subject: Resumable, case: Cut) -> Program:
    """The state resumes after torch.save, and torch.load with its default of weights_only=True."""
    _require("accelerate.utils" if subject.options.trainer == "accelerate" else "torch")
    return _TORCH_SAVE


@_store("dcp", _DCP)
def dcp(subject: Resumable, case: Cut) -> Program:
    """The state resumes after the save and load of torch.distributed.checkpoint."""
    if subject.options.state_field:
        raise Skip(NO_STATE_TO_FILL)
    _require("torch.distributed.checkpoint")
    return _DCP


def _require(module: str) -> None:
    """A store's library is imported first, so that its faults are never the subject's."""
    with calling(f"importing {module}", judged=False):
        importlib.import_module(module)
