"""Comparing the real arrays of each library."""

import importlib

import pytest

from feedcheck.suites.common.difference import first_difference
from feedcheck.suites.common.values import Freezer

NAN = float("nan")
# By library: an expression in `x`, a list of three floats.
ARRAYS = {
    "numpy": [
        "numpy.array(x)",
        "numpy.float32(x[2])",
        "numpy.array(x * 9000)",
        "numpy.array([x, 'a'], dtype=object)",
        "numpy.array(x).astype(str)",
        "numpy.array([tuple(x)], dtype='f4,f4,f4')",
        "numpy.ma.masked_invalid(x)",
    ],
    "torch": [
        "torch.tensor(x, requires_grad=True)",
        "torch.tensor(x).bfloat16()",
        "torch.tensor(x).to_sparse()",
        "torch.nested.nested_tensor([x, x[:1]], layout=torch.jagged)",
    ],
    "jax": ["jax.numpy.array(x)", "jax.numpy.array(x, 'bfloat16')", "jax.random.key(int(x[2]))"],
    "tensorflow": [
        "tensorflow.constant(x)",
        "tensorflow.constant(x, 'bfloat16')",
        "tensorflow.constant(str(x))",
        "tensorflow.ragged.constant([x, []])",
        "tensorflow.sparse.from_dense(x)",
    ],
}


@pytest.mark.parametrize(
    ("library", "code"),
    [
        pytest.param(name, code, marks=pytest.mark.needs(name))
        for name in ARRAYS
        for code in ARRAYS[name]
    ],
)
def test_arrays_are_equal_by_their_values_nan_included(library, code):
    def frozen(*x):
        return Freezer()(eval(code, {library: importlib.import_module(library), "x": list(x)}))

    assert frozen(1.0, NAN, 3.0) == frozen(1.0, -NAN, 3.0)
    assert first_difference(frozen(1.0, NAN, 3.0), frozen(1.0, NAN, 4.0))


@pytest.mark.needs("numpy")
def test_dtype_shape_and_place_are_named():
    import numpy

    def difference(expected, got, tolerance=0.0):
        freeze = Freezer(keep_whole=bool(tolerance))
        return str(first_difference(freeze({"x": expected}), freeze({"x": got}), tolerance))

    ones = numpy.ones((2, 3), "int32")
    assert difference(ones[0], ones[0].astype("int64")).endswith(
        "(numpy int32) -> [1, 1, 1] (numpy int64)"
    )
    assert difference(ones, ones.T) == "x  shape (2, 3) -> shape (3, 2)"
    assert difference(ones, ones.cumsum(0, "int32")) == "x[1, 0]  1 -> 2"
    large = numpy.full(9000, 1e6)
    assert difference(large, large + 0.1, 1e-6) == "None"
    assert difference(large, large + 10, 1e-6) == "x[0]  1000000.0 -> 1000010.0"
    assert difference(ones * 10**8, ones * 10**8 + 1, 1e-6) != "None"
