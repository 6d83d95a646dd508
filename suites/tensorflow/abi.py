"""The law that TensorFlow works with the installed numpy."""

import functools
from importlib import metadata
from pathlib import Path
from typing import Literal, get_args

from hypothesis import strategies as st
from msgspec import Struct
from packaging.requirements import Requirement

from feedcheck.core import SetAside, Violation, calling, law
from feedcheck.suites.tensorflow.subject import Library, cases, hosts, require_equal

Dtype = Literal[
    "float32", "float64", "float16", "bfloat16", "complex64", "complex128", "bool", "string",
    "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64",
    "qint8", "qint16", "qint32", "quint8", "quint16",
    "experimental.float8_e4m3fn", "experimental.float8_e5m2",
]  # fmt: skip
# Read as floats of any width, these bytes include NaN payloads, negative zeros and subnormals.
_AWKWARD = "ff" * 16 + "00" * 7 + "80" + "01" + "00" * 7 + "0100807f" * 4
_DISTRIBUTIONS = (
    "tensorflow",
    "tensorflow-cpu",
    "tensorflow-intel",
    "tf-nightly",
    "tf-nightly-cpu",
)


class Block(Struct, frozen=True):
    dtype: Dtype
    hex: str
    # A reversed array has a negative stride.
    reverse: bool = False


@functools.cache
def _declared_ranges(file: str) -> list[Requirement]:
    """Return the numpy requirements of the TensorFlow distribution that `file` belongs to."""
    beside = [str(Path(file).parents[1])] if file else []
    found = (
        each for name in _DISTRIBUTIONS for each in metadata.distributions(name=name, path=beside)
    )
    required = [Requirement(line) for each in found for line in each.requires or ()]
    return [
        r
        for r in required
        if r.name == "numpy" and (not r.marker or r.marker.evaluate({"extra": ""}))
    ]


@law(
    "tensorflow.numpy-abi",
    cases(
        st.builds(
            Block,
            st.sampled_from(get_args(Dtype)),
            st.binary(min_size=16, max_size=96).map(bytes.hex),
            st.booleans(),
        ),
        *(
            Block(dtype, _AWKWARD, reverse)
            for reverse in (False, True)
            for dtype in get_args(Dtype)
        ),
        Block("float32", ""),
    ),
    hosts=hosts,
)
def numpy_abi(subject: Library, case: Block) -> None:
    """The installed numpy is within TensorFlow's declared range, and every dtype round-trips byte
    for byte.
    """
    import numpy as np

    tf, dtype, data = subject.target, subject.api(case.dtype), bytes.fromhex(case.hex)
    ranges = _declared_ranges(getattr(tf, "__file__", None) or "")
    for declared in ranges:
        if not declared.specifier.contains(np.__version__, prereleases=True):
            summary = f"numpy {np.__version__} is outside the declared {declared}"
            raise Violation("changed", summary, cause="range")
    if case.dtype == "string":
        array = np.array([data[start : start + 5] for start in range(0, len(data), 5)], object)
    elif case.dtype == "bool":
        array = np.frombuffer(data, "uint8") % 2 == 1
    else:
        array = np.frombuffer(data[: len(data) // dtype.size * dtype.size], dtype.as_numpy_dtype)
    array = array[::-1] if case.reverse else array
    with calling(f"tf.constant(array, tf.{case.dtype}).numpy()"):
        tensor = tf.identity(tf.constant(array, dtype))
        back = tensor.numpy()
    require_equal("the tensor's dtype", dtype, tensor.dtype)
    # numpy holds a quantized value as a record of one integer, which comes back as that integer.
    require_equal(
        "the array's dtype",
        array.dtype[0] if array.dtype.names else array.dtype,
        back.dtype[0] if back.dtype.names else back.dtype,
    )
    contents = [a.tolist() if a.dtype == object else a.tobytes().hex() for a in (array, back)]
    require_equal("the array's content", *contents)
    if not ranges:
        raise SetAside("the subject's supported numpy versions are unknown", skips_law=True)
