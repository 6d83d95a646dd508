"""Finds the fields in which two batches, or two loader states, differ."""

import cmath
import json
import sys
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from feedcheck.core.phrases import shortened
from feedcheck.toolkit.arrays import Array
from feedcheck.toolkit.frozen_elements import Frozen, Leaf, Node, show

_JSON_CHANGES_SHOWN = 3


class Difference(NamedTuple):
    path: str
    expected: str
    got: str

    def __str__(self) -> str:
        change = f"{shortened(self.expected, 80)} -> {shortened(self.got, 80)}"
        return f"{self.path.lstrip('.')}  {change}" if self.path else change


def first_difference(expected: Frozen, got: Frozen, tolerance: float = 0.0) -> Difference | None:
    return next(differences(expected, got, tolerance), None)


def differences(
    expected: Frozen, got: Frozen, tolerance: float = 0.0, path: str = ""
) -> Iterator[Difference]:
    """Yield each place where two frozen values differ. `tolerance` is relative, for floats."""
    if expected == got:
        return
    if _type(expected) != _type(got):
        texts = [show(expected), show(got)]
        if texts[0] == texts[1] or all(map(_is_number, (expected, got))):
            texts = [f"{texts[0]} ({_type(expected)})", f"{texts[1]} ({_type(got)})"]
        yield Difference(path, *texts)
    elif isinstance(expected, Node) and isinstance(got, Node):
        yield from _in_nodes(expected, got, tolerance, path)
    elif isinstance(expected, Array) and isinstance(got, Array):
        yield from _in_arrays(expected, got, tolerance, path)
    elif not (tolerance and _close(expected, got, tolerance)):
        yield Difference(path, show(expected), show(got))


def _type(value: Frozen) -> str:
    if isinstance(value, Array):
        return f"{value.library} {value.dtype}"
    return value.type if isinstance(value, Node | Leaf) else type(value).__name__


def _is_number(value: Frozen) -> bool:
    return _type(value) in ("int", "float", "bool")


def _close(expected: Frozen, got: Frozen, tolerance: float) -> bool:
    if not (isinstance(expected, Leaf) and isinstance(got, Leaf)):
        return False
    return expected.type in ("float", "complex") and cmath.isclose(
        complex(str(expected.value)), complex(str(got.value)), rel_tol=tolerance
    )


def _in_nodes(expected: Node, got: Node, tolerance: float, path: str) -> Iterator[Difference]:
    if _equal_by_their_own_rule(expected, got):
        return
    if expected.keys is None or got.keys is None:
        if len(expected.values) != len(got.values) or expected.keys != got.keys:
            yield Difference(path, show(expected), show(got))
            return
        for index, pair in enumerate(zip(expected.values, got.values, strict=True)):
            yield from differences(*pair, tolerance, f"{path}[{index}]")
        return
    if expected.keys != got.keys:
        gone = [show(key) for key in expected.keys if key not in got.keys]
        new = [show(key) for key in got.keys if key not in expected.keys]
        yield Difference(path, f"keys {', '.join(gone) or 'absent'}", ", ".join(new) or "absent")
        return
    for key, *parts in zip(expected.keys, expected.values, got.values, strict=True):
        step = f".{key}" if isinstance(key, str) else f"[{show(key)}]"
        yield from differences(parts[0], parts[1], tolerance, path + step)


def _equal_by_their_own_rule(expected: Node, got: Node) -> bool:
    if expected.original is None or got.original is None:
        return False
    try:
        return (expected.original.value == got.original.value) is True
    except Exception:
        return False


def _in_arrays(expected: Array, got: Array, tolerance: float, path: str) -> Iterator[Difference]:
    left, right = expected.numbers(), got.numbers()
    if expected.shape != got.shape:
        yield Difference(path, f"shape {expected.shape}", f"shape {got.shape}")
        return
    if left is None or right is None:
        yield Difference(path, expected.show(), got.show())
        return
    numpy = sys.modules["numpy"]
    if tolerance and left.dtype.kind in "fc":
        unequal = ~numpy.isclose(right, left, rtol=tolerance, atol=0, equal_nan=True)
    else:
        as_bytes = [numpy.frombuffer(each.data, f"V{left.itemsize}") for each in (expected, got)]
        unequal = (as_bytes[0] != as_bytes[1]).reshape(left.shape)
    if unequal.any():
        index = tuple(map(int, numpy.unravel_index(unequal.argmax(), left.shape)))
        yield Difference(
            path + (str(list(index)) if index else ""), str(left[index]), str(right[index])
        )


def json_changes(state: Any) -> list[str]:
    """Return lines that describe how a round trip through JSON changes a loader's state."""
    try:
        changes = list(_json_changes(state, json.loads(json.dumps(state)), ""))
    except (TypeError, ValueError):
        return []
    more = len(changes) - _JSON_CHANGES_SHOWN
    lines = [f"JSON changed the state:  {change}" for change in changes[:_JSON_CHANGES_SHOWN]]
    return [*lines, f"and in {more} more places"] if more > 0 else lines


def _json_changes(before: Any, after: Any, path: str) -> Iterator[str]:
    place = f"{path.lstrip('.')}  " if path else ""
    if isinstance(before, Mapping) and any(not isinstance(key, str) for key in before):
        yield f"{place}keys {_brief_repr(list(before))} -> {_brief_repr(list(after))}"
    elif type(before) is not type(after):
        yield f"{place}{_brief_repr(before)} -> {_brief_repr(after)}"
    elif isinstance(before, dict):
        for key, value in before.items():
            yield from _json_changes(value, after[key], f"{path}.{key}")
    elif isinstance(before, list):
        for index, pair in enumerate(zip(before, after, strict=True)):
            yield from _json_changes(*pair, f"{path}[{index}]")


def _brief_repr(value: Any) -> str:
    return shortened(repr(value), 40)
