"""Records the outermost calls of torch modules, and which of those calls a gradient reached."""

import functools
import itertools
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch

from feedcheck.watch import torch_loaders
from feedcheck.watch.hooks import arrays_in, guarded, listeners
from feedcheck.watch.listener import Arrays, Batch, Fetch

_call_module = torch.nn.Module._call_impl
_compile = torch.compile


@dataclass(eq=False)
class ModuleCall:
    callee: Any
    inputs: Arrays
    fetches: tuple[Fetch, ...]
    serial: int = field(default_factory=itertools.count().__next__)


class _Thread(threading.local):
    is_inside = False
    call: ModuleCall | None = None


_thread = _Thread()
# A GPU's backward pass runs its hooks on another thread.
_reached: set[ModuleCall] = set()


def take_batch(loss: Any) -> tuple[Batch, Any] | None:
    """Return the data behind the backward pass that just ended, and the module that got it."""
    calls = sorted(_reached, key=lambda call: call.serial)
    _reached.clear()
    # A compiled training step runs its backward pass before it returns.
    if _thread.call and not calls:
        calls = [_thread.call]
    # The first call that a loader fed is the model's. Later ones, such as the loss, get labels.
    fed = (call for call in calls if call.fetches and not call.fetches[-1].slice_width)
    first = next(fed, calls[0] if calls else None)
    calls = [call for call in calls if first and call.callee is first.callee]
    sources = torch_loaders.oldest_first(fetch for call in calls for fetch in call.fetches)
    of_loss = torch_loaders.sources_of(torch_loaders.tensors_in(loss))
    fetches = [each for each in sources if not each.slice_width]
    fetches = fetches or [each for each in of_loss if not each.slice_width]
    slices = [each for call in calls for each in _slices_of(call)] if calls else [*of_loss]
    slices = [] if fetches else slices
    inputs = [call.inputs for call in calls] or [each.arrays for each in slices]
    return (Batch(inputs, fetches, slices), first and first.callee) if inputs or fetches else None


def _slices_of(call: ModuleCall) -> tuple[Fetch, ...]:
    """Return the slices of a larger tensor that a call was given, if each is a whole row.

    Slices with another number of rows than the input are windows of tokens, and not records.
    """
    rows = sum(len(array) for each in call.fetches for array in each.arrays.values())
    return call.fetches if rows == len(next(iter(call.inputs.values()))) else ()


def forget_reached() -> None:
    _reached.clear()


@guarded
def _enter(callee: Any, arguments: Any, named: Any) -> ModuleCall:
    tensors = arrays_in((arguments, named), torch.Tensor)
    # An input may ask for its own gradient, but a computed one is an activation, and not data.
    data = {
        name: each
        for name, each in tensors.items()
        if each.grad_fn is None and not isinstance(each, torch.nn.Parameter)
    }
    return ModuleCall(callee, data, torch_loaders.sources_of(tensors.values()))


@guarded
def _leave(call: ModuleCall, output: Any) -> None:
    if listeners[0].follows_transforms:
        torch_loaders.mark(output, call.fetches)
    if call.inputs:
        for node in {each.grad_fn for each in torch_loaders.tensors_in(output)} - {None}:
            node.register_prehook(lambda _: _reached.add(call))


def _outermost(callee: Any, function: Callable[..., Any], arguments: Any, named: Any) -> Any:
    mode = torch_loaders.pause_following()
    try:
        call = _enter(callee, arguments, named)
        _thread.is_inside, _thread.call = True, call if call and call.inputs else None
        output = function(*arguments, **named)
        if call:
            _leave(call, output)
        return output
    finally:
        _thread.is_inside, _thread.call = False, None
        torch_loaders.resume_following(mode)


def _watched_call(module: Any, /, *arguments: Any, **named: Any) -> Any:
    if torch.compiler.is_compiling() or _thread.is_inside:
        return _call_module(module, *arguments, **named)
    return _outermost(module, _call_module.__get__(module), arguments, named)


@functools.wraps(_compile)
def _watched_compile(model: Any = None, *arguments: Any, **named: Any) -> Any:
    """Stand in for `torch.compile`, and watch the compiled function as a whole.

    Inside a compiled function, modules are no longer called one by one.
    """
    if model is None:
        return lambda model: _watched_compile(model, *arguments, **named)
    # `module.compile()` must compile the module, and not our wrapper of its call.
    if getattr(model, "__func__", None) is _watched_call:
        model = _call_module.__get__(model.__self__)
    compiled = _compile(model, *arguments, **named)
    if isinstance(compiled, torch.nn.Module | type):
        _prepare_for_compiling(_watched_call)
        return compiled

    @functools.wraps(compiled)
    def watched(*arguments: Any, **named: Any) -> Any:
        if torch.compiler.is_compiling() or _thread.is_inside:
            return compiled(*arguments, **named)
        return _outermost(compiled, compiled, arguments, named)

    _prepare_for_compiling(_watched_call, watched)
    return watched


@guarded
def _prepare_for_compiling(*wrappers: Any) -> None:
    """Make the compiler skip our wrappers, so that it compiles the same code as without them."""
    from torch._dynamo.eval_frame import skip_code

    for wrapper in wrappers:
        skip_code(wrapper.__code__)
    listeners[0].compiling()


def install() -> None:
    torch.nn.Module._call_impl = _watched_call
    torch.compile = _watched_compile
