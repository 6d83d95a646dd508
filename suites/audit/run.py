"""A run in the database, with what restarts have voided set apart.

Steps in these tables are the model's, and `digest` stands for a step's ids in any order.

| table | one row for each |
|---|---|
| `done` | step of a rank in a life: `life`, `rank`, `file`, `step`, `size`, `digest`, `is_kept` |
| `life_steps` | step of a life, on all ranks: `life`, `step`, `size`, `digest`, `is_kept` |
| `timeline` | step that the final model learnt from: the same, with `first_epoch`, `last_epoch` |
| `ids`, `windows`, `sources` | row of `loading`'s tables that the final model learnt from |
"""

import functools
from pathlib import Path

from feedcheck.suites.audit import loading, replicas
from feedcheck.suites.audit.database import Database
from feedcheck.suites.audit.lineage import Life, lives_of
from feedcheck.suites.audit.options import Options
from feedcheck.training_log.tokens import HASHES

_NEVER = 2**62
_FILES = {
    "file": "INTEGER",
    "life": "INTEGER",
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
SELECT life, rank, file, step + shift step, size, digest, first_epoch, last_epoch, counts,
    step = last_step is_last, step + shift < void_from is_kept
FROM logged_steps JOIN files USING (file);

CREATE TABLE life_steps AS
SELECT life, step, is_kept, sum(size)::BIGINT size, sum(digest) digest,
    min(first_epoch) first_epoch, max(last_epoch) last_epoch
FROM done WHERE counts GROUP BY life, step, is_kept;

CREATE VIEW timeline AS FROM life_steps WHERE is_kept;
"""
_LEARNT = "JOIN files USING (file) WHERE counts AND step + shift < void_from"


class Run:
    def __init__(self, db: Database, folder: Path, options: Options) -> None:
        self.db, self.options = db, options
        self.log = loading.load(db, folder)
        self.stride = self.log.stride
        self.lives = lives_of(self.log.files, self.stride, one_program=options.programs == "same")
        # The lives that the final model has learnt from.
        self.chain = [life for life in self.lives if life.is_kept]
        self.disagreement: replicas.Disagreement | None = None
        db.doing("applying the restarts")
        db.run(_LOGGED_STEPS)
        db.put("files", _FILES, (row for life in self.lives for row in _rows_of_files(life)))
        if options.replicas > 1:
            spare, self.disagreement = replicas.spare_files(db, self.lives, options.replicas)
            db.run(f"UPDATE files SET counts = false WHERE list_contains({spare}, file)")
        db.run(_TABLES)
        self._make_views()

    def _make_views(self) -> None:
        # Windows can be compared only if every batch would have kept them.
        limit = HASHES // max((every or 1 for every, _ in self.log.kinds), default=1)
        place = "life, rank, step + shift step"
        self.db.run(
            f"""CREATE VIEW ids AS SELECT {place}, epoch, id FROM logged_ids {_LEARNT}
                AND id IS NOT NULL;
            CREATE VIEW windows AS SELECT {place}, epoch, id FROM logged_windows {_LEARNT}
                AND id < {limit};
            CREATE VIEW sources AS SELECT {place}, source, size FROM logged_sources {_LEARNT}"""
        )

    @functools.cached_property
    def widest_step(self) -> int:
        """The most records in one step, on all ranks together."""
        return int(self.db.value("SELECT max(size) FROM timeline"))

    @property
    def has_its_start(self) -> bool:
        """Whether the log begins where the run did. Steps may count from 0 or from their stride."""
        return not self.chain[0].is_adrift and self.chain[0].first <= max(1, self.stride)

    @property
    def noun(self) -> str:
        return "row" if self.log.has_tokens else "record"

    def steps_in(self, first: int, last: int) -> int:
        return max(0, (last - first) // self.stride + 1)

    def thrown_away(self, life: Life) -> int:
        """How many steps of earlier work the restart that began this life gave up."""
        if life.is_adrift or not life.number:
            return 0
        reached = max(self.lives[life.number - 1].last, (life.parent or self.lives[0]).last)
        return self.steps_in(life.first, reached)

    def restart_before(self, step: int, since: int) -> list[str]:
        """A sentence about the last restart in these steps, if there is one."""
        found = [life for life in self.chain[1:] if since <= life.first <= step]
        return [f"The job was restarted at step {life.first:,}." for life in found[-1:]]


def _rows_of_files(life: Life) -> list[tuple[int, ...]]:
    bound = int(max(-_NEVER, min(life.void_from, _NEVER)))
    return [
        (file.number, life.number, rank, file.first_step, file.last_step, life.shift, bound, True)
        for rank, file in life.files.items()
    ]
