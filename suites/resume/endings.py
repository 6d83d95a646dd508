"""Comparing a restored pipeline with the saved one, under each end-of-epoch convention."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Protocol

from feedcheck.core import Violation
from feedcheck.suites.resume.options import Convention
from feedcheck.suites.resume.pipeline import Pipeline
from feedcheck.suites.resume.states import State
from feedcheck.suites.resume.subject import Resumable
from feedcheck.toolkit.elements import Frozen


class Restored(Protocol):
    """A pipeline that has taken a state, here or in another interpreter."""

    seen: list[Frozen]
    loaded: State | None

    def finish(self) -> "Restored": ...


def require_same_rest(
    subject: Resumable, saved: Pipeline, restored: Restored, *, cut: int | None = None
) -> bool:
    """From `cut` on, the restored pipeline must yield what the saved one goes on to yield.

    Returns whether it went straight into the next epoch, as it may after the last element.
    """
    state = restored.loaded
    assert state is not None
    cut = len(state.seen) if cut is None else cut
    expected, got = saved.finish().seen, restored.finish().seen
    at_end = saved.ended and saved.driver.has_epochs and len(state.seen) == len(expected) > 0
    comparison = subject.comparison(saved.case)
    if at_end and comparison.same(expected, got[: len(expected)]):
        beyond = got[len(expected) :]
        return _crosses(subject, saved, state, beyond, "after_last", subject.options.after_last)
    comparison.require_same(
        expected[cut:], got[cut:], before=expected[:cut], unfinished=not saved.ended
    )
    return False


def require_same_epoch(subject: Resumable, saved: Pipeline, restored: Pipeline) -> None:
    """Both go on to their next epoch, which must be the same."""
    at_end = restored.loaded and len(restored.loaded.seen) == len(saved.seen)
    expected, got = saved.next_epoch().finish().seen, restored.next_epoch().finish().seen
    if at_end and got and not expected and saved.next_epoch().finish().seen == got:
        return  # the empty pass that it began with was the next epoch, which is empty
    try:
        subject.comparison(saved.case).require_same(expected, got, unfinished=not saved.ended)
    except Violation as violation:
        violation.evidence.details.append(
            f"This is epoch {saved.epoch}, after the one that was resumed."
        )
        raise


def require_next_epoch(subject: Resumable, saved: Pipeline, restored: Pipeline) -> None:
    """After StopIteration: the next epoch, directly or after one empty pass."""
    state = restored.loaded
    assert state is not None
    first_pass = restored.finish().seen[len(state.seen) :]
    if not saved.driver.has_epochs:
        subject.comparison(saved.case).require_same([], first_pass, before=state.seen)
    elif not _crosses(subject, saved, state, first_pass, "after_end", subject.options.after_end):
        require_same_epoch(subject, saved, restored)


def _crosses(
    subject: Resumable,
    saved: Pipeline,
    state: State,
    first_pass: Sequence[Frozen],
    option: str,
    convention: Convention,
) -> bool:
    """Judge the first pass from a state at the end of an epoch: empty, or the next epoch."""
    if not first_pass and convention != "next-epoch":
        return False
    comparison = subject.comparison(saved.case)
    expected = [] if convention == "empty" else saved.next_epoch().finish().seen
    if comparison.same(expected, first_pass):
        return True
    whole = len(first_pass) == len(state.seen) or (option == "after_end" and not first_pass)
    if convention != "empty" and saved.driver.has_set_epoch and whole:
        # The pipeline leaves the epoch's number to the trainer, who then has to set the next one.
        later = subject.restart(saved.case).load(replace(state.copy(), epoch=state.epoch + 1))
        first_pass = later.finish().seen[len(state.seen) :]
    if convention == "either" and list(state.seen[-len(first_pass) :]) == list(first_pass):
        expected = expected if comparison.same(expected, first_pass) else []  # it is a replay
    try:
        comparison.require_same(expected, first_pass, before=state.seen)
    except Violation as violation:
        wanted = {"either": "nothing, or the next epoch", "empty": "nothing"}
        violation.evidence.details.append(
            f"With {option}={convention}, a state at the end of an epoch resumes to "
            f"{wanted.get(convention, 'the next epoch')}."
        )
        raise
    return True
