"""The laws of `resume`. Each is an id, a statement and a set of features.

A restarted loader is compared with what the saved loader itself goes on to yield.
"""

import dataclasses
import functools
import importlib
from collections.abc import Callable, Iterator
from typing import Any

from msgspec.structs import replace

from feedcheck.core import Law, SetAside, Skip, Violation, calling, law
from feedcheck.suites.programs.ladders import HIGHEST_TOP
from feedcheck.suites.programs.language import LOAD, OPEN, SAVE, STEP, Move, Via
from feedcheck.suites.programs.sizing import LONG_RUN
from feedcheck.suites.resume import variants
from feedcheck.suites.resume.cases import Cut, InEpoch, Observation, Restarts, Rewind
from feedcheck.suites.resume.features import Features, program_of
from feedcheck.suites.resume.judging import (
    is_for_the_epoch_laws,
    judge_cut,
    judge_in_another_process,
)
from feedcheck.suites.resume.long_streams import MANY_STEPS, SOME_REPEATS, CutLadders
from feedcheck.suites.resume.observing import compare_with_an_unsaved_loader
from feedcheck.suites.resume.options import NO_STATE_TO_FILL, Options
from feedcheck.suites.resume.search import cases_of
from feedcheck.suites.resume.short_streams import FIRST_CUTS
from feedcheck.suites.resume.subject import Resumable

_MANY_EPOCHS, _MANY_RECORDS = 128, 4_096


def _check(features: Features, subject: Resumable, case: Cut) -> None:
    features.require(subject)
    try:
        program = program_of(subject, features, case)
        if features.restarts_in_another_process:
            judge_in_another_process(subject, case, program)
        else:
            subject.on_every_rank(case, judge_cut, program, features.is_about_epochs)
    except Violation:
        if not features.is_about_epochs and is_for_the_epoch_laws(subject, case):
            raise SetAside("the fault is one for resume.epochs or resume.epoch-end") from None
        raise


def _law(
    name: str,
    statement: str,
    features: Features,
    check: Callable[[Resumable, Any], None] | None = None,
    **how: Any,
) -> Law:
    def check_features(subject: Resumable, case: Cut) -> None:
        _check(features, subject, case)

    how = {"needs": ["resume.exact"], **how}
    made = law(f"resume.{name}", cases_of(features), **how)(check or check_features)
    return dataclasses.replace(made, statement=statement, case_type=features.case_type)


def _store(save: Via = "", load: Via = "live", **more: Any) -> Features:
    """Return the features of a law whose state goes through a store, at the save or the load."""
    moves = [Move("save", via=save), Move("restart", via=load)]
    return Features(moves, also_saves_after_the_end=True, scanned_cuts=LONG_RUN, **more)


def _opt_in(store: str) -> dict[str, Any]:
    def off(options: Options) -> str:
        how = f"opt-in: turn it on with --set stores={store}, or with a trainer that uses it"
        return "" if options.uses(store) else how

    return {"off": off, "after": ["resume.epochs", "resume.epoch-end"]}


def _require_json(subject: Resumable) -> None:
    if subject.options.json == "off":
        raise Skip("option json is off")


def _require_library(store: str, subject: Resumable) -> None:
    """Import a store's library first, so that a failure of the import is never the loader's."""
    module = "accelerate.utils" if subject.options.trainer == "accelerate" else "torch"
    if store == "dcp":
        module = "torch.distributed.checkpoint"
        if subject.options.state_field:
            raise Skip(NO_STATE_TO_FILL)
    with calling(f"importing {module}", judged=False):
        importlib.import_module(module)


def _chained(case: Restarts) -> list[Move]:
    return [SAVE, LOAD, *(move for hop in case.hops for move in (Move("take", hop), SAVE, LOAD))]


def _more_restarts(ladders: CutLadders) -> Iterator[Cut]:
    for count in ladders.climb("restarts", SOME_REPEATS):
        yield ladders.with_elements(count + 3).to(Restarts, cut=1, hops=[1] * count)
    for count in ladders.climb("steps between restarts", MANY_STEPS):
        yield ladders.with_elements(2 * count + 3).to(Restarts, cut=1, hops=[count])


def _saved_again(case: Cut) -> list[Move]:
    return [SAVE, LOAD, OPEN, SAVE, LOAD] if case.opened else [SAVE, LOAD, SAVE, LOAD]


def _rewound(case: Rewind) -> list[Move]:
    return [SAVE, Move("rewind", via="live", detour=(Move("take", case.reached),))]


def _further_ahead(ladders: CutLadders) -> Iterator[Cut]:
    for count in ladders.climb("steps before a rewind", MANY_STEPS):
        yield ladders.with_elements(count + 3).to(Rewind, cut=1, reached=count + 1)


def _more_epochs_after(ladders: CutLadders) -> Iterator[Cut]:
    if ladders.stream.ends and ladders.stream.length > 1:
        for count in ladders.climb("epochs after a restart", _MANY_EPOCHS):
            yield ladders.case.to(InEpoch, cut=1, epochs_after=count)


def _check_epoch_end(subject: Resumable, case: Cut) -> None:
    _check(_EPOCH_END, subject, replace(case, ended=True))


EXACT = Features(
    [SAVE, LOAD],
    is_main=True,
    scanned_cuts=LONG_RUN,
    tops={"cuts": HIGHEST_TOP, "records": _MANY_RECORDS, "epochs": SOME_REPEATS},
)
_EPOCH_END = Features(
    [SAVE, LOAD], variants=variants.epoch_ends, is_about_epochs=True, tops={"epochs": _MANY_EPOCHS}
)

LAWS = [
    _law(
        "exact",
        "A state saved at any cut and loaded into a fresh pipeline yields exactly the rest.",
        EXACT,
        needs=[],
        main=True,
    ),
    _law(
        "json",
        "A state that has been through JSON must resume the same stream.",
        _store(load="json", require=_require_json),
    ),
    _law("pickle", "A state can be pickled, and then resumes the same stream.", _store("pickle")),
    _law(
        "snapshot",
        "A saved state does not change as the pipeline goes on.",
        Features([Move("save", via="live"), LOAD], scanned_cuts=FIRST_CUTS),
        needed_to_restart=False,
    ),
    _law(
        "reload",
        "One state can be loaded twice.",
        Features([SAVE, LOAD, LOAD], scanned_cuts=FIRST_CUTS),
        needed_to_restart=False,
    ),
    _law(
        "observe",
        "Saving does not change the stream.",
        Features(case_type=Observation, variants=variants.observations),
        compare_with_an_unsaved_loader,
    ),
    _law(
        "chain",
        "Restore, take one element or more, save and restore again: nothing is lost or repeated.",
        Features(
            [SAVE, LOAD, STEP, SAVE, LOAD],
            _chained,
            Restarts,
            variants.restarts,
            scanned_cuts=FIRST_CUTS,
            dimensions=[_more_restarts],
        ),
        needs=["resume.observe"],
    ),
    _law(
        "recheckpoint",
        "A state saved straight after a load, before or after iter(), is as good as the one "
        "loaded.",
        Features(
            [SAVE, LOAD, SAVE, LOAD],
            _saved_again,
            variants=variants.before_and_after_iter,
            also_saves_after_the_end=True,
            scanned_cuts=FIRST_CUTS,
        ),
        needs=["resume.observe"],
    ),
    _law(
        "peek",
        "Asking a fresh pipeline for its state does not cancel the load that follows.",
        Features([SAVE, Move("peek-and-restart", via="live")], scanned_cuts=FIRST_CUTS),
        needed_to_restart=False,
    ),
    _law(
        "rewind",
        "Loading into a pipeline that has gone on, however far, equals loading into a fresh one.",
        Features((), _rewound, Rewind, variants.rewinds, dimensions=[_further_ahead]),
        needed_to_restart=False,
    ),
    _law(
        "epochs",
        "A cut inside any epoch resumes that epoch, and the next one is whole and in order.",
        dataclasses.replace(
            _EPOCH_END,
            case_type=InEpoch,
            variants=variants.in_several_epochs,
            dimensions=[_more_epochs_after],
        ),
    ),
    _law(
        "epoch-end",
        "A state saved after StopIteration goes on with what the saved pipeline would yield next.",
        _EPOCH_END,
        _check_epoch_end,
    ),
    _law(
        "process",
        "The state resumes in another interpreter, started afresh with another PYTHONHASHSEED.",
        # A tie that hash() breaks affects few records, so this law needs long streams.
        Features([SAVE, LOAD], restarts_in_another_process=True, tops={"records": _MANY_RECORDS}),
        needs=["resume.pickle"],
        after=["resume.epochs"],
    ),
]
OPT_IN_LAWS = [
    _law(
        "torch-save",
        "The state resumes after torch.save, and torch.load with its default of weights_only=True.",
        _store("torch-save", require=functools.partial(_require_library, "torch-save")),
        **_opt_in("torch-save"),
    ),
    _law(
        "dcp",
        "The state resumes after the save and load of torch.distributed.checkpoint.",
        _store(load="dcp", require=functools.partial(_require_library, "dcp")),
        **_opt_in("dcp"),
    ),
]
