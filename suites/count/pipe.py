"""Drives one pipe step by step, and compares its counter with what it has yielded."""

import operator
import pickle
import sys
from collections.abc import Iterator
from typing import Any, Self

from feedcheck.core import CannotJudge, SetAside, calling
from feedcheck.core.phrases import counted, unknown
from feedcheck.toolkit import Anomaly, Event, Recorder

# No pass is read further than this, because a pipe may repeat its items forever.
LIMIT = 2_000
_FIX = "Name the pipe's counter with --set counter=NAME."


def shuffle_generator() -> Any:
    """Return the seeded generator from which a torch DataPipe graph seeds its shuffles."""
    import torch

    return torch.Generator().manual_seed(0)


def is_torch_pipe(pipe: Any) -> bool:
    data = sys.modules.get("torch.utils.data")
    return data is not None and isinstance(pipe, data.IterDataPipe)


def seeded(pipe: Any) -> Any:
    if is_torch_pipe(pipe):
        from torch.utils.data.graph_settings import apply_random_seed

        apply_random_seed(pipe, shuffle_generator())
    return pipe


def fast_forward(pipe: Any, count: int) -> None:
    if hasattr(pipe, "fast_forward"):
        pipe.fast_forward(count)
        return
    from torch.utils.data.datapipes.utils.snapshot import _simple_graph_snapshot_restoration

    _simple_graph_snapshot_restoration(pipe, count, shuffle_generator())


def attempt(iterator: Iterator[Any]) -> Exception | None:
    """Call `next()`, and return the exception that it raises, or None if it yields."""
    try:
        next(iterator)
    except Exception as error:
        return error
    return None


def refuses(pipe: Any, count: int) -> bool:
    """Return whether fast-forwarding by `count` raises, at once or at the first element."""
    try:
        fast_forward(pipe, count)
        next(iter(pipe), None)
    except Exception:
        return True
    return False


def ends_within(iterator: Iterator[Any], count: int) -> bool:
    errors = (attempt(iterator) for _ in range(count))
    return isinstance(next(filter(None, errors), None), StopIteration)


class Pipe:
    """A pipe under test, which the source text `code` builds.

    With `sabotaged`, the control takes elements from the pipe without the law knowing.
    """

    def __init__(
        self, recorder: Recorder, built: Any, code: str, counter: str, *, sabotaged: bool
    ) -> None:
        self.built = built
        self.iterator: Any = None
        # This counts the elements of the current pass, including those that were fast-forwarded.
        self.received = 0
        self.longest_pass = 0
        self.ended = False
        self._recorder, self._counter, self._sabotaged = recorder, counter, sabotaged
        self._name, self._life = recorder.name("pipe"), len(recorder.history.events)
        self._iterator_name = self._name.replace("pipe", "iterator")
        recorder.note(code, "build", name=self._name, words=self._name, life=self._life)

    def seed(self) -> Self:
        """Seed a torch graph's shuffles as `fast_forward` will seed them."""
        with self._recorder.call("apply_random_seed()", f"seeded({self._name})"):
            seeded(self.built)
        return self

    def new_pass(self, *, from_count: int = 0) -> Self:
        code = f"{self._iterator_name} = iter({self._name})"
        with self._recorder.call("iter()", code, words="iter()"):
            self.iterator = iter(self.built)
        self.received, self.ended = from_count, False
        return self

    def take(self, count: int = LIMIT, name: str = "") -> Event:
        """Take up to `count` elements. They are kept for comparison only if `name` is given."""
        recorder, count = self._recorder, 0 if self.ended else count
        fields: dict[str, Any] = {"name": name and recorder.name(name), "life": self._life}
        keep = recorder.freeze if name else None
        taken = recorder.take(self.iterator, count, self._iterator_name, keep, **fields)
        self.received += taken.count
        self.longest_pass = max(self.longest_pass, self.received)
        self.ended = self.ended or taken.ended
        return taken

    def peek(self, count: int) -> list[Any]:
        """Return the next elements without freezing them, because they may not be comparable."""
        return self._recorder.take(self.iterator, count, "", lambda element: element).elements

    def attempt(self) -> Exception | None:
        """Call `next()` once, and return the exception that it raises, if any."""
        with self._recorder.call("next()", f"attempt({self._iterator_name})") as event:
            error = attempt(self.iterator)
        event.count = 1
        if error:
            event.words = type(error).__name__
        else:
            self.received += 1
        return error

    def ask_replaced_iterator(self, after: int) -> Exception | None:
        """Take `after` elements of a new pass, and return what the old iterator then raises."""
        old, recorder = self.iterator, self._recorder
        recorder.note(self._iterator_name, name="old")
        self.new_pass().take(after)
        with recorder.call(
            "next() on an old iterator", "attempt(old)", words="ask the old iterator"
        ):
            return attempt(old)

    def pickled(self) -> "Pipe":
        recorder = self._recorder
        with recorder.call("pickle.dumps(pipe)", f"pickle.dumps({self._name})", name="data"):
            try:
                data = pickle.dumps(self.built)
            except Exception as error:
                raise SetAside(f"the pipe cannot be pickled ({type(error).__name__})") from error
        recorder.note("", words="pickle and unpickle")
        pipe = Pipe(recorder, None, "pickle.loads(data)", self._counter, sabotaged=self._sabotaged)
        with calling("pickle.loads(pipe)"):
            pipe.built, pipe.received = pickle.loads(data), self.received
        return pipe

    def fast_forward(self, count: int) -> Self:
        if not hasattr(self.built, "fast_forward") and not is_torch_pipe(self.built):
            raise SetAside("the pipe has no fast_forward(n) method, and is not an IterDataPipe")
        code = f"fast_forward({self._name}, {count})"
        with self._recorder.call("fast-forwarding", code, words=f"fast-forward by {count}"):
            fast_forward(self.built, count)
        return self.new_pass(from_count=count)

    def require_at_least(self, count: int) -> None:
        """Fail if this pass ends before it has yielded `count` elements, unless it raises."""
        if self._sabotaged:
            self.take(1)
        code = f"ends_within({self._iterator_name}, {count})"
        with self._recorder.call(
            "next()", code, name="is_early", words="read to the end", count=count
        ):
            is_early = ends_within(self.iterator, count)
        lost = Anomaly("lost", f"the pass ended without an error before {counted(count, 'item')}")
        self._recorder.require(lost if is_early else None, f"assert not is_early, {lost.summary!r}")

    def require_refusal_to_skip(self, count: int) -> None:
        code, words = f"refuses({self._name}, {count})", f"fast-forward by {count}"
        with self._recorder.call("fast-forwarding", code, name="refused", words=words):
            refused = refuses(self.built, count)
        wrong = Anomaly("miscounted", "fast-forwarding past the end did not raise", cause="end")
        self._recorder.require(None if refused else wrong, f"assert refused, {wrong.summary!r}")

    @property
    def count(self) -> int:
        with calling(f"reading {self._counter}"):
            try:
                value = operator.attrgetter(self._counter)(self.built)
            except AttributeError:
                names = [name for name in dir(self.built) if not name.startswith("__")]
                cause = unknown("attribute", self._counter, names)
                raise CannotJudge(f"on the {type(self.built).__name__}, {cause}\n{_FIX}") from None
        if not hasattr(value, "__index__"):
            kind = type(value).__name__
            raise CannotJudge(f"{self._counter} is a {kind}, not a whole number. {_FIX}")
        return operator.index(value)

    def require_count(self, expected: int | None = None) -> None:
        """Fail unless the counter is `expected`, by default the elements received in this pass."""
        expected = self.received if expected is None else expected
        counter = f"{self._name}.{self._counter}"
        count = self._sabotaged_count() if self._sabotaged else self.count
        summary = f"the count is {count} after {counted(self.received, 'element')}"
        details = [f"expected  {expected}", f"got       {count}"]
        wrong = Anomaly("miscounted", summary, details, cause="high" if count > expected else "")
        check = f"assert {counter} == {expected}, {counter}"
        self._recorder.require(None if count == expected else wrong, check)

    def _sabotaged_count(self) -> int:
        """Take an element in secret, so that the counter is ahead. If there is none, add one."""
        with calling("next()"):
            has_more = self.iterator is not None and attempt(self.iterator) is None
        return self.count if has_more else self.count + 1
