"""The laws of `count`. A pipe may filter or batch, so the truth is what the consumer received."""

from msgspec.structs import replace

from feedcheck.core import SetAside, Violation, law
from feedcheck.suites.count.cases import Reading
from feedcheck.suites.count.pipe import LIMIT
from feedcheck.suites.count.strategies import passes
from feedcheck.suites.count.subject import Counted

YIELDS = ["count.yields"]


@law("count.yields", passes(), main=True)
def yields(subject: Counted, case: Reading) -> None:
    """After each element the count equals the elements received."""
    pipe = subject.pipe(case).new_pass()
    while pipe.received < LIMIT and pipe.take(1).count:
        pipe.require_count()


@law("count.errors", passes(raising=True), needs=YIELDS)
def errors(subject: Counted, case: Reading) -> None:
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
def end(subject: Counted, case: Reading) -> None:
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
def reset(subject: Counted, case: Reading) -> None:
    """A new pass counts from zero."""
    pipe = subject.pipe(case)
    for steps in (case.take, LIMIT, case.then):
        # With a generator as `__iter__`, the reset comes only at the first `next()`.
        if pipe.new_pass().take(1).count:
            pipe.require_count()
        pipe.take(max(steps - 1, 0))
    if pipe.new_pass().take(1).count:
        pipe.require_count()


@law("count.independent", passes(), needs=YIELDS)
def independent(subject: Counted, case: Reading) -> None:
    """Two pipes share no count."""
    first = subject.pipe(case).new_pass()
    started = first.take(max(case.take, 1)).count and not first.ended
    second = subject.pipe(case).new_pass()
    if started and second.take(case.then + 1).count and not second.ended:
        first.require_count()
        first.take(1)
        second.require_count()


@law("count.stale", passes(), needs=["count.reset"])
def stale(subject: Counted, case: Reading) -> None:
    """An iterator that was invalidated and refuses to go on adds nothing."""
    pipe = subject.pipe(case).new_pass()
    pipe.take(max(case.take, 1))
    refusal = pipe.ask_replaced_iterator(after=case.then + 1)
    if refusal is None or isinstance(refusal, StopIteration):
        raise SetAside("an old iterator does not raise once there is a new one")
    pipe.require_count()


@law("count.pickle", passes(), needs=YIELDS)
def pickle(subject: Counted, case: Reading) -> None:
    """Pickling keeps the count."""
    pipe = subject.pipe(case).new_pass()
    pipe.take(max(case.take, 1))
    count = pipe.count
    pipe.pickled().require_count(count)
    pipe.require_count(count)


@law("count.fast-forward", passes(), needs=YIELDS)
def fast_forward(subject: Counted, case: Reading) -> None:
    """Fast-forwarding a fresh pipe by the count yields exactly the rest; past the end it raises."""
    pipe = subject.pipe(case).seed().new_pass()
    before, rest = pipe.take(case.take, "before"), pipe.take(name="expected")
    fresh = subject.pipe(case).fast_forward(before.count)
    if (first := fresh.take(min(case.then, rest.count), "got")).count:
        fresh.require_count()  # the next restart will go by it
    got = [first, fresh.take(rest.count - first.count + pipe.ended, "got")]
    subject.recorder.require_same([rest], got, [before])
    if pipe.ended:
        subject.pipe(case).require_refusal_to_skip(pipe.received + 1)
        # The order of the next pass may differ, since shuffles go on from other states.
        fresh.new_pass().require_at_least(pipe.new_pass().take().count)


@law("count.items", passes(raising=True), needs=["count.errors"])
def items(subject: Counted, case: Reading) -> None:
    """A pipe that hands its items on does not end before they do, unless by raising."""
    if not subject.hands_items_on(case):
        raise SetAside("the pipe transforms its items")
    # The item that raises is the only one that a pipe may skip.
    for each, may_go in ((replace(case, error=None), 0), (case, case.take < len(case.items))):
        subject.pipe(each).new_pass().require_at_least(len(case.items) - may_go)
