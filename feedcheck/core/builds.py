"""Guards around calls of the user's factory, which may hang or leave files open."""

import contextlib
import hashlib
import itertools
import math
import os
import resource
from collections.abc import Iterator

from feedcheck.core.calls import OutOfFiles, Overdue, activity, announced
from feedcheck.core.exceptions import FactoryRefused

# One hang may be due to unusual records, such as none. More hangs are a fault of the factory.
_MOST_HANGS = 1
# A process is replaced well before the system's limit, because MosaicML Streaming gets slower
# with every file that it has left open.
_MANY_FILES, _BUILDS_IN_A_PROCESS = 1_024, 50
_builds = itertools.count()

# The factory calls that have hung for this subject, in this process or an earlier one. Each key is
# a hash of the call's arguments, and each value describes the call.
hung: dict[int, str] = {}


@contextlib.contextmanager
def building(arguments: str) -> Iterator[None]:
    """Wrap a call of the factory. `arguments` describes the arguments that decide its data."""
    key = int.from_bytes(hashlib.sha256(arguments.encode(errors="replace")).digest()[:8])
    if activity.can_be_replaced and _is_short_of_files():
        raise OutOfFiles
    if key not in hung:
        activity.build = key
        try:
            with announced(f"the factory, given {arguments}"):
                yield
            return
        except Overdue as overdue:
            if not sets_aside(key, overdue.call, hung):
                raise
        finally:
            activity.build = 0
    raise FactoryRefused(f"the factory refused: it hung, given {arguments}")


def sets_aside(key: int, call: str, so_far: dict[int, str]) -> bool:
    """Add a factory call that hung to `so_far`. Return False if too many have hung already."""
    if len(so_far) >= _MOST_HANGS:
        return False
    so_far[key] = call
    return True


def has_leaked(open_files: int) -> bool:
    """Return whether an idle process has so many files open that it should be replaced."""
    return open_files > min(_open_file_limit() / 4, _MANY_FILES)


def _open_file_limit() -> float:
    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return math.inf if limit == resource.RLIM_INFINITY else limit


def _is_short_of_files() -> bool:
    # The system hands out the lowest free descriptor, so a new one shows how many are in use.
    os.close(lowest := os.open(os.devnull, os.O_RDONLY))
    has_become_slow = next(_builds) > _BUILDS_IN_A_PROCESS and lowest > _MANY_FILES
    return has_become_slow or lowest > 0.7 * _open_file_limit()
