"""Wraps calls into a subject, so that an exception, a hang or a crash is traced to its call."""

import contextlib
import errno
import functools
import math
import mmap
import os
import pickle
import sys
import time
from collections.abc import Iterator
from types import TracebackType
from typing import Any, NoReturn

from feedcheck.core.exceptions import (
    CannotJudge,
    Outcome,
    Skip,
    Topic,
    Violation,
    cannot_judge,
    exception_text,
    stack_of,
)

ACTIVITY_BYTES = 1 << 20
# Imports and builds get at least this long, because a short --timeout is meant for single calls.
MINIMUM_SETUP_SECONDS = 30.0

# The shared memory holds three 8-byte numbers, then the current call, and then the current case.
_TICKS, _CASE_LENGTH, _BUILD = range(3)
_CALL_START, _CASE_START = 24, 520
_CALL = slice(_CALL_START, _CASE_START)


@functools.lru_cache(maxsize=256)
def _record(call: str, judged: bool) -> bytes:
    """Encode a call for `Activity`. It is cached, because a fast loader gets millions of calls."""
    size = _CASE_START - _CALL_START
    return (bytes([judged]) + call.encode(errors="replace"))[:size].ljust(size, b"\0")


class Activity:
    """A process's current call and case, in shared memory that outlives a crash."""

    def __init__(self) -> None:
        self.attach(mmap.mmap(-1, ACTIVITY_BYTES))
        # When the current stage of the search ends, on the clock of `time.monotonic`.
        self.stop_at = math.inf
        # Whether a new process could take over the running search, if this one leaks files.
        self.can_be_replaced = False

    def attach(self, memory: mmap.mmap) -> None:
        self._memory = memory
        # The first number goes up whenever the process makes progress.
        self.words = memoryview(memory)[:_CALL_START].cast("Q")

    def tick(self) -> None:
        """Record progress, which restarts the timeout."""
        self.words[_TICKS] += 1

    def announce_call(self, record: bytes) -> None:
        self._memory[_CALL] = record
        self.words[_TICKS] += 1

    def announce_case(self, case: object) -> None:
        data = pickle.dumps(case)
        self.words[_CASE_LENGTH] = 0
        if _CASE_START + len(data) <= ACTIVITY_BYTES:
            self._memory[_CASE_START : _CASE_START + len(data)] = data
            self.words[_CASE_LENGTH] = len(data)
        self.tick()

    @property
    def ticks(self) -> int:
        return self.words[_TICKS]

    @property
    def build(self) -> int:
        """The key of the factory call that is running, or 0. See core/builds.py."""
        return self.words[_BUILD]

    @build.setter
    def build(self, key: int) -> None:
        self.words[_BUILD] = key

    @property
    def call(self) -> str:
        return self._memory[_CALL][1:].rstrip(b"\0").decode(errors="replace")

    @property
    def judged(self) -> bool:
        """Whether a fault in the current call is a violation, rather than an error."""
        return bool(self._memory[_CALL_START])

    @property
    def case(self) -> Any:
        length = self.words[_CASE_LENGTH]
        return pickle.loads(self._memory[_CASE_START : _CASE_START + length]) if length else None


class Stopwatch:
    """Tells when a watched process has made no progress for longer than the timeout."""

    def __init__(self, watched: Activity, timeout: float) -> None:
        self._activity = watched
        self._timeout = timeout
        self._ticks = -1
        self._since = 0.0

    @property
    def limit(self) -> float:
        return self._timeout if self._activity.judged else max(self._timeout, MINIMUM_SETUP_SECONDS)

    def overdue(self) -> bool:
        now = time.monotonic()
        if self._activity.ticks != self._ticks:
            self._ticks, self._since = self._activity.ticks, now
        return now - self._since > self.limit


activity = Activity()
_open_calls = [_record("", False)]
# This list grows in each fork. Checking its length is cheaper than `os.getpid()`, which costs as
# much as a fast `next()`.
_forks: list[None] = []
os.register_at_fork(after_in_child=lambda: _forks.append(None))


def keep_alive() -> None:
    """Restart the timeout during a long read, and raise `OutOfTime` if the search must stop."""
    activity.tick()
    if time.monotonic() > activity.stop_at:
        raise OutOfTime


class calling:  # noqa: N801 - it reads as a verb: `with calling("next()"):`
    """Wrap a call into the subject, and turn an exception or an exit inside it into a violation.

    Use `judged=False` for imports and builds. An exception then becomes an error about `topic`.
    """

    def __init__(self, call: str, *, judged: bool = True, topic: Topic = "") -> None:
        self._call = call
        self._topic = topic
        self._judged = judged
        self._forks = len(_forks)

    def __enter__(self) -> None:
        _open_calls.append(record := _record(self._call, self._judged))
        activity.announce_call(record)

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        trace: TracebackType | None,
    ) -> None:
        if len(_forks) != self._forks:
            _end_forked_process(error)
        _open_calls.pop()
        activity.announce_call(_open_calls[-1])
        if error is None or isinstance(error, Outcome | KeyboardInterrupt | Interruption):
            return
        # pytest's own exceptions are not the subject's fault. They come from `importorskip` in a
        # factory, and from pytest-timeout, which can only be recognised by its message.
        if not isinstance(error, Exception) and type(error).__name__ == "Skipped":
            raise Skip(str(error), unavailable=True) from error
        if type(error).__name__ == "Failed" and str(error).startswith("Timeout"):
            return
        if isinstance(error, OSError) and error.errno == errno.EMFILE:
            raise CannotJudge(
                f"the process ran out of file descriptors in {self._call}. Your loaders leave "
                "files open. Give the loader a close() method, or raise `ulimit -n`."
            ) from error
        if not self._judged or isinstance(error, ModuleNotFoundError):
            raise cannot_judge(f"{self._call} failed", error, self._topic) from error
        if isinstance(error, Overdue):
            raise Violation("hung", f"{error} in {self._call}", stack=stack_of(error)) from error
        if isinstance(error, SystemExit):
            summary = f"sys.exit({error.code!r}) in {self._call}"
            raise Violation("crashed", summary, stack=stack_of(error)) from error
        summary = f"{type(error).__name__} in {self._call}"
        details = exception_text(error).splitlines()
        violation = Violation("raised", summary, details, stack=stack_of(error))
        violation.evidence.exception = type(error).__name__
        raise violation from error


@contextlib.contextmanager
def announced(part: str) -> Iterator[None]:
    """Name a part of the current call, so that a hang or a crash there is reported by that name."""
    outer = _open_calls[-1]
    call = outer[1:].rstrip(b"\0").decode(errors="replace")
    call = part if part.startswith(call) else f"{call}, in {part}"
    _open_calls.append(record := _record(call, bool(outer[0])))
    activity.announce_call(record)
    try:
        yield
    finally:
        _open_calls.pop()
        activity.announce_call(outer)


def _end_forked_process(error: BaseException | None) -> NoReturn:
    """End a process that the subject forked, before it returns into feedcheck's code."""
    code = error.code if isinstance(error, SystemExit) else error and exception_text(error)
    with contextlib.suppress(Exception):
        if not isinstance(code, int | None):
            print(code, file=sys.stderr)
        sys.stdout.flush()
    os._exit(code if isinstance(code, int) else int(code is not None))


@contextlib.contextmanager
def may_raise() -> Iterator[None]:
    """Ignore an exception from the subject in this block. A hang or an exit still fails the law."""
    try:
        yield
    except Violation as violation:
        if violation.kind != "raised":
            raise


class Interruption(BaseException):
    """Ends a search. It is a BaseException, so `except Exception` in the subject lets it pass."""


class OutOfTime(Interruption):
    """The time for this stage of the search is used up."""


class OutOfFiles(OutOfTime):
    """Loaders have left so many files open that this process should build no more of them."""


class Overdue(BaseException):
    """Raised inside a call that has exceeded the timeout in the caller's own process."""

    def __init__(self, message: str) -> None:
        super().__init__(message)
        self.call = activity.call
