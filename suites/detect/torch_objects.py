"""Builds real torch objects. Only a DataLoader counts, because that is what a trainer iterates."""

from typing import Any

import torch
from torch.utils import data

from feedcheck.suites.detect.python_objects import look_alikes
from feedcheck.toolkit import Grammar, Step


def own_class(name: str, module: str, base: type = data.DataLoader) -> Any:
    return type(name, (base,), {"__module__": module})


_SOURCES = [
    Step("list", "ds = list(range({size}))", size=[4, 1]),
    Step("tensors", "ds = data.TensorDataset(torch.arange(4))"),
    Step("pipe", "ds = data.datapipes.iter.IterableWrapper(range(4))", then="iterable"),
]
_STEPS = [
    Step("subset", "ds = data.Subset(ds, [0])", when="!iterable"),
    Step("concat", "ds = data.ConcatDataset([ds, ds])", when="!iterable"),
    Step("chain", "ds = data.ChainDataset([ds, ds])", when="iterable"),
]
_LOADERS = [
    Step("loader", "ds = data.DataLoader(ds, batch_size={size})", size=[1, 2, None]),
    Step("shuffled", "ds = data.DataLoader(ds, shuffle=True, drop_last=True)", when="!iterable"),
    Step("sampled", "ds = data.DataLoader(ds, batch_sampler=[[0]])", when="!iterable"),
    Step("workers", "ds = data.DataLoader(ds, num_workers=1)"),
    Step("empty", "ds = data.DataLoader([])"),
]


def _one_of(*codes: str) -> Grammar:
    return Grammar(globals(), [Step(code, f"ds = {code}") for code in codes], [])


GRAMMARS = {
    "local": Grammar(globals(), _SOURCES, _STEPS, _LOADERS, longest=2),
    "subclass": _one_of(
        "own_class('Batches', 'myproject.data')([1, 2])",
        "own_class('MyLoader', '__main__')([1, 2])",
        "own_class('Child', '__main__', own_class('Parent', '__main__'))([1, 2])",
    ),
    "others": _one_of(
        "iter(data.DataLoader([1, 2]))",
        "data.DataLoader",
        "[data.DataLoader([1, 2])]",
        "data.TensorDataset(torch.arange(4))",
        "data.BatchSampler(range(4), 2, False)",
        "torch.arange(4)",
        "torch.nn.Identity()",
    ),
    "consumable": _one_of("iter(data.DataLoader([1, 2]))"),
    "look-alike": look_alikes(
        ["DataLoader"], ["torchlight.data", "myproject.torch.data", "blowtorch.utils.data"]
    ),
}
__all__ = ["GRAMMARS", "torch"]
