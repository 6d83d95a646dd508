"""Where `require_same_stream` was released. Contracts written against this address still work."""

from feedcheck.toolkit import require_same_stream

__all__ = ["require_same_stream"]
