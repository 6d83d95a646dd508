"""Calls the user's function on real TensorFlow distributed iterators."""

import functools
import gc
from collections.abc import Callable, Iterator
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct
from msgspec.structs import replace

from feedcheck.core import CannotJudge, calling
from feedcheck.suites.common import tf_distribute
from feedcheck.suites.exhaust import draining
from feedcheck.suites.exhaust.cases import PRELUDE, Feed
from feedcheck.toolkit import Equality, Event, RecordedSubject, Recorder


class Options(Struct, frozen=True):
    traceable: Annotated[
        bool, Meta(description="Whether the subject may be called inside tf.function.")
    ] = True
    empty_sparse: Annotated[
        bool, Meta(description="Whether to try sparse batches that leave a replica no rows.")
    ] = False
    runtime: Annotated[
        Literal["none", "tensorflow"],
        Meta(description="With tensorflow, two worker processes are started for exhaust.workers."),
    ] = "none"


_CONTROLS = {
    "exhaust.empty": "the function was given an iterator that has data",
    "exhaust.permanent": "the function was given a new iterator after the end",
}


class StepReader(RecordedSubject[Options]):
    def prepare(self) -> None:
        self.require_arguments("iterator")
        self.control = _CONTROLS.get(self.trial.law, "a step was taken from the iterator in secret")
        self._tf = tf_distribute.tensorflow_for(self.trial)
        self._feed = Feed(1, 1)
        # The dataset is cached because a law may iterate it several times, and tracing is slow.
        self._distributed = functools.lru_cache(maxsize=1)(self._distribute)
        self.strategy: Any = None
        self.distributed: Any = None
        self.iterator: Any = None

    def _distribute(self, feed: Feed) -> tuple[Any, Any]:
        strategy = tf_distribute.strategy(self.trial, feed.strategy, feed.replicas)
        scope = {"tf": self._tf, "strategy": strategy}
        with calling("distributing the dataset", judged=False):
            exec(f"{PRELUDE}\n{feed.code()}", scope)
        return strategy, scope["distributed"]

    def recorder_for(self, case: Any) -> Recorder:
        ids = case.ids if isinstance(case, Feed) else range(200)
        return Recorder(Equality(ids), rehearsal=self.rehearsal)

    def run(self, check: Callable[[Any, Any], None], case: Any) -> None:
        """Run a case with the garbage collector off, since freeing an old iterator can hang."""
        collecting = gc.isenabled()
        gc.disable()
        try:
            if isinstance(case, Feed):
                self._feed = case
                self.strategy, self.distributed = self._distributed(case)
                self.recorder.note("\n".join(self.describe(case)))
            check(self, case)
        finally:
            self.iterator = None
            if collecting:
                gc.enable()

    def start(self) -> "StepReader":
        self.recorder.note("iterator = iter(distributed)")
        self.iterator = iter(self.distributed)
        return self

    def spoil_iterator(self) -> None:
        """Apply the control, by changing the iterator that the subject is about to read."""
        with calling("changing the iterator for the control", judged=False):
            if self.trial.law == "exhaust.empty":
                feed = replace(self._feed, rows=self._feed.batch, keep="", passes=1)
                self.iterator = iter(self._distribute(feed)[1])
            elif self.trial.law == "exhaust.permanent":
                self.iterator = iter(self.distributed)
            else:
                self.iterator.get_next_as_optional()

    def values(self, *, traced: bool = False) -> Iterator[Any]:
        ask = draining.in_tf_function(self.target) if traced else self.target
        return draining.values(lambda iterator: _checked(ask(iterator)), self.iterator)

    def steps(
        self, label: str, limit: int, *, traced: bool = False, joined: bool = False, **who: Any
    ) -> Event:
        """Record up to `limit` steps: the rows of each replica, or with `joined` of all."""

        def rows(value: Any) -> list[Any]:
            with calling("reading the optional's value as a batch for each replica", judged=False):
                pieces = draining.pieces_of(self.strategy, value)
            return draining.joined(pieces) if joined else pieces

        step = "joined(pieces_of(strategy, value))" if joined else "pieces_of(strategy, value)"
        ask = "in_tf_function(subject)" if traced else "subject"
        code = f"({step} for value in values({ask}, iterator))"
        if self.sabotaged and label == "got":
            self.spoil_iterator()
        found = map(rows, self.values(traced=traced))
        recorder, who["life"] = self.recorder, len(self.recorder.history.events)
        recorder.note("", "build", words=label, **who)
        name = recorder.name(label if who.get("rank") is None else f"{label}_on_{who['rank']}")
        return recorder.take(found, limit, code, recorder.freeze, "fn(iterator)", name=name, **who)

    def require_steps(self, feed: Feed, expected: list[Any], got: Event) -> None:
        due = self.recorder.stream("expected", expected)
        due.ended = not feed.endless
        self.recorder.require_same([due], [got])

    def facts(self, case: Any) -> dict[str, Any]:
        is_feed = isinstance(case, Feed)
        return {"repeats_nothing": is_feed and case.passes is None and not case.ids}

    def describe(self, case: Any) -> list[str]:
        if not isinstance(case, Feed):
            return super().describe(case)
        strategy = tf_distribute.strategy_code(case.strategy, case.replicas)
        return [f"strategy = {strategy}", *case.code().splitlines()]

    def script_needs(self, case: Any) -> dict[str, Any]:
        split = tf_distribute.split_cpu_code(tf_distribute.LOGICAL_CPUS)
        setup = f"\n\n{split}\n{PRELUDE}" if isinstance(case, Feed) else ""
        return {"uses": [draining.__name__], "setup": f"import tensorflow as tf{setup}"}


def _checked(optional: Any) -> Any:
    if not all(callable(getattr(optional, name, None)) for name in ("has_value", "get_value")):
        raise CannotJudge(
            f"the subject returned a {type(optional).__name__}, not an optional. It must "
            "have has_value() and get_value(), as a tf.experimental.Optional does."
        )
    return optional
