"""The cases of `deliver`, each of which describes a source of batches and a Keras model."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from feedcheck.suites.common import tf_distribute
from feedcheck.suites.deliver.options import Kind

Maker = Literal[
    "arrays",
    "generator",
    "py_dataset",
    "tf_data",
    "distributed",
    "from_function",
    "torch_map",
    "torch_iterable",
    "grain_dataset",
    "grain_loader",
]

# This maps each function in batch_sources.py to its kind, and to the case fields that it takes.
MAKERS: dict[Maker, tuple[Kind, tuple[str, ...]]] = {
    "arrays": ("arrays", ()),
    "generator": ("generator", ()),
    "py_dataset": ("py-dataset", ("workers",)),
    "tf_data": ("tf-data", ("drop", "sized")),
    "distributed": ("distributed", ("drop", "sized", "replicas")),
    # This has no `drop`, because TensorFlow's own loop would then drop an incomplete last step.
    "from_function": ("distributed", ("sized", "replicas")),
    "torch_map": ("torch", ("drop", "workers")),
    "torch_iterable": ("torch", ("drop", "sized", "workers")),
    "grain_dataset": ("grain", ("drop", "sized")),
    "grain_loader": ("grain", ("drop",)),
}


class Source(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    maker: Maker
    rows: Annotated[int, Meta(ge=1, le=100)]
    batch: Annotated[int, Meta(ge=1)]
    drop: bool = False
    sized: bool = True
    workers: Annotated[int, Meta(ge=0, le=4)] = 0
    replicas: Annotated[int, Meta(ge=1, le=4)] = 1
    # With this, each batch is (x, y, sample_weight).
    weighted: bool = False
    # These two describe the model, for the end-to-end laws.
    built: bool = True
    steps_per_execution: Annotated[int, Meta(ge=1)] = 1

    @property
    def kind(self) -> Kind:
        return MAKERS[self.maker][0]

    @property
    def forks(self) -> bool:
        return self.kind == "torch" and self.workers > 0

    @property
    def starts_unevenly(self) -> bool:
        """Return whether the replicas get batches of different sizes in the first step."""
        if self.maker == "from_function":
            return self.replicas > 1 and self.rows < self.batch * self.replicas
        return self.maker == "distributed" and min(self.rows, self.batch) % self.replicas > 0

    def batch_count(self, shares: int | None = None) -> int:
        """Return the number of batches. Each worker of an iterable dataset batches its own rows."""
        shares = shares or (self.maker == "torch_iterable" and self.workers) or 1
        sizes = (len(range(first, self.rows, shares)) for first in range(shares))
        return sum(size // self.batch if self.drop else -(-size // self.batch) for size in sizes)

    def strategy_code(self) -> str:
        """Return code for a MirroredStrategy that lets one process use several replica counts."""
        default = tf_distribute.strategy_code("mirrored", self.replicas)
        return f"{default.removesuffix(')')}, tf.distribute.ReductionToOneDevice())"

    def code(self) -> str:
        """Return the call of a function in batch_sources.py that builds this source."""
        names = ["rows"] if self.maker == "arrays" else ["rows", "batch", *MAKERS[self.maker][1]]
        if self.weighted:
            names.append("weighted")
        values: dict[str, Any] = {name: getattr(self, name) for name in names}
        first = ["strategy"] if values.pop("replicas", None) else []
        return f"{self.maker}({', '.join(first + [f'{k}={v}' for k, v in values.items()])})"
