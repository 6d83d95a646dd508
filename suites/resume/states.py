"""A saved state, and the ways in which it travels."""

import copy
import json
import pickle
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from feedcheck.core import calling
from feedcheck.core.messages import shortened
from feedcheck.toolkit.elements import Frozen
from feedcheck.toolkit.seeds import GlobalGenerators

_CHANGES_SHOWN = 3


@dataclass(frozen=True)
class State:
    """What a pipeline returned, with what a trainer keeps beside it."""

    value: Any
    epoch: int
    # The elements of this epoch that came before the cut.
    seen: Sequence[Frozen]
    generators: GlobalGenerators | None

    def copy(self) -> "State":
        """A state that cannot be copied is used as it is."""
        with calling("copying the state"):
            try:
                return replace(self, value=copy.deepcopy(self.value))
            except Exception:
                return self

    def through_json(self) -> "State":
        with calling("json.dumps(state)"):
            return replace(self, value=json.loads(json.dumps(self.value)))

    def pickled(self) -> "State":
        with calling("pickle.dumps(state)"):
            return replace(self, value=pickle.dumps(self.value))

    def unpickled(self) -> "State":
        with calling("pickle.loads(state)"):
            return replace(self, value=pickle.loads(self.value))


def json_changes(state: State) -> list[str]:
    """Lines that say what JSON does to a state."""
    try:
        changes = list(_changes(state.value, json.loads(json.dumps(state.value)), ""))
    except (TypeError, ValueError):
        return []
    more = len(changes) - _CHANGES_SHOWN
    lines = [f"JSON changed the state:  {change}" for change in changes[:_CHANGES_SHOWN]]
    return [*lines, f"and in {more} more places"] if more > 0 else lines


def _changes(before: Any, after: Any, path: str) -> Iterator[str]:
    place = f"{path.lstrip('.')}  " if path else ""
    if isinstance(before, Mapping) and any(not isinstance(key, str) for key in before):
        yield f"{place}keys {_brief(list(before))} -> {_brief(list(after))}"
    elif type(before) is not type(after):
        yield f"{place}{_brief(before)} -> {_brief(after)}"
    elif isinstance(before, dict):
        for key, value in before.items():
            yield from _changes(value, after[key], f"{path}.{key}")
    elif isinstance(before, list):
        for index, pair in enumerate(zip(before, after, strict=True)):
            yield from _changes(*pair, f"{path}[{index}]")


def _brief(value: Any) -> str:
    return shortened(repr(value), 40)
