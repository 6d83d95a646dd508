"""The laws of `resume`. The oracle is what the saved pipeline itself goes on to yield."""

import contextlib
import functools
import importlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from msgspec.structs import replace

from feedcheck.core import SetAside, Skip, Violation, calling, law
from feedcheck.suites.resume import strategies
from feedcheck.suites.resume.cases import Cut, InEpoch, Observation, Restarts, Rewind
from feedcheck.suites.resume.options import NO_STATE_TO_FILL, Options
from feedcheck.suites.resume.strategies import cuts
from feedcheck.suites.resume.subject import Resumable
from feedcheck.suites.resume.training_run import Run
from feedcheck.toolkit import (
    ChildGroup,
    Event,
    Pipeline,
    Refused,
    State,
    dcp_changes,
    elements_of,
    group_for,
    json_changes,
    other_hash_seed,
    require_address,
    run_of,
)

EXACT = ["resume.exact"]
SAVING_TWICE = ["resume.observe"]
_ABOUT_EPOCHS = ["resume.epochs", "resume.epoch-end"]
_STORED = cuts(at_the_end=True)
_RUNS_THAT_MUST_AGREE = 8


def of_a_run(check: Callable[[Run, Any], None]) -> Callable[[Resumable, Any], None]:
    """A law that is given a new `Run` in place of the subject."""

    @functools.wraps(check)
    def on_subject(subject: Resumable, case: Any) -> None:
        try:
            subject.on_every_rank(case, check, case)
        except Violation:
            if _is_for_another_law(subject, case):
                raise SetAside("it is for the laws about epochs to judge") from None
            raise

    return on_subject


def resumes_exactly(run: Run, case: Cut) -> None:
    """A state saved at any cut and loaded into a fresh pipeline yields exactly the rest."""
    if not case.opened:
        _resumes_before_iter(run)
        return
    state = run.state_at_cut()
    run.require_same_rest(run.restart().load(state))


exact = law("resume.exact", strategies.EXACT_CUTS, main=True)(of_a_run(resumes_exactly))


@law("resume.json", cuts(transports=("json",), at_the_end=True), needs=EXACT)
@of_a_run
def json(run: Run, case: Cut) -> None:
    """A state that has been through JSON must resume the same stream."""
    state = run.state_at_cut()
    try:
        with json_may_be_refused(run):
            restored = run.restart().load(state.through(run.recorder, "json"))
            restored.take(1, "first")
        run.require_same_rest(restored)
    except Violation as violation:
        violation.evidence.details += json_changes(state.value)
        raise


@law("resume.pickle", cuts(transports=("dumps", "loads"), at_the_end=True), needs=EXACT)
@of_a_run
def pickle(run: Run, case: Cut) -> None:
    """A state can be pickled, and then resumes the same stream."""
    state = run.state_at_cut(through=("dumps", "loads"))
    run.require_same_rest(run.restart().load(state))


@law("resume.snapshot", cuts(), needs=EXACT, needed_to_restart=False)
@of_a_run
def snapshot(run: Run, case: Cut) -> None:
    """A saved state does not change as the pipeline goes on."""
    state = run.state_at_cut(through=())
    for saved in run.pipelines:
        _ask_state(run, saved)
    run.require_same_rest(run.restart().load(state))


@law("resume.reload", cuts(), needs=EXACT, needed_to_restart=False)
@of_a_run
def reload(run: Run, case: Cut) -> None:
    """One state can be loaded twice."""
    state = run.state_at_cut()
    run.finish(run.restart().load(state))
    run.require_same_rest(run.restart().load(state))


@law("resume.chain", cuts(strategies.restarts), needs=SAVING_TWICE)
@of_a_run
def chain(run: Run, case: Restarts) -> None:
    """Restore, take one element or more, save and restore again: nothing is lost or repeated."""
    state, taken = run.state_at_cut(ahead=sum(case.hops)), list[Event]()
    restored = run.restart().load(state)
    for hop in case.hops:
        # What was lost brings the end nearer.
        loss = run.options.may_lose and run.options.may_lose * (restored.restarts + 1) + 1
        if sum(take.count for take in taken) + hop + loss > run.rest.count:
            break
        if (take := restored.take(hop, "got")).ended:
            break
        taken.append(take)
        state = restored.save()
        restored = run.restart().load(state)
    run.require_same_rest(restored, taken)


@law(
    "resume.recheckpoint",
    cuts(strategies.before_and_after_iter, at_the_end=True),
    needs=SAVING_TWICE,
)
@of_a_run
def recheckpoint(run: Run, case: Cut) -> None:
    """A state saved straight after a load, before or after iter(), is as good as the one loaded."""
    state = run.state_at_cut()
    between = run.restart().load(state)
    again = (between.open() if case.opened else between).save()
    run.require_same_rest(run.restart().load(again))


@law("resume.observe", cuts(strategies.observations), needs=EXACT)
@of_a_run
def observe(run: Run, case: Observation) -> None:
    """Saving does not change the stream."""
    steps = range(case.cut + run.window) if case.at_every_step else [case.cut]

    def never_saved() -> list[list[Event]]:
        return _two_epochs(run, run.start_epoch("never saved"), saves=())

    key = ("never saved", case.cut + run.window)
    plain = run.subject.sweep.once(key, never_saved) if run.may_share else never_saved()
    watched = _two_epochs(run, run.start_epoch("saved"), saves=steps)
    for expected, got in zip(plain, watched, strict=False):
        differ = not run.recorder.equality.holds(elements_of(expected), elements_of(got))
        if differ and not run.sabotaged and not _is_repeatable(run, [0] * _RUNS_THAT_MUST_AGREE):
            raise SetAside("two fresh pipelines differ even when neither is saved", skips_law=True)
        run.recorder.require_same(expected, got)


@law("resume.peek", cuts(), needs=EXACT, needed_to_restart=False)
@of_a_run
def peek(run: Run, case: Cut) -> None:
    """Asking a fresh pipeline for its state does not cancel the load that follows."""
    state = run.state_at_cut()
    fresh = run.restart()
    fresh.save(copied=False)
    run.require_same_rest(fresh.load(state))


@law("resume.rewind", cuts(strategies.rewinds), needs=EXACT, needed_to_restart=False)
@of_a_run
def rewind(run: Run, case: Rewind) -> None:
    """Loading into a pipeline that has gone on, however far, equals loading into a fresh one."""
    state = run.state_at_cut()
    used = run.start("used")
    used.flow(case.reached)
    run.require_same_rest(used.load(state))


@law("resume.epochs", cuts(strategies.in_every_epoch, to_the_end=True), needs=EXACT)
@of_a_run
def epochs(run: Run, case: InEpoch) -> None:
    """A cut inside any epoch resumes that epoch, and the next one is whole and in order."""
    if case.epochs_after:
        resumes_exactly(run, case)
        return
    with run.recorder.may_raise(case.left_after is not None) as errors:
        saved = run.go_to_cut(judged=True)
    if errors:
        raise SetAside(f"an epoch cannot be left unfinished, and the loader says so ({errors[0]})")
    if not saved.has_epochs:
        raise run.subject.does_not_apply("this loader has no epochs: its state is on its iterator")
    state = saved.save()
    run.read_on(saved, next_epoch=True)
    run.require_end(run.rest)
    restored = run.restart().load(state)
    if case.epoch and not case.cut:
        _require_a_started_pass(run, restored)
    if not run.require_same_rest(restored):
        run.require_same_next_epoch(restored)
    if not (case.epoch or any(take.count for take in run.later)):
        raise SetAside("the pipeline yields nothing after its first pass")


@law("resume.epoch-end", cuts(strategies.epoch_ends, to_the_end=True), needs=EXACT)
@of_a_run
def epoch_end(run: Run, case: Cut) -> None:
    """A state saved after StopIteration goes on with what the saved pipeline would yield next."""
    saved = run.go_to_end(judged=True)
    state = saved.save()
    run.read_on(saved, next_epoch=True)
    restored = run.restart().load(state)
    restored.drops_one = run.sabotaged
    if not run.require_same_rest(restored):
        run.require_same_next_epoch(restored)


@law(
    "resume.process", cuts(reads_a_long_rest=True), needs=["resume.pickle"], after=["resume.epochs"]
)
@of_a_run
def process(run: Run, case: Cut) -> None:
    """The state resumes in another interpreter, started afresh with another PYTHONHASHSEED."""
    require_address(run.subject.trial)
    state = run.state_at_cut()
    sent = state.through(run.recorder, "dumps")
    # That interpreter never runs a saved pipeline, so it has only the state to go by.
    environments = [other_hash_seed(0)]
    group = group_for("resume.process", lambda: ChildGroup(environments))
    known = (run.before, run.rest, run.keeps_digests, run.drops_all, len(run.epochs_after))
    call = (case, None, _restore, sent, *known)
    ((got, later),) = run.subject.in_processes(group, environments, Resumable.on_rank, [call])
    run.require_rest(got, state)
    run.require_epochs(later)


def _unless_asked(store: str) -> Callable[[Options], str]:
    how = f"opt-in: turn it on with --set stores={store}, or with a trainer that uses it"
    return lambda options: "" if options.uses(store) else how


@law(
    "resume.torch-save", _STORED, needs=EXACT, after=_ABOUT_EPOCHS, off=_unless_asked("torch-save")
)
@of_a_run
def torch_save(run: Run, case: Cut) -> None:
    """The state resumes after torch.save, and torch.load with its default of weights_only=True."""
    _require("accelerate.utils" if run.options.trainer == "accelerate" else "torch")
    state = run.state_at_cut(through=("torch-save",))
    run.require_same_rest(run.restart().load(state))


@law("resume.dcp", _STORED, needs=EXACT, after=_ABOUT_EPOCHS, off=_unless_asked("dcp"))
@of_a_run
def dcp(run: Run, case: Cut) -> None:
    """The state resumes after the save and load of torch.distributed.checkpoint."""
    if run.options.state_field:
        raise Skip(NO_STATE_TO_FILL)
    _require("torch.distributed.checkpoint")
    state = run.state_at_cut()
    fresh = run.restart()
    own = fresh.save(copied=False)
    changes = dcp_changes(state.value, own.value)
    try:
        run.require_same_rest(fresh.load(state.through_dcp(run.recorder, own)))
    except Violation as violation:
        violation.evidence.details += changes
        raise


def _require(module: str) -> None:
    """A store's library is imported first, so that its faults are never the subject's."""
    with calling(f"importing {module}", judged=False):
        importlib.import_module(module)


def _restore(
    run: Run,
    sent: State,
    before: Event,
    rest: Event,
    keeps_digests: bool | None,
    drops_all: bool,
    epochs: int,
) -> tuple[list[Event], list[Event]]:
    run.before, run.rest, run.keeps_digests, run.drops_all = before, rest, keeps_digests, drops_all
    restored = run.restart().load(sent.through(run.recorder, "loads"))
    return run.finish(restored), run.read_epochs(restored, epochs, "got")


@contextlib.contextmanager
def json_may_be_refused(run: Run) -> Iterator[None]:
    """Unless JSON is required, an exception is an honest answer: it loses nothing silently."""
    with run.recorder.may_raise(not run.options.uses("json")) as errors:
        yield
    if errors:
        raise SetAside(f"the state cannot go through JSON, and says so ({errors[0]})")


def _resumes_before_iter(run: Run) -> None:
    """Before `iter()` there is nothing to resume unless the order is already settled."""
    saved = run.start()
    with run.recorder.may_raise() as errors:  # resume.peek judges that
        state = saved.save()
    if errors:
        raise Refused("there is no state before iter()")
    run.read_on(saved)
    got = run.finish(run.restart().load(state))
    same = run.recorder.equality.holds(run.rest.elements, elements_of(got))
    if same or _is_repeatable(run, range(1, _RUNS_THAT_MUST_AGREE)):
        run.require_rest(got, state)


def _is_for_another_law(subject: Resumable, case: Cut) -> bool:
    """Whether a case that goes past the end of an epoch fails with a plain restart too.

    So it does if the restart works only once the trainer sets the next epoch: it takes a third
    pipeline to tell that, and it is then unclear what a state that is passed on should do.
    """

    def pipelines_needed(run: Run) -> int:
        resumes_exactly(run, run.case)
        return len(run.pipelines)

    is_past_the_end = case.ended or (case.epochs_after and not isinstance(case, InEpoch))
    if subject.sabotaged or not is_past_the_end:
        return False
    try:
        return subject.aside(replace(case, opened=True), pipelines_needed) != [2]
    except Violation:
        return True


def _require_a_started_pass(run: Run, restored: Pipeline) -> None:
    """A generator begins only at its first `next()`: till then its state is the last epoch's."""
    got = restored.take(run.rest.count, "got")
    if not got.count or (run.has_set_epoch and got.count < run.rest.count):
        raise SetAside("until the first element, the state is that of the last epoch's end")


def _ask_state(run: Run, pipeline: Pipeline) -> None:
    """Whether a finished pipeline can be saved is for resume.epoch-end to judge."""
    with run.recorder.may_raise():
        pipeline.save(copied=False)


def _two_epochs(run: Run, pipeline: Pipeline, saves: Sequence[int]) -> list[list[Event]]:
    passes: list[list[Event]] = []
    while True:
        position = 0
        for step in saves:
            position += pipeline.take(step - position, "got").count if step else 0
            if pipeline.ended or run.recorder.raised:
                for _ in range(2):  # as for a last and a best checkpoint
                    _ask_state(run, pipeline)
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
