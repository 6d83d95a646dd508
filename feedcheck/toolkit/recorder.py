"""Calling a subject, and recording each call together with the line of code that repeats it."""

import contextlib
import functools
import pickle
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from feedcheck.core import CannotJudge, SetAside, Subject, Violation, calling
from feedcheck.core.addresses import load
from feedcheck.core.calls import OutOfTime, activity
from feedcheck.core.child_group import ChildGroup, require_address
from feedcheck.core.subject import Options, Trial
from feedcheck.toolkit.checkers import Anomaly, Equality, goes_on, same_stream
from feedcheck.toolkit.frozen_elements import Freezer, Frozen
from feedcheck.toolkit.history import Action, Event, History
from feedcheck.toolkit.record_ids import integers_in
from feedcheck.toolkit.script import script_of
from feedcheck.toolkit.timeline import timeline

_ANY_STREAM = Equality()


class Recorder:
    """Builds the history of one case.

    A `rehearsal` is the run from which a standalone script is written. It continues after
    exceptions and failed checks, so that the script has every step.
    """

    def __init__(
        self, equality: Equality = _ANY_STREAM, ignore: Sequence[str] = (), rehearsal: bool = False
    ) -> None:
        self.equality = equality
        self.ignore = ignore
        self.rehearsal = rehearsal
        self.freeze = Freezer(ignore, keep_whole=equality.tolerance > 0)
        self.history = History(kinds=self.freeze.kinds)
        # A rehearsal sets this once the subject has raised.
        self.raised = False
        self._names: dict[str, int] = {}
        self._suffix = ""

    def name(self, stem: str) -> str:
        """Return a variable name that the history has not used yet."""
        stem += self._suffix
        count = self._names[stem] = self._names.get(stem, 0) + 1
        return stem if count == 1 else f"{stem}_{count}"

    @contextlib.contextmanager
    def naming(self, suffix: str) -> Iterator[None]:
        """Add `suffix` to the names of the block's variables, to keep parallel ranks apart."""
        self._suffix = suffix
        try:
            yield
        finally:
            self._suffix = ""

    def note(self, code: str, do: Action = "call", **fields: Any) -> Event:
        """Record an event that does not call the subject."""
        self.history.events.append(event := Event(do, code, **fields))
        return event

    def call(self, what: str, code: str, do: Action = "call", **fields: Any) -> "_Call":
        """Wrap a call into the subject, as `calling` does, and record it."""
        self.history.events.append(event := Event(do, code, **fields))
        return _Call(what, self, event)

    def take(
        self,
        iterator: Iterator[Any],
        count: int,
        code: str,
        keep: Callable[[Any], Frozen] | None,
        what: str = "next()",
        **fields: Any,
    ) -> Event:
        """Read up to `count` elements from the iterator, which a script calls `code`.

        `keep` turns an element into what the history stores. Without it, nothing is stored.
        """
        code = f"{'take' if keep else 'skip'}({code}, {count})"
        with self.call(what, code, "take", **fields) as event:
            # This is the hottest loop, so the body of `keep_alive` is written inline.
            add, taken, ticks, now = event.elements.append, 0, activity.words, time.monotonic
            try:
                while taken < count:
                    element = next(iterator)
                    if keep:
                        add(keep(element))
                    taken += 1
                    ticks[0] += 1
                    if now() > activity.stop_at:
                        raise OutOfTime
            except StopIteration:
                event.ended = True
            finally:
                event.count = taken
        return event

    def stream(self, label: str, elements: Iterable[Any], code: str | None = None) -> Event:
        """Record elements that were already read, as a timeline row of their own."""
        elements, life = list(elements), len(self.history.events)
        self.note("", "build", words=label, life=life)
        frozen = [self.freeze(element) for element in elements]
        fields = {"name": self.name(label), "life": life, "count": len(frozen), "ended": True}
        return self.note(code or repr(elements), "take", elements=frozen, **fields)

    def require(
        self,
        anomaly: Anomaly | None,
        code: str,
        rank: int | None = None,
        compared: Sequence[Event] = (),
    ) -> None:
        """Raise a violation if there is an anomaly. `code` makes the same check in a script.

        The timeline shows only `rank`, if given, and ends with the last of the `compared` takes.
        """
        self.note(code, "check")
        if not anomaly or self.rehearsal:
            return
        events = [each for each in self.history.events if rank is None or each.rank in (None, rank)]
        identities = {id(take) for take in compared}
        places = [index for index, event in enumerate(events) if id(event) in identities]
        if places and len(places) == len(identities):
            del events[places[-1] + 1 :]
        rows = timeline(events, anomaly)
        raise Violation(anomaly.kind, anomaly.summary, anomaly.details, rows, cause=anomaly.cause)

    def require_same(
        self,
        expected: Sequence[Event],
        got: Sequence[Event],
        before: Sequence[Event] = (),
        details: Sequence[str] = (),
        code: str = "",
        restarts: int = 0,
        cause: str = "",
    ) -> None:
        """Raise a violation, with `details` and `cause`, unless both sides have equal elements."""
        anomaly = same_stream(expected, got, self.equality, before, restarts)
        if anomaly:
            anomaly.details += details
            anomaly.cause = cause
        earlier, *sides = (
            " + ".join(take.name for take in side) or "[]" for side in (before, expected, got)
        )
        loss = self.equality.may_lose * restarts
        if self.equality.may_lose and goes_on(expected):
            code = code or f"compare_windows({earlier}, {', '.join(sides)}, may_lose={loss})"
        elif loss:
            sides.append(f"may_lose={loss}")
        code = code or f"compare({', '.join(sides)})"
        self.require(anomaly, code, got[0].rank, [*expected, *got])

    @contextlib.contextmanager
    def may_raise(self, allowed: bool = True) -> Iterator[list[str]]:
        """Leave the block and drop its events if the subject raises in it.

        The list that is yielded then holds the exception's text.
        """
        errors: list[str] = []
        start, rehearsal = len(self.history.events), self.rehearsal
        self.rehearsal = rehearsal and not allowed
        try:
            yield errors
        except Violation as violation:
            if violation.kind != "raised" or not allowed:
                raise
            errors.append(violation.evidence.details[0])
            del self.history.events[start:]
        finally:
            self.rehearsal = rehearsal

    def merge(self, other: "Recorder", environment: Mapping[str, str]) -> None:
        """Append the events that a copy of this recorder added in another process."""
        self.history.merge(other.history, environment)
        self.raised |= other.raised
        self._names = Counter(self._names) | Counter(other._names)

    @contextlib.contextmanager
    def explaining(self) -> Iterator[None]:
        """If the subject raises in the block, attach the timeline of the calls that led there."""
        try:
            yield
        except Violation as violation:
            if violation.kind == "raised" and self.history.events and not violation.evidence.rows:
                violation.evidence.rows = timeline(self.history.events)
            raise


class _Call:
    """The context manager of one recorded call. A generator would be slower than most calls."""

    def __init__(self, what: str, recorder: Recorder, event: Event) -> None:
        self._calling, self._recorder, self._event = calling(what), recorder, event

    def __enter__(self) -> Event:
        self._calling.__enter__()
        return self._event

    def __exit__(self, *raised: Any) -> bool | None:
        try:
            self._calling.__exit__(*raised)
            if isinstance(raised[1], Violation):
                raise raised[1]
        except Violation as violation:
            if not (self._recorder.rehearsal and violation.kind == "raised"):
                raise
            self._recorder.raised = True
            return True
        return None


class RecordedSubject(Subject[Options]):
    """A subject whose laws call it through `recorder`, and so have timelines and scripts."""

    rehearsal = False

    def __init__(self, target: Any, options: Options, trial: Trial) -> None:
        self.recorder = Recorder()
        super().__init__(target, options, trial)

    def judge(self, check: Callable[[Any, Any], None], case: Any) -> None:
        self.recorder = self.recorder_for(case)
        with self.recorder.explaining():
            self.run(check, case)

    def recorder_for(self, case: Any) -> Recorder:
        return Recorder(rehearsal=self.rehearsal)

    def run(self, check: Callable[[Any, Any], None], case: Any) -> None:
        """Run the law on the case. A contract overrides this to set up or clean up."""
        check(self, case)

    @contextlib.contextmanager
    def unrecorded(self, scratch: Recorder | None = None) -> Iterator[None]:
        """Run the block without sabotage, and keep its calls out of the case's history."""
        before = self.recorder, self.sabotaged
        self.recorder, self.sabotaged = scratch or Recorder(), False
        try:
            yield
        finally:
            self.recorder, self.sabotaged = before

    def in_processes(
        self,
        group: ChildGroup,
        environments: Sequence[Mapping[str, str]],
        function: Callable[..., Any],
        calls: Sequence[Sequence[Any]],
    ) -> list[Any]:
        """Run `function(subject, *call)` for each call, each in its own process of `group`.

        A standalone script starts its processes with the variables in `environments`.
        """
        twin = (type(self), require_address(self.trial), pickle.dumps(self.options), self.sabotaged)
        arguments = [(*twin, self.recorder, function, call) for call in calls]
        answers = group.each(self.trial.timeout, _in_process, arguments)
        for (_, recorder), environment in zip(answers, environments, strict=False):
            self.recorder.merge(recorder, environment)
        return [value for value, _ in answers]

    def script(self, law: str, case: Any) -> str:
        assert self.trial.check is not None
        self.rehearsal = True
        try:
            self.judge(self.trial.check, case)
        except SetAside as aside:
            if not self.recorder.raised:
                raise CannotJudge(f"the law says nothing about this case: {aside}") from None
        recorder, needs = self.recorder, self.script_needs(case)
        return script_of(self, recorder.history, recorder.equality, recorder.ignore, **needs)

    def script_needs(self, case: Any) -> dict[str, Any]:
        """Return the keyword arguments that `script_of` needs for this case's script."""
        return {}


@functools.lru_cache(maxsize=1)
def _twin(
    kind: Callable[..., RecordedSubject[Any]], address: str, options: bytes
) -> RecordedSubject[Any]:
    """Load the subject in a child process, once for all the cases that are sent there."""
    return kind(load(address), pickle.loads(options), Trial())


def _in_process(
    kind: Callable[..., RecordedSubject[Any]],
    address: str,
    options: bytes,
    sabotaged: bool,
    recorder: Recorder,
    function: Callable[..., Any],
    arguments: Sequence[Any],
) -> tuple[Any, Recorder]:
    subject, known = _twin(kind, address, options), len(recorder.history.events)
    subject.recorder, subject.sabotaged = recorder, sabotaged
    with recorder.explaining():
        value = function(subject, *arguments)
    del recorder.history.events[:known]
    return value, recorder


def require_same_stream(expected: Iterable[Any], got: Iterable[Any]) -> None:
    """Raise a violation, with a timeline, unless two finite streams hold the same elements."""
    recorder = Recorder()
    wanted = recorder.stream("expected", expected, "...")
    recorder.equality = Equality({n for each in wanted.elements for n in integers_in(each)})
    recorder.require_same([wanted], [recorder.stream("got", got, "...")])
