"""Makes `feedcheck.log` work inside `torch.compile`, which cannot trace a write to a file.

The call becomes a custom operator in the graph. This module is imported during tracing.
"""

import ast
from typing import Any

import torch

from feedcheck.training_log import writer


def _run(calls: torch.Tensor, layout: str, tensors: list[torch.Tensor]) -> None:
    tokens, arguments = ast.literal_eval(layout)
    writer.write_now(tokens, *_filled(arguments, tensors))


# The compiler removes an operator that has no effect, so this one claims to change `calls`.
_operator = torch.library.custom_op("feedcheck::log", _run, mutates_args=["calls"])
_CALLS = torch.zeros((), device="cpu")


def defer(tokens: bool, arguments: list[Any]) -> None:
    tensors: list[torch.Tensor] = []
    layout = f"({tokens}, {_layout(arguments, tensors)})"
    _operator(_CALLS, layout, tensors)


def _layout(value: Any, tensors: list[torch.Tensor]) -> str:
    """Return `value` as a Python literal in which each number or array is an index into `tensors`.

    A custom operator accepts only tensors and constants, so the arguments are split in this way.
    """
    if value is None or isinstance(value, str | bytes):
        return repr(value)
    if isinstance(value, dict):
        items = [f"{str(key)!r}: {_layout(part, tensors)}" for key, part in value.items()]
        return "{" + ", ".join(items) + "}"
    if isinstance(value, list | tuple | range):
        parts = "".join([_layout(part, tensors) + "," for part in value])
        return f"({parts})" if isinstance(value, tuple) else f"[{parts}]"
    if isinstance(value, int | float):
        tensors.append(torch.tensor(value, device="cpu"))
    elif isinstance(value, torch.Tensor) or hasattr(value, "__array__"):
        tensors.append(torch.as_tensor(value).detach())
    else:
        return "..."
    return str(len(tensors) - 1)


def _filled(layout: Any, tensors: list[torch.Tensor]) -> Any:
    if isinstance(layout, dict):
        return {key: _filled(part, tensors) for key, part in layout.items()}
    if isinstance(layout, list | tuple):
        return type(layout)(_filled(part, tensors) for part in layout)
    return tensors[layout] if isinstance(layout, int) else layout
