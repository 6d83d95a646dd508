"""What trainers keep checkpoints in, with the real libraries. Standalone scripts copy these."""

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
    """Its `load` lets a few of numpy's types through as well."""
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
    """What one rank loads from dcp, which flattens all ranks' states and keeps each key once.

    A key's value is taken from the first of `states` that has that key.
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
    """A load fills in the state of the new pipeline, as for any `Stateful` object."""
    import torch.distributed.checkpoint as dcp

    filled = {"dataloader": fresh_state}
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        writer = dcp.FileSystemWriter(folder, sync_files=False)
        dcp.save({"dataloader": state}, storage_writer=writer, no_dist=True)
        dcp.load(filled, storage_reader=dcp.FileSystemReader(folder), no_dist=True)
    return filled["dataloader"]


def dcp_changes(state: Any, fresh_state: Any) -> list[str]:
    """Lines that say where the keys of the two states differ, which is what dcp cannot carry."""
    saved, fresh = dict.fromkeys(_keys(state)), dict.fromkeys(_keys(fresh_state))
    differences = {
        "dcp drops these keys, which a new pipeline's state lacks": [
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
