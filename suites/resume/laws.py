"""The laws of `resume`. The oracle is what the saved pipeline itself goes on to yield."""

from feedcheck.core import SetAside, Skip, Violation, law
from feedcheck.suites.resume import strategies
from feedcheck.suites.resume.cases import Chain, Cut, EpochCut, Observation, Rewind
from feedcheck.suites.resume.elsewhere import restore_elsewhere
from feedcheck.suites.resume.endings import (
    require_next_epoch,
    require_same_epoch,
    require_same_rest,
)
from feedcheck.suites.resume.states import json_changes
from feedcheck.suites.resume.steps import (
    RUNS_THAT_MUST_AGREE,
    ask_state_if_it_answers,
    json_may_be_refused,
    require_exact_before_iter,
    two_epochs,
)
from feedcheck.suites.resume.strategies import swept_by
from feedcheck.suites.resume.subject import Resumable

EXACT = ["resume.exact"]
SAVING_TWICE = ["resume.observe"]
CUTS = swept_by(strategies.each_cut)


@law("resume.exact", swept_by(strategies.every_cut))
def exact(subject: Resumable, case: Cut) -> None:
    """A state saved at any cut and loaded into a fresh pipeline yields exactly the rest."""
    if not case.opened:
        require_exact_before_iter(subject, case)
        return
    saved = subject.run_to_cut(case)
    state = saved.save()
    require_same_rest(subject, saved, subject.restart(case).load(state))


@law("resume.json", CUTS, needs=EXACT)
def json(subject: Resumable, case: Cut) -> None:
    """A state that has been through JSON must resume the same stream."""
    if subject.options.json == "off":
        raise Skip("option json is off")
    saved = subject.run_to_cut(case)
    state = saved.save()
    try:
        with json_may_be_refused(subject):
            restored = subject.restart(case).load(state.through_json())
            restored.take(1)
        require_same_rest(subject, saved, restored)
    except Violation as violation:
        violation.evidence.details += json_changes(state)
        raise


@law("resume.pickle", CUTS, needs=EXACT)
def pickle(subject: Resumable, case: Cut) -> None:
    """A state can be pickled, and then resumes the same stream."""
    saved = subject.run_to_cut(case)
    state = saved.save(copy=False).pickled().unpickled()
    require_same_rest(subject, saved, subject.restart(case).load(state))


@law("resume.snapshot", CUTS, needs=EXACT)
def snapshot(subject: Resumable, case: Cut) -> None:
    """A saved state does not change as the pipeline goes on."""
    saved = subject.run_to_cut(case)
    state = saved.save(copy=False)
    ask_state_if_it_answers(saved.finish())
    require_same_rest(subject, saved, subject.restart(case).load(state))


@law("resume.reload", CUTS, needs=EXACT)
def reload(subject: Resumable, case: Cut) -> None:
    """One state can be loaded twice."""
    saved = subject.run_to_cut(case)
    state = saved.save()
    subject.restart(case).load(state).finish()
    require_same_rest(subject, saved, subject.restart(case).load(state))


@law("resume.chain", swept_by(strategies.chains), needs=SAVING_TWICE)
def chain(subject: Resumable, case: Chain) -> None:
    """Restore, take one element or more, save and restore again: nothing is lost or repeated."""
    saved = subject.run_to_cut(case)
    state = saved.save()
    restored = subject.restart(case).load(state)
    length = len(saved.finish().seen)
    for hop in case.hops:
        if len(restored.seen) + hop > length or len(restored.take(hop)) < hop:
            break
        state = restored.save()
        restored = subject.restart(case).load(state)
    require_same_rest(subject, saved, restored, cut=case.cut)


@law("resume.recheckpoint", swept_by(strategies.before_and_after_iter), needs=SAVING_TWICE)
def recheckpoint(subject: Resumable, case: Cut) -> None:
    """A state saved straight after a load, before or after iter(), is as good as the one loaded."""
    saved = subject.run_to_cut(case)
    state = saved.save()
    between = subject.restart(case).load(state)
    again = (between.open() if case.opened else between).save()
    require_same_rest(subject, saved, subject.restart(case).load(again))


@law("resume.observe", swept_by(strategies.observations), needs=EXACT)
def observe(subject: Resumable, case: Observation) -> None:
    """Saving does not change the stream."""
    plain = two_epochs(subject, subject.start(case), saves=())
    steps = range(subject.shape(case).limit) if case.at_every_step else [case.cut]
    watched = two_epochs(subject, subject.start(case), saves=steps)
    comparison = subject.comparison(case)
    for expected, got in zip(plain, watched, strict=False):
        if comparison.same(expected, got):
            continue
        if not subject.is_repeatable(case, lives=[0] * RUNS_THAT_MUST_AGREE):
            raise SetAside("two fresh pipelines differ even when neither is saved", skips_law=True)
        comparison.require_same(expected, got, unfinished=not subject.shape(case).ends)


@law("resume.peek", CUTS, needs=EXACT)
def peek(subject: Resumable, case: Cut) -> None:
    """Asking a fresh pipeline for its state does not cancel the load that follows."""
    saved = subject.run_to_cut(case)
    state = saved.save()
    fresh = subject.restart(case)
    fresh.ask_state()
    require_same_rest(subject, saved, fresh.load(state))


@law("resume.rewind", swept_by(strategies.rewinds), needs=EXACT)
def rewind(subject: Resumable, case: Rewind) -> None:
    """Loading into a pipeline that has gone on, however far, equals loading into a fresh one."""
    saved = subject.run_to_cut(case)
    state = saved.save()
    used = subject.start(case)
    used.flow(case.reached)
    require_same_rest(subject, saved, used.load(state))


@law("resume.epochs", swept_by(strategies.epoch_cuts), needs=EXACT)
def epochs(subject: Resumable, case: EpochCut) -> None:
    """A cut inside any epoch resumes that epoch, and the next one is whole and in order."""
    saved = subject.start(case)
    if not saved.driver.has_epochs:
        raise SetAside("the state is on the iterator, which has one pass")
    state = saved.skip_epochs(case.epoch).advance(case.cut).save()
    restored = subject.restart(case).load(state)
    if not require_same_rest(subject, saved, restored):
        require_same_epoch(subject, saved, restored)
        if subject.shape(case).last_cut and not saved.seen:
            raise SetAside("the pipeline yields nothing after its first pass")


@law("resume.epoch-end", swept_by(strategies.epoch_ends), needs=EXACT)
def epoch_end(subject: Resumable, case: EpochCut) -> None:
    """A state saved after StopIteration goes on with what the saved pipeline would yield next."""
    saved = subject.start(case)
    if not saved.skip_epochs(case.epoch if saved.driver.has_epochs else 0).finish().ended:
        raise SetAside("the stream does not end, so it has no epochs")
    state = saved.save()
    require_next_epoch(subject, saved, subject.restart(case).load(state))


@law("resume.process", CUTS, needs=["resume.pickle"])
def process(subject: Resumable, case: Cut) -> None:
    """The state resumes in another interpreter, started afresh with another PYTHONHASHSEED."""
    saved = subject.run_to_cut(case)
    require_same_rest(subject, saved, restore_elsewhere(subject, case, saved.save()))
