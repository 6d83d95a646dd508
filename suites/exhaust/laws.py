"""The laws of `exhaust`. The oracle is the model in reference/exhaust.py."""

import itertools

from feedcheck.core import Skip, calling, law
from feedcheck.suites.exhaust.cases import Feed
from feedcheck.suites.exhaust.draining import joined, pieces_of, spare_fault
from feedcheck.suites.exhaust.strategies import feeds
from feedcheck.suites.exhaust.subject import Reader
from feedcheck.toolkit import Anomaly, exit_if

# How often the subject is called after it has reported the end.
_ASKED_AGAIN = 4


def _has_spare_replicas(feed: Feed) -> bool:
    return any(not piece for step in feed.steps() for piece in step)


def _repeats_nothing(feed: Feed) -> bool:
    """Left to `exhaust.empty`, so that a fault there shows in one law."""
    return feed.passes is None and not feed.ids


def _loop_is_whole(feed: Feed) -> bool:
    # TensorFlow's source admits that with static shapes, `for` drops a last incomplete step.
    return not (feed.from_function and feed.drop_remainder and _has_spare_replicas(feed))


@law("exhaust.pieces", feeds(lambda feed: feed.steps() and not feed.from_function), main=True)
def pieces(subject: Reader, feed: Feed) -> None:
    """The replicas' pieces, joined in order, give the global batch."""
    got = subject.start().steps("got", feed.limit, joined=True)
    subject.require_steps(feed, [*map(joined, feed.steps())], got)


@law("exhaust.from-function", feeds(lambda feed: feed.steps() and feed.from_function))
def from_function(subject: Reader, feed: Feed) -> None:
    """With a dataset distributed from a function, each replica gets the next batch."""
    subject.require_steps(feed, feed.steps(), subject.start().steps("got", feed.limit))


@law("exhaust.spare", feeds(_has_spare_replicas, empty_sparse=True))
def spare(subject: Reader, feed: Feed) -> None:
    """A replica with no rows left gets an empty batch, with the fields and dtypes of a full one."""
    recorder, values = subject.recorder, subject.start().values()
    recorder.note("values(subject, iterator)", name="steps")
    for number, due in enumerate(feed.steps()):
        value = None
        with recorder.call("fn(iterator)", "next(steps, None)", name="value"):
            value = next(values, None)
        if all(due):
            continue
        with calling("reading the optional's value as a batch for each replica", judged=False):
            fault = spare_fault(subject.strategy, None if subject.sabotaged else value, due)
        anomaly = Anomaly(fault[0], fault[1], [f"in step {number}", *fault[2:]]) if fault else None
        recorder.require(
            anomaly, f"if fault := spare_fault(strategy, value, {due}):\n    sys.exit(fault)"
        )


@law("exhaust.empty", feeds(lambda feed: not feed.steps()))
def empty(subject: Reader, feed: Feed) -> None:
    """An empty dataset gives an optional with no value."""
    subject.require_steps(feed, [], subject.start().steps("got", 1))


@law("exhaust.permanent", feeds(lambda feed: feed.passes is not None))
def permanent(subject: Reader, feed: Feed) -> None:
    """Once an optional has no value, no later one has, and asking again never raises."""
    recorder, first = subject.recorder, subject.start().steps("first", feed.limit)
    endless = Anomaly("extra", f"no end after {feed.limit} steps, of {len(feed.steps())} due")
    check = exit_if(f"len(first) >= {feed.limit}", "it never ends")
    recorder.require(None if first.ended else endless, check)
    for attempt in range(1, _ASKED_AGAIN + 1):
        again = subject.steps("got", 1)
        revived = Anomaly("extra", f"a value in call {attempt} after the end")
        recorder.require(
            revived if again.count else None,
            exit_if(again.name, f"after its end came {{{again.name}}}"),
        )


@law("exhaust.traced", feeds(lambda feed: not _repeats_nothing(feed)))
def traced(subject: Reader, feed: Feed) -> None:
    """Inside `tf.function` the subject gives the same steps as it does eagerly."""
    if not subject.options.traceable:
        raise Skip("option traceable is false")
    eager = subject.start().steps("eager", feed.limit)
    subject.recorder.require_same([eager], [subject.start().steps("got", feed.limit, traced=True)])


@law("exhaust.loop", feeds(lambda feed: _loop_is_whole(feed) and not _repeats_nothing(feed)))
def loop(subject: Reader, feed: Feed) -> None:
    """The subject gives the same steps as a `for` loop over the distributed dataset."""
    with calling("a for loop over the distributed dataset", judged=False):
        steps = itertools.islice(subject.distributed, feed.limit)
        looped = [pieces_of(subject.strategy, each) for each in steps]
    subject.require_steps(feed, looped, subject.start().steps("got", feed.limit))
