"""What was seen of one run of a job, from its start to its death. This is plain data."""

import re
import signal
from typing import Any, Literal

from msgspec import Struct

from feedcheck.suites.common.job_processes import Imports
from feedcheck.suites.job.folder_states import FolderState
from feedcheck.toolkit import Id

# A run is "stopped" once it has been followed far enough, and "overran" if it should have ended.
Ending = Literal["finished", "killed", "failed", "silent", "stopped", "overran"]
_EXCEPTION = re.compile(
    r"^(?:\[rank\d+\]: )?(?:\w+\.)*(\w*(?:Error|Exception))(?::|$)", re.MULTILINE
)


class ObservedBatch(Struct):
    """One call of `feedcheck.log` on one rank, or one backward pass."""

    step: int
    # The logged ids, or else dataset indices, or else the rows' contents.
    ids: list[Id]
    epoch: int | None = None
    state: Any = None
    # For a watched batch, a digest of each row and its first values.
    contents: list[Id] = []
    previews: list[str] = []
    # Without a loader: the digest and first values of each row as the job cut it out of its data.
    sliced: list[tuple[Id, str]] = []
    # If `ids` are dataset indices: the indices that the sampler chose.
    sampled: list[int] = []
    # Whether the batch came from a loader.
    is_fetched: bool = False
    # The index of the update that applied its gradient, or that would have.
    update: int = 0
    # Whether its gradient was cleared and never applied, as GradScaler does after an overflow.
    is_skipped: bool = False


class Fingerprints(Struct, frozen=True):
    """Of one optimizer: exact, rounded to bfloat16, and rounded to float16."""

    weights: tuple[str, str, str]
    state: tuple[str, str, str]


class Update(Struct):
    """One step of one optimizer on one rank."""

    optimizer: int
    rates: list[float]
    # From before the step, if this run had not touched these parameters yet.
    start: Fingerprints | None
    end: Fingerprints
    # How many batches the rank had reported when the step ended.
    batches: int
    # By optimizer: the exact weights when the job next did something, which may have changed them.
    later: dict[int, str] = {}


class LoaderPass(Struct):
    """One epoch of a watched loader."""

    records: int | None = None
    with_replacement: bool = False
    # Whether the loader came to its end, and each batch that it yielded reached a gradient.
    is_whole: bool = False


# By rank.
Batches = dict[int, list[ObservedBatch]]


class ObservedRun(Struct):
    logged: Batches = {}
    watched: Batches = {}
    updates: dict[int, list[Update]] = {}
    # By the `epoch` of the first rank's watched batches.
    passes: dict[int, LoaderPass] = {}
    # As its ranks were told it, or 0 if they were not.
    world_size: int = 0
    ending: Ending = "finished"
    # For a run that failed: the exit status, or minus the signal.
    status: int = 0
    output: str = ""
    stacks: list[str] = []
    # Why its reports cannot be used, if they cannot.
    problem: str = ""
    # Whether a process that we started as one rank seems to have started ranks of its own.
    starts_ranks: bool = False
    # Whether the job went on from the batch in which it was stopped, as after SIGTERM it may.
    went_on: bool = False
    # Each state that the folder was in, if copies were kept.
    folder_states: list[FolderState] = []
    # The files of the folder that it read before its first batch.
    read: list[str] = []
    # For each batch and rank: how many file operations followed.
    operations: dict[tuple[int, int], int] = {}
    # The longest that a save on another thread or process paused, in seconds.
    background_pause: float | None = None
    writes_outside: bool = False
    rate_follows_loss: bool = False
    # A digest of the files that option `result` names.
    result: str = ""
    imports: Imports | None = None
    versions: dict[str, str] = {}

    @property
    def batches(self) -> Batches:
        """Where a job calls `log`, its ids name the records."""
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
        """Whether every rank's weights were seen, and seen to change."""
        ends = [{each.end.weights[0] for each in self.updates.get(r, ())} for r in self.batches]
        starts = [
            each.start.weights[0] for own in self.updates.values() for each in own if each.start
        ]
        return bool(ends) and all(ends) and any(each.difference(starts) for each in ends)

    @property
    def exception(self) -> str:
        """The name of the last exception that it printed."""
        return "".join(_EXCEPTION.findall(self.output)[-1:])

    def exit_text(self) -> str:
        if self.status < 0:
            return f"killed by signal {-self.status} ({signal.strsignal(-self.status)})"
        status = f"exit status {self.status}"
        return f"{self.exception}, and {status}" if self.exception else status

    def last_lines(self) -> list[str]:
        lines = [f"  | {line[-300:]}" for line in self.output.splitlines() if line.strip()][-8:]
        return [*self.stacks, *(["it last printed:", *lines] if lines else ["It printed nothing."])]


def ids_of(batches: Batches) -> list[Id]:
    """In the order of training: the first batch of each rank, then the second of each."""
    longest = max(map(len, batches.values()), default=0)
    rounds = (own[n] for n in range(longest) for own in batches.values() if n < len(own))
    return [id for batch in rounds for id in batch.ids]
