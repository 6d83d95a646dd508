"""The laws of `exhaust`. The expected steps come from the model in reference/exhaust.py."""

import itertools

from feedcheck.core import Skip, calling, law
from feedcheck.suites.exhaust.cases import Feed
from feedcheck.suites.exhaust.draining import joined, pieces_of, spare_fault
from feedcheck.suites.exhaust.strategies import feeds
from feedcheck.suites.exhaust.subject import StepReader
from feedcheck.toolkit import Anomaly
from feedcheck.toolkit.script_helpers import exit_if

# The subject is called this many more times after it has reported the end.
_ASKED_AGAIN = 4


def _has_spare_replicas(feed: Feed) -> bool:
    return any(not piece for step in feed.steps() for piece in step)


def _repeats_nothing(feed: Feed) -> bool:
    """Return whether an empty dataset is repeated forever, which only `exhaust.empty` tries."""
    return feed.passes is None and not feed.ids


def _loop_is_whole(feed: Feed) -> bool:
    # With static shapes, `for` drops an incomplete last step, as TensorFlow's source says.
    return not (feed.from_function and feed.drop_remainder and _has_spare_replicas(feed))


@law("exhaust.pieces", feeds(lambda feed: feed.steps() and not feed.from_function), main=True)
def pieces(subject: StepReader, feed: Feed) -> None:
    """The replicas' pieces, joined in order, give the global batch."""
    got = subject.start().steps("got", feed.limit, joined=True)
    subject.require_steps(feed, [*map(joined, feed.steps())], got)


@law("exhaust.from-function", feeds(lambda feed: feed.steps() and feed.from_function))
def from_function(subject: StepReader, feed: Feed) -> None:
    """With a dataset distributed from a function, each replica gets the next batch."""
    subject.require_steps(feed, feed.steps(), subject.start().steps("got", feed.limit))


@law("exhaust.spare", feeds(_has_spare_replicas, empty_sparse=True))
def spare(subject: StepReader, feed: Feed) -> None:
    """A replica with no rows left gets an empty batch, with the fields and dtypes of a full one."""
    subject.start()
    if subject.sabotaged:
        subject.spoil_iterator()
    recorder, values = subject.recorder, subject.values()
    recorder.note("values(subject, iterator)", name="steps")
    for number, due in enumerate(feed.steps()):
        value = None
        with recorder.call("fn(iterator)", "next(steps, None)", name="value"):
            value = next(values, None)
        if all(due):
            continue
        with calling("reading the optional's value as a batch for each replica", judged=False):
            fault = spare_fault(subject.strategy, value, due)
        anomaly = Anomaly(fault[0], fault[1], [f"in step {number}", *fault[2:]]) if fault else None
        recorder.require(
            anomaly, f"if fault := spare_fault(strategy, value, {due}):\n    sys.exit(fault)"
        )


@law("exhaust.empty", feeds(lambda feed: not feed.steps()))
def empty(subject: StepReader, feed: Feed) -> None:
    """An empty dataset gives an optional with no value."""
    subject.require_steps(feed, [], subject.start().steps("got", 1))


@law("exhaust.permanent", feeds(lambda feed: feed.passes is not None))
def permanent(subject: StepReader, feed: Feed) -> None:
    """After an optional without a value, every later call also gives one, and never raises."""
    recorder, first = subject.recorder, subject.start().steps("first", feed.limit)
    endless = Anomaly("extra", f"no end after {feed.limit} steps; expected {len(feed.steps())}")
    check = exit_if(f"len(first) >= {feed.limit}", "it never ends")
    recorder.require(None if first.ended else endless, check)
    for attempt in range(1, _ASKED_AGAIN + 1):
        again = subject.steps("got", 1)
        revived = Anomaly("extra", f"call {attempt} after the end returned a value")
        recorder.require(
            revived if again.count else None,
            exit_if(again.name, f"a value after the end: {{{again.name}}}"),
        )


@law("exhaust.traced", feeds(lambda feed: not _repeats_nothing(feed)))
def traced(subject: StepReader, feed: Feed) -> None:
    """Inside `tf.function` the subject gives the same steps as it does eagerly."""
    if not subject.options.traceable:
        raise Skip("traceable=false says that the function is only for eager use")
    eager = subject.start().steps("eager", feed.limit)
    subject.recorder.require_same([eager], [subject.start().steps("got", feed.limit, traced=True)])


@law("exhaust.loop", feeds(lambda feed: _loop_is_whole(feed) and not _repeats_nothing(feed)))
def loop(subject: StepReader, feed: Feed) -> None:
    """The subject gives the same steps as a `for` loop over the distributed dataset."""
    with calling("a for loop over the distributed dataset", judged=False):
        steps = itertools.islice(subject.distributed, feed.limit)
        looped = [pieces_of(subject.strategy, each) for each in steps]
    subject.require_steps(feed, looped, subject.start().steps("got", feed.limit))
