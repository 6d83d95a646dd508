"""The check of resume.observe, which compares a loader that is saved with one that never is."""

import itertools

from feedcheck.core import SetAside
from feedcheck.suites.programs.interpreter import execute
from feedcheck.suites.programs.language import NEXT_EPOCH, PEEK, Move, Program, Setup
from feedcheck.suites.programs.loaders import Loaders
from feedcheck.suites.resume.cases import Observation
from feedcheck.suites.resume.features import to_the_epoch
from feedcheck.suites.resume.judging import RUNS_THAT_MUST_AGREE, new_loaders_agree
from feedcheck.suites.resume.subject import Resumable
from feedcheck.toolkit import Event, elements_of


def compare_with_an_unsaved_loader(subject: Resumable, case: Observation) -> None:
    limit = case.cut + (case.window or 1)
    steps = [case.cut]
    if case.at_every_step:
        stream = subject.stream(case)
        # The last step meets StopIteration. A job saves twice there: the last and the best model.
        steps = [0, *[1] * min(stream.length + 1, limit - 1), 0]
    saves = [move for count in steps for move in (Move("take", count, name="got"), PEEK)]
    saved = [*saves, Move("take", limit - sum(steps), name="got")]
    unsaved = [Move("take", limit, name="expected")]
    setups = Setup("never saved"), Setup("saved", sabotage=subject.current_sabotage)
    programs = [
        Program([*to_the_epoch(case), *one_epoch, NEXT_EPOCH, *one_epoch], setup)
        for one_epoch, setup in zip((unsaved, saved), setups, strict=True)
    ]
    subject.on_every_rank(case, _compare, programs)


def _compare(loaders: Loaders, programs: list[Program]) -> None:
    recorder = loaders.recorder
    unsaved, saved = (_by_epoch(execute(loaders, program).takes) for program in programs)
    for expected, got in zip(unsaved, saved, strict=False):
        is_same = recorder.equality.holds(elements_of(expected), elements_of(got))
        is_expected = is_same or loaders.subject.sabotaged
        if not (is_expected or new_loaders_agree(loaders, [0] * RUNS_THAT_MUST_AGREE)):
            raise SetAside("two new loaders differ even when neither is saved", skips_law=True)
        recorder.require_same(expected, got)


def _by_epoch(takes: list[Event]) -> list[list[Event]]:
    return [list(own) for _, own in itertools.groupby(takes, lambda take: take.epoch)]
