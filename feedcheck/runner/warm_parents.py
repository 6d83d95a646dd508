"""Processes that import a subject once, so that children can be forked from them quickly."""

import threading
from collections import defaultdict
from collections.abc import Callable

from feedcheck.core.child_process import Child


class WarmParents:
    def __init__(self) -> None:
        # Each pool key has one parent, or None if forking is not safe for that subject.
        self._parents: dict[str, Child | None] = {}
        self._importing: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)

    def child(
        self, key: str, start: Callable[[], Child], warm_up: Callable[[Child], bool]
    ) -> Child:
        """Return a forked child if `warm_up` finds that safe, and otherwise a new interpreter."""
        with self._importing[key]:
            if key not in self._parents:
                self._parents[key], first = None, start()
                if not warm_up(first):
                    return first
                self._parents[key] = first
            parent = self._parents[key]
        return (parent and parent.fork()) or start()

    def close(self, *keys: str) -> None:
        """End the parents for these keys, or all parents, together with their forks."""
        for key in keys or [*self._parents]:
            if parent := self._parents.pop(key, None):
                parent.close()
