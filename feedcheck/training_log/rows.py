"""Converts the arguments of `feedcheck.log` and `feedcheck.log_tokens` to a row of the log."""

import math
import operator
import os
import uuid
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from feedcheck.training_log.tokens import hash_rows

Row = dict[str, Any]


def row_of(
    data: Any, step: Any, epoch: Any = None, state: Any = None, source: Any = None, *, tokens: bool
) -> Row:
    """Return a row with `step` and `ids`, and with `epoch`, `state` and `source` if given.

    With `tokens`, each id is the hash of a token row, and `windows` and `every` are added. `source`
    is one label, or a list with one label for each id. Bad arguments raise an exception.
    """
    row: Row = {"step": _whole(step, "step")}
    row |= hash_rows(data)._asdict() if tokens else {"ids": _ids(data)}
    if epoch is not None:
        row["epoch"] = _whole(epoch, "epoch")
    if state is not None:
        row["state"] = _plain(state)
    if source is not None:
        source = _python(source)
        is_many = isinstance(source, list | tuple)
        row["source"] = [*map(_text, source)] if is_many else _text(source)
    return row


def _python(value: Any) -> Any:
    """Convert an array or a tensor of any framework to lists of Python numbers."""
    if not hasattr(value, "tolist") and hasattr(value, "numpy"):
        value = value.numpy()
    return value.tolist() if hasattr(value, "tolist") else value


def _whole(value: Any, name: str) -> int:
    """Convert a step or an epoch to an int. Trainer's fractional epoch is rounded down."""
    value = _python(value)
    if isinstance(value, list) and len(value) == 1:
        value = value[0]
    if not isinstance(value, int | float) or not abs(value) < 2**62:
        raise TypeError(f"{name} must be a number, not {value!r:.60}")
    if name == "step" and value != int(value):
        raise TypeError(f"step must be a whole number, not {value!r}")
    return int(value)


def _ids(value: Any) -> list[int | str]:
    """Flatten nested lists of ids. A tuple inside them, such as (shard, offset), is one id."""
    value = _python(value)
    if isinstance(value, Iterator):
        raise TypeError("ids must be a list, because logging an iterator would use it up")
    if isinstance(value, str | bytes | Mapping) or not isinstance(value, Collection):
        return [_id(value)]
    if {*map(type, value)} == {int} and min(value) >= -(2**63) and max(value) < 2**63:
        return list(value)
    found: list[int | str] = []
    for part in value:
        found += [_id(part)] if isinstance(part, tuple) else _ids(part)
    return found


def _id(value: Any) -> int | str:
    value = _python(value)
    if isinstance(value, tuple):
        return repr(tuple(map(_id, value)))
    if isinstance(value, str | bytes | os.PathLike | uuid.UUID):
        return _text(value)
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if not hasattr(value, "__index__"):
        raise TypeError(f"ids must be whole numbers or strings, not {value!r:.60}")
    number = operator.index(value)
    # DuckDB would round an integer of more than 64 bits, so such an id is stored as text.
    return int(number) if -(2**63) <= number < 2**63 else str(number)


def _plain(value: Any) -> Any:
    value = _python(value)
    if isinstance(value, Mapping):
        return {_text(key): _plain(part) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return [*map(_plain, value)]
    if isinstance(value, int | None) or (isinstance(value, float) and math.isfinite(value)):
        return value
    return _text(value)


def _text(value: Any) -> str:
    value = _python(value)
    data = value if isinstance(value, bytes) else str(value).encode(errors="backslashreplace")
    return data.decode(errors="backslashreplace")
