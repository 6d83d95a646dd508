"""Where two frozen values first differ."""

import cmath
import sys
from collections.abc import Iterator
from typing import NamedTuple

from feedcheck.core.messages import shortened
from feedcheck.toolkit.arrays import Array
from feedcheck.toolkit.elements import Frozen, Leaf, Node, show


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
    """Each place where the two differ. `tolerance` is relative, and applies to floats."""
    if expected == got:
        return
    if _type(expected) != _type(got):
        texts = [show(expected), show(got)]
        if texts[0] == texts[1]:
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
