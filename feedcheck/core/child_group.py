"""Extra processes that a law starts, such as a fresh interpreter or the ranks of a job."""

import atexit
import os
import shutil
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from feedcheck.core.calls import activity
from feedcheck.core.child_process import Child, wait_for_news
from feedcheck.core.exceptions import Outcome, SetAside, Skip, Violation
from feedcheck.core.subject import Trial

# When one rank fails, the others get this long to finish or to show the real cause.
_GRACE_SECONDS = 1.0


class ChildGroup:
    """Child processes that are reused for many cases, and are all closed together."""

    def __init__(
        self, environments: Sequence[Mapping[str, str]], temporary: Path | None = None
    ) -> None:
        # The children share one TMPDIR, because ranks on one machine look for each other's locks
        # there. It is removed when the group closes.
        self.folder = Path(tempfile.mkdtemp(prefix="fc"))
        self._children = [Child(each, temporary=temporary or self.folder) for each in environments]

    @property
    def alive(self) -> bool:
        return all(child.alive for child in self._children)

    def has_leaked_files(self) -> bool:
        return self.alive and any(child.has_leaked_files() for child in self._children)

    def attempt(
        self, timeout: float, function: Callable[..., Any], arguments: Sequence[Sequence[Any]]
    ) -> list[Any]:
        """Call `function` in one child for each item of `arguments`, all at the same time.

        Return each child's value, or the exception that ended its call.
        """
        busy = self._children[: len(arguments)]
        for child, own in zip(busy, arguments, strict=True):
            child.start(timeout, function, *own)
        patience = float("inf")
        try:
            while not all(child.done for child in busy) and time.monotonic() < patience:
                activity.tick()
                wait_for_news(busy)
                if any(_is_fault(child.error) for child in busy):
                    patience = min(patience, time.monotonic() + _GRACE_SECONDS)
        finally:
            if not (self.alive and all(child.done for child in busy)):
                self.close()
        return [child.error or child.value for child in busy]

    def each(
        self, timeout: float, function: Callable[..., Any], arguments: Sequence[Sequence[Any]]
    ) -> list[Any]:
        return values_of(self.attempt(timeout, function, arguments))

    def close(self) -> None:
        for child in self._children:
            child.close()
        shutil.rmtree(self.folder, ignore_errors=True)


def values_of(answers: Sequence[Any]) -> list[Any]:
    """Return the values of all ranks, or raise the exception that best explains a failure."""
    violations = {rank: each for rank, each in enumerate(answers) if isinstance(each, Violation)}
    if violations:
        # A rank that dies makes the others raise or wait, so it is the likelier cause.
        rank = min(violations, key=lambda rank: violations[rank].kind != "crashed")
        evidence = violations[rank].evidence
        if len(answers) > 1:
            evidence.summary = f"rank {rank}: {evidence.summary}"
        for other, violation in violations.items():
            if other != rank:
                evidence.details.append(f"rank {other}: {violation.evidence.summary}")
                evidence.details += [f"  {frame}" for frame in violation.evidence.stack]
        raise violations[rank]
    outcomes = [each for each in answers if isinstance(each, Outcome)]
    if outcomes:
        raise min(outcomes, key=lambda outcome: isinstance(outcome, SetAside))
    return list(answers)


def _is_fault(error: Outcome | None) -> bool:
    return error is not None and not isinstance(error, SetAside)


_groups: dict[str, ChildGroup] = {}


def group_for(purpose: str, start: Callable[[], ChildGroup]) -> ChildGroup:
    """Return the running group for this purpose, and start one if there is none."""
    if purpose in _groups and _groups[purpose].has_leaked_files():
        _groups[purpose].close()
    if purpose not in _groups or not _groups[purpose].alive:
        _groups[purpose] = start()
    return _groups[purpose]


@atexit.register
def close_groups() -> None:
    while _groups:
        _groups.popitem()[1].close()


# A forked worker that exits must leave its parent's groups alone.
os.register_at_fork(after_in_child=_groups.clear)


def require_address(trial: Trial) -> str:
    if trial.address is None:
        raise Skip(
            "another process cannot import a closure, a lambda or an unnamed partial. "
            "Define the subject at the top of a module, or name it as path.py:name",
            unavailable=True,
        )
    return trial.address


def other_hash_seed(number: int) -> dict[str, str]:
    """Return a PYTHONHASHSEED that differs from this process's, and differs for each `number`."""
    own = os.environ.get("PYTHONHASHSEED", "")
    return {"PYTHONHASHSEED": str((int(own) if own.isdigit() else 0) % 2**31 + 1 + number)}
