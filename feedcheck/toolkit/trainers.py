"""Describes how each supported trainer calls and checkpoints a loader.

docs/contracts/resume.md names the releases from whose source these facts come.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, Literal

from msgspec import Meta

TrainerName = Annotated[
    Literal["none", "accelerate", "lightning", "torchtitan", "grain"],
    Meta(description="The trainer whose calls and checkpoints to imitate."),
]


@dataclass(frozen=True)
class Trainer:
    """How one trainer treats a loader. The defaults describe a careful hand-written loop."""

    # The trainer calls `set_epoch` at these attribute paths. The empty path is the loader itself.
    sets_epoch_on: tuple[str, ...] = (
        "",
        ".sampler",
        ".batch_sampler",
        ".batch_sampler.sampler",
        ".dataset",
    )
    asks_state_before_load: bool = False
    loads_before_set_epoch: bool = False
    # If the trainer restores the global random generators, it does so before `iter()`.
    restores_generators: bool = False
    # `store` names the checkpoint format, whose law this trainer turns on. `own_transports` maps a
    # format to the trainer's own variant of it.
    store: str = ""
    own_transports: Mapping[str, str] = field(default_factory=dict)
    # With several ranks, a checkpoint keeps every rank's state, rank 0's state, the state of the
    # rank that writes last, or one rank's value for each key.
    keeps: Literal["all", "rank0", "last-writer", "one-per-key"] = "all"


TRAINERS: dict[str, Trainer] = {
    "none": Trainer(),
    "accelerate": Trainer(
        sets_epoch_on=("", ".batch_sampler", ".batch_sampler.sampler", ".dataset"),
        asks_state_before_load=True,
        loads_before_set_epoch=True,
        restores_generators=True,
        store="torch-save",
        own_transports={"torch-save": "accelerate"},
        keeps="last-writer",
    ),
    "lightning": Trainer(
        sets_epoch_on=(".sampler", ".batch_sampler.sampler"),
        loads_before_set_epoch=True,
        store="torch-save",
        keeps="rank0",
    ),
    "torchtitan": Trainer(
        sets_epoch_on=(), asks_state_before_load=True, store="dcp", keeps="one-per-key"
    ),
    "grain": Trainer(sets_epoch_on=(), store="json", own_transports={"json": "grain"}),
}


def set_epoch_hints(name: str) -> list[str]:
    """Return a hint that says on which objects this trainer calls `set_epoch`."""
    paths = TRAINERS[name].sets_epoch_on
    if name == "none":
        return []
    if not paths:
        return [f"With trainer={name}, set_epoch() is never called."]
    places = ", ".join(f"loader{path}" for path in paths)
    return [f"With trainer={name}, set_epoch() is called only on {places}."]
