"""Steps that laws take, each of which leaves some faults for another law to judge."""

import contextlib
from collections.abc import Iterator, Sequence

from feedcheck.core import SetAside, Violation
from feedcheck.core.calls import may_raise
from feedcheck.suites.resume.cases import Cut
from feedcheck.suites.resume.endings import require_same_rest
from feedcheck.suites.resume.pipeline import Pipeline
from feedcheck.suites.resume.subject import Resumable
from feedcheck.toolkit.elements import Frozen

RUNS_THAT_MUST_AGREE = 8


def require_exact_before_iter(subject: Resumable, case: Cut) -> None:
    """Before `iter()` there is nothing to resume unless the order is already settled."""
    saved = subject.start(case)
    state = None
    with may_raise():  # resume.peek judges that
        state = saved.save()
    if state is None:
        return
    restored = subject.restart(case).load(state).finish()
    try:
        require_same_rest(subject, saved, restored)
    except Violation:
        if subject.is_repeatable(case, lives=range(1, RUNS_THAT_MUST_AGREE)):
            raise


@contextlib.contextmanager
def json_may_be_refused(subject: Resumable) -> Iterator[None]:
    """Unless JSON is required, an exception is an honest answer: it loses nothing silently."""
    try:
        yield
    except Violation as violation:
        if violation.kind != "raised" or subject.options.json == "required":
            raise
        raise SetAside(f"JSON is refused loudly ({violation.evidence.details[0]})") from violation


def two_epochs(subject: Resumable, pipeline: Pipeline, saves: Sequence[int]) -> list[list[Frozen]]:
    epochs = []
    while True:
        for position in saves:
            pipeline.take(position - len(pipeline.seen))
            if pipeline.ended:
                ask_state_if_it_answers(pipeline)
                break
            pipeline.ask_state()
        epochs.append(pipeline.finish().seen)
        if len(epochs) == 2 or not (pipeline.ended and pipeline.driver.has_epochs):
            return epochs
        pipeline.next_epoch()


def ask_state_if_it_answers(pipeline: Pipeline) -> None:
    """Whether a finished pipeline can be saved is for resume.epoch-end to judge."""
    with may_raise():
        pipeline.ask_state()
