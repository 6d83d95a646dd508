"""Defines the events that the watcher reports. No tensor is read until a listener asks for it."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from feedcheck.watch.fingerprints import Precision, fingerprint

# These are tensors or arrays of at least one dimension, by the name of their argument or key.
Arrays = dict[str, Any]
_serials = itertools.count()


@dataclass(eq=False)
class Epoch:
    """One pass over a DataLoader. A process numbers all of its passes, also those that evaluate."""

    # This is the number of records in a whole pass on all ranks together, if the loader tells it.
    records: int | None = None
    with_replacement: bool = False
    # Whether the sampler is one of torch's that take the whole dataset, whatever the rank.
    reads_all: bool = False
    batches_fetched: int = 0
    # This is the len() of an iterable dataset, which is asked for only once its loader has ended.
    stream_length: int | None = None
    workers: int = 0
    serial: int = field(default_factory=_serials.__next__)


@dataclass(eq=False)
class Fetch:
    """A batch as a loader yielded it."""

    epoch: Epoch
    arrays: Arrays
    # These are the records' indices in the dataset, or None for an iterable dataset.
    indices: list[int] | None = None
    # These are the indices as the sampler chose them, before any Subset translated them.
    sampled: list[int] | None = None
    # If the job cut these rows out of a larger tensor, with no loader, this is the size of a row.
    slice_width: int = 0
    serial: int = field(default_factory=_serials.__next__)


@dataclass
class Batch:
    """The data behind one backward pass."""

    # These are the model's inputs, for each time that it was called for this loss.
    inputs: list[Arrays]
    # These are the loaders' batches that those inputs were made from, oldest first.
    fetches: list[Fetch]
    # Without a loader, these are the rows of a larger tensor that the inputs were made from.
    slices: list[Fetch] = field(default_factory=list)


@dataclass
class Model:
    """The parameters that one optimizer updates. Taking a digest of them waits for the GPU."""

    parameters: Callable[[], Sequence[Any]]
    optimizer_state: Callable[[], Sequence[Any]]
    learning_rates: Callable[[], list[float]]
    # Optimizers are numbered in the order of their first steps.
    number: int = 0
    # Whether no update of this process has touched these parameters yet.
    is_untouched: bool = False

    def weights(self, precision: Precision = "") -> str:
        """Return a digest of this rank's weights, rounded to `precision` if one is given."""
        return fingerprint(self.parameters(), precision)

    def state(self, precision: Precision = "") -> str:
        return fingerprint(self.optimizer_state(), precision)


class Listener:
    """Receives the watcher's events. If a method raises, the watcher stops and the job goes on."""

    # Whether to follow a loader's batch through every torch operation to the model. That costs
    # microseconds for each. Without it, the model must get the loader's tensors or views of them.
    follows_transforms = False
    # Whether rows that the job cuts out of a tensor are followed too, as in `images[indices]`.
    follows_slices = False
    # Whether to go on following between a backward pass and the loader's next batch. The
    # optimizer's operations come then, and following them costs milliseconds.
    follows_past_backward = True
    # Whether to call len() on an iterable dataset, which may have to read all of its files.
    asks_stream_lengths = False
    # Whether `gradient` is called. That takes a wrapper around the closure of a step.
    reads_gradient = False

    def fetched(self, fetch: Fetch) -> None:
        """A DataLoader has yielded a batch, for training or for anything else."""

    def batch(self, batch: Batch) -> None:
        """A backward pass has ended. With a closure, that is after `before_update`."""

    def discarded(self) -> None:
        """The gradients of the batches since the last update were cleared, and never applied."""

    def before_update(self, model: Model) -> None:
        """An optimizer is about to step."""

    def gradient(self, model: Model) -> None:
        """The parameters hold the gradient that the optimizer is about to apply."""

    def after_update(self, model: Model) -> None:
        """The optimizer has stepped, with the batches since the last update."""

    def exhausted(self, epoch: Epoch) -> None:
        """A loader has come to its end."""

    def compiling(self) -> None:
        """The job uses `torch.compile`, so a step may take minutes."""

    def rate_follows_loss(self) -> None:
        """The job uses a schedule whose learning rate depends on its loss."""

    def failed(self, cause: str) -> None:
        """The watcher met a fault of its own, and is now off. The job goes on."""
