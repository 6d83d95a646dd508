"""Tells errors in the logging code from exceptions that the training job must receive.

A signal handler runs inside whatever code its signal interrupts. Some jobs raise from their SIGTERM
handler in order to save and exit, and a plain `except` here would swallow that exception.
"""

import signal
import traceback
from types import FrameType
from typing import Any

# Bad arguments, array libraries and files raise these. Any other exception belongs to the job.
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
    """Return whether the logging code caused this exception, and so may swallow it."""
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
    """Return whether this frame got its caller's frame as an argument, as signal handlers do.

    This recognises a handler that has already unregistered itself.
    """
    values = [*frame.f_locals.values()]
    values += [each for value in values if type(value) is tuple for each in value]
    return any(isinstance(value, FrameType) and value is frame.f_back for value in values)
