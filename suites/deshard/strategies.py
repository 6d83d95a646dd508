"""Chooses the leaves and the trees on which the `deshard` laws are tried.

JAX compiles again for each new shape, dtype or device, so leaves are drawn from small pools.
"""

import itertools
import random
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from hypothesis import strategies as st

from feedcheck.core import Cases, Skip
from feedcheck.suites.deshard.cases import (
    PYTHON_VALUES,
    Branch,
    Dtype,
    LeafCase,
    Placement,
    TreeCase,
    TreeLeaf,
)
from feedcheck.suites.deshard.subject import Desharder

Shape = tuple[int, ...]
Pool = Callable[[Desharder], list[TreeLeaf]]

_LONG_SEARCH_SECONDS = 60
_ROW_SHAPES: list[Shape] = [(3,), (), (1,), (2, 3), (1, 2), (2, 1), (1, 1), (4,), (2,), (2, 1, 2)]
_WHOLE_SHAPES: list[Shape] = [
    (3,),
    (1,),
    (2,),
    (4,),
    (1, 3),
    (2, 3),
    (4, 2),
    (3, 1),
    (1, 1),
    (2, 1, 2),
]
_COMMON: list[Dtype] = ["int32", "float32", "bool", "uint8", "float16", "complex64"]
_DTYPES: dict[str, list[Dtype]] = {
    "jax": [*_COMMON, "key", "bfloat16", "uint32"],
    "tensorflow": [*_COMMON, "bfloat16", "int64", "float64"],
    "torch": ["int32", "float32", "uint8", "float16", "int64", "float64"],
    "numpy": [*_COMMON, "int64", "float64"],
}
_STACKINGS: dict[str, list[tuple[Placement, int]]] = {
    "jax": [("stacked", 0), ("pmap", 0), ("stacked", 1), ("stacked_on_grid", 0)],
    "tensorflow": [("stacked", 0), ("stacked", 1), ("batch", 0)],
    "torch": [("stacked", 0)],
}
_REPLICATIONS: dict[str, list[tuple[Placement, int]]] = {
    "jax": [("replicated", 0), ("pmap_replicated", 0), ("replicated", 1)],
    "tensorflow": [("replicated", 0)],
    "torch": [("replicated", 0)],
}


def _device_lists(subject: Desharder, sizes: Sequence[int]) -> list[Shape]:
    """Return the subsets of the devices with these sizes, each in several orders."""
    count = min(subject.devices, 4)
    if subject.options.framework == "torch":
        return [tuple(range(size)) for size in sizes if size <= count]
    lists = [
        order
        for size in sorted((size for size in sizes if size <= count), reverse=True)
        for chosen in itertools.combinations(range(count), size)
        for order in dict.fromkeys([chosen, chosen[::-1], chosen[1:] + chosen[:1]])
    ]
    # An array that spans processes must have a shard in every process.
    return [each for each in lists if len(each) == count] if subject.spans_processes else lists


def _leaves(
    subject: Desharder,
    placements: Sequence[tuple[Placement, int]],
    devices: Sequence[Shape],
    shapes: Callable[[Shape], Sequence[Shape]],
    library: str | None = None,
) -> list[TreeLeaf]:
    dtypes = _DTYPES[library or subject.options.framework]
    if subject.spans_processes:  # Neither pmap outputs nor PRNG keys can be built across processes.
        placements = [each for each in placements if not each[0].startswith("pmap")]
        dtypes = [each for each in dtypes if each != "key"]
    return [
        TreeLeaf(placement, shape, dtype, on, variant)
        for (placement, variant), on, dtype in itertools.product(placements, devices, dtypes)
        for shape in shapes(on)
        if placement != "stacked_on_grid" or len(on) == 4
    ]


def _stacked_over(subject: Desharder, sizes: Sequence[int]) -> list[TreeLeaf]:
    def shapes(on: Shape) -> list[Shape]:
        # A DTensor may have any number of rows on a rank, none included.
        lengths = [len(on), 3, 1, 4] if subject.options.framework == "torch" else [len(on)]
        return [(length, *row) for length in lengths for row in _ROW_SHAPES]

    placements = _STACKINGS[subject.options.framework]
    return _leaves(subject, placements, _device_lists(subject, sizes), shapes)


def stacked(subject: Desharder) -> list[TreeLeaf]:
    return _stacked_over(subject, [2, 3, 4])


def single_replica(subject: Desharder) -> list[TreeLeaf]:
    return _stacked_over(subject, [1])


def _unplaced(subject: Desharder, shapes: Sequence[Shape]) -> list[TreeLeaf]:
    torch = subject.options.framework == "torch"
    placements: list[tuple[Placement, int]] = (
        [("plain", 0)] if torch else [("plain", 0), ("plain", 1)]
    )
    devices = [(0,)] if subject.spans_processes else _device_lists(subject, [1])
    return [
        *_leaves(subject, placements, devices, lambda _: shapes),
        *_leaves(subject, [("numpy", 0)], [()], lambda _: shapes, "numpy"),
    ]


def scalar(subject: Desharder) -> list[TreeLeaf]:
    placements, devices = (
        _REPLICATIONS[subject.options.framework],
        _device_lists(subject, [1, 2, 4]),
    )
    return [
        *_unplaced(subject, [()]),
        *_leaves(subject, [("numpy_scalar", 0)], [()], lambda _: [()], "numpy"),
        *_leaves(subject, placements, devices, lambda _: [()]),
    ]


def python_leaf(subject: Desharder) -> list[TreeLeaf]:
    return [TreeLeaf("python", variant=index) for index in range(len(PYTHON_VALUES))]


def single_device(subject: Desharder) -> list[TreeLeaf]:
    return _unplaced(subject, [*_WHOLE_SHAPES, (2, 0)])


def replicated(subject: Desharder) -> list[TreeLeaf]:
    def shapes(on: Shape) -> list[Shape]:
        # On one device, JAX cannot tell a leading 1 from a stack of one row.
        ambiguous = len(on) == 1 and subject.options.framework == "jax"
        return [shape for shape in _WHOLE_SHAPES if not (ambiguous and shape[0] == 1)]

    placements = _REPLICATIONS[subject.options.framework]
    return _leaves(subject, placements, _device_lists(subject, [1, 2, 3, 4]), shapes)


def no_fragment(subject: Desharder) -> list[TreeLeaf]:
    def shapes(on: Shape) -> list[Shape]:
        widths = [len(on), 2 * len(on)]
        if subject.options.framework == "torch":
            widths.append(3)
        return [(*lead, width) for width in widths for lead in [(3,), (1,), (len(on),), (2, 3)]]

    if subject.options.framework == "tensorflow":
        raise Skip("tf.distribute does not shard a value along an axis")
    return _leaves(subject, [("split", 0)], _device_lists(subject, [2, 3, 4]), shapes)


def _boundary_leaves(pool: Sequence[TreeLeaf]) -> Iterator[TreeLeaf]:
    """Yield enough leaves to pair every placement with each shape, dtype and list of devices."""
    seen: set[tuple[Any, ...]] = set()
    for leaf in pool:
        row_shape = leaf.shape[1:] if leaf.devices else leaf.shape
        features = {
            (leaf.placement, leaf.variant),
            (leaf.placement, row_shape, leaf.shape[:1] == (1,)),
            (leaf.placement, leaf.dtype),
            (leaf.placement, leaf.devices),
            (leaf.shape, len(leaf.devices)) if "pmap" not in leaf.placement else (),
            (leaf.dtype, min(len(leaf.shape), 2)) if "pmap" not in leaf.placement else (),
        }
        if not features <= seen:
            seen |= features
            yield leaf


def _some(subject: Desharder, pool: Sequence[TreeLeaf], count: int) -> Sequence[TreeLeaf]:
    """Return `count` leaves of the pool, chosen by the seed, or all of them in a long search."""
    if len(pool) <= count or subject.trial.seconds > _LONG_SEARCH_SECONDS:
        return pool
    chosen = random.Random(subject.trial.seed).sample(range(len(pool)), count)
    return [pool[index] for index in sorted(chosen)]


def leaves_of(pool: Pool) -> Cases[Desharder, LeafCase]:
    def available(subject: Desharder) -> list[TreeLeaf]:
        if leaves := pool(subject):
            return leaves
        if subject.spans_processes:
            raise Skip("an array on one device does not span processes")
        raise Skip(
            f"this law needs two or more devices, and this process has {subject.devices}",
            unavailable=True,
        )

    return Cases(
        lambda subject: st.builds(
            LeafCase,
            st.just(subject.devices),
            st.sampled_from(_some(subject, available(subject), 12)),
        ),
        lambda subject: (
            LeafCase(subject.devices, leaf) for leaf in _boundary_leaves(available(subject))
        ),
        whole_boundary=True,
    )


def _mixed(subject: Desharder) -> list[list[TreeLeaf]]:
    """Return a few leaves of each kind, for trees. Slow pmap leaves are left to other laws."""
    pools = (stacked, single_replica, scalar, python_leaf, single_device, replicated)
    kinds = [
        [leaf for leaf in _boundary_leaves(pool(subject)) if "pmap" not in leaf.placement]
        for pool in pools
    ]
    return [leaves for leaves in kinds if leaves]


def _trees(subject: Desharder) -> st.SearchStrategy[TreeCase]:
    leaves = st.one_of(
        *(st.sampled_from(_some(subject, kind, 3)) for kind in _mixed(subject)), st.none()
    )
    containers = st.sampled_from(["dict", "list", "tuple", "namedtuple", "ordered"])
    trees = st.recursive(
        leaves,
        lambda children: st.builds(Branch, containers, st.lists(children, max_size=3).map(tuple)),
        max_leaves=6,
    )
    return st.builds(TreeCase, st.just(subject.devices), trees)


def _boundary_trees(subject: Desharder) -> Iterator[TreeCase]:
    firsts = [leaves[0] for leaves in _mixed(subject)]
    leaf = firsts[0]
    trees: list[Branch | None] = [None]
    for container in ("dict", "list", "tuple", "namedtuple", "ordered"):
        inner = Branch(container, (leaf,))
        contents = [(leaf,), (), (leaf, None), (inner, leaf), (Branch("dict", (inner,)),)]
        trees += [Branch(container, children) for children in contents]
    trees += [Branch("list", pair) for pair in itertools.permutations(firsts, 2)]
    return (TreeCase(subject.devices, tree) for tree in trees)


TREES: Cases[Desharder, TreeCase] = Cases(_trees, _boundary_trees, whole_boundary=True)
