"""The law about `tf.__operators__`, the functions behind a tensor's `+`, `==`, `!=` and `[]`."""

import functools
import operator
from typing import Annotated, Any, Literal

from hypothesis import strategies as st
from msgspec import Meta, Struct

from feedcheck.core import Violation, calling, law
from feedcheck.suites.tensorflow.subject import Library, cases, hosts, plain, require_equal

Name = Literal["add", "eq", "ne", "getitem"]
_SIGNS: dict[Name, str] = {"add": "+", "eq": "==", "ne": "!=", "getitem": "[]"}


class Operands(Struct, frozen=True):
    name: Name
    # The left operand is a column, and the right one is a row. getitem uses `index` instead.
    left: Annotated[list[int], Meta(min_length=1)]
    right: list[int]
    index: int | tuple[int | None, int | None, int | None] = 0
    dtype: Literal["int32", "float32"] = "int32"


class _Probe:
    """An operand that only the test dispatcher registered on `function` accepts."""

    def __init__(self, function: Any) -> None:
        self.function = function


@functools.cache
def _register(dispatcher_kind: Any, function: Any) -> None:
    """Register a dispatcher that handles only probes, because a registration cannot be undone."""

    class Dispatcher(dispatcher_kind):  # type: ignore[misc]
        def handle(self, args: Any, kwargs: Any) -> Any:
            probes = (each for each in (*args, *kwargs.values()) if isinstance(each, _Probe))
            return next((each for each in probes if each.function is function), self.NOT_SUPPORTED)

    Dispatcher().register(function)


_NUMBERS = st.integers(-3, 3)
_ENDS = st.none() | st.integers(-5, 5)


@law(
    "tensorflow.operators",
    cases(
        st.builds(
            Operands,
            st.sampled_from(list(_SIGNS)),
            st.lists(_NUMBERS, min_size=1, max_size=4),
            st.lists(_NUMBERS, max_size=3),
            st.sampled_from([0, -1]) | st.tuples(_ENDS, _ENDS, st.sampled_from([None, 2, -1])),
            st.sampled_from(["int32", "float32"]),
        ),
        *(Operands(name, [1, 2, 3], [2, 0], (None, None, -1)) for name in _SIGNS),
        Operands("getitem", [1, 2], [], -1, "float32"),
    ),
    hosts=hosts,
)
def operators(subject: Library, case: Operands) -> None:
    """`add`, `eq`, `ne` and `getitem` of `tf.__operators__` each equal their operator, and a
    dispatcher that is registered on one fires through `+`, `==`, `!=` or `[]`.
    """
    import numpy as np

    tf, name, sign = subject.target, f"tf.__operators__.{case.name}", _SIGNS[case.name]
    function, written = subject.api(f"__operators__.{case.name}"), getattr(operator, case.name)
    left = np.array(case.left, case.dtype)[:, None]
    right: Any = np.array(case.right, case.dtype)
    if case.name == "getitem":
        right = slice(*case.index) if isinstance(case.index, tuple) else case.index
    truth = written(left, right)
    expected = (truth.dtype.name, list(truth.shape), truth.tolist())
    with calling(f"{name}() and {sign}"):
        operands = tf.constant(left), right if case.name == "getitem" else tf.constant(right)
        require_equal(f"the result of {name}", expected, plain(function(*operands)))
        require_equal(f"the result of {sign}", expected, plain(written(*operands)))
    with calling(f"registering a dispatcher on {name}"):
        _register(subject.api("__internal__.dispatch.OpDispatcher"), function)
    probe = _Probe(function)
    with calling(f"{sign} on an operand that only the dispatcher of {name} takes"):
        if written(operands[0], probe) is not probe:
            raise Violation("changed", f"{sign} bypasses the dispatcher of {name}")
