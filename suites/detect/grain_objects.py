"""Builds real Grain objects. MapDataset, IterDataset and DataLoader count as datasets."""

from typing import Any

import grain

from feedcheck.suites.detect.python_objects import look_alikes
from feedcheck.toolkit import Grammar, Step


def own_class(name: str, module: str, base: type) -> Any:
    members = {
        "__module__": module,
        "__len__": lambda _: 0,
        "__getitem__": lambda _, index: index,
        "__iter__": lambda _: iter(()),
    }
    return type(base)(name, (base,), members)


def loader(kind: Any = grain.DataLoader) -> Any:
    sampler = grain.samplers.SequentialSampler(4, grain.sharding.NoSharding())
    return kind(data_source=[1, 2, 3, 4], sampler=sampler)


_SOURCES = [
    Step("source", "ds = grain.MapDataset.source({records})", records=[[1, 2], []], then="map"),
    Step("range", "ds = grain.MapDataset.range(4)", then="map full"),
    Step("loader", "ds = loader()", then="closed"),
]
_STEPS = [
    Step("map", "ds = ds.map(lambda x: x)", when="!closed"),
    Step("filter", "ds = ds.filter(lambda x: True)", when="!closed", then="!full"),
    Step("batch", "ds = ds.batch(2)", when="full"),
    Step("shuffle", "ds = ds.shuffle(seed=0)", when="map full !endless"),
    Step(
        "repeat",
        "ds = ds.repeat({times})",
        times=[2, None],
        when="map full !endless",
        then="endless",
    ),
    Step("slice", "ds = ds[::2]", when="map !endless"),
    Step("iter", "ds = ds.to_iter_dataset()", when="map", then="!map"),
    Step("mix", "ds = grain.MapDataset.mix([ds, ds])", when="map full !endless"),
    Step(
        "prefetch",
        "ds = grain.experimental.ThreadPrefetchIterDataset(ds, prefetch_buffer_size=1)",
        when="!map !closed",
    ),
]


def _one_of(*codes: str) -> Grammar:
    return Grammar(globals(), [Step(code, f"ds = {code}") for code in codes], [])


GRAMMARS = {
    "local": Grammar(globals(), _SOURCES, _STEPS, longest=3),
    "subclass": _one_of(
        "own_class('Shards', 'myproject.data', grain.MapDataset)()",
        "own_class('Stream', '__main__', grain.IterDataset)()",
        "own_class('Child', '__main__', own_class('Parent', '__main__', grain.MapDataset))()",
        "loader(own_class('Batches', '__main__', grain.DataLoader))",
    ),
    "others": _one_of(
        "iter(grain.MapDataset.range(4))",
        "iter(loader())",
        "grain.MapDataset",
        "grain.DataLoader",
        "[grain.MapDataset.range(4)]",
        "grain.sources.RangeDataSource(0, 4, 1)",
        "grain.samplers.SequentialSampler(4, grain.sharding.NoSharding())",
        "grain.ReadOptions()",
    ),
    "consumable": _one_of("iter(grain.MapDataset.range(4))"),
    "look-alike": look_alikes(
        ["DataLoader", "MapDataset", "IterDataset"],
        ["finegrained.data", "grain_tools.data", "myproject.grain.data"],
    ),
}
