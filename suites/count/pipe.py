"""One counting pipe, driven step by step. Each step is logged in words and as code."""

import itertools
import operator
import pickle
import sys
from collections.abc import Iterator
from typing import Any, Self

from feedcheck.core import CannotJudge, SetAside, Violation, calling
from feedcheck.core.calls import activity
from feedcheck.core.messages import counted, shortened, unknown
from feedcheck.suites.common.streams import Comparison
from feedcheck.toolkit.elements import Freezer, Frozen

# No pass is read further: a pipe may go round its items for ever.
LIMIT = 2_000
_FIX = "Name the pipe's counter with --set counter=NAME."


def shuffle_generator() -> Any:
    """The generator of a torch graph's shuffles, in its initial state."""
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
    """Ask for an element. Returns the exception, if that is the answer."""
    try:
        next(iterator)
    except Exception as error:
        return error
    return None


def refuses(pipe: Any, count: int) -> bool:
    """Whether fast-forwarding raises, at once or at the first element."""
    try:
        fast_forward(pipe, count)
        next(iter(pipe), None)
    except Exception:
        return True
    return False


def ends_within(iterator: Iterator[Any], count: int) -> bool:
    errors = (attempt(iterator) for _ in range(count))
    return isinstance(next(filter(None, errors), None), StopIteration)


class Log:
    def __init__(self) -> None:
        self.words: list[str] = []
        self.code: list[str] = []
        self.pipes = 0
        self.received = 0

    def add(self, words: str, code: str) -> None:
        self.words += [words] if words else []
        self.code.append(code)

    def story(self) -> str:
        steps = [
            f"take {len(list(run))}" if step == "take 1" else ", ".join(run)
            for step, run in itertools.groupby(self.words)
        ]
        return "  " + shortened(", ".join(steps), 300)


class Pipe:
    def __init__(self, built: Any, counter: str, log: Log, code: str) -> None:
        self.built = built
        self.iterator: Any = None
        # The elements of the current pass, those that were fast-forwarded included.
        self.received = 0
        self.ended = False
        self.kept: list[Frozen] = []
        self._counter, self._log = counter, log
        log.pipes += 1
        self.name = f"pipe{log.pipes}"
        log.add(
            "make another pipe" if log.pipes > 1 else "",
            f"{self.name}, {self.name}_kept = {code}, []",
        )

    def seed(self) -> Self:
        """Put a torch graph's shuffles in the state that its fast-forward helper starts from."""
        self._log.add("", f"seeded({self.name})")
        with calling("apply_random_seed()"):
            seeded(self.built)
        return self

    def new_pass(self, *, from_count: int = 0) -> Self:
        self._log.add("iter()", f"{self.name}_iterator = iter({self.name})")
        with calling("iter()"):
            self.iterator = iter(self.built)
        self.received, self.ended = from_count, False
        return self

    def take(self, count: int = LIMIT, *, keep: bool = False) -> list[Frozen]:
        """Up to `count` elements. Only with `keep` are they looked at, and added to `kept`."""
        taken, freeze = [], Freezer()
        code = f"[element for _, element in zip(range({count}), {self.name}_iterator)]"
        self._log.add("", f"{self.name}_kept += {code}" if keep else code)
        with calling("next()"):
            for _ in range(0 if self.ended else count):
                try:
                    element = next(self.iterator)
                except StopIteration:
                    self.ended = True
                    self._log.words.append("StopIteration")
                    break
                self._log.words.append("take 1")
                taken.append(freeze(element) if keep else None)
                activity.tick()
        self.kept += taken if keep else []
        self.received += len(taken)
        self._log.received += len(taken)
        return taken

    def attempt(self) -> Exception | None:
        """One `next()` that may raise."""
        self._log.add("", f"attempt({self.name}_iterator)")
        with calling("next()"):
            error = attempt(self.iterator)
        self._log.words.append(type(error).__name__ if error else "take 1")
        self._log.received += 1
        self.received += error is None
        return error

    def ask_replaced_iterator(self, after: int) -> Exception | None:
        """Start a new pass, take some, and then ask the old iterator. Returns what that raised."""
        old = self.iterator
        self._log.add("", f"old = {self.name}_iterator")
        self.new_pass().take(after)
        self._log.add("ask the old iterator", "attempt(old)")
        with calling("next() on an old iterator"):
            return attempt(old)

    def pickled(self) -> "Pipe":
        with calling("pickle.dumps(pipe)"):
            try:
                data = pickle.dumps(self.built)
            except Exception as error:
                raise SetAside(f"the pipe does not pickle ({type(error).__name__})") from error
        with calling("pickle.loads(pipe)"):
            copy = pickle.loads(data)
        words = len(self._log.words)
        pipe = Pipe(copy, self._counter, self._log, f"pickle.loads(pickle.dumps({self.name}))")
        self._log.words[words:] = ["pickle and unpickle"]
        pipe.received = self.received
        return pipe

    def fast_forward(self, count: int) -> Self:
        if not hasattr(self.built, "fast_forward") and not is_torch_pipe(self.built):
            raise SetAside("the pipe has no fast_forward(n) method, and is no IterDataPipe")
        self._log.add(f"fast-forward by {count}", f"fast_forward({self.name}, {count})")
        with calling("fast-forwarding"):
            fast_forward(self.built, count)
        return self.new_pass(from_count=count)

    def require_rest_of(self, other: "Pipe", cut: int) -> None:
        """This pass must end as the one that `other` has kept does, from `cut` on."""
        self.take(len(other.kept) - cut - len(self.kept) + other.ended, keep=True)
        ours, theirs = f"{self.name}_kept", f"{other.name}_kept[{cut}:]"
        self._log.add("", f"assert repr({ours}) == repr({theirs}), ({ours}, {theirs})")
        Comparison().require_same(other.kept[cut:], self.kept, before=other.kept[:cut])

    def require_next_pass_as_long_as(self, other: "Pipe") -> None:
        """Its order may differ, since shuffles go on from other states."""
        self.new_pass().require_at_least(len(other.new_pass().take()))

    def require_at_least(self, count: int) -> None:
        """This pass must yield so many elements, or else raise."""
        self._log.add("read to the end", f"assert not ends_within({self.name}_iterator, {count})")
        with calling("next()"):
            early = ends_within(self.iterator, count)
        if early:
            raise Violation("lost", f"the pass ended quietly before {counted(count, 'item')}")

    def require_refusal_to_skip(self, count: int) -> None:
        self._log.add(f"fast-forward by {count}", f"assert refuses({self.name}, {count})")
        with calling("fast-forwarding"):
            refused = refuses(self.built, count)
        if not refused:
            raise Violation("miscounted", "fast-forwarding past the end did not raise")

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
        """The counter must be `expected`, by default the elements received in this pass."""
        expected = self.received if expected is None else expected
        counter = f"{self.name}.{self._counter}"
        self._log.add("", f"assert {counter} == {expected}, {counter}")
        if (count := self.count) != expected:
            summary = f"the count is {count} after {counted(self.received, 'element')}"
            raise Violation("miscounted", summary, [f"expected  {expected}", f"got       {count}"])
