"""Plain data about one run of a job, from its start to its exit or its kill."""

import re
import signal
from typing import Any, Literal

from msgspec import Struct

from feedcheck.suites.common.job_processes import Imports
from feedcheck.suites.job.folder_states import FolderState
from feedcheck.toolkit.frozen_elements import Id

# feedcheck ends a long run early, as "stopped". A run "overran" if it went on for far longer than
# the uninterrupted run, and is "silent" if it did nothing for --timeout seconds.
Ending = Literal["finished", "killed", "failed", "silent", "stopped", "overran"]
_EXCEPTION = re.compile(
    r"^(?:\[rank\d+\]: )?(?:\w+\.)*(\w*(?:Error|Exception))(?::|$)", re.MULTILINE
)


class ObservedBatch(Struct):
    """One batch on one rank: a call of `feedcheck.log`, or a backward pass."""

    step: int
    # These are the logged ids, or else indices in the dataset, or else digests of the rows.
    ids: list[Id]
    epoch: int | None = None
    state: Any = None
    # A watched batch has a digest of each row, and each row's first values as text.
    contents: list[Id] = []
    previews: list[str] = []
    # A job with no loader slices its rows out of a tensor. These are the rows before augmentation.
    sliced: list[tuple[Id, str]] = []
    # The sampler chose these indices. They differ from `ids` if the dataset is a Subset.
    sampled: list[int] = []
    # This is true if the batch came from a DataLoader.
    is_fetched: bool = False
    # The batch's gradient belongs to the update with this index.
    update: int = 0
    # A skipped batch's gradient was cleared and never applied, as after an overflow in GradScaler.
    is_skipped: bool = False


class Fingerprints(Struct, frozen=True):
    """Hashes of one optimizer's weights and state: exact, as bfloat16, and as float16."""

    weights: tuple[str, str, str]
    state: tuple[str, str, str]


class Update(Struct):
    """One step of one optimizer on one rank."""

    optimizer: int
    rates: list[float]
    # Only a run's first step of these parameters has fingerprints from before the step.
    start: Fingerprints | None
    end: Fingerprints
    # The rank had reported this many batches when the step ended.
    batches: int
    # A job may clip its weights after a step. These are each optimizer's weights a moment later.
    later: dict[int, str] = {}


class LoaderPass(Struct):
    """One pass over a watched DataLoader, which is usually an epoch."""

    records: int | None = None
    with_replacement: bool = False
    # A pass is whole if the loader came to its end and the job trained on all of its batches.
    is_whole: bool = False
    # This is the len() of an iterable dataset, which may be only an estimate.
    stream_length: int | None = None
    workers: int = 0


# The key is the rank.
Batches = dict[int, list[ObservedBatch]]


class ObservedRun(Struct):
    """Everything that feedcheck saw of one run of a job, on all of its ranks."""

    logged: Batches = {}
    watched: Batches = {}
    updates: dict[int, list[Update]] = {}
    # The key is the `epoch` of the first rank's watched batches.
    passes: dict[int, LoaderPass] = {}
    # This is the world size that the ranks reported, or 0 if they reported none.
    world_size: int = 0
    ending: Ending = "finished"
    # A failed run has an exit status, which is negative for a signal.
    status: int = 0
    output: str = ""
    stacks: list[str] = []
    # This explains why the run cannot be judged. It is empty for a usable run.
    problem: str = ""
    # This is true if a process that feedcheck started as one rank started several ranks itself.
    starts_ranks: bool = False
    # This is true if the job finished the batch in which it was killed, as it may after SIGTERM.
    went_on: bool = False
    # Only the reference run keeps copies of its folder.
    folder_states: list[FolderState] = []
    # The job read these files of its folder before its first batch.
    read: list[str] = []
    # This counts the file operations that followed each batch, by batch and rank.
    operations: dict[tuple[int, int], int] = {}
    # A save on another thread or process paused for at most this many seconds.
    background_pause: float | None = None
    writes_outside: bool = False
    rate_follows_loss: bool = False
    # This is a digest of the files that option `result` names.
    result: str = ""
    imports: Imports | None = None
    # These are the files of the job's own Python modules.
    sources: list[str] = []
    versions: dict[str, str] = {}

    @property
    def batches(self) -> Batches:
        """The logged batches if the job calls `feedcheck.log`, and otherwise the watched ones."""
        return self.logged or self.watched

    @property
    def leading(self) -> list[ObservedBatch]:
        """The batches of the first rank."""
        return self.batches[min(self.batches)] if self.batches else []

    @property
    def has_ended_well(self) -> bool:
        return self.ending in ("finished", "stopped")

    @property
    def shows_weights(self) -> bool:
        """Whether the watcher saw every rank's weights, and saw that they change."""
        ends = [{each.end.weights[0] for each in self.updates.get(r, ())} for r in self.batches]
        starts = [
            each.start.weights[0] for own in self.updates.values() for each in own if each.start
        ]
        return bool(ends) and all(ends) and any(each.difference(starts) for each in ends)

    @property
    def exception(self) -> str:
        """The name of the last exception in the job's output."""
        return "".join(_EXCEPTION.findall(self.output)[-1:])

    @property
    def steps(self) -> int:
        return len({batch.step for batch in self.leading})

    def exit_text(self) -> str:
        """Return how a failed run ended, as words that can follow "the job"."""
        if self.status < 0:
            return f"was killed by signal {-self.status} ({signal.strsignal(-self.status)})"
        if self.exception:
            return f"raised {self.exception}"
        return f"exited with status {self.status}"

    def last_lines(self) -> list[str]:
        """Return the stacks of a hung run and the end of its output, for an error message."""
        lines = [f"  | {line[-300:]}" for line in self.output.splitlines() if line.strip()][-8:]
        if not lines:
            return [*self.stacks, "The job printed nothing."]
        return [*self.stacks, "The job's last output was:", *lines]


def ids_of(batches: Batches) -> list[Id]:
    """Return the records in training order: every rank's first batch, then every rank's second."""
    longest = max(map(len, batches.values()), default=0)
    rounds = (own[n] for n in range(longest) for own in batches.values() if n < len(own))
    return [id for batch in rounds for id in batch.ids]
