"""The single case of every audit law, which is the whole log."""

from typing import Any

from feedcheck.core import Cases


def _strategy(_: Any) -> Any:
    from hypothesis import strategies

    return strategies.none()


WHOLE_LOG: Cases[Any, None] = Cases(_strategy, required=lambda _: [None])
