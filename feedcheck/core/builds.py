"""Calls of a factory: one that hangs costs its case, and one that leaks files costs a process."""

import contextlib
import itertools
import math
import os
import resource
from collections.abc import Iterator

from feedcheck.core.calls import OutOfFiles, Overdue, activity, announced
from feedcheck.core.exceptions import FactoryRefused

_BUILD = "the factory, given "
# More than so many are no accident of their records, and each costs a timeout.
_HANGS_SET_ASIDE = 1
# Well below the limit too, since MosaicML Streaming searches all that it has leaked at each build.
_MANY_FILES, _BUILDS_IN_A_PROCESS = 1_024, 50
_builds = itertools.count()

# The calls that have hung on this subject, in this process or an earlier one.
hung: list[str] = []


@contextlib.contextmanager
def building(arguments: str) -> Iterator[None]:
    """Wrap a call of a factory. `arguments` are those that its data depends on."""
    call = _BUILD + arguments
    if activity.can_be_replaced and _is_short_of_files():
        raise OutOfFiles
    if not any(each == call or each.startswith(f"{call}, in ") for each in hung):
        try:
            with announced(call):
                yield
            return
        except Overdue as overdue:
            if not sets_aside(overdue.call, hung):
                raise
    raise FactoryRefused(f"the factory refused: it hung, given {arguments}")


def sets_aside(call: str, so_far: list[str]) -> bool:
    """Whether the search goes on without a call that has hung. If so, it is added to `so_far`."""
    if not call.startswith(_BUILD) or len(so_far) >= _HANGS_SET_ASIDE:
        return False
    so_far.append(call)
    return True


def has_leaked(open_files: int) -> bool:
    """Whether an idle process with so many had better be replaced than given more to do."""
    return open_files > min(_open_file_limit() / 4, _MANY_FILES)


def _open_file_limit() -> float:
    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return math.inf if limit == resource.RLIM_INFINITY else limit


def _is_short_of_files() -> bool:
    """A new descriptor is the lowest that is free, so it tells how many have leaked."""
    os.close(lowest := os.open(os.devnull, os.O_RDONLY))
    is_worn = next(_builds) > _BUILDS_IN_A_PROCESS and lowest > _MANY_FILES
    return is_worn or lowest > 0.7 * _open_file_limit()
