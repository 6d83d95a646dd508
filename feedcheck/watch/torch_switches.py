"""Switches off the parts of a torch job that make two gradients impossible to compare.

Dropout draws other random numbers for each shape of batch. Batch normalisation makes a record's
gradient depend on the rest of its batch. Clipping hides a gradient of the wrong size.
"""

import inspect
from collections.abc import Callable
from typing import Any

import torch
from torch.nn import functional
from torch.nn.utils import clip_grad

BATCH_NORM = "batch normalisation"
_DROPOUTS = ("dropout", "dropout1d", "dropout2d", "dropout3d", "alpha_dropout")
# timm and torchvision have layers of their own that drop whole branches.
_DROPPING_LAYERS = ("Dropout", "DropPath", "DropBlock2d", "StochasticDepth")


def switch_off(found: set[str]) -> None:
    """Switch those parts off for good, and add to `found` the kinds of layer that the job uses."""
    for name in _DROPOUTS:
        _replace_body(getattr(functional, name), _first_argument)
    _replace_body(clip_grad._clip_grads_with_norm_, _nothing)
    _replace_body(clip_grad.clip_grad_value_, _nothing)
    attend = functional.scaled_dot_product_attention

    def attend_to_all(*arguments: Any, **named: Any) -> Any:
        if len(arguments) > 4:
            return attend(*arguments[:4], 0.0, *arguments[5:], **named)
        return attend(*arguments, **named | {"dropout_p": 0.0})

    def before_layer(layer: Any, _: Any) -> None:
        if isinstance(layer, torch.nn.modules.batchnorm._BatchNorm):
            _use_fixed_statistics(layer, found)
        elif isinstance(layer, torch.nn.RNNBase):
            layer.dropout = 0.0
        elif type(layer).__name__.endswith(_DROPPING_LAYERS):
            layer.training = False

    functional.scaled_dot_product_attention = attend_to_all
    torch.nn.modules.module.register_module_forward_pre_hook(before_layer)


def _use_fixed_statistics(layer: Any, found: set[str]) -> None:
    if layer.training or layer.running_mean is None:
        found.add(BATCH_NORM)
    if layer.running_mean is None:
        like = torch.empty(layer.num_features) if layer.weight is None else layer.weight
        layer.running_mean, layer.running_var = torch.zeros_like(like), torch.ones_like(like)
    layer.training = False


def _replace_body(function: Callable[..., Any], replacement: Callable[..., Any]) -> None:
    """Replace a function's code in place, since the job may already have imported it by name."""
    inspect.unwrap(function).__code__ = replacement.__code__


def _first_argument(*arguments: Any, **named: Any) -> Any:
    return arguments[0] if arguments else named["input"]


def _nothing(*arguments: Any, **named: Any) -> None:
    return None
