"""The cases of `exhaust`: a batched, distributed dataset, with its code and expected steps."""

from collections.abc import Callable
from typing import Annotated, Any, Literal, NamedTuple

from msgspec import Meta, Struct

from feedcheck.reference import exhaust as model

# A dataset that repeats forever is read for this many steps.
ENDLESS_STEPS = 6
# With autotuning, freeing an unfinished distributed iterator can block for minutes.
PRELUDE = "no_autotune = tf.data.Options()\nno_autotune.autotune.enabled = False"


class Element(NamedTuple):
    """One kind of element: the code that maps a batch `x` of ids to it, and the row for one id."""

    code: str
    row: Callable[[int], Any]


# The id is a row's only integer, so that a violation can count records.
ELEMENTS = {
    "ids": Element("", lambda id: id),
    "dict": Element("{'id': x, 'pair': x[:, None] / [1, 2]}", lambda id: (id, [id / 1, id / 2])),
    "strings": Element("(x, tf.strings.as_string(x))", lambda id: (id, b"%d" % id)),
    "ragged": Element("(x, tf.ragged.range(x % 3 / 1))", lambda id: (id, [0.0, 1.0][: id % 3])),
    # tf.data refuses to split a sparse batch of rank 1, and says so.
    "sparse": Element(
        "(x, tf.sparse.from_dense(x[:, None] % 2 / 2))", lambda id: (id, [id % 2 / 2])
    ),
}
_FILTERS = {"all": "x > 0", "odd": "x % 2 == 1", "none": "x < 0"}


class Feed(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    rows: Annotated[int, Meta(ge=0, le=1000)]
    batch: Annotated[int, Meta(ge=1)]
    replicas: Annotated[int, Meta(ge=1, le=4)] = 1
    strategy: Literal["mirrored", "one-device", "central-storage"] = "mirrored"
    from_function: bool = False
    drop_remainder: bool = False
    # Any filter hides the dataset's length, and TensorFlow then uses different code.
    keep: Literal["", "all", "odd", "none"] = ""
    # None means that the dataset repeats forever.
    passes: Annotated[int, Meta(ge=0, le=10)] | None = 1
    element: Literal["ids", "dict", "strings", "ragged", "sparse"] = "ids"

    @property
    def ids(self) -> range:
        return range(1, 1 if self.keep == "none" else self.rows + 1, 2 if self.keep == "odd" else 1)

    @property
    def endless(self) -> bool:
        return self.passes is None and bool(self.ids)

    @property
    def limit(self) -> int:
        """Return how many steps to read, which is enough to see a stream go past its end."""
        return ENDLESS_STEPS if self.endless else len(self.steps()) + 3

    @property
    def cuts_empty_sparse(self) -> bool:
        """Return whether a sparse global batch is split so that some replica gets no rows."""
        is_cut = self.element == "sparse" and not self.from_function
        return is_cut and not all(all(step) for step in self.steps())

    def steps(self) -> list[list[list[Any]]]:
        """Return the expected rows of each replica in each step, from the reference model."""
        enough = ENDLESS_STEPS * self.batch * self.replicas
        rows = [ELEMENTS[self.element].row(id) for id in self.ids]
        rows *= enough if self.passes is None else self.passes
        batches = model.batched(rows, self.batch, self.drop_remainder)
        steps = (model.dealt if self.from_function else model.split)(batches, self.replicas)
        return steps[:ENDLESS_STEPS] if self.endless else steps

    def code(self) -> str:
        """Return code that defines `distributed`, given `tf`, `strategy` and the PRELUDE."""
        chain = f"tf.data.Dataset.range(1, {self.rows + 1})"
        if self.keep:
            chain += f".filter(lambda x: {_FILTERS[self.keep]})"
        if self.passes != 1:
            chain += f".repeat({'' if self.passes is None else self.passes})"
        chain += f".batch({self.batch}{', drop_remainder=True' if self.drop_remainder else ''})"
        lines = [f"ds = {chain}", "ds = ds.with_options(no_autotune)"]
        if code := ELEMENTS[self.element].code:
            lines.append(f"ds = ds.map(lambda x: {code})")
        if self.from_function:
            lines.append("distributed = strategy.distribute_datasets_from_function(lambda _: ds)")
        else:
            lines.append("distributed = strategy.experimental_distribute_dataset(ds)")
        return "\n".join(lines)
