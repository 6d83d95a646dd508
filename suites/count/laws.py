"""The laws of `count`. A pipe may filter or batch, so its output is what must be counted."""

from msgspec.structs import replace

from feedcheck.core import SetAside, Violation, law
from feedcheck.suites.count.cases import Reading
from feedcheck.suites.count.pipe import LIMIT
from feedcheck.suites.count.strategies import passes
from feedcheck.suites.count.subject import Counted

YIELDS = ["count.yields"]


@law("count.yields", passes(), main=True)
def yields(subject: Counted, case: Reading) -> None:
    """After each element, the counter equals the number of elements yielded so far."""
    pipe = subject.pipe(case).new_pass()
    while pipe.received < LIMIT and pipe.take(1).count:
        pipe.require_count()


@law("count.errors", passes(raising=True), needs=YIELDS)
def errors(subject: Counted, case: Reading) -> None:
    """An exception from the input does not increase the counter."""
    try:
        pipe = subject.pipe(case).new_pass()
    except Violation as violation:
        if violation.kind == "raised":
            raise SetAside("the pipe reads its input before iteration begins") from violation
        raise
    raised = False
    while pipe.received < LIMIT and not isinstance(error := pipe.attempt(), StopIteration):
        pipe.require_count()
        if error and raised:
            return
        raised = raised or error is not None
    if not raised:  # The pipe swallowed the exception.
        pipe.require_count()


@law("count.end", passes(), needs=YIELDS)
def end(subject: Counted, case: Reading) -> None:
    """Calling `next()` after the end does not increase the counter."""
    pipe = subject.pipe(case).new_pass()
    pipe.take()
    if not pipe.ended:
        raise SetAside("the pipe does not end")
    pipe.require_count()
    for _ in range(case.then + 2):
        if pipe.attempt() is None:  # The pipe has started a new pass by itself.
            return
        pipe.require_count()


@law("count.reset", passes(), needs=YIELDS)
def reset(subject: Counted, case: Reading) -> None:
    """The counter starts from zero in each new pass."""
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
    """Two pipes do not share a counter."""
    first = subject.pipe(case).new_pass()
    started = first.take(max(case.take, 1)).count and not first.ended
    second = subject.pipe(case).new_pass()
    if started and second.take(case.then + 1).count and not second.ended:
        first.require_count()
        first.take(1)
        second.require_count()


@law("count.stale", passes(), needs=["count.reset"])
def stale(subject: Counted, case: Reading) -> None:
    """An old iterator that raises, because a newer one exists, does not increase the counter."""
    pipe = subject.pipe(case).new_pass()
    pipe.take(max(case.take, 1))
    refusal = pipe.ask_replaced_iterator(after=case.then + 1)
    if refusal is None or isinstance(refusal, StopIteration):
        raise SetAside("the pipe's old iterator does not raise once there is a newer one")
    pipe.require_count()


@law("count.pickle", passes(), needs=YIELDS)
def pickle(subject: Counted, case: Reading) -> None:
    """Pickling a pipe keeps its counter."""
    pipe = subject.pipe(case).new_pass()
    pipe.take(max(case.take, 1))
    count = pipe.count
    pipe.pickled().require_count(count)
    pipe.require_count(count)


@law("count.fast-forward", passes(), needs=YIELDS)
def fast_forward(subject: Counted, case: Reading) -> None:
    """A new pipe fast-forwarded by the count yields exactly the rest, and raises past the end."""
    pipe = subject.pipe(case).seed().new_pass()
    before, rest = pipe.take(case.take, "before"), pipe.take(name="expected")
    fresh = subject.pipe(case).fast_forward(before.count)
    if (first := fresh.take(min(case.then, rest.count), "got")).count:
        fresh.require_count()  # The next restart will fast-forward by this count.
    remaining = rest.count - first.count
    if pipe.ended:
        # Ask for one more element, to catch a pipe that goes past the expected end.
        remaining += 1
    got = [first, fresh.take(remaining, "got")]
    subject.recorder.require_same([rest], got, [before])
    if pipe.ended:
        subject.pipe(case).require_refusal_to_skip(pipe.received + 1)
        # Only the next pass's length is compared, because the two pipes may shuffle differently.
        fresh.new_pass().require_at_least(pipe.new_pass().take().count)


@law("count.items", passes(raising=True), needs=["count.errors"])
def items(subject: Counted, case: Reading) -> None:
    """A pipe that yields its items unchanged does not end before they do, except by raising."""
    if not subject.hands_items_on(case):
        raise SetAside("the pipe transforms its items")
    size = len(case.items)
    subject.pipe(replace(case, error=None)).new_pass().require_at_least(size)
    # The item that raises is the only one that a pipe may skip.
    subject.pipe(case).new_pass().require_at_least(size - 1 if case.take < size else size)
