"""Passes a loader's state through the checkpoint formats that trainers use.

The real libraries do the saving and loading. Standalone scripts copy these functions.
"""

import io
import json
import tempfile
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any


def through_torch_save(state: Any) -> Any:
    import torch

    torch.save(state, file := io.BytesIO())
    file.seek(0)
    return torch.load(file, weights_only=True)


def through_accelerate(state: Any) -> Any:
    """Save with torch and load with accelerate, which also allows a few numpy types."""
    import torch
    from accelerate.utils import load

    torch.save(state, file := io.BytesIO())
    file.seek(0)
    return load(file)


def through_grain(state: Any) -> Any:
    """Grain's Orbax handler writes a DataLoader's bytes as text, and other states as JSON."""
    if isinstance(state, bytes):
        return state.decode().encode()
    return json.loads(json.dumps(state))


def one_value_per_key(own: Any, states: Sequence[Any]) -> Any:
    """Return the state that a rank loads from torch.distributed.checkpoint (DCP).

    DCP flattens the states of all ranks and keeps each key once. `own` is this rank's state, and
    each key gets its value from the first of `states` that has the key.
    """
    if isinstance(own, Mapping):
        mappings = [state for state in states if isinstance(state, Mapping)]
        return {
            key: one_value_per_key(part, [each[key] for each in mappings if key in each])
            for key, part in own.items()
        }
    if isinstance(own, list) and any(isinstance(part, Mapping) for part in own):
        lists = [dict(enumerate(state)) for state in states if isinstance(state, list)]
        return list(one_value_per_key(dict(enumerate(own)), lists).values())
    return states[0]


def through_dcp(state: Any, fresh_state: Any) -> Any:
    """Save `state` with DCP and load it into `fresh_state`, as for any `Stateful` object."""
    import torch.distributed.checkpoint as dcp

    filled = {"dataloader": fresh_state}
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        writer = dcp.FileSystemWriter(folder, sync_files=False)
        dcp.save({"dataloader": state}, storage_writer=writer, no_dist=True)
        dcp.load(filled, storage_reader=dcp.FileSystemReader(folder), no_dist=True)
    return filled["dataloader"]


def dcp_changes(state: Any, fresh_state: Any) -> list[str]:
    """Return lines that name the keys which only one state has. DCP cannot restore those."""
    saved, fresh = dict.fromkeys(_keys(state)), dict.fromkeys(_keys(fresh_state))
    differences = {
        "dcp drops these keys, which a new loader's state lacks": [
            key for key in saved if key not in fresh
        ],
        "dcp needs these keys, which the saved state lacks": [
            key for key in fresh if key not in saved
        ],
    }
    lines = [f"{what}:  {', '.join(keys[:5])}" for what, keys in differences.items() if keys]
    fix = "Give the state the same keys at every step, or pickle it into one value."
    return [*lines, fix] if lines else []


def _keys(value: Any, path: str = "") -> Iterator[str]:
    if isinstance(value, list) and any(isinstance(each, Mapping) for each in value):
        value = dict(enumerate(value))
    if not isinstance(value, Mapping):
        yield path or "(the state itself)"
        return
    for key, part in value.items():
        yield from _keys(part, f"{path}.{key}" if path else str(key))
