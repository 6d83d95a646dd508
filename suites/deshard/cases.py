"""The cases of `deshard`: trees of arrays as JSON data, which can be written as Python code."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

Dtype = Literal[
    "int32", "float32", "bfloat16", "bool", "uint8", "uint32", "float16", "complex64",
    "int64", "float64", "key",
]  # fmt: skip
Placement = Literal[
    "python", "numpy", "numpy_scalar", "plain", "pmap", "stacked", "stacked_on_grid", "batch",
    "replicated", "pmap_replicated", "split",
]  # fmt: skip
PYTHON_VALUES = (3, 0.1, "text", True, 0, "", 2**40, "x")

Size = Annotated[int, Meta(ge=0, le=64)]


class TreeLeaf(Struct, frozen=True, tag="leaf", omit_defaults=True, forbid_unknown_fields=True):
    """A host array `a` of this shape and dtype, placed on these devices."""

    placement: Placement
    shape: tuple[Size, ...] = ()
    dtype: Dtype = "int32"
    devices: tuple[Size, ...] = ()
    # This chooses between equivalent ways to build the leaf, or among `PYTHON_VALUES`.
    variant: Size = 0

    @property
    def host_code(self) -> str:
        if self.placement == "python":
            return repr(PYTHON_VALUES[self.variant % len(PYTHON_VALUES)])
        return f"rows({self.shape}, {self.dtype!r})"

    @property
    def code(self) -> str:
        if self.placement in ("python", "numpy"):
            return self.host_code
        if self.placement == "numpy_scalar":
            return f"{self.host_code}[()]"
        variant = f", variant={self.variant}" if self.variant else ""
        return f"{self.placement}({self.host_code}, devices={list(self.devices)}{variant})"


class Branch(Struct, frozen=True, tag="branch", forbid_unknown_fields=True):
    container: Literal["dict", "list", "tuple", "namedtuple", "ordered"]
    children: "tuple[TreeLeaf | Branch | None, ...]"

    @property
    def code(self) -> str:
        parts = [code_of(child) for child in self.children]
        # The keys are not in alphabetical order, so that JAX's sorting of a plain dict shows.
        pairs = ", ".join(f"{'xcmab'[i % 5] * (1 + i // 5)!r}: {p}" for i, p in enumerate(parts))
        return {
            "dict": f"{{{pairs}}}",
            "ordered": f"OrderedDict({{{pairs}}})",
            "list": f"[{', '.join(parts)}]",
            "tuple": f"({''.join(f'{part}, ' for part in parts).rstrip()})",
            "namedtuple": f"Pair({', '.join([*parts, 'None', 'None'][:2])})",
        }[self.container]


Tree = TreeLeaf | Branch | None


class LeafCase(Struct, frozen=True, forbid_unknown_fields=True):
    # This is the number of devices in the process.
    devices: int
    tree: TreeLeaf


class TreeCase(Struct, frozen=True, forbid_unknown_fields=True):
    devices: int
    tree: Tree


def code_of(tree: Tree) -> str:
    return "None" if tree is None else tree.code
