"""Builds real TensorFlow objects. tf.data.Dataset and DistributedDataset count as datasets."""

from typing import Any

import tensorflow as tf

from feedcheck.suites.common.tf_distribute import strategy_code
from feedcheck.suites.detect.python_objects import look_alikes
from feedcheck.toolkit import Grammar, Step


def own_dataset(inner: Any, name: str, module: str, base: Any = tf.data.Dataset) -> Any:
    """Return the dataset `inner` as an instance of a user-defined subclass."""
    members = {
        "__module__": module,
        "_inputs": lambda _: [inner],
        "element_spec": property(lambda _: inner.element_spec),
    }
    return type(base)(name, (base,), members)(inner._variant_tensor)


def untuned(dataset: Any) -> Any:
    """Turn off autotuning, with which freeing a distributed iterator can block for minutes."""
    options = tf.data.Options()
    options.autotune.enabled = False
    return dataset.with_options(options)


_SOURCES = [
    Step("range", "ds = tf.data.Dataset.range({size})", size=[4, 0, 1]),
    Step("slices", "ds = tf.data.Dataset.from_tensor_slices(tf.range(4, dtype='int64'))"),
    Step("tensors", "ds = tf.data.Dataset.from_tensors(tf.constant(1, 'int64'))"),
    Step("counter", "ds = tf.data.Dataset.counter()"),
    Step(
        "generator",
        "ds = tf.data.Dataset.from_generator("
        "lambda: range(4), output_signature=tf.TensorSpec((), 'int64'))",
    ),
    Step("v1", "ds = tf.compat.v1.data.Dataset.range(4)"),
]
_FILES = [
    Step("text", "ds = tf.data.TextLineDataset([])"),
    Step("records", "ds = tf.data.TFRecordDataset([])"),
]
_STEPS = [
    Step("map", "ds = ds.map(lambda x: x, num_parallel_calls={calls})", calls=[None, 2]),
    Step(
        "filter",
        "ds = ds.filter(lambda x: {keep})",
        keep=[True, False],
        when="!endless",
        then="thin",
    ),
    Step("batch", "ds = ds.batch(2, drop_remainder={drop}).unbatch()", drop=[False, True]),
    Step("shuffle", "ds = ds.shuffle(3, seed=0)"),
    Step("repeat", "ds = ds.repeat({times})", times=[2, None], when="!thin", then="endless"),
    Step("take", "ds = ds.take({count})", count=[2, 0], then="thin"),
    Step("skip", "ds = ds.skip(1)", then="thin"),
    Step("cache", "ds = ds.cache()"),
    Step("prefetch", "ds = ds.prefetch(1)"),
    Step("shard", "ds = ds.shard(2, 0)"),
    Step("concatenate", "ds = ds.concatenate(ds)"),
    Step("flat_map", "ds = ds.flat_map(tf.data.Dataset.from_tensors)"),
    Step("options", "ds = ds.with_options(tf.data.Options())"),
]
_SHAPES = [
    Step("as it is", ""),
    Step("batched", "ds = ds.batch(2)"),
    Step("zipped", "ds = tf.data.Dataset.zip((ds, ds))"),
    Step("windows", "ds = ds.window(2)"),
    Step("padded", "ds = ds.padded_batch(2)"),
]
_STRATEGIES = {
    "mirrored": (strategy_code("mirrored"), ""),
    "one-device": (strategy_code("one-device"), ""),
    "central-storage": (strategy_code("central-storage"), ""),
    "two mirrored": (strategy_code("mirrored", 2), "two-devices"),
    "two with central storage": (strategy_code("central-storage", 2), "two-devices"),
}
_FROM_DATASET = "ds = strategy.experimental_distribute_dataset(ds.batch(2))"
_FROM_FUNCTION = "ds = strategy.distribute_datasets_from_function(lambda _, ds=ds: ds.batch(2))"


def _distributed(how: str) -> Grammar:
    endings = [
        Step(name, f"strategy = {code}\n{how}", then=flags)
        for name, (code, flags) in _STRATEGIES.items()
    ]
    return Grammar(globals(), _SOURCES[:5], _STEPS, endings, longest=3)


def _after_range(*codes: str) -> Grammar:
    return Grammar(globals(), _SOURCES[:1], [], [Step(code, code) for code in codes])


_MIRRORED = f"strategy = {strategy_code('mirrored')}"

GRAMMARS = {
    "local": Grammar(globals(), _SOURCES + _FILES, _STEPS, _SHAPES, longest=3),
    "distributed": _distributed(_FROM_DATASET),
    "from-function": _distributed(_FROM_FUNCTION),
    "subclass": _after_range(
        "ds = own_dataset(ds, 'Shards', 'myproject.data')",
        "ds = own_dataset(ds, 'MyDataset', '__main__')",
        "ds = own_dataset(ds, 'Child', '__main__', type(own_dataset(ds, 'Parent', '__main__')))",
    ),
    "others": _after_range(
        "ds = iter(ds)",
        "ds = ds.as_numpy_iterator()",
        "ds = ds.element_spec",
        "ds = tf.data.DatasetSpec.from_value(ds)",
        "ds = tf.data.IteratorSpec(ds.element_spec)",
        "ds = type(ds)",
        "ds = tf.data.Dataset",
        "ds = tf.distribute.DistributedDataset",
        "ds = ds.options()",
        "ds = [ds]",
        "ds = ds.map",
        "ds = tf.constant([1, 2])",
        "ds = tf.Variable([1, 2])",
        "ds = tf.ragged.constant([[1], []])",
        "ds = tf.experimental.Optional.from_value(1)",
        f"{_MIRRORED}\nds = strategy",
        f"ds = untuned(ds)\n{_MIRRORED}\n{_FROM_DATASET}\nds = iter(ds)",
        f"ds = untuned(ds)\n{_MIRRORED}\n{_FROM_FUNCTION}\nds = iter(ds)",
        f"{_MIRRORED}\n{_FROM_DATASET}\nds = type(ds)",
        f"{_MIRRORED}\n{_FROM_DATASET}\nds = tf.type_spec_from_value(ds)",
    ),
    "consumable": _after_range("ds = iter(ds)", "ds = ds.as_numpy_iterator()"),
    "look-alike": look_alikes(
        [
            "DatasetV2",
            "Dataset",
            "DistributedDataset",
            "DistributedDatasetInterface",
            "DistributedDatasetsFromFunction",
        ],
        ["tensorflow_tools.data", "myproject.tensorflow.data", "not_tensorflow.python.data.ops"],
    ),
}
