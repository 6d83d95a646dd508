"""The function under test, and the real distributed iterators that it is called on."""

import functools
import gc
from collections.abc import Callable, Iterator
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from feedcheck.core import CannotJudge, Subject, calling
from feedcheck.suites.common import tf_distribute
from feedcheck.suites.common.streams import Comparison
from feedcheck.suites.exhaust import draining
from feedcheck.suites.exhaust.cases import PRELUDE, Feed
from feedcheck.suites.exhaust.script import standalone_script
from feedcheck.toolkit.elements import Freezer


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


class Pass:
    """One pass of the subject over a fresh iterator, whoever made the strategy."""

    def __init__(self, ask: Callable[[Any], Any], strategy: Any, distributed: Any) -> None:
        self.strategy = strategy
        self._ask = ask
        self.iterator = iter(distributed)

    def values(self, limit: int) -> Iterator[Any]:
        values, end = draining.values(self._checked, self.iterator, limit), object()
        while True:
            with calling("fn(iterator)"):
                value = next(values, end)
            if value is end:
                return
            yield value

    def steps(self, limit: int) -> list[Any]:
        return [self.pieces(value) for value in self.values(limit)]

    def pieces(self, value: Any) -> list[list[Any]]:
        with calling("reading the optional's value as a batch for each replica", judged=False):
            return draining.pieces_of(self.strategy, value)

    def _checked(self, iterator: Any) -> Any:
        optional = self._ask(iterator)
        if not all(callable(getattr(optional, name, None)) for name in ("has_value", "get_value")):
            raise CannotJudge(
                f"the subject returned a {type(optional).__name__}, not an optional. It must "
                "have has_value() and get_value(), as a tf.experimental.Optional does."
            )
        return optional


class Reader(Subject[Options]):
    def prepare(self) -> None:
        self.require_arguments("iterator")
        self._tf = tf_distribute.tensorflow_for(self.trial)
        # A law may take several passes over one feed, and tracing its functions is slow.
        self.distribute = functools.lru_cache(maxsize=1)(self._distribute)

    def _distribute(self, feed: Feed) -> tuple[Any, Any]:
        strategy = tf_distribute.strategy(self.trial, feed.strategy, feed.replicas)
        scope = {"tf": self._tf, "strategy": strategy}
        with calling("distributing the dataset", judged=False):
            exec(f"{PRELUDE}\n{feed.code()}", scope)
        return strategy, scope["distributed"]

    def judge(self, check: Callable[[Any, Any], None], case: Any) -> None:
        """Freeing an earlier iterator can hang, which must not be put down to the subject."""
        collecting = gc.isenabled()
        gc.disable()
        try:
            check(self, case)
        finally:
            if collecting:
                gc.enable()

    def start(self, feed: Feed, *, traced: bool = False) -> Pass:
        ask = draining.in_tf_function(self.target) if traced else self.target
        return Pass(ask, *self.distribute(feed))

    def require_same(self, feed: Feed, expected: list[Any], got: list[Any]) -> None:
        freeze = Freezer()
        Comparison(feed.ids).require_same(
            [freeze(step) for step in expected],
            [freeze(step) for step in got],
            unfinished=feed.endless,
        )

    def describe(self, case: Any) -> list[str]:
        if not isinstance(case, Feed):
            return super().describe(case)
        strategy = tf_distribute.strategy_code(case.strategy, case.replicas)
        return [f"strategy = {strategy}", *case.code().splitlines()]

    def script(self, law: str, case: Any) -> str:
        if not isinstance(case, Feed):
            return super().script(law, case)
        return standalone_script(self, law, case)
