"""What each trainer does with a loader. docs/contracts/resume.md names the releases read."""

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
    """The defaults describe a careful hand-written loop."""

    # The attribute paths on which it calls `set_epoch`. The empty path is the loader itself.
    sets_epoch_on: tuple[str, ...] = (
        "",
        ".sampler",
        ".batch_sampler",
        ".batch_sampler.sampler",
        ".dataset",
    )
    asks_state_before_load: bool = False
    loads_before_set_epoch: bool = False
    # Whether it restores the global generators, which it then does before `iter()`.
    restores_generators: bool = False
    # The store whose law it turns on, and the transports that it has its own versions of.
    store: str = ""
    own_transports: Mapping[str, str] = field(default_factory=dict)
    # What a checkpoint of several ranks keeps: every rank's state, rank 0's, that of whichever
    # rank writes last, or one rank's value for each key.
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
    """For a failure in a later epoch: where this trainer's `set_epoch` does not reach."""
    paths = TRAINERS[name].sets_epoch_on
    if name == "none":
        return []
    if not paths:
        return [f"With trainer={name}, set_epoch() is never called."]
    places = ", ".join(f"loader{path}" for path in paths)
    return [f"With trainer={name}, set_epoch() is called only on {places}."]
