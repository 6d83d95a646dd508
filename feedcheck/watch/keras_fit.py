"""Watches the training steps of Keras's `fit`, on each of its backends.

A step is traced or compiled as a whole, so it is watched from outside, at `train_function`.
Keras keeps accumulated gradients among its optimizer's variables, so each batch is an update.
"""

import functools
import itertools
from collections.abc import Callable
from typing import Any

import keras

from feedcheck.watch.hooks import guarded, leaves, listeners
from feedcheck.watch.listener import Batch, Epoch, Fetch, Model

# This is the epoch that `fit` is in, while `fit` runs.
_epochs: list[Epoch] = []
_stepped: set[int] = set()


def _values(variables: Any) -> list[Any]:
    return [each.value for each in variables]


def _model(model: Any, state: Any) -> Model:
    """Describe a Keras model's weights and optimizer for a listener.

    On JAX the variables are empty during `fit`, and their values are passed as `state`.
    """
    optimizer = model.optimizer
    weights = state[0] if state else _values(model.trainable_variables)
    values = state[2] if state else _values(optimizer.variables)
    named = [(each.name, value) for each, value in zip(optimizer.variables, values, strict=True)]
    return Model(
        lambda: weights,
        lambda: [value for name, value in named if name != "learning_rate"],
        lambda: [float(value) for name, value in named if name == "learning_rate"],
        is_untouched=id(model) not in _stepped,
    )


@guarded
def _before(model: Any, batches: list[Any], state: Any = None) -> None:
    for batch in batches:
        arrays = {name: each for name, each in leaves(batch) if len(getattr(each, "shape", ()))}
        fetches = [Fetch(epoch, arrays) for epoch in _epochs]
        for epoch in _epochs:
            epoch.batches_fetched += 1
        listeners[0].batch(Batch([arrays], fetches))
    listeners[0].before_update(_model(model, state))


@guarded
def _after(model: Any, state: Any = None) -> None:
    listeners[0].after_update(_model(model, state))
    _stepped.add(id(model))


def _torch_step(model: Any, step: Callable[..., Any], batches: Any) -> Any:
    _before(model, batches := [*batches])
    logs = step(batches)
    _after(model)
    return logs


def _tensorflow_step(model: Any, step: Callable[..., Any], iterator: Any) -> Any:
    batches = [*itertools.islice(iterator, model.steps_per_execution)]
    if not batches:
        raise StopIteration
    # A strategy with several replicas wraps each tensor.
    _before(model, [model.distribute_strategy.experimental_local_results(b) for b in batches])
    logs = step(iter(batches))
    _after(model)
    return logs


def _jax_step(model: Any, step: Callable[..., Any], state: Any, iterator: Any) -> Any:
    batch = next(iterator)
    _before(model, _unstacked(batch) if model.steps_per_execution > 1 else [batch], state)
    logs, state = step(state, iter([batch]))
    _after(model, state)
    return logs, state


def _unstacked(batches: Any) -> list[Any]:
    """Split the data of one JAX execution into batches. It comes stacked, or as a list."""
    if isinstance(batches, list):
        return batches
    count = len(next(each for _, each in leaves(batches) if each is not None))
    return [[each[n] for _, each in leaves(batches) if each is not None] for n in range(count)]


@guarded
def _end_epoch() -> None:
    while _epochs:
        listeners[0].exhausted(_epochs.pop())


def install() -> None:
    steps = {"torch": _torch_step, "tensorflow": _tensorflow_step, "jax": _jax_step}
    watched_step: Any = steps.get(keras.config.backend())
    if not watched_step:
        return
    make, callbacks = keras.Model.make_train_function, keras.callbacks.CallbackList
    begin, end = callbacks.on_epoch_begin, callbacks.on_epoch_end

    def watched_make(self: Any, *arguments: Any, **named: Any) -> Any:
        before, made = self.train_function, make(self, *arguments, **named)
        if self.train_function is not before:
            self.train_function = functools.partial(watched_step, self, self.train_function)
        return made

    def watched_begin(self: Any, *arguments: Any, **named: Any) -> None:
        _epochs[:] = [Epoch()]
        begin(self, *arguments, **named)

    def watched_end(self: Any, *arguments: Any, **named: Any) -> None:
        _end_epoch()
        end(self, *arguments, **named)

    keras.Model.make_train_function = watched_make
    callbacks.on_epoch_begin, callbacks.on_epoch_end = watched_begin, watched_end
