"""What trainers keep checkpoints in, with the real libraries. Standalone scripts copy these."""

import io
import tempfile
import warnings
from collections.abc import Iterator, Mapping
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
