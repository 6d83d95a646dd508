"""Decides whether a standalone script can compare a case's elements with a plain `==`.

The laws tell 1 from 1.0, and a tensor from a list. A script needs many lines to do the same, and
it does not need them unless such a difference occurs in the case.
"""

import math
from collections.abc import Hashable, Iterable
from typing import Any, Literal

from feedcheck.toolkit.arrays import Array
from feedcheck.toolkit.frozen_elements import Digest, Frozen, Leaf, Node

# What the elements are made of: only scalars, containers of scalars, only arrays, only TensorFlow's
# tensors (which have no `tolist`), or containers that hold arrays.
Makeup = Literal["scalars", "containers", "arrays", "tf-tensors", "nested-arrays"]


class _NotPlain(Exception):
    """A value is of a type that a plain `==` cannot be trusted with."""


def plain_makeup(elements: Iterable[Frozen]) -> Makeup | None:
    """Say what the elements are made of, or return None if `==` would not compare them rightly.

    `==` is right if the elements that the law tells apart still differ once their arrays have
    become lists.
    """
    distinct, libraries = set(elements), set[str]()
    try:
        as_python = {_as_python(each, libraries) for each in distinct}
    except _NotPlain:
        return None
    if not distinct or len(as_python) < len(distinct):
        return None
    if not libraries:
        return "containers" if any(isinstance(each, Node) for each in distinct) else "scalars"
    only_arrays = all(isinstance(each, Array) for each in distinct)
    if "tensorflow" in libraries:
        return "tf-tensors" if only_arrays and len(libraries) == 1 else None
    return "arrays" if only_arrays else "nested-arrays"


def _as_python(value: Frozen, libraries: set[str]) -> Hashable:
    """Return a key that compares as the script's copy of a value does. Note arrays' libraries."""
    if isinstance(value, Array):
        libraries.add(value.library)
        numbers = value.numbers()
        # Types that numpy lacks, such as bfloat16, are stored as another type.
        if numbers is None or numbers.dtype.kind not in "biuf" or numbers.dtype.name != value.dtype:
            raise _NotPlain
        return _as_key(numbers.tolist())
    if isinstance(value, Leaf) and value.type == "bool":
        return value.value == "True"
    if isinstance(value, Leaf) and value.type == "float":
        return _as_key(float(str(value.value)))
    if isinstance(value, Node) and value.type in ("list", "tuple", "dict"):
        parts = [_as_python(each, libraries) for each in value.values]
        if value.keys is None:
            return value.type, tuple(parts)
        keys = [_as_python(each, libraries) for each in value.keys]
        return frozenset(zip(keys, parts, strict=True))
    if isinstance(value, Leaf | Node | Digest):
        raise _NotPlain
    return value


def _as_key(numbers: Any) -> Hashable:
    if isinstance(numbers, list):
        return "list", tuple(map(_as_key, numbers))
    if math.isnan(numbers):
        raise _NotPlain
    return numbers  # type: ignore[no-any-return]
