"""Telling an error of the logging code from an exception that the job must see.

A signal handler runs in the middle of whatever code its signal interrupts. A job that raises from
its SIGTERM handler, in order to save and leave, would lose that exception to a plain `except`.
"""

import signal
import traceback
from types import FrameType
from typing import Any

# What bad arguments, array libraries and files raise. Any other class is the job's own.
_ORDINARY = (
    ArithmeticError,
    AssertionError,
    AttributeError,
    LookupError,
    MemoryError,
    OSError,
    RuntimeError,
    TypeError,
    ValueError,
    Warning,
)


def is_own(error: BaseException) -> bool:
    """Whether the logging code may swallow this exception."""
    if not isinstance(error, _ORDINARY):
        return False
    handlers = {_code_of(signal.getsignal(number)) for number in signal.valid_signals()}
    frames = (frame for frame, _ in traceback.walk_tb(error.__traceback__))
    next(frames, None)  # This is the frame that caught the exception.
    return not any(frame.f_code in handlers or _was_given_its_caller(frame) for frame in frames)


def _code_of(handler: Any) -> object:
    handler = getattr(handler, "func", handler)
    if callable(handler) and not hasattr(handler, "__code__"):
        handler = handler.__call__
    return getattr(handler, "__code__", None)


def _was_given_its_caller(frame: FrameType) -> bool:
    """A handler is passed the frame that it interrupted. That finds one that has unset itself."""
    values = [*frame.f_locals.values()]
    values += [each for value in values if type(value) is tuple for each in value]
    return any(isinstance(value, FrameType) and value is frame.f_back for value in values)
