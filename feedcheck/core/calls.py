"""Calls into a subject: each is announced, so that a hang or a crash can name it."""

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
# Importing a framework takes longer than a tight --timeout that is meant for single calls.
MINIMUM_SETUP_SECONDS = 30.0

# The shared memory holds three 8-byte numbers, then the current call, and then the current case.
_TICKS, _CASE_LENGTH, _BUILD = range(3)
_CALL_START, _CASE_START = 24, 520
_CALL = slice(_CALL_START, _CASE_START)


@functools.lru_cache(maxsize=256)
def _record(call: str, judged: bool) -> bytes:
    """A call as `Activity` holds it. Cached, since a quick subject makes millions of calls."""
    size = _CASE_START - _CALL_START
    return (bytes([judged]) + call.encode(errors="replace"))[:size].ljust(size, b"\0")


class Activity:
    """What a process is doing, in memory that its supervisor can read even after it has died."""

    def __init__(self) -> None:
        self.attach(mmap.mmap(-1, ACTIVITY_BYTES))
        # When the current stage of the search ends, on the clock of `time.monotonic`.
        self.stop_at = math.inf
        # Whether a search is running that another process could take over.
        self.can_be_replaced = False

    def attach(self, memory: mmap.mmap) -> None:
        self._memory = memory
        # The first is a count that shows progress.
        self.words = memoryview(memory)[:_CALL_START].cast("Q")

    def tick(self) -> None:
        """Show progress, which starts the timeout afresh."""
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
    """Tells when the process behind an activity has been in one call for too long."""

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
# Tells a process from its forks without a system call, which costs as much as a quick `next()`.
_forks: list[None] = []
os.register_at_fork(after_in_child=lambda: _forks.append(None))


def keep_alive() -> None:
    """Call between the elements of a long read. It ends a case whose time is up."""
    activity.tick()
    if time.monotonic() > activity.stop_at:
        raise OutOfTime


class calling:  # noqa: N801 - it reads as a verb: `with calling("next()"):`
    """Wrap a call into the subject. An exception or exit inside it becomes a violation.

    With `judged=False`, for imports and builds, it becomes an error about `topic` instead.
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
        # pytest's own are no Exceptions: importorskip in a factory, and pytest-timeout's alarm.
        if not isinstance(error, Exception) and type(error).__name__ == "Skipped":
            raise Skip(str(error), unavailable=True) from error
        if type(error).__name__ == "Failed" and str(error).startswith("Timeout"):
            return
        if isinstance(error, OSError) and error.errno == errno.EMFILE:
            raise CannotJudge(
                f"the process ran out of file descriptors in {self._call}. Pipelines leave files "
                "open: give the loader a close(), or raise `ulimit -n`."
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
    """Name a part of the current call more exactly, in case it hangs or crashes."""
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
    """The subject has forked, and its copy must not go on to run the laws as well."""
    code = error.code if isinstance(error, SystemExit) else error and exception_text(error)
    with contextlib.suppress(Exception):
        if not isinstance(code, int | None):
            print(code, file=sys.stderr)
        sys.stdout.flush()
    os._exit(code if isinstance(code, int) else int(code is not None))


@contextlib.contextmanager
def may_raise() -> Iterator[None]:
    """Leave the block quietly if the subject raises in it. A hang or an exit still counts."""
    try:
        yield
    except Violation as violation:
        if violation.kind != "raised":
            raise


class Interruption(BaseException):
    """Ends a search from within, past any `except Exception` of the subject or of Hypothesis."""


class OutOfTime(Interruption):
    """The time for this stage of the search is used up."""


class OutOfFiles(OutOfTime):
    """Pipelines have left so many files open that this process should build no more."""


class Overdue(BaseException):
    """Thrown into a call that has outlasted the timeout in the caller's own process."""

    def __init__(self, message: str) -> None:
        super().__init__(message)
        self.call = activity.call
