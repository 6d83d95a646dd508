"""Tests of how the arrays of each library are compared."""

import importlib
import sys

import pytest

from feedcheck.toolkit.arrays import Array, frozen_array, plain_array
from feedcheck.toolkit.frozen_elements import KEPT_WHOLE_BYTES, Freezer, show
from feedcheck.toolkit.record_ids import integers_by_field
from feedcheck.toolkit.value_diff import first_difference

# One worker runs all of these tests, so that only one imports every framework.
pytestmark = pytest.mark.xdist_group("arrays")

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
        "tensorflow.constant([str(x), 'a'])",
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


@pytest.mark.parametrize(
    "library", [pytest.param(name, marks=pytest.mark.needs(name)) for name in ("numpy", "torch")]
)
@pytest.mark.parametrize("dtype", ["bool", "uint8", "int64", "float32", "float64"])
@pytest.mark.parametrize("size", [0, 1, KEPT_WHOLE_BYTES])
def test_the_short_way_freezes_as_the_long_one_which_a_first_element_takes(library, dtype, size):
    module = importlib.import_module(library)
    value = module.asarray([[1, 0, 3]] * size + [[0, 2, 0]], dtype=getattr(module, dtype)).T
    for each in (value, value[1], value[1, :0]):
        assert plain_array(each, library, KEPT_WHOLE_BYTES) == frozen_array(each, KEPT_WHOLE_BYTES)


@pytest.mark.needs("torch")
@pytest.mark.parametrize("dtype", ["int64", "float32"])
@pytest.mark.parametrize("size", [2, 9000])
def test_a_loader_can_still_resize_the_buffer_that_it_yielded(dtype, size):
    import torch

    buffer = torch.zeros(size, dtype=getattr(torch, dtype))
    assert frozen_array(buffer, KEPT_WHOLE_BYTES) == plain_array(buffer, "torch", KEPT_WHOLE_BYTES)
    assert len(buffer.resize_(4 * size)) == 4 * size


@pytest.mark.needs("torch")
def test_a_tensor_that_is_negated_lazily_has_its_true_values():
    import torch

    freeze = Freezer()
    assert freeze(torch.tensor([-2.0])) == freeze(torch.tensor([1 + 2j]).conj().imag)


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
    assert difference(numpy.int8(1), numpy.int8(2)) == "x  1 -> 2"
    assert difference(numpy.array([NAN, 1]), numpy.array([NAN, 1 + 1e-9]), 1e-6) == "None"
    assert difference(numpy.array([1e-12]), numpy.array([2e-12]), 1e-6) == "x[0]  1e-12 -> 2e-12"


# By library: an expression, and how its value is described.
DESCRIBED = {
    "numpy": {
        "numpy.arange(12, dtype='int8')": f"{list(range(12))} (numpy int8)",
        "numpy.zeros(13, 'int8')": "<int8[13] #dd46> (numpy int8)",
        "numpy.zeros(20_000, 'int8')": "<int8[20000] #7170> (numpy int8)",
        "numpy.array(['a'])": "ndarray(['a'])",
        "numpy.ma.array([1, 2], mask=[0, 1], fill_value=0)": "MaskedArray([1, 0], [False, True])",
    },
    "torch": {
        "torch.tensor([2**40 + 1])": f"[{2**40 + 1}] (torch int64)",
        "torch.tensor([1], dtype=torch.int8)": "[1] (torch int8)",
        "torch.tensor([0.1], dtype=torch.float64)": "[0.1] (torch float64)",
        "torch.quantize_per_tensor(torch.ones(1), 0.5, 0, torch.qint8)": "[1.0] (torch qint8)",
        "torch.nested.nested_tensor([[1], [2, 3]], layout=torch.jagged)": (
            "NestedTensor([1], [2, 3])"
        ),
    },
    "jax": {"jax.numpy.array([0.5], 'bfloat16')": "[0.5] (jax bfloat16)"},
    "tensorflow": {
        "tensorflow.constant([1])": "[1] (tensorflow int32)",
        "tensorflow.constant(['a'])": "EagerTensor(ndarray([b'a']))",
        "tensorflow.ragged.constant([[7], []])": "RaggedTensor([7], [0, 1, 1])",
        "tensorflow.sparse.from_dense([0, 7])": "SparseTensor([[1]], [7], [2])",
    },
}


@pytest.mark.filterwarnings("ignore:torch.quantize_per_tensor")
@pytest.mark.parametrize(
    ("library", "code"),
    [
        pytest.param(name, code, marks=pytest.mark.needs(name))
        for name in DESCRIBED
        for code in DESCRIBED[name]
    ],
)
def test_an_array_keeps_its_exact_values_library_and_dtype(library, code):
    frozen = Freezer()(eval(code, {library: importlib.import_module(library)}))
    kind = f" ({frozen.library} {frozen.dtype})" if isinstance(frozen, Array) else ""
    assert show(frozen) + kind == DESCRIBED[library][code]


@pytest.mark.needs("tensorflow")
def test_a_per_replica_value_is_its_replicas():
    from tensorflow.python.distribute.values import PerReplica

    assert show(Freezer()(PerReplica([1, 2]))) == "PerReplica(1, 2)"


@pytest.mark.needs("numpy")
def test_only_an_array_over_the_limit_is_kept_as_a_digest():
    import numpy

    whole, large = (numpy.zeros(KEPT_WHOLE_BYTES + more, "int8") for more in (0, 1))
    freeze = Freezer()
    assert freeze(whole).numbers().shape == freeze(whole + 1).numbers().shape == whole.shape
    assert 2 * whole.nbytes < freeze.weight < 3 * whole.nbytes
    digest, kept = freeze({"x": large}), Freezer(keep_whole=True)({"x": large + 1})
    assert first_difference(digest, kept) == (".x", show(digest.values[0]), show(kept.values[0]))
    assert not list(integers_by_field(digest))


@pytest.mark.needs("numpy")
def test_records_are_looked_for_in_arrays_of_integers_only():
    import numpy

    element = {kind: numpy.array([[1], [2]], kind) for kind in ("int8", "uint8", "float32", "bool")}
    found = list(integers_by_field(Freezer()(element)))
    assert found == [("int8", (1, 2)), ("uint8", (1, 2))]


@pytest.mark.needs("numpy")
def test_a_path_is_ignored_inside_an_array_of_objects():
    import numpy

    frozen = Freezer(["time"])(numpy.array([{"id": 1, "time": 5}]))
    assert show(frozen) == "ndarray([{id: 1}])"


def test_an_object_is_frozen_where_no_library_is_loaded():
    class Plain:
        def __init__(self):
            self.id = 1

    with pytest.MonkeyPatch.context() as patch:
        for name in ("numpy", "numpy.ma", "torch", "jax", "tensorflow"):
            patch.delitem(sys.modules, name, raising=False)
        assert show(Freezer()(Plain())) == "Plain(id=1)"
