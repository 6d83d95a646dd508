"""Makes immutable, hashable copies of the batches and records that a loader yields.

Each element is copied as soon as it is yielded, because a loader may reuse its buffers.
"""

import copy
import dataclasses
import datetime
import enum
import functools
import hashlib
import itertools
import math
import re
import types
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from feedcheck.core import CannotJudge
from feedcheck.core.exceptions import exception_text
from feedcheck.toolkit.arrays import KINDS, Array, frozen_array, kind_of, plain_array

Frozen = Hashable
# An id is what tells one record from the others.
Id = int | str | bytes
# Larger arrays, strings and bytes are kept as a digest.
KEPT_WHOLE_BYTES = 16_384


class Leaf(NamedTuple):
    """A scalar together with its type's name, because in Python 1 == 1.0 == True."""

    type: str
    value: Hashable


class Original:
    """A deep copy of an object that defines `==`, for use when its frozen fields differ.

    All instances are equal, so that this field never affects the comparison of two `Node`s.
    """

    def __init__(self, value: Any) -> None:
        self.value = value

    def __eq__(self, other: object) -> bool:
        return True

    def __hash__(self) -> int:
        return 0


class Node(NamedTuple):
    """A frozen container or object. `keys` is None for a sequence."""

    type: str
    keys: tuple[Frozen, ...] | None
    values: tuple[Frozen, ...]
    original: Original | None = None


class Digest(NamedTuple):
    """A small stand-in for an element: a hash of its content, and its record ids by field."""

    digest: str
    ids: tuple[tuple[str, tuple[Any, ...]], ...] = ()


class _Uncomparable(Exception):
    def __init__(self, what: str) -> None:
        self.what = what
        self.path: list[str] = []


_Paths = tuple[tuple[str, ...], ...]
_ONLY_INT = {int}
# Building a Node this way is faster than calling the class.
_new_tuple = tuple.__new__
# `_array_classes` maps these classes to their library, once an instance has been seen. Subclasses
# are left out, because they may hold more than their numbers.
_PLAIN_ARRAYS = {("torch", "Tensor"), ("numpy", "ndarray")}
_array_classes: dict[type, str] = {}
_INCIDENTAL = (int, float, str, type(None), datetime.date)
_WITH_SLOTS = ([dict, dict], [type(None), dict])
_NAMED_BY_DEFINITION = (type, types.FunctionType, types.BuiltinFunctionType, types.ModuleType)


class Freezer:
    """Makes frozen copies of elements, without the fields at the `ignore` paths.

    `weight` estimates how many bytes all the copies take.
    """

    def __init__(self, ignore: Sequence[str] = (), *, keep_whole: bool = False) -> None:
        self._ignore = tuple(tuple(re.findall(r"[^.\[\]]+", path)) for path in ignore)
        self._whole_up_to = math.inf if keep_whole else KEPT_WHOLE_BYTES
        self.weight = 0
        # These are the kinds of value seen so far, apart from Python's own containers. A standalone
        # script needs comparison code for each kind.
        self.kinds: set[str] = set()

    def __call__(self, element: Any) -> Frozen:
        if type(element) is int:
            return element
        if type(element) in _array_classes and (array := self._plain_array(element)):
            return array
        try:
            return self._freeze(element, self._ignore)
        except RecursionError:
            problem = _Uncomparable("it contains itself")
        except _Uncomparable as error:
            problem = error
        path = ".".join(reversed(problem.path))
        place = f"field {path} of an element" if path else "an element"
        fix = f"Leave it out with --set ignore={path}" if path else "Yield data in its place"
        raise CannotJudge(f"{place} cannot be compared: {problem.what}. {fix}.", topic="records")

    def _freeze(self, value: Any, ignore: _Paths) -> Frozen:
        kind: Any = type(value)
        if kind is int or value is None:
            return value  # type: ignore[no-any-return]
        if kind is str or kind is bytes:
            return self._text(value)
        if kind is list or kind is tuple:
            if not ignore and _ONLY_INT.issuperset(map(type, value)):  # These are ids or tokens.
                self.weight += 100 + 40 * len(value)
                return _new_tuple(Node, (kind.__name__, None, tuple(value), None))
            return self._sequence(kind.__name__, value, ignore)
        if kind is dict:
            return self._fields("dict", value, ignore)
        if kind is float or kind is bool or kind is complex:
            # repr tells -0.0 from 0.0, and makes NaN equal to NaN.
            return Leaf(kind.__name__, repr(value))
        if kind in _array_classes and (array := self._plain_array(value)):
            return array
        try:
            if declared := _declared_fields(kind):
                self.kinds.add("fields")
                # compare=False marks timestamps, which are left out. It also marks arrays, on which
                # `==` would raise, and those are still compared.
                fields = {
                    name: getattr(value, name)
                    for name, compared in declared.items()
                    if compared or not isinstance(getattr(value, name, None), _INCIDENTAL)
                }
                return self._fields(kind.__name__, fields, ignore)
            return self._freeze_other(value, ignore)
        except (_Uncomparable, RecursionError):
            raise
        except Exception as error:
            raise _Uncomparable(f"it is a {kind.__name__} ({exception_text(error)})") from None

    def _plain_array(self, value: Any) -> Array | None:
        if array := plain_array(value, _array_classes[type(value)], self._whole_up_to):
            self.kinds.add("array")
            self.weight += 200 + len(array.data)
        return array

    def _freeze_other(self, value: Any, ignore: _Paths) -> Frozen:
        name = type(value).__name__
        if (library := type(value).__module__, name) in _PLAIN_ARRAYS:
            _array_classes[type(value)] = library
        if kind := kind_of(value.__class__):
            take_apart = KINDS[kind]
            if (parts := take_apart and take_apart(value)) is not None:
                self.kinds.add(kind)
                freeze = self._fields if isinstance(parts, dict) else self._sequence
                return freeze(name, parts, ignore)
            array = frozen_array(value, self._whole_up_to)
            assert array is not None
            self.kinds.add("array")
            self.weight += 200 + len(array.data)
            return array
        self.kinds.add("mapping" if isinstance(value, Mapping) else "object")
        if isinstance(value, Mapping):
            return self._fields("dict", value, ignore)
        if isinstance(value, enum.Enum):
            return Leaf(name, f"{name}.{value.name}")
        if isinstance(value, _NAMED_BY_DEFINITION):
            return Leaf(name, getattr(value, "__qualname__", value.__name__))
        if isinstance(value, bytearray | memoryview):
            return Node(name, None, (self._text(bytes(value)),))
        if isinstance(value, set | frozenset):
            members = [self._freeze(member, ignore) for member in value]
            return Node(name, None, tuple(sorted(members, key=repr)))
        return self._object(value, ignore)

    def _object(self, value: Any, ignore: _Paths) -> Node:
        """Freeze an object of an unknown class, using the state that pickle would save."""
        kind: Any = type(value)
        reduced: list[Any] = [*value.__reduce_ex__(4), None, None, None]
        arguments, state, items, pairs = reduced[1:5]
        if isinstance(state, tuple) and [type(part) for part in state] in _WITH_SLOTS:
            state = {**(state[0] or {}), **state[1]}
        parts = {
            "arguments": [each for each in arguments if each is not kind] or None,
            "state": None if isinstance(state, dict) else state,
            "items": items and list(items),
            "pairs": pairs and dict(pairs),
        }
        fields = {f"({name})": part for name, part in parts.items() if part is not None}
        fields |= state if isinstance(state, dict) else {}
        if not fields:
            raise _Uncomparable(f"it is a {kind.__name__} with no state to read")
        node = self._fields(kind.__name__, fields, ignore)
        if kind.__eq__ is object.__eq__:
            return node
        self.kinds.add("own equality")
        return node._replace(original=Original(copy.deepcopy(value)))

    def _text(self, value: str | bytes) -> Frozen:
        if len(value) <= KEPT_WHOLE_BYTES:
            self.weight += len(value)
            return value
        data = value.encode(errors="surrogatepass") if isinstance(value, str) else value
        digest = hashlib.sha256(data).hexdigest()[:32]
        return Leaf(type(value).__name__, f"<{len(value)} long, digest {digest}>")

    def _sequence(self, name: str, values: Sequence[Any], ignore: _Paths) -> Node:
        self.weight += 100 + 40 * len(values)
        if not ignore:
            return Node(name, None, self._parts(range(len(values)), values))
        # An ignored path that names no position applies to every item of the batch.
        through = tuple(path for path in ignore if path and not path[0].isdigit())
        frozen = (
            Leaf("ignored", "_")
            if (below := _below(ignore, index)) is None
            else self._part(index, value, below + through)
            for index, value in enumerate(values)
        )
        return Node(name, None, tuple(frozen))

    def _fields(self, name: str, fields: Mapping[Any, Any], ignore: _Paths) -> Node:
        """Freeze a mapping with its keys sorted, because the order of fields does not matter."""
        self.weight += 100 + 50 * len(fields)
        if {*map(type, fields)} == {str}:
            keys = frozen_keys = sorted(fields)
        else:
            keys = sorted(fields, key=lambda key: repr(self._freeze(key, ())))
            frozen_keys = [self._freeze(key, ()) for key in keys]
        if not ignore:
            return Node(name, tuple(frozen_keys), self._parts(keys, [fields[key] for key in keys]))
        kept = {
            frozen_key: self._part(key, fields[key], below)
            for key, frozen_key in zip(keys, frozen_keys, strict=True)
            if (below := _below(ignore, key)) is not None
        }
        return Node(name, tuple(kept), tuple(kept.values()))

    def _parts(self, keys: Iterable[Any], values: Sequence[Any]) -> tuple[Frozen, ...]:
        """Freeze `values` quickly. The `keys` are used only to name a field that fails."""
        freeze = self._freeze
        try:
            return tuple([each if type(each) is int else freeze(each, ()) for each in values])
        except _Uncomparable:
            return tuple(map(self._part, keys, values, itertools.repeat(())))

    def _part(self, key: Any, value: Any, ignore: _Paths) -> Frozen:
        try:
            return self._freeze(value, ignore)
        except _Uncomparable as problem:
            problem.path.append(str(key))
            raise


@functools.cache
def _declared_fields(kind: type) -> dict[str, bool]:
    """Map each field of a named tuple or dataclass to whether the class's `==` compares it."""
    if dataclasses.is_dataclass(kind):
        return {field.name: field.compare for field in dataclasses.fields(kind)}
    return dict.fromkeys(getattr(kind, "_fields", ()) if issubclass(kind, tuple) else (), True)


def _below(ignore: _Paths, key: Any) -> _Paths | None:
    """Return the ignored paths that continue under `key`, or None if `key` itself is ignored."""
    rests = tuple(path[1:] for path in ignore if path and path[0] in (str(key), "*"))
    return None if () in rests else rests


def has_own_equality(value: Frozen) -> bool:
    return isinstance(value, Node) and (
        value.original is not None or any(map(has_own_equality, value.values))
    )


def show(value: Frozen) -> str:
    """Format a frozen value much as Python prints the original, with long parts left out."""
    if isinstance(value, Leaf):
        return str(value.value)
    if isinstance(value, Array):
        return value.show()
    if isinstance(value, Digest):
        ids = [number for _, numbers in value.ids for number in numbers]
        return show(Node("list", None, tuple(ids))) if ids else f"<#{value.digest[:6]}>"
    if not isinstance(value, Node):
        return repr(value)
    parts = [show(part) for part in value.values[:12]]
    if len(value.values) > 12:
        parts.append("...")
    if value.keys is None:
        inside = ", ".join(parts)
        if value.type == "tuple":
            return f"({inside},)" if len(parts) == 1 else f"({inside})"
        return f"[{inside}]" if value.type == "list" else f"{value.type}({inside})"
    separator = ": " if value.type == "dict" else "="
    keys = [key if isinstance(key, str) else show(key) for key in value.keys]
    inside = ", ".join(f"{key}{separator}{part}" for key, part in zip(keys, parts, strict=False))
    return f"{{{inside}}}" if value.type == "dict" else f"{value.type}({inside})"
