"""Runs inside a job under `certify reduce`, reports its first update, and stops it there.

Each rank writes one JSON file, and then waits to be killed, since other ranks may still need it.
"""

import atexit
import faulthandler
import json
import os
import random
import sys
import time
from typing import Any, NoReturn

from feedcheck import watch
from feedcheck.training_log import writer
from feedcheck.training_log.ranks import rank_and_size
from feedcheck.watch.imports import NewImports, when_imported
from feedcheck.watch.listener import Batch, Fetch, Listener, Model

# This variable holds the arguments of `FirstUpdate`, as JSON.
ORDERS_VARIABLE = "FEEDCHECK_FIRST_UPDATE"


class FirstUpdate(Listener):
    def __init__(self, reports: str, is_training: bool, reseeds: bool, sabotages: bool) -> None:
        """With `reseeds`, the global generators get other seeds once the model has its data."""
        self._reports, self._reseeds, self._sabotages = reports, reseeds, sabotages
        self.reads_gradient = self._is_training = is_training
        self.follows_transforms = self.follows_slices = is_training
        self._imports = NewImports()
        self._batches: list[dict[str, Any]] = []
        self._fetches: set[Fetch] = set()
        self._switched_off: set[str] = set()
        self.precisions: set[str] = set()
        self._facts: dict[str, Any] = {}

    def prepare_torch(self) -> None:
        import torch

        torch.nn.modules.module.register_module_forward_hook(self._after_layer)
        if self._is_training:
            from feedcheck.watch import torch_switches

            torch_switches.switch_off(self._switched_off)
            torch.nn.modules.module.register_module_forward_pre_hook(self._before_layer)
        if self._sabotages and self._is_training:
            self._halve_each_loss(torch)
        elif self._sabotages:
            _skip_first_batches(torch)

    def _halve_each_loss(self, torch: Any) -> None:
        backward = torch.autograd.backward

        def halved(losses: Any, *arguments: Any, **named: Any) -> None:
            self._sabotages = False
            each = [losses] if isinstance(losses, torch.Tensor) else losses
            backward([loss / 2 for loss in each], *arguments, **named)

        torch.autograd.backward = halved

    def _before_layer(self, *_: Any) -> None:
        if self._reseeds and sys.modules["torch"].is_grad_enabled():
            self._reseeds = False
            _seed(1)

    def _after_layer(self, layer: Any, inputs: Any, output: Any) -> None:
        self.precisions.add(str(getattr(output, "dtype", "")).removeprefix("torch."))

    def fetched(self, fetch: Fetch) -> None:
        self._facts["uses_loader"] = True
        if not self._is_training:
            self._facts.setdefault("dataset_size", fetch.epoch.records)

    def batch(self, batch: Batch) -> None:
        if not self._is_training:
            return
        from feedcheck.watch.update_contents import rows_of

        new = [each for each in batch.fetches if each not in self._fetches]
        self._fetches.update(new)
        for fetch in new:
            self._facts.setdefault("dataset_size", fetch.epoch.records)
        given = [rows_of(each) for each in batch.inputs if each]
        fetched = [rows_of(each.arrays) for each in new if each.arrays]
        self._batches.append({"given": given, "fetched": fetched})

    def discarded(self) -> None:
        self._facts["cleared"] = len(self._batches)

    def gradient(self, model: Model) -> None:
        from feedcheck.watch.update_contents import gradient_of

        parameters = model.parameters()
        # A job that computes its gradient without backward() has not been sabotaged yet.
        for each in parameters if self._sabotages else ():
            if each.grad is not None:
                each.grad = each.grad / 2
        self.precisions.update(str(each.dtype).removeprefix("torch.") for each in parameters)
        size = sum(each.numel() for each in parameters)
        # JSON has no NaN, so floats go as text.
        self.finish(gradient=[*map(repr, gradient_of(parameters))], parameters=size)

    def failed(self, cause: str) -> None:
        self.finish(watcher_error=cause)

    def finish(self, **ending: Any) -> NoReturn:
        self._write(ending)
        while True:
            time.sleep(60)

    def at_exit(self) -> None:
        # A launcher and other helper processes are watched too, but they see no batches.
        if self._batches:
            self._write({})

    def _write(self, ending: dict[str, Any]) -> None:
        rank, size = rank_and_size()
        report = {"rank": rank, "world_size": size or 1, "batches": self._batches}
        report |= {"switched_off": [*self._switched_off], "precisions": [*self.precisions]}
        report |= {"imports": self._imports.news(), "versions": writer.versions()}
        path = os.path.join(self._reports, str(os.getpid()))
        with open(path, "w") as file:
            json.dump(report | self._facts | ending, file)
        os.rename(path, path + ".json")


# This holds the process's listener, through which a function's result is reported.
started: list[FirstUpdate] = []


def _seed(seed: int) -> None:
    random.seed(seed)
    when_imported("numpy", lambda: sys.modules["numpy"].random.seed(seed))
    when_imported("torch", lambda: sys.modules["torch"].manual_seed(seed))


def _skip_first_batches(torch: Any) -> None:
    loader = torch.utils.data.DataLoader
    iterate = loader.__iter__

    def without_first(self: Any) -> Any:
        next(batches := iterate(self), None)
        return batches

    loader.__iter__ = without_first


def start() -> None:
    listener = FirstUpdate(**json.loads(os.environ[ORDERS_VARIABLE]))
    started.append(listener)
    faulthandler.register(watch.STACK_SIGNAL, 2)
    atexit.register(listener.at_exit)
    # A script that sets no seed then starts from the same weights in each run.
    if listener.reads_gradient:
        _seed(0)
    watch.start(listener)
    when_imported("torch", listener.prepare_torch)
