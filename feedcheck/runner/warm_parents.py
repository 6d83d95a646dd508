"""One process for each subject that imports it, and then only forks children."""

import threading
from collections import defaultdict
from collections.abc import Callable

from feedcheck.core.child_process import Child


class WarmParents:
    def __init__(self) -> None:
        # By pool key. None where forking is not safe.
        self._parents: dict[str, Child | None] = {}
        self._importing: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)

    def child(
        self, key: str, start: Callable[[], Child], warm_up: Callable[[Child], bool]
    ) -> Child:
        """A fork if `warm_up` says that this is safe, and else a new interpreter."""
        with self._importing[key]:
            if key not in self._parents:
                self._parents[key], first = None, start()
                if not warm_up(first):
                    return first
                self._parents[key] = first
            parent = self._parents[key]
        return (parent and parent.fork()) or start()

    def close(self, *keys: str) -> None:
        """Those of these keys, or all. Their forks end with them."""
        for key in keys or [*self._parents]:
            if parent := self._parents.pop(key, None):
                parent.close()
