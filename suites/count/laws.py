"""The laws of `count`. A pipe may filter or batch, so the truth is what the consumer received."""

from msgspec.structs import replace

from feedcheck.core import SetAside, Violation, law
from feedcheck.suites.count.cases import Pass
from feedcheck.suites.count.pipe import LIMIT
from feedcheck.suites.count.strategies import passes
from feedcheck.suites.count.subject import Counted

YIELDS = ["count.yields"]


@law("count.yields", passes())
def yields(subject: Counted, case: Pass) -> None:
    """After each element the count equals the elements received."""
    pipe = subject.pipe(case).new_pass()
    while pipe.received < LIMIT and pipe.take(1):
        pipe.require_count()


@law("count.errors", passes(raising=True), needs=YIELDS)
def errors(subject: Counted, case: Pass) -> None:
    """An exception adds nothing."""
    try:
        pipe = subject.pipe(case).new_pass()
    except Violation as violation:
        if violation.kind == "raised":
            raise SetAside("the pipe reads its items before its first element") from violation
        raise
    raised = False
    while pipe.received < LIMIT and not isinstance(error := pipe.attempt(), StopIteration):
        pipe.require_count()
        if error and raised:
            return
        raised = raised or error is not None
    if not raised:  # the pipe swallowed it, and ended or went on
        pipe.require_count()


@law("count.end", passes(), needs=YIELDS)
def end(subject: Counted, case: Pass) -> None:
    """StopIteration adds nothing, however often."""
    pipe = subject.pipe(case).new_pass()
    pipe.take()
    if not pipe.ended:
        raise SetAside("the pipe does not end")
    pipe.require_count()
    for _ in range(case.then + 2):
        if pipe.attempt() is None:  # it has started over by itself
            return
        pipe.require_count()


@law("count.reset", passes(), needs=YIELDS)
def reset(subject: Counted, case: Pass) -> None:
    """A new pass counts from zero."""
    pipe = subject.pipe(case)
    for steps in (case.take, LIMIT, case.then):
        # With a generator as `__iter__`, the reset comes only at the first `next()`.
        if pipe.new_pass().take(1):
            pipe.require_count()
        pipe.take(max(steps - 1, 0))
    if pipe.new_pass().take(1):
        pipe.require_count()


@law("count.independent", passes(), needs=YIELDS)
def independent(subject: Counted, case: Pass) -> None:
    """Two pipes share no count."""
    first = subject.pipe(case).new_pass()
    started = first.take(max(case.take, 1)) and not first.ended
    second = subject.pipe(case).new_pass()
    if started and second.take(case.then + 1) and not second.ended:
        first.require_count()
        first.take(1)
        second.require_count()


@law("count.stale", passes(), needs=["count.reset"])
def stale(subject: Counted, case: Pass) -> None:
    """An iterator that was invalidated and refuses to go on adds nothing."""
    pipe = subject.pipe(case).new_pass()
    pipe.take(max(case.take, 1))
    refusal = pipe.ask_replaced_iterator(after=case.then + 1)
    if refusal is None or isinstance(refusal, StopIteration):
        raise SetAside("an old iterator does not raise once there is a new one")
    pipe.require_count()


@law("count.pickle", passes(), needs=YIELDS)
def pickle(subject: Counted, case: Pass) -> None:
    """Pickling keeps the count."""
    pipe = subject.pipe(case).new_pass()
    pipe.take(max(case.take, 1))
    count = pipe.count
    pipe.pickled().require_count(count)
    pipe.require_count(count)


@law("count.fast-forward", passes(), needs=YIELDS)
def fast_forward(subject: Counted, case: Pass) -> None:
    """Fast-forwarding a fresh pipe by the count yields exactly the rest; past the end it raises."""
    pipe = subject.pipe(case).seed().new_pass()
    whole = pipe.take(keep=True)
    cut = min(case.take, len(whole))
    fresh = subject.pipe(case).fast_forward(cut)
    if fresh.take(min(case.then, len(whole) - cut), keep=True):
        fresh.require_count()  # the next restart will go by it
    fresh.require_rest_of(pipe, cut)
    if pipe.ended:
        subject.pipe(case).require_refusal_to_skip(len(whole) + 1)
        fresh.require_next_pass_as_long_as(pipe)


@law("count.items", passes(raising=True), needs=["count.errors"])
def items(subject: Counted, case: Pass) -> None:
    """A pipe that hands its items on does not end before they do, unless by raising."""
    if not subject.hands_items_on(case):
        raise SetAside("the pipe transforms its items")
    # The item that raises is the only one that a pipe may skip.
    for each, may_go in ((replace(case, error=None), 0), (case, case.take < len(case.items))):
        subject.pipe(each).new_pass().require_at_least(len(case.items) - may_go)
