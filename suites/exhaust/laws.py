"""The laws of `exhaust`. The oracle is the model in reference/exhaust.py."""

import itertools

from feedcheck.core import Skip, Violation, calling, law
from feedcheck.core.messages import counted
from feedcheck.suites.exhaust.cases import Feed
from feedcheck.suites.exhaust.draining import form_of, joined, pieces_of
from feedcheck.suites.exhaust.script import ASKED_AGAIN
from feedcheck.suites.exhaust.strategies import feeds
from feedcheck.suites.exhaust.subject import Reader


def _has_spare_replicas(feed: Feed) -> bool:
    return any(not piece for step in feed.steps() for piece in step)


def _repeats_nothing(feed: Feed) -> bool:
    """Left to `exhaust.empty`, so that a fault there shows in one law."""
    return feed.passes is None and not feed.ids


def _loop_is_whole(feed: Feed) -> bool:
    # TensorFlow's source admits that with static shapes, `for` drops a last incomplete step.
    return not (feed.from_function and feed.drop_remainder and _has_spare_replicas(feed))


@law("exhaust.pieces", feeds(lambda feed: feed.steps() and not feed.from_function))
def pieces(subject: Reader, feed: Feed) -> None:
    """The replicas' pieces, joined in order, give the global batch."""
    got = subject.start(feed).steps(feed.limit)
    subject.require_same(feed, joined(feed.steps()), joined(got))


@law("exhaust.from-function", feeds(lambda feed: feed.steps() and feed.from_function))
def from_function(subject: Reader, feed: Feed) -> None:
    """With a dataset distributed from a function, each replica gets the next batch."""
    subject.require_same(feed, feed.steps(), subject.start(feed).steps(feed.limit))


@law("exhaust.spare", feeds(_has_spare_replicas, empty_sparse=True))
def spare(subject: Reader, feed: Feed) -> None:
    """A replica with no rows left gets an empty batch, with the fields and dtypes of a full one."""
    reading, expected = subject.start(feed), feed.steps()
    values = list(reading.values(len(expected)))
    for number, (step, value) in enumerate(itertools.zip_longest(expected, values)):
        if all(step):
            continue
        if value is None:
            raise Violation("lost", f"lost step {number}, in which a replica is spare")
        batches = reading.strategy.experimental_local_results(value)
        if len(batches) != feed.replicas or any(batch is None for batch in batches):
            given = counted(sum(batch is not None for batch in batches), "replica")
            raise Violation("lost", f"step {number} feeds {given} of {feed.replicas}")
        # Another cut of a global batch is legitimate, so only the rows are counted.
        got = reading.pieces(value)
        if sum(map(len, got)) > sum(map(len, step)):
            details = [f"expected  {step}", f"got       {got}"]
            raise Violation("extra", f"a spare replica got rows in step {number}", details)
        with calling("reading the dtypes and ranks of the batches", judged=False):
            forms = [form_of(batch) for batch in batches]
        if len(set(forms)) > 1:
            details = [f"replica {index}  {form}" for index, form in enumerate(forms)]
            raise Violation("changed", f"the batches of step {number} differ in form", details)


@law("exhaust.empty", feeds(lambda feed: not feed.steps()))
def empty(subject: Reader, feed: Feed) -> None:
    """An empty dataset gives an optional with no value."""
    subject.require_same(feed, [], subject.start(feed).steps(1))


@law("exhaust.permanent", feeds(lambda feed: feed.passes is not None))
def permanent(subject: Reader, feed: Feed) -> None:
    """Once an optional has no value, no later one has, and asking again never raises."""
    reading = subject.start(feed)
    if len(reading.steps(feed.limit)) == feed.limit:
        raise Violation("extra", f"no end after {feed.limit} steps, of {len(feed.steps())} due")
    for attempt in range(1, ASKED_AGAIN + 1):
        if revived := reading.steps(1):
            raise Violation("extra", f"a value in call {attempt} after the end", [f"{revived[0]}"])


@law("exhaust.traced", feeds(lambda feed: not _repeats_nothing(feed)))
def traced(subject: Reader, feed: Feed) -> None:
    """Inside `tf.function` the subject gives the same steps as it does eagerly."""
    if not subject.options.traceable:
        raise Skip("option traceable is false")
    eager = subject.start(feed).steps(feed.limit)
    subject.require_same(feed, eager, subject.start(feed, traced=True).steps(feed.limit))


@law("exhaust.loop", feeds(lambda feed: _loop_is_whole(feed) and not _repeats_nothing(feed)))
def loop(subject: Reader, feed: Feed) -> None:
    """The subject gives the same steps as a `for` loop over the distributed dataset."""
    strategy, distributed = subject.distribute(feed)
    with calling("a for loop over the distributed dataset", judged=False):
        looped = [pieces_of(strategy, each) for each in itertools.islice(distributed, feed.limit)]
    subject.require_same(feed, looped, subject.start(feed).steps(feed.limit))
