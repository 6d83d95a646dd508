"""Restoring a state in a second interpreter."""

import functools
from dataclasses import dataclass, replace
from typing import Self

import msgspec

from feedcheck.core.addresses import load
from feedcheck.core.process_group import ProcessGroup, group_for, other_hash_seed, require_address
from feedcheck.core.subject import Trial
from feedcheck.suites.resume.cases import Cut
from feedcheck.suites.resume.options import Options
from feedcheck.suites.resume.states import State
from feedcheck.suites.resume.subject import Resumable
from feedcheck.toolkit.elements import Frozen


@dataclass
class FinishedElsewhere:
    seen: list[Frozen]
    loaded: State | None

    def finish(self) -> Self:
        return self


def restore_elsewhere(subject: Resumable, case: Cut, state: State) -> FinishedElsewhere:
    """The other interpreter never runs a saved pipeline, so it has only the state to go by."""
    address = require_address(subject.trial)
    group = group_for("resume.process", lambda: ProcessGroup([other_hash_seed(0)]))
    sent = replace(state.pickled(), seen=())
    limit = subject.shape(case).limit - len(state.seen)
    arguments = (address, msgspec.json.encode(subject.options), case, sent, limit)
    (rest,) = group.each(subject.trial.timeout, _restore, [arguments])
    return FinishedElsewhere([*state.seen, *rest], state)


@functools.lru_cache(maxsize=1)
def _subject(address: str, options: bytes) -> Resumable:
    return Resumable(load(address), msgspec.json.decode(options, type=Options), Trial())


def _restore(address: str, options: bytes, case: Cut, state: State, limit: int) -> list[Frozen]:
    subject = _subject(address, options)
    with subject.scope():
        return subject.build(case, life=1, limit=limit).load(state.unpickled()).finish().seen
