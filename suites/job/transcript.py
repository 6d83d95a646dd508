"""The messages from a job's processes, and how they add up to an `ObservedRun`."""

from collections import Counter, defaultdict
from typing import Any, Literal

from msgspec import Struct

from feedcheck.suites.common.job_processes import Imports
from feedcheck.suites.job.observed_runs import (
    Fingerprints,
    LoaderPass,
    ObservedBatch,
    ObservedRun,
    Update,
)


class LoaderEpoch(Struct):
    """The watcher's report on one pass over a DataLoader."""

    serial: int
    records: int | None
    with_replacement: bool
    batches_fetched: int
    stream_length: int | None
    workers: int


class Message(Struct):
    """A message from `watch/job_reporter.py`. Each kind fills in some of the optional fields."""

    kind: Literal[
        "started",
        "imports",
        "log",
        "refused",
        "batch",
        "discarded",
        "stepping",
        "stepped",
        "weights",
        "exhausted",
        "compiling",
        "plateau",
        "failed",
        "operation",
        "look",
        "read",
        "outside",
        "went on",
    ]
    pid: int
    rank: int
    world_size: int
    row: dict[str, Any] = {}
    epoch: LoaderEpoch | None = None
    fetch: int = 0
    optimizer: int = 0
    rates: list[float] = []
    start: Fingerprints | None = None
    end: Fingerprints | None = None
    weights: dict[int, str] = {}
    cause: str = ""
    path: str = ""
    opening: str = ""
    is_trainer: bool = True
    modules: list[str] = []
    variables: dict[str, str] = {}
    prefix: str = ""
    argv: list[str] = []
    sources: list[str] = []
    versions: dict[str, str] = {}


class _Rank:
    """What one rank has reported so far."""

    def __init__(self, pid: int) -> None:
        self.pid = pid
        self.logged: list[ObservedBatch] = []
        self.watched: list[ObservedBatch] = []
        self.updates: list[Update] = []
        # When each update ended, the rank had reported this many watched batches.
        self.watched_by_update: list[int] = []
        self.stepping: Message | None = None
        # For each pass over a loader, these are the loader's batches that the job trained on.
        self.fetches: dict[int, set[int]] = {}
        self.step = 0


class RunObserver:
    """Builds an `ObservedRun` from the messages of one run, in the order in which they arrive."""

    def __init__(self, leader: int = 0) -> None:
        # This is the id of the process that feedcheck started. A fork needs the same imports.
        self.leader = leader
        self.run = ObservedRun()
        self.ranks: dict[int, _Rank] = {}
        self._passes: dict[tuple[int, int], LoaderEpoch] = {}
        self._exhausted: set[tuple[int, int]] = set()
        self._operations: Counter[tuple[int, int]] = Counter()

    @property
    def unit(self) -> str:
        """The kind of message that counts as a batch: "log" if the job logs, else "batch"."""
        return "log" if any(each.logged for each in self.ranks.values()) else "batch"

    def count(self, rank: int, unit: str = "") -> int:
        """Return how many batches this rank has reported."""
        own = self.ranks.get(rank) or _Rank(0)
        return len(own.logged if (unit or self.unit) == "log" else own.watched)

    def operations_since_batch(self, rank: int) -> int:
        return self._operations[self.count(rank), rank]

    def add(self, message: Message) -> None:
        run = self.run
        run.versions |= message.versions
        if message.sources:
            run.sources = [*dict.fromkeys([*run.sources, *message.sources])]
        match message.kind:
            case "log" | "batch" | "discarded" | "stepping" | "stepped" | "weights":
                run.world_size = message.world_size
                own = self.ranks.setdefault(message.rank, _Rank(message.pid))
                if own.pid != message.pid:
                    run.starts_ranks = True
                    run.problem = (
                        f"two processes train as rank {message.rank}. Give each rank its own RANK, "
                        "and call feedcheck.log in the training step, not in a loader's workers."
                    )
                else:
                    self._add_training(own, message)
            case "exhausted" if message.epoch:
                self._passes[message.rank, message.epoch.serial] = message.epoch
                self._exhausted.add((message.rank, message.epoch.serial))
            case "imports" if message.pid == self.leader:
                run.imports = run.imports or Imports(prefix=message.prefix, argv=message.argv)
                run.imports.modules += message.modules
                run.imports.variables = message.variables
            case "refused":
                run.problem = (
                    f"the job passed feedcheck.log a value that it cannot log: {message.cause}"
                )
            case "failed":
                run.problem = (
                    "feedcheck's own code failed while it was watching the job. This is a bug in "
                    f"feedcheck and not in your job, so please report it:\n{message.cause}"
                )
            case "operation":
                self._operations[self.count(message.rank), message.rank] += 1
            case "read":
                run.read.append(message.path)
            case "outside":
                run.writes_outside = True
            case "went on":
                run.went_on = True
            case "plateau":
                run.rate_follows_loss = True

    def _add_training(self, own: _Rank, message: Message) -> None:
        batch = ObservedBatch(**message.row) if message.row else None
        if batch and message.kind == "log":
            if own.logged and batch.step < own.logged[-1].step:
                self.run.problem = (
                    f"the logged step went back from {own.logged[-1].step} to {batch.step}. Pass "
                    "feedcheck.log the global step, which does not start over with each epoch."
                )
            batch.update = len(own.updates)
            own.logged.append(batch)
        elif batch:
            if own.watched and own.watched[-1].update < len(own.updates):
                own.step += 1
            batch.step, batch.update = own.step, len(own.updates)
            if epoch := message.epoch:
                own.fetches.setdefault(epoch.serial, set()).add(message.fetch)
                self._passes.setdefault((message.rank, epoch.serial), epoch)
                batch.epoch = [*own.fetches].index(epoch.serial)
            own.watched.append(batch)
        elif message.kind == "discarded":
            for each in reversed(own.watched):
                if each.update < len(own.updates):
                    break
                each.is_skipped = True
        elif message.kind == "stepping":
            own.stepping = message
        elif message.end and (before := own.stepping):
            update = Update(
                before.optimizer, before.rates, before.start, message.end, len(own.logged)
            )
            own.updates.append(update)
            own.watched_by_update.append(len(own.watched))
        elif own.updates:
            own.updates[-1].later = message.weights

    def finished(self) -> ObservedRun:
        """Return the run, once its last message has been added."""
        run, ranks = self.run, dict(sorted(self.ranks.items()))
        run.logged = {rank: own.logged for rank, own in ranks.items() if own.logged}
        run.watched = {rank: own.watched for rank, own in ranks.items() if own.watched}
        run.updates = {rank: own.updates for rank, own in ranks.items() if own.updates}
        run.operations = dict(self._operations)
        for own in ranks.values():
            if own.logged:
                _pair_logged_with_updates(own)
            else:
                for update, count in zip(own.updates, own.watched_by_update, strict=True):
                    update.batches = count
                _ignore_noise(own.watched)
        if run.watched:
            first = min(run.watched)
            for number, (serial, used) in enumerate(ranks[first].fetches.items()):
                epoch = self._passes[first, serial]
                is_whole = (first, serial) in self._exhausted and len(used) >= epoch.batches_fetched
                run.passes[number] = LoaderPass(
                    epoch.records,
                    epoch.with_replacement,
                    is_whole,
                    epoch.stream_length,
                    epoch.workers,
                )
        return run


def _pair_logged_with_updates(own: _Rank) -> None:
    """Assign each logged batch to its update, also in a job that logs after `optimizer.step()`."""
    if own.logged[0].update:
        applied = sorted({each.update for each in own.watched})
        for batch in own.logged:
            batch.update = max((n for n in applied if n < batch.update), default=batch.update - 1)
    by_update: dict[int, tuple[list[ObservedBatch], list[ObservedBatch]]] = defaultdict(
        lambda: ([], [])
    )
    for side, batches in enumerate((own.logged, own.watched)):
        for batch in batches:
            by_update[batch.update][side].append(batch)
    for logged, watched in by_update.values():
        if len(logged) == len(watched):
            for one, other in zip(logged, watched, strict=True):
                one.is_skipped = other.is_skipped


def _ignore_noise(batches: list[ObservedBatch]) -> None:
    """If the job has a DataLoader, do not count other inputs, such as noise, as records."""
    if any(each.is_fetched for each in batches):
        for batch in (each for each in batches if not each.is_fetched):
            batch.ids = batch.contents = []
