"""Loads a run into the database, and marks the steps that restarts threw away.

Steps in these tables are the model's global steps. `digest` is a hash of a step's ids that does
not depend on their order.

| table | one row for each |
|---|---|
| `done` | step of one rank: `attempt`, `rank`, `file`, `step`, `size`, `digest`, `is_kept` |
| `attempt_steps` | step of all ranks together: `attempt`, `step`, `size`, `digest`, `is_kept` |
| `timeline` | step that the final model was trained on: the same, `first_epoch`, `last_epoch` |
| `ids`, `windows`, `sources` | row of `loading`'s tables that the final model was trained on |
"""

import functools
from pathlib import Path

from feedcheck.suites.audit import loading, replica_files
from feedcheck.suites.audit.attempts import Attempt, attempts_of
from feedcheck.suites.audit.database import Database
from feedcheck.suites.audit.options import Options
from feedcheck.training_log.tokens import HASHES

_NEVER = 2**62
_FILES = {
    "file": "INTEGER",
    "attempt": "INTEGER",
    "rank": "INTEGER",
    "first_step": "BIGINT",
    "last_step": "BIGINT",
    "shift": "BIGINT",
    "void_from": "BIGINT",
    "counts": "BOOLEAN",
}
_LOGGED_STEPS = """
CREATE TABLE logged_steps AS
SELECT file, step, count(id) size, coalesce(sum(hash(id)) FILTER (id IS NOT NULL), 0) digest,
    min(epoch) FILTER (id IS NOT NULL) first_epoch, max(epoch) FILTER (id IS NOT NULL) last_epoch
FROM logged_ids GROUP BY file, step
"""
_TABLES = """
CREATE VIEW done AS
SELECT attempt, rank, file, step + shift step, size, digest, first_epoch, last_epoch, counts,
    step = last_step is_last, step + shift < void_from is_kept
FROM logged_steps JOIN files USING (file);

CREATE TABLE attempt_steps AS
SELECT attempt, step, is_kept, sum(size)::BIGINT size, sum(digest) digest,
    min(first_epoch) first_epoch, max(last_epoch) last_epoch
FROM done WHERE counts GROUP BY attempt, step, is_kept;

CREATE VIEW timeline AS FROM attempt_steps WHERE is_kept;
"""
_LEARNT = "JOIN files USING (file) WHERE counts AND step + shift < void_from"


class LoggedRun:
    """A training run as its log shows it: its attempts, and the tables listed above."""

    def __init__(self, db: Database, folder: Path, options: Options) -> None:
        self.db, self.options = db, options
        self.log = loading.load(db, folder)
        self.stride = self.log.stride
        self.attempts = attempts_of(
            self.log.files, self.stride, one_program=options.programs == "same"
        )
        # The chain is the attempts whose steps are part of the final model.
        self.chain = [attempt for attempt in self.attempts if attempt.is_kept]
        self.disagreement: replica_files.Disagreement | None = None
        db.doing("applying the restarts")
        db.run(_LOGGED_STEPS)
        db.put(
            "files", _FILES, (row for attempt in self.attempts for row in _rows_of_files(attempt))
        )
        if options.replicas > 1:
            spare, self.disagreement = replica_files.spare_files(
                db, self.attempts, options.replicas
            )
            db.run(f"UPDATE files SET counts = false WHERE list_contains({spare}, file)")
        db.run(_TABLES)
        self._make_views()

    def _make_views(self) -> None:
        # Batches sample their windows at different rates, so only the sparsest sample is compared.
        limit = HASHES // max((every or 1 for every, _ in self.log.kinds), default=1)
        place = "attempt, rank, step + shift step"
        self.db.run(
            f"""CREATE VIEW ids AS SELECT {place}, epoch, id FROM logged_ids {_LEARNT}
                AND id IS NOT NULL;
            CREATE VIEW windows AS SELECT {place}, epoch, id FROM logged_windows {_LEARNT}
                AND id < {limit};
            CREATE VIEW sources AS SELECT {place}, source, size FROM logged_sources {_LEARNT}"""
        )

    @functools.cached_property
    def widest_step(self) -> int:
        """Return the largest number of records in one step, on all ranks together."""
        return int(self.db.value("SELECT max(size) FROM timeline"))

    @property
    def has_its_start(self) -> bool:
        """Return whether the log begins at the first step, which may be 0, 1 or the stride."""
        return not self.chain[0].is_unplaced and self.chain[0].first <= max(1, self.stride)

    @property
    def is_recorded(self) -> bool:
        """Return whether `record` wrote the batches, so that the job has no `feedcheck.log`."""
        return all(attempt.leader.header.watched for attempt in self.attempts)

    @property
    def noun(self) -> str:
        return "row" if self.log.has_tokens else "record"

    def steps_in(self, first: int, last: int) -> int:
        return max(0, (last - first) // self.stride + 1)

    def thrown_away(self, attempt: Attempt) -> int:
        """Return how many steps of earlier attempts were lost when this attempt started."""
        if attempt.is_unplaced or not attempt.number:
            return 0
        reached = max(
            self.attempts[attempt.number - 1].last, (attempt.parent or self.attempts[0]).last
        )
        return self.steps_in(attempt.first, reached)

    def restart_before(self, step: int, since: int) -> list[str]:
        """Return a sentence about the last restart between these two steps, if there is one."""
        found = [attempt for attempt in self.chain[1:] if since <= attempt.first <= step]
        return [f"The job was restarted at step {attempt.first:,}." for attempt in found[-1:]]


def _rows_of_files(attempt: Attempt) -> list[tuple[int, ...]]:
    bound = int(max(-_NEVER, min(attempt.void_from, _NEVER)))
    return [
        (
            file.number,
            attempt.number,
            rank,
            file.first_step,
            file.last_step,
            attempt.shift,
            bound,
            True,
        )
        for rank, file in attempt.files.items()
    ]
