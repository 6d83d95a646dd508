"""The laws about optionals and iterators, which carry a batch into a `tf.function`."""

import itertools
from typing import Annotated, Any, Literal

from hypothesis import strategies as st
from msgspec import Meta, Struct

from feedcheck.core import calling, law
from feedcheck.suites.tensorflow.subject import (
    Library,
    cases,
    hosts,
    plain,
    require_equal,
    require_refusal,
)

Form = Literal["scalar", "dense", "nested", "ragged", "sparse"]
_FORMS: list[Form] = ["scalar", "dense", "nested", "ragged", "sparse"]


class Value(Struct, frozen=True):
    form: Form
    rows: list[list[int]]
    dtype: Literal["int32", "int64", "float32", "float64"] = "int32"


class Reads(Struct, frozen=True):
    """Reads from two iterators. Each step names an iterator, and is traced or eager."""

    lengths: tuple[Annotated[int, Meta(ge=0)], Annotated[int, Meta(ge=0)]]
    steps: list[tuple[Literal[0, 1], Literal["traced", "eager"]]]


def _built(tf: Any, value: Value) -> Any:
    flat = tf.constant(list(itertools.chain(*value.rows)), value.dtype)
    ragged = tf.RaggedTensor.from_row_lengths(flat, tf.constant([*map(len, value.rows)], "int64"))
    return {
        "scalar": lambda: tf.reduce_sum(flat),
        "dense": ragged.to_tensor,
        "nested": lambda: {"flat": flat, "pair": (tf.strings.as_string(flat), ragged)},
        "ragged": lambda: ragged,
        "sparse": ragged.to_sparse,
    }[value.form]()


def _contents(tf: Any, value: Any) -> Any:
    def of(leaf: Any) -> Any:
        parts = tf.nest.flatten(leaf, expand_composites=True)
        return [plain(part) for part in parts]

    return tf.nest.map_structure(of, value)


@law(
    "tensorflow.optional",
    cases(
        st.builds(
            Value,
            st.sampled_from(_FORMS),
            st.lists(st.lists(st.integers(-9, 9), max_size=4), max_size=4),
            st.sampled_from(["int32", "int64", "float32", "float64"]),
        ),
        *(Value(form, [[1, 0], [], [3]]) for form in _FORMS),
        *(Value(form, [], "float64") for form in _FORMS),
    ),
    hosts=hosts,
)
def optional(subject: Library, case: Value) -> None:
    """An `Optional` carries a dense, nested, ragged or sparse value through `tf.function`, an
    empty one has no value and refuses `get_value`, and `element_spec` describes both.
    """
    tf = subject.target
    kind, spec_kind = subject.api("experimental.Optional"), subject.api("OptionalSpec")
    with calling("building the value", judged=False):
        value = _built(tf, case)
        spec = tf.nest.map_structure(tf.type_spec_from_value, value)
    with calling("Optional.from_value(), Optional.empty() and OptionalSpec()"):
        full, empty = kind.from_value(value), kind.empty(spec)
        through = tf.function(lambda x: x, input_signature=[spec_kind(element_spec=spec)])
    with calling("passing an optional through tf.function"):
        passed = [(full, empty), (through(full), through(empty))]
    for where, (full, empty) in zip(("", " after tf.function"), passed, strict=True):
        with calling(f"reading an optional{where}"):
            require_equal(f"has_value(){where}", True, bool(full.has_value()))
            require_equal(f"has_value() of an empty one{where}", False, bool(empty.has_value()))
            require_equal(
                f"get_value(){where}", *(_contents(tf, v) for v in (value, full.get_value()))
            )
            for each in (full, empty):
                require_equal(f"element_spec{where}", spec, each.element_spec)
        require_refusal(f"get_value() of an empty optional{where}", Exception, empty.get_value)


_STEP = st.tuples(st.sampled_from([0, 1]), st.sampled_from(["traced", "eager"]))


@law(
    "tensorflow.iterator",
    cases(
        st.builds(
            Reads,
            st.tuples(st.integers(0, 6), st.integers(0, 6)),
            st.lists(_STEP, min_size=1, max_size=10),
        ),
        Reads((3, 1), [(0, "traced"), (0, "eager"), (1, "traced"), (0, "traced"), (1, "traced")]),
        Reads((0, 2), [(0, "traced"), (1, "eager"), (1, "traced"), (1, "eager")]),
    ),
    hosts=hosts,
    main=True,
)
def iterator(subject: Library, case: Reads) -> None:
    """An iterator that is passed through an `IteratorSpec` shares its position with the caller's,
    and every such iterator uses one trace.
    """
    tf = subject.target
    kind, spec_kind = subject.api("data.Iterator"), subject.api("data.IteratorSpec")
    contents = [range(100 * number, 100 * number + n) for number, n in enumerate(case.lengths)]
    traces = []

    def read(iterator: Any) -> Any:
        traces.append(iterator)
        return iterator.get_next_as_optional()

    with calling("making iterators and their IteratorSpec"):
        real = [iter(tf.data.Dataset.range(each.start, each.stop)) for each in contents]
        require_equal("isinstance(iterator, tf.data.Iterator)", True, isinstance(real[0], kind))
        traced = tf.function(read, input_signature=[spec_kind(real[0].element_spec)])
    model = [iter(each) for each in contents]
    expected, got = [], []
    for which, how in case.steps:
        with calling(f"a {how} read"):
            found = traced(real[which]) if how == "traced" else real[which].get_next_as_optional()
            got.append(int(found.get_value()) if found.has_value() else None)
        expected.append(next(model[which], None))
    require_equal("the sequence of elements", expected, got)
    require_equal(
        "the number of traces", int(any(h == "traced" for _, h in case.steps)), len(traces)
    )
