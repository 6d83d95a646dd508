"""Watches torch's backward passes and optimizer steps."""

import contextlib
import functools
import itertools
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.optim.optimizer import (
    register_optimizer_step_post_hook,
    register_optimizer_step_pre_hook,
)

from feedcheck.watch import torch_calls, torch_loaders
from feedcheck.watch.hooks import guarded, leaves, listeners
from feedcheck.watch.listener import Model


class _Training:
    """Follows the gradients from the backward passes to the update that applies them."""

    def __init__(self) -> None:
        # Keras's torch backend runs backward passes too, but has optimizers of its own.
        self.has_optimizer = listeners[0].reads_gradient
        self.backward_depth = 0
        self._has_begun = False
        # An optimizer may step by calling another, and then only the outer one counts.
        self._stepping: list[Any] = []
        self._models: weakref.WeakKeyDictionary[Any, Model] = weakref.WeakKeyDictionary()
        self._touched: set[int] = set()
        self._numbers = itertools.count()
        # This is one parameter whose gradient no update has applied yet, and that gradient.
        self._pending: tuple[Any, Any, int] | None = None

    def before_backward(self) -> None:
        self._has_begun = True
        torch_calls.forget_reached()
        if self._pending and _was_cleared(*self._pending):
            self._pending = None
            listeners[0].discarded()

    def after_backward(self, loss: Any) -> None:
        if taken := torch_calls.take_batch(loss):
            batch, callee = taken
            parameters = callee.parameters() if isinstance(callee, torch.nn.Module) else ()
            held = next((each for each in parameters if each.grad is not None), None)
            if held is not None:
                self._pending = held, weakref.ref(held.grad), held.grad._version
            listeners[0].batch(batch)

    def before_step(self, optimizer: Any, arguments: Any, named: Any) -> Any:
        """Return other arguments for the step, or None to leave them as they are."""
        # torch.distributed.checkpoint steps with zero gradients, to make a state to load into.
        has_closure = any(map(callable, [*arguments[1:], *named.values()]))
        gradients = (each.grad for each in _parameters(optimizer) if each.grad is not None)
        if not (self._has_begun or has_closure) and all(map(_is_zero, gradients)):
            return None
        self._has_begun = True
        # A step that raised has left its optimizer here.
        if any(optimizer is each for each in self._stepping):
            del self._stepping[self._stepping.index(optimizer) :]
        self._stepping.append(optimizer)
        if len(self._stepping) > 1:
            return None
        model = self._model_of(optimizer)
        listeners[0].before_update(model)
        if not listeners[0].reads_gradient:
            return None
        tell = _hook(lambda: listeners[0].gradient(model))
        if not has_closure:
            return tell()
        # Lightning runs its backward pass in the closure, so the gradient exists only after it.
        wrapped = (arguments[0], *(_then(each, tell) for each in arguments[1:]))
        return wrapped, {name: _then(each, tell) for name, each in named.items()}

    def after_step(self, optimizer: Any, *_: Any) -> None:
        if self._stepping and self._stepping.pop() is optimizer and not self._stepping:
            self._pending, model = None, self._model_of(optimizer)
            listeners[0].after_update(model)
            model.is_untouched = False

    def _model_of(self, optimizer: Any) -> Model:
        if optimizer not in self._models:
            own, weak = {*map(id, _parameters(optimizer))}, weakref.proxy(optimizer)
            self._models[optimizer] = Model(
                functools.partial(_parameters, weak),
                functools.partial(_state, weak),
                functools.partial(_rates, weak),
                number=next(self._numbers),
                is_untouched=self._touched.isdisjoint(own),
            )
            self._touched |= own
        return self._models[optimizer]


def _then(closure: Any, tell: Callable[[], object]) -> Any:
    if not callable(closure):
        return closure

    def watched() -> Any:
        loss = closure()
        tell()
        return loss

    return watched


def _was_cleared(parameter: Any, gradient: Callable[[], Any], version: int) -> bool:
    """Whether the job has zeroed a gradient. The GPU is asked only if the gradient has changed."""
    if parameter.grad is None:
        return True
    if parameter.grad is gradient() and parameter.grad._version == version:
        return False
    return _is_zero(parameter.grad)


def _is_zero(gradient: Any) -> bool:
    return not (gradient.to_local() if hasattr(gradient, "to_local") else gradient).any()


def _parameters(optimizer: Any) -> list[Any]:
    return [each for group in optimizer.param_groups for each in group["params"]]


def _rates(optimizer: Any) -> list[float]:
    rates = (group.get("lr") for group in optimizer.param_groups)
    return [float(rate) for rate in rates if rate is not None]


def _state(optimizer: Any) -> list[Any]:
    """Return the optimizer's state, sorted by name, since a checkpoint may reorder a dict."""
    states = (optimizer.state.get(each, {}) for each in _parameters(optimizer))
    named = (sorted(leaves(state), key=lambda leaf: leaf[0]) for state in states)
    kinds = torch.Tensor | int | float
    return [value for each in named for _, value in each if isinstance(value, kinds)]


def _hook(method: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap a hook, so that its own tensor operations are neither traced nor compiled."""

    @contextlib.contextmanager
    def unfollowed() -> Iterator[None]:
        mode = torch_loaders.pause_following()
        try:
            yield
        finally:
            if listeners and listeners[0].follows_past_backward:
                torch_loaders.resume_following(mode)

    hook: Callable[..., Any] = torch._disable_dynamo(guarded(unfollowed()(method)))
    return hook


def install() -> None:
    training = _Training()
    backward, create = torch.autograd.backward, torch.optim.Optimizer.__init__
    before_backward = _hook(training.before_backward)
    after_backward = _hook(training.after_backward)

    @torch._disable_dynamo  # type: ignore[untyped-decorator]
    @functools.wraps(backward)
    def watched_backward(tensors: Any, *arguments: Any, **named: Any) -> None:
        # Activation checkpointing runs a backward pass inside another.
        is_outermost = training.has_optimizer and not training.backward_depth
        if is_outermost:
            before_backward()
        training.backward_depth += 1
        try:
            backward(tensors, *arguments, **named)
        finally:
            training.backward_depth -= 1
        if is_outermost:
            after_backward(tensors)

    @functools.wraps(create)
    def watched_create(self: Any, *arguments: Any, **named: Any) -> None:
        training.has_optimizer = True
        create(self, *arguments, **named)
        if listeners and listeners[0].follows_slices:
            torch_loaders.start_following()

    torch.autograd.backward, torch.optim.Optimizer.__init__ = watched_backward, watched_create
    register_optimizer_step_pre_hook(_hook(training.before_step))
    register_optimizer_step_post_hook(_hook(training.after_step))
    _watch_plateau_schedule()
    torch_calls.install()
    torch_loaders.install()


def _watch_plateau_schedule() -> None:
    schedule = torch.optim.lr_scheduler.ReduceLROnPlateau
    create, tell = schedule.__init__, guarded(lambda: listeners[0].rate_follows_loss())

    @functools.wraps(create)
    def watched_create(self: Any, *arguments: Any, **named: Any) -> None:
        tell()
        create(self, *arguments, **named)

    schedule.__init__ = watched_create
